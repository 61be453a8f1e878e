#include <sys/inotify.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "absl/strings/str_split.h"
#include "gmock/gmock.h"

#include "tests/train/process.h"
#include "weft/core/save.h"
#include "weft/runtime/io/file.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

const Words kSmall = {"train", "--json", "--layers=1", "--heads=2", "--batch=4", "--width=16"};
const Words kText = kSmall + Words{"--model=gpt-tiny", "--seq=8", "--data=text"};
const Words kImages = kSmall + Words{"--model=vit-tiny", "--image_size=4", "--data=images"};
const Words kEndless = kText + Words{"--steps=100000000", "--checkpoint=run"};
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

  void expect_divergence(const Words& words, const std::string& symptom) {
    const Ended ended = run(words);
    EXPECT_EQ(ended.status, 1) << symptom;
    EXPECT_THAT(ended.err, AllOf(HasSubstr(symptom), HasSubstr(kCheckpoint + " keeps step 2")));
  }

  Words first_column(const std::string& name) {
    Words column;
    const std::string text = contents(name);
    for (const auto row : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
      column.emplace_back(row.substr(0, row.find(',')));
    }
    return column;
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

TEST_F(Commands, AStepWithAFiniteLossCannotSpoilTheCheckpoint) {
  ASSERT_EQ(run(kText + Words{"--steps=9", "--stop_at=2", "--checkpoint=run"}).status, 0);
  const std::string good = contents(kCheckpoint);
  const Words resume = {"train", "--resume", "--checkpoint=run"};
  for (const std::string when : {"--stop_at=3", "--save_every=1"}) {
    expect_divergence(resume + Words{when, "--learning_rate=1e39"}, "is not finite at step 3");
    expect_divergence(resume + Words{when, "--learning_rate=1e30"}, "no finite loss at step 3");
    EXPECT_TRUE(contents(kCheckpoint) == good);
  }
}

TEST_F(Commands, AnOverflowInTheOptimizerAloneIsNotSaved) {
  ASSERT_EQ(run(kText + Words{"--steps=9", "--stop_at=2", "--checkpoint=run"}).status, 0);
  auto tensors = load_tensors(folder_ / kCheckpoint);
  tensors["optimizer.mean_square.norm.gain"] = tensor(std::vector<float>(16, INFINITY));
  save(folder_ / kCheckpoint, tensors, load_metadata(folder_ / kCheckpoint));
  expect_divergence({"train", "--resume", "--checkpoint=run"},
                    "optimizer.mean_square.norm.gain is not finite");
}

TEST_F(Commands, AFolderBelongsToOneRunUntilThatDies) {
  Process first(folder_, kEndless);
  ASSERT_TRUE(first.wait_for("left"));
  fs::create_directory_symlink("run", folder_ / "link");
  expect_refusal(kText + Words{"--steps=1", "--checkpoint=link/", "--log=log"}, "another run");
  expect_refusal({"train", "--resume", "--checkpoint=run"}, "another run is saving to run");
  EXPECT_FALSE(fs::exists(folder_ / "log"));
  kill(first.id(), SIGKILL);
  first.wait();
  EXPECT_EQ(run(kText + Words{"--steps=1", "--checkpoint=run"}).status, 0);
}

TEST_F(Commands, ARunThatLosesItsFolderLeavesTheNewOwnersCheckpoint) {
  Process first(folder_, kEndless);
  ASSERT_TRUE(first.wait_for("left"));
  kill(first.id(), SIGSTOP);
  fs::remove_all(folder_ / "run");
  EXPECT_EQ(run(kImages + Words{"--steps=1", "--checkpoint=run"}).status, 0);
  const std::string second = contents(kCheckpoint);
  kill(first.id(), SIGINT);
  kill(first.id(), SIGCONT);
  EXPECT_EQ(first.wait().json()["checkpoint"], "weft-checkpoint-1/checkpoint.safetensors");
  EXPECT_TRUE(contents(kCheckpoint) == second);
}

TEST_F(Commands, WithoutAFolderARunOnRealDataSavesToANewOne) {
  ASSERT_EQ(run(kText + Words{"--steps=2", "--checkpoint=weft-checkpoint-1"}).status, 0);
  EXPECT_THAT(run(kText + Words{"--steps=2"}).out,
              HasSubstr("saved weft-checkpoint-2/checkpoint.safetensors\n"));
  EXPECT_TRUE(contents("weft-checkpoint-2/checkpoint.safetensors") ==
              contents("weft-checkpoint-1/checkpoint.safetensors"));

  EXPECT_EQ(run(kText + Words{"--steps=2", "--data=synthetic"}).status, 0);
  EXPECT_EQ(run(kText + Words{"--steps=0"}).status, 0);
  expect_refusal(kText + Words{"--data=absent"}, "No such file");
  expect_refusal(kText + Words{"--data=absent", "--checkpoint=new/run/"}, "No such file");
  EXPECT_FALSE(fs::exists(folder_ / "weft-checkpoint-3"));
  EXPECT_FALSE(fs::exists(folder_ / "new"));
}

TEST_F(Commands, NoOutputOverwritesAnInput) {
  fs::copy(fixture("models/data/vit"), folder_ / "vit");
  fs::create_symlink("text", folder_ / "soft");
  fs::create_hard_link(folder_ / "text", folder_ / "hard");
  fs::create_symlink("new/checkpoint.safetensors", folder_ / "dangling");
  fs::rename(folder_ / "vit/model.safetensors", folder_ / "blob");  // As in Hugging Face's cache.
  fs::create_symlink("../blob", folder_ / "vit/model.safetensors");
  folder_.write("texts/a", contents("text"));
  ASSERT_EQ(run(kText + Words{"--steps=2", "--stop_at=1", "--checkpoint=run"}).status, 0);

  const Words tune = {"train", "--weights=vit", "--data=images"};
  const Words classify = {"classify", "--weights=vit", "images/dark/0.pgm"};
  const std::tuple<Words, std::string, std::string> kCases[] = {
      {kText, "--log=", "./text"},
      {kText, "--log=", "soft"},
      {kText, "--log=", "hard"},
      {tune, "--log=", "images/dark/0.pgm"},
      {tune, "--log=", "vit/config.json"},
      {tune, "--log=", "blob"},
      {{"train", "--resume", "--checkpoint=run"}, "--log=", "text"},
      {{"train", "--resume", "--checkpoint=run"}, "--log=", kCheckpoint},
      {{"generate", "--weights=run"}, "--logits=", kCheckpoint},
      {classify, "--logits=", "images/dark/0.pgm"},
      {classify, "--logits=", "vit/model.safetensors"}};
  for (const auto& [words, flag, victim] : kCases) {
    const std::string before = contents(victim);
    const Ended ended = run(words + Words{flag + victim});
    EXPECT_EQ(ended.status, 1) << victim;
    EXPECT_THAT(ended.err, HasSubstr(flag + victim + " would overwrite the input"));
    EXPECT_TRUE(contents(victim) == before) << victim;
  }
  expect_refusal(kText + Words{"--checkpoint=new", "--log=dangling"}, "would overwrite");
  expect_refusal(kText + Words{"--data=texts", "--log=texts/log"}, "would become text");

  for (int time = 0; time < 2; ++time) {  // An earlier output is no input.
    EXPECT_EQ(run(classify + Words{"--logits=vit/logits.safetensors"}).status, 0);
    EXPECT_EQ(run(kImages + Words{"--steps=0", "--log=images/log.csv"}).status, 0);
  }
}

TEST_F(Commands, TheLogHasEachStepOnce) {
  const std::string log = "new/run/logs/loss.csv";
  const Words files = {"--checkpoint=new/run", "--log=" + log};
  ASSERT_EQ(run(kText + files + Words{"--steps=9", "--stop_at=2"}).status, 0);
  // As a run leaves it that is killed between two saves, and in the middle of a row.
  folder_.write(log, contents(log) + "3,5.5,1.0\n4,5.5,1.0\n1");
  ASSERT_EQ(run(Words{"train", "--resume", "--stop_at=3"} + files).status, 0);
  EXPECT_THAT(first_column(log), ElementsAre("step", "1", "2", "3"));

  // As a spreadsheet saves it.
  folder_.write(log, "step,loss,step_ms\r\n1,5.5,1\r\n2,5.5,1\r\n3,5.5,1");
  ASSERT_EQ(run(Words{"train", "--resume", "--stop_at=4"} + files).status, 0);
  EXPECT_THAT(first_column(log), ElementsAre("step", "1", "2", "3", "4"));
}

TEST_F(Commands, APromptMustFitTheContext) {
  ASSERT_EQ(run(kText + Words{"--steps=0", "--checkpoint=run"}).status, 0);
  const Words generate = {"generate", "--weights=run", "--tokens=1", "--json"};
  EXPECT_EQ(run(generate + Words{"--prompt=12345678"}).json()["tokens"].size(), 1);
  const Ended ended = run(generate + Words{"--prompt=123456789"});
  EXPECT_EQ(ended.status, 1);
  EXPECT_EQ(ended.out, "");
  EXPECT_THAT(ended.err, HasSubstr("the prompt has 9 tokens, and the model's context holds 8"));
}

TEST_F(Commands, Windows1251TextTrainsAsItsUtf8DoesOnceItIsNamed) {
  folder_.write("text", "Основа и уток");
  const auto wanted = run(kText + Words{"--steps=2"}).json()["last_loss"];
  folder_.write("text", "\xce\xf1\xed\xee\xe2\xe0 \xe8 \xf3\xf2\xee\xea");
  expect_refusal(
      kText, "text: byte 0xCE at offset 0 is not valid UTF-8; name its encoding with --encoding");
  const Words named = {"--encoding=windows-1251", "--steps=2", "--stop_at=1", "--checkpoint=run"};
  ASSERT_EQ(run(kText + named).status, 0);
  EXPECT_EQ(run({"train", "--resume", "--checkpoint=run", "--json"}).json()["last_loss"], wanted);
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
  metadata["version"] = "3";
  save(folder_ / kCheckpoint, tensors, metadata);
  expect_refusal(resume, "version 3");
}

}  // namespace
}  // namespace weft
