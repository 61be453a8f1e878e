// `weft train` under the real mpirun.

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"

#include "tests/train/process.h"
#include "weft/core/save.h"
#include "weft/runtime/io/file.h"

namespace weft {
namespace {

using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

// Widths that four ranks do not divide, so that the optimizer's shares have padding.
const Words kSmall = {"train",     "--json",     "--layers=1", "--heads=2", "--width=18",
                      "--batch=8", "--steps=20", "--clip=0.5", "--log=log", "--opt=quick"};
const Words kGpt = kSmall + Words{"--model=gpt-tiny", "--seq=7", "--data=text"};
const Words kVit = kSmall + Words{"--model=vit-tiny", "--image_size=4", "--data=synthetic"};
const Words kEndless = kVit + Words{"--steps=100000000", "--checkpoint=run", "--save_every=1"};
const Words kShard = {"--shard_optimizer"};

class Ranks : public testing::Test {
 protected:
  Ranks() {
    std::string text;
    for (int i = 0; i < 300; ++i) absl::StrAppend(&text, i * i, " warp, weft; ");
    folder_.write("text", text);
  }

  Process start(int ranks, const Words& words) {
    const Words launcher = {"mpirun",
                            "--allow-run-as-root",
                            "--oversubscribe",
                            "-n",
                            std::to_string(ranks),
                            "sh",
                            "-c",
                            R"(echo $$ >"id$OMPI_COMM_WORLD_RANK" && exec "$0" "$@")"};
    return {folder_, words, RLIM_INFINITY, ranks > 1 ? launcher : Words()};
  }
  Ended run(int ranks, const Words& words) { return start(ranks, words).wait(); }
  Ended run_apart(const Words& first, const Words& second) {
    return Process(folder_, first + Words{":", "-n", "1", WEFT_PROGRAM} + second, RLIM_INFINITY,
                   {"mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "1"})
        .wait();
  }

  std::vector<double> logged_losses() {
    std::ifstream log(folder_ / "log");
    std::vector<double> losses;
    std::string line;
    for (std::getline(log, line); std::getline(log, line);) {
      losses.push_back(std::stod(line.substr(line.find(',') + 1)));
    }
    return losses;
  }

  void expect_like_one_rank(const Words& words, const std::vector<std::pair<int, Words>>& others,
                            const Words& alone = {}) {
    const auto one = run(1, words + alone).json();
    const std::vector<double> wanted = logged_losses();
    ASSERT_EQ(wanted.size(), 20);
    for (const auto& [ranks, more] : others) {
      SCOPED_TRACE(absl::StrCat(ranks, " ranks ", more.empty() ? "" : more[0]));
      const Ended ended = run(ranks, words + more);
      ASSERT_EQ(ended.status, 0) << ended.err;
      EXPECT_THAT(logged_losses(), Pointwise(DoubleNear(1e-5), wanted));
      EXPECT_EQ(ended.out.find("ms a step"), ended.out.rfind("ms a step")) << "One rank reports.";
      const auto all = ended.json();
      EXPECT_EQ(all["ranks"], ranks);
      EXPECT_LE(all["threads"].get<int>() * ranks, std::max(one["threads"].get<int>(), ranks));
      EXPECT_EQ(all["held_out_examples"], one["held_out_examples"]);
      if (one["held_out_examples"] == 0) continue;
      EXPECT_NEAR(all["held_out_loss"], one["held_out_loss"], 1e-5);
    }
  }

  // Sends a signal to one of two ranks, once they have saved.
  Ended disturb(int rank, int signal, const Words& more) {
    Process mpirun = start(2, kEndless + more);
    EXPECT_TRUE(mpirun.wait_for("1/100000000"));
    for (int tries = 0; tries < 6000 && logged_losses().size() < 3; ++tries) usleep(10'000);
    kill(std::stoi(read_file(folder_ / absl::StrCat("id", rank)).value()), signal);
    return mpirun.wait();
  }

  int64_t saved_step() {
    return load_tensors(folder_ / "run/checkpoint.safetensors")
        .at("optimizer.step")
        .item<int64_t>();
  }

  const ScratchFolder folder_;
};

TEST_F(Ranks, GiveTheLossesOfOneForAGpt) {
  expect_like_one_rank(kGpt, {{2, {}}, {2, kShard}, {4, {}}, {4, kShard}});
}

TEST_F(Ranks, GiveTheLossesOfOneOnSimulatedGpus) {
  expect_like_one_rank(kGpt + Words{"--runtime=gpu-sim"}, {{2, {}}, {2, kShard}});
}

TEST_F(Ranks, TakeTheGpuThatSlurmNamesAndNeverShareOne) {
  const auto run_with = [&](const std::string& setting) {
    const std::string command = setting + R"( exec env -u OMPI_COMM_WORLD_LOCAL_RANK "$0" "$@")";
    return Process(
               folder_, kVit + Words{"--runtime=gpu-sim", "--steps=1"}, RLIM_INFINITY,
               {"mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "2", "sh", "-c", command})
        .wait();
  };
  EXPECT_EQ(run_with("SLURM_LOCALID=$OMPI_COMM_WORLD_RANK").status, 0);
  EXPECT_THAT(run_with("SLURM_LOCALID=0").err, HasSubstr("two ranks have the same GPU"));
}

TEST_F(Ranks, GiveTheLossesOfOneForAVit) {
  expect_like_one_rank(kVit, {{2, {}}, {2, kShard}, {4, {}}, {4, kShard}, {1, {"--devices=3"}}});
}

TEST_F(Ranks, DropWhatOneWouldDropInAsManyParts) {
  expect_like_one_rank(kVit + Words{"--dropout=0.2"}, {{2, {"--accumulate=2"}}},
                       {"--accumulate=4"});
}

TEST_F(Ranks, ResumeACheckpointOfAnyNumberAndShareAnUnevenBatch) {
  run(1, kGpt);
  const std::vector<double> wanted = logged_losses();
  const Words resume = {"train", "--resume", "--checkpoint=run", "--log=log", "--opt=quick"};
  EXPECT_EQ(run(2, kGpt + kShard + Words{"--checkpoint=run", "--stop_at=5"}).status, 0);
  EXPECT_EQ(run(3, resume + kShard + Words{"--stop_at=12"}).status, 0);
  EXPECT_EQ(run(1, resume).status, 0);
  EXPECT_THAT(logged_losses(), Pointwise(DoubleNear(1e-5), wanted));
}

TEST_F(Ranks, NameTheOptionThatTheyDisagreeAbout) {
  const Ended ended = run_apart(kVit, kVit + Words{"--nofusion"});
  EXPECT_NE(ended.status, 0);
  EXPECT_THAT(ended.err, HasSubstr("rank 0 has --fusion=true, and rank 1 has --fusion=false"));
}

TEST_F(Ranks, NoticeThatTheirProgramsDiffer) {
  const auto program = [&](const std::string& value) {
    folder_.write(value + ".mlir", R"(func.func @main() -> tensor<f32> {
      %x = stablehlo.constant dense<)" +
                                       value + R"(> : tensor<f32>
      %y = "stablehlo.collective_broadcast"(%x) <{replica_groups = dense<[[1, 0]]> : tensor<1x2xi64>}>
          : (tensor<f32>) -> tensor<f32>
      return %y : tensor<f32>
    })");
    return Words{"run", value + ".mlir"};
  };
  EXPECT_EQ(run_apart(program("1.5"), program("1.5")).status, 0);
  const Ended ended = run_apart(program("1.5"), program("2.5"));
  EXPECT_NE(ended.status, 0);
  EXPECT_THAT(ended.err, HasSubstr("the ranks disagree"));
  EXPECT_THAT(run(1, program("1.5")).err, HasSubstr("start it with mpirun -n 2"));
}

TEST_F(Ranks, EndWhenOneDies) {
  const Ended ended = disturb(0, SIGKILL, kShard);
  EXPECT_NE(ended.status, 0);
  EXPECT_THAT(ended.err, HasSubstr("weft: rank 1 "));
  EXPECT_GE(saved_step(), 2);
}

TEST_F(Ranks, LeaveNoneBehindWhenOneDies) {
  EXPECT_NE(disturb(1, SIGKILL, {}).status, 0);
  // This waits for rank 0, which would hold the folder for --rank_timeout, past the test's limit.
  EXPECT_EQ(run(1, {"train", "--resume", "--checkpoint=run", "--stop_at=1"}).status, 0);
}

TEST_F(Ranks, EndWhenOneStalls) {
  const Ended ended = disturb(1, SIGSTOP, {"--rank_timeout=8"});
  EXPECT_NE(ended.status, 0);
  EXPECT_THAT(ended.err, HasSubstr("rank 1 did not answer within --rank_timeout=8 seconds"));
  EXPECT_GE(saved_step(), 2);
}

TEST_F(Ranks, SaveAndStopTogetherWhenOneIsInterrupted) {
  const Ended ended = disturb(1, SIGINT, kShard + Words{"--save_every=0"});
  EXPECT_THAT(ended.err, HasSubstr("To continue: weft train --resume"));
  EXPECT_EQ(saved_step(), logged_losses().size());
}

TEST_F(Ranks, FinishTheStepAndSaveAfterAnInterruptedMpirunHasGone) {
  // The log is a small pipe that nobody reads, so a step lasts for as long as the test likes.
  ASSERT_EQ(mkfifo((folder_ / "log").c_str(), 0600), 0);
  const int log = open((folder_ / "log").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  const int filler = open((folder_ / "log").c_str(), O_WRONLY | O_NONBLOCK | O_CLOEXEC);
  fcntl(log, F_SETPIPE_SZ, 1);
  Process mpirun = start(2, kEndless + kShard + Words{"--save_every=0"});
  ASSERT_TRUE(mpirun.wait_for("1/100000000"));
  while (write(filler, "\n", 1) == 1) continue;
  close(filler);
  kill(mpirun.id(), SIGINT);
  EXPECT_THAT(mpirun.wait().err, HasSubstr("weft train --resume --checkpoint=run"));
  EXPECT_FALSE(std::filesystem::exists(folder_ / "run/checkpoint.safetensors"));

  Process next(folder_, {"train", "--resume", "--checkpoint=run", "--stop_at=1", "--json"});
  EXPECT_TRUE(next.wait_for("waiting for the run"));
  sleep(2);  // Open MPI would abort the ranks after one second.
  fcntl(log, F_SETFL, 0);
  std::string rows;
  for (char byte = 0; read(log, &byte, 1) == 1;) rows += byte;
  close(log);
  const int last_step = std::stoi(rows.substr(rows.rfind('\n', rows.size() - 2) + 1));
  EXPECT_EQ(next.wait().json()["steps"], last_step);
}

TEST_F(Ranks, DoNotWaitForEverAtTheEnd) {
  // Rank 1 finishes the program, and then cannot write its result.
  folder_.write("p.mlir", R"(func.func @main() -> tensor<f32> {
    %x = stablehlo.constant dense<1.5> : tensor<f32>
    %y = "stablehlo.collective_broadcast"(%x) <{replica_groups = dense<[[1, 0]]> : tensor<1x2xi64>}>
        : (tensor<f32>) -> tensor<f32>
    return %y : tensor<f32>
  })");
  ASSERT_EQ(mkfifo((folder_ / "pipe").c_str(), 0600), 0);
  const Words words = {"run", "p.mlir", "--rank_timeout=8"};
  const Ended ended = run_apart(words, words + Words{"--output=pipe"});
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.out, HasSubstr("1.5"));
  EXPECT_THAT(ended.err, HasSubstr("rank 1 did not answer within --rank_timeout=8 seconds"));
}

TEST_F(Ranks, AllStopWhenTheLastOnesShareOfTheOptimizerIsNotFinite) {
  ASSERT_EQ(run(1, kVit + Words{"--checkpoint=run", "--stop_at=2"}).status, 0);
  const std::string path = folder_ / "run/checkpoint.safetensors";
  auto tensors = load_tensors(path);
  std::vector<float> moments(18, 1);
  moments.back() = INFINITY;
  tensors.at("optimizer.mean_square.norm.gain") = tensor(moments);
  save(path, tensors, load_metadata(path));
  const Ended ended =
      run(2, kVit + kShard + Words{"--checkpoint=run", "--resume", "--save_every=1"});
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, HasSubstr("on rank 1, optimizer.mean_square.norm.gain is not finite"));
  EXPECT_EQ(saved_step(), 2);
}

}  // namespace
}  // namespace weft
