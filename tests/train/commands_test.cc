#include <sys/inotify.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "gmock/gmock.h"
#include "train/process.h"

#include "weft/core/save.h"
#include "weft/runtime/file.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

const Words kSmall = {"train", "--json", "--layers=1", "--heads=2", "--batch=4", "--width=16"};
const Words kText = kSmall + Words{"--model=gpt-tiny", "--seq=8", "--data=text"};
const Words kImages = kSmall + Words{"--model=vit-tiny", "--image_size=4", "--data=images"};
const std::string kCheckpoint = "run/checkpoint.safetensors";

std::string fixture(const std::string& name) { return fs::absolute("tests/" + name); }

class Commands : public testing::Test {
 protected:
  Commands() {
    std::string text;
    for (int i = 0; i < 40; ++i) text += "warp, weft; ";
    folder_.write("text", text);
    for (int i = 0; i < 10; ++i) {
      const std::string name = std::to_string(i) + ".pgm";
      folder_.write("images/dark/" + name, "P5 2 2 255\n" + std::string(4, 10 + i));
      folder_.write("images/light/" + name, "P5 3 1 255\n" + std::string(3, 240 + i));
    }
  }

  Ended run(const Words& words) { return weft(folder_, words); }
  std::string contents(const std::string& name) { return read_file(folder_ / name).value(); }

  void expect_refusal(const Words& words, const std::string& cause) {
    const Ended ended = run(words);
    EXPECT_EQ(ended.status, 1) << cause;
    EXPECT_THAT(ended.err.substr(0, ended.err.find('\n')), HasSubstr(cause));
  }

  const ScratchFolder folder_;
};

TEST_F(Commands, ATextModelLearnsAndThenGenerates) {
  const auto result =
      run(kText + Words{"--steps=150", "--learning_rate=0.02", "--checkpoint=run"}).json();
  EXPECT_NEAR(result["first_loss"], std::log(256), 0.1);
  EXPECT_LT(result["held_out_loss"], 0.3);
  for (const char* key : {"compile_ms", "median_step_ms", "last_loss", "ranks"}) {
    EXPECT_GT(result[key], 0) << key;
  }
  EXPECT_EQ(
      run({"generate", "--weights=run", "--prompt=warp", "--tokens=18", "--temperature=0"}).out,
      "warp, weft; warp, weft\n");
}

TEST_F(Commands, AnImageModelLearnsAndThenClassifies) {
  const auto result = run(kImages + Words{"--steps=40", "--checkpoint=run", "--scan"}).json();
  EXPECT_EQ(result["held_out_examples"], 2);
  EXPECT_EQ(result["held_out_accuracy"], 1);
  EXPECT_THAT(run({"classify", "--weights=run", "--top=1", "images/light/9.pgm"}).out,
              testing::EndsWith("%  light\n"));
}

TEST_F(Commands, FineTuningGivesAPretrainedModelTheDatasClasses) {
  const auto result = run({"train", "--weights=" + fixture("models/data/vit"), "--data=images",
                           "--steps=1", "--checkpoint=run", "--json"})
                          .json();
  EXPECT_NEAR(result["first_loss"], std::log(2), 1e-6);
  EXPECT_EQ(
      run({"classify", "--weights=run", "--json", "images/dark/0.pgm"}).json()["labels"].size(), 2);
}

TEST_F(Commands, AccumulationAndBf16FollowThePlainRun) {
  const Words plain = kText + Words{"--steps=8", "--data=synthetic", "--clip=0.5"};
  const auto want = run(plain).json();
  EXPECT_LT(want["last_loss"], want["first_loss"]);
  EXPECT_NEAR(run(plain + Words{"--accumulate=2"}).json()["last_loss"], want["last_loss"], 1e-5);
  const auto narrow = run(plain + Words{"--dtype=bf16", "--checkpoint=run"}).json();
  EXPECT_NE(narrow["last_loss"], want["last_loss"]);
  EXPECT_NEAR(narrow["last_loss"], want["last_loss"], 0.01);
  EXPECT_EQ(load_tensors(folder_ / kCheckpoint).at("params.tokens.table").dtype(), f32);
}

TEST_F(Commands, AResumedRunContinuesBitForBit) {
  for (const Words& model : {kText, kImages}) {
    const Words words =
        model + Words{"--steps=9", "--dropout=0.1", "--learning_rate=0.00123456789"};
    ASSERT_EQ(run(words + Words{"--checkpoint=whole"}).status, 0);
    EXPECT_EQ(run(words + Words{"--checkpoint=run", "--stop_at=4"}).json()["steps"], 4);
    ASSERT_EQ(run({"train", "--resume", "--checkpoint=run", "--prefetch=0"}).status, 0);
    EXPECT_TRUE(contents(kCheckpoint) == contents("whole/checkpoint.safetensors"));
    for (const char* name : {"run", "whole"}) fs::remove_all(folder_ / name);
  }
}

TEST_F(Commands, NamesThatAreNotUtf8DoNotCostTheCheckpoint) {
  fs::rename(folder_ / "images/dark", folder_ / "images/fonc\xe9");
  fs::rename(folder_ / "images", folder_ / "clich\xe9s");
  ASSERT_EQ(run(kImages + Words{"--data=clich\xe9s", "--stop_at=1", "--checkpoint=run"}).status, 0);
  const Ended resumed = run({"train", "--resume", "--checkpoint=run", "--stop_at=2"});
  EXPECT_EQ(resumed.status, 0);
  EXPECT_THAT(resumed.err, Not(HasSubstr("starts anew")));
}

TEST_F(Commands, CtrlCSavesEvenWithoutAFolderAndTheRunResumes) {
  const Words endless = kText + Words{"--steps=100000000", "--warmup=0"};
  Process program(folder_, endless);
  ASSERT_TRUE(program.wait_for("left"));
  kill(program.id(), SIGINT);
  const Ended ended = program.wait();
  EXPECT_EQ(ended.status, -SIGINT);
  EXPECT_THAT(ended.err, HasSubstr("weft train --resume --checkpoint=weft-checkpoint-1"));

  const std::string stop = "--stop_at=" + std::to_string(ended.json()["steps"].get<int>() + 2);
  ASSERT_EQ(run({"train", "--resume", "--checkpoint=weft-checkpoint-1", stop}).status, 0);
  ASSERT_EQ(run(endless + Words{"--checkpoint=run", stop}).status, 0);
  EXPECT_TRUE(contents(kCheckpoint) == contents("weft-checkpoint-1/checkpoint.safetensors"));
}

TEST_F(Commands, AKillInMidSaveLeavesTheLastCheckpointWhole) {
  const Words endless = {"--width=64", "--steps=100000000", "--checkpoint=run", "--save_every=1"};
  ASSERT_EQ(run(kText + endless + Words{"--stop_at=1"}).status, 0);
  const auto files = [&] { return std::distance(fs::directory_iterator(folder_ / "run"), {}); };
  const int events = inotify_init1(IN_CLOEXEC);
  inotify_add_watch(events, (folder_ / "run").c_str(), IN_CREATE);
  Process program(folder_, kText + endless + Words{"--resume"});
  ASSERT_TRUE(program.wait_for("left"));
  // Freezes the program as it begins a save, until one is caught unfinished.
  for (char event[4096]; read(events, event, sizeof event) > 0; kill(program.id(), SIGCONT)) {
    kill(program.id(), SIGSTOP);
    waitpid(program.id(), nullptr, WUNTRACED);
    if (files() == 2) break;
  }
  close(events);
  kill(program.id(), SIGKILL);
  EXPECT_EQ(program.wait().status, -SIGKILL);

  const int step = load_tensors(folder_ / kCheckpoint).at("optimizer.step").item<int>();
  const std::string stop = "--stop_at=" + std::to_string(step + 1);
  EXPECT_EQ(run({"train", "--resume", "--checkpoint=run", stop}).status, 0);
  EXPECT_EQ(files(), 1);
}

TEST_F(Commands, AFullDiskIsNamedAndCostsNoCheckpoint) {
  ASSERT_EQ(run(kText + Words{"--steps=4", "--stop_at=1", "--checkpoint=run"}).status, 0);
  const std::string before = contents(kCheckpoint);
  const Ended ended =
      Process(folder_, {"train", "--resume", "--checkpoint=run", "--save_every=2"}, 20'000).wait();
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, HasSubstr("File too large; training goes on"));
  EXPECT_TRUE(contents(kCheckpoint) == before);

  fs::create_symlink("/dev/full", folder_ / "full");
  expect_refusal({"generate", "--weights=run", "--tokens=0", "--logits=full"}, "the disk is full");
}

TEST_F(Commands, AnImageThatFailsInMidRunCostsNoSteps) {
  folder_.write("images/light/5.pgm", "P5 9 9 255\nshort");
  const Ended ended = run(kImages + Words{"--order=sequential", "--checkpoint=run"});
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, HasSubstr("light/5.pgm: it is damaged or truncated\nSaved step 3."));
}

TEST_F(Commands, DivergenceStopsTheRunAndIsNotSaved) {
  const Ended ended = run(kText + Words{"--learning_rate=1e30", "--checkpoint=run"});
  EXPECT_EQ(ended.status, 1);
  EXPECT_THAT(ended.err, HasSubstr("training diverged"));
  EXPECT_FALSE(fs::exists(folder_ / kCheckpoint));
}

TEST_F(Commands, BadDataAndSettingsAreRefusedByName) {
  folder_.write("empty", "");
  folder_.write("short", "abc");
  folder_.write("images/dark/broken.png", "not a picture");
  expect_refusal(kText + Words{"--data=empty"}, "the data file empty is empty");
  expect_refusal(kText + Words{"--data=short"}, "only 3 tokens");
  expect_refusal(kText + Words{"--data=absent"}, "absent: No such file");
  expect_refusal(kImages, "cannot read the image images/dark/broken.png");
  expect_refusal({"classify", "images/dark/broken.png"}, "cannot read the image");
  expect_refusal(kText + Words{"--width=1000000"}, "out of memory: training a model of");
  expect_refusal(kText + Words{"--batch=2000000000", "--seq=4000"}, "out of memory");
  expect_refusal(kText + Words{"--model=gpt3"}, "did you mean gpt2?");
  expect_refusal(kText + Words{"--heads=5"}, "among 5 heads");
  expect_refusal(kText + Words{"--accumulate=3"}, "cannot be split");
  expect_refusal(kText + Words{"--checkpoint=text/run"}, "Not a directory");
  expect_refusal({"generate", "--weights=mill/unwoven"}, "not in the Hugging Face cache");
}

// Written by the first version of the format, which every later weft must read.
TEST_F(Commands, AVersion1CheckpointResumesOrIsRefusedByName) {
  const std::string whole = read_file(fixture("train/checkpoint_v1.safetensors")).value();
  const Words resume = {"train", "--resume", "--checkpoint=run", "--json"};
  folder_.write(kCheckpoint, whole);
  expect_refusal(kText + Words{"--checkpoint=run"}, "exists already");
  expect_refusal(resume + Words{"--width=32"}, "--width=32 does not match the checkpoint");
  expect_refusal(resume + Words{"--data=text"}, "the data is not what");
  expect_refusal({"classify", "--weights=run", "images/dark/0.pgm"}, "this is a gpt2 model");
  EXPECT_NEAR(run(resume).json()["last_loss"], 5.37509, 1e-4);

  folder_.write(kCheckpoint, whole.substr(0, whole.size() - 1));
  expect_refusal(resume, "truncated");
  expect_refusal({"generate", "--weights=run"}, "truncated");

  folder_.write(kCheckpoint, whole);
  auto tensors = load_tensors(folder_ / kCheckpoint);
  Metadata metadata = load_metadata(folder_ / kCheckpoint);
  for (const std::string name : {"optimizer.mean.norm.gain", "params.norm.gain"}) {
    tensors[name] = tensor({1.0f});
    save(folder_ / kCheckpoint, tensors, metadata);
    expect_refusal(resume, name);
  }
  metadata["version"] = "2";
  save(folder_ / kCheckpoint, tensors, metadata);
  expect_refusal(resume, "version 2");
}

}  // namespace
}  // namespace weft
