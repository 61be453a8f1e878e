#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <weft/weft.h>

#include <thread>

#include "tests/scratch_folder.h"
#include "weft/runtime/io/file.h"
#include "weft/runtime/program/program_file.h"

namespace weft {
namespace {

using Floats = std::vector<float>;
using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using testing::ThrowsMessage;

auto fails_with(const std::string& text) { return ThrowsMessage<Error>(HasSubstr(text)); }
auto named(const std::string& name) { return Field(&TensorInfo::name, name); }

struct Layer {
  Tensor w, b;
  WEFT_FIELDS(w, b);
};

Layer layer() { return {tensor(Floats{1, 2, 3, 4}, {2, 2}), tensor({10.f, 20.f})}; }

class Deployment : public testing::Test {
 protected:
  // "apply" is x w + b. "count" adds a captured step to its donated state three times.
  void save_model(const Options& options = {}) {
    const Tensor step = tensor({1.f, 2.f});
    const auto apply = jit([](Layer p, Tensor x) { return matmul(x, p.w) + p.b; }, options);
    const auto count = jit(
        [&](Tensor state) {
          state = fori_loop(0, 3, [&](Tensor, Tensor s) { return s + step; }, state);
          return std::pair(state, sum(state));
        },
        options);
    const Layer p = layer();
    const Tensor x = zeros({2});
    save_program(path,
                 {apply.entry({"apply", {"", "x"}, {"y"}}, p, x),
                  count.entry({"count", {"state"}, {"state", "total"}}, zeros({2}))},
                 {{"author", "me"}});
    save(weights, p);
  }

  template <typename Change>
  void change_file(Change change) {
    StoredFile file = read_program_file(path).value();
    for (StoredEntry& entry : file.entries) change(entry);
    ASSERT_TRUE(write_program_file(path, file).ok());
  }

  void expect_right_results(CompiledProgram program) {
    program.bind(weights);
    Floats y(2), state = {100, 200};
    float total = 0;
    program.entry("apply")({Floats{1, -1}}, {y});
    program.entry("count")({state}, {state, &total});
    EXPECT_THAT(y, ElementsAre(8, 18));
    EXPECT_THAT(state, ElementsAre(103, 206));
    EXPECT_EQ(total, 309);
  }

  const ScratchFolder folder;
  const std::string path = folder / "model.weft", weights = folder / "weights.safetensors";
};

TEST_F(Deployment, EveryRuntimeAndTargetRunsFromAFile) {
  for (const Options& options : {Options{.runtime = "thunk"}, Options{.runtime = "gpu-sim"},
                                 Options{}, Options{.target = "x86-64"}}) {
    save_model(options);
    EXPECT_FALSE(CompiledProgram::load(path).was_recompiled());
    expect_right_results(CompiledProgram::load(path));
  }
  EXPECT_THAT([&] { save_model({.runtime = "reference"}); }, fails_with("makes no code"));
}

TEST_F(Deployment, ListsEntryPointsAndWhatIsNotBound) {
  save_model();
  CompiledProgram program = CompiledProgram::load(path);
  EXPECT_THAT(program.entry_names(), ElementsAre("apply", "count"));
  EXPECT_EQ(program.metadata().at("author"), "me");
  const EntryPoint unbound = program.entry("apply");
  EXPECT_THAT(unbound.inputs(), ElementsAre(named("w"), named("b"), named("x")));
  EXPECT_EQ(unbound.inputs()[0].shape, (Shape{2, 2}));
  EXPECT_EQ(unbound.inputs()[0].dtype, f32);
  EXPECT_EQ(program.entry("count").outputs()[0].updates, 0);
  program.bind(weights);
  EXPECT_THAT(program.entry("apply").inputs(), ElementsAre(named("x")));
  EXPECT_THAT([&] { program.entry(); }, fails_with("one of the entry points apply, count"));
  EXPECT_THAT([&] { program.entry("aply"); }, fails_with("did you mean apply?"));
}

TEST_F(Deployment, RefusesWrongBuffersAndWeights) {
  save_model();
  CompiledProgram program = CompiledProgram::load(path);
  const EntryPoint count = program.entry("count");
  Floats two(2), three(3);
  std::vector<int32_t> integers(2);
  float total;
  EXPECT_THAT([&] { count({}, {two, &total}); }, fails_with("has 1 input (state)"));
  EXPECT_THAT([&] { count({three}, {two, &total}); }, fails_with("'state' is f32[2]"));
  EXPECT_THAT([&] { count({integers}, {two, &total}); }, fails_with("2 elements of i32"));
  EXPECT_THAT([&] { count({two}, {two, &two[1]}); }, fails_with("overlaps another output"));
  save(weights, Layer{zeros({2, 2}), zeros({3})});
  EXPECT_THAT([&] { program.bind(weights); }, fails_with("the tensor 'b' is f32[3]"));
  EXPECT_EQ(program.entry("apply").inputs().size(), 3);
}

TEST_F(Deployment, AnInputChangesOnlyIfItIsAnOutput) {
  save_model();
  CompiledProgram program = CompiledProgram::load(path);
  program.bind(weights);
  Floats state = {1, 1}, next(2);
  float total;
  program.entry("count")({state}, {next, &total});
  EXPECT_THAT(state, ElementsAre(1, 1));
  EXPECT_THAT(next, ElementsAre(4, 7));
  program.entry("apply")({state}, {state});  // Each element of x is read after y has begun.
  EXPECT_THAT(state, ElementsAre(14, 26));
}

// A custom kernel sees the addresses that the program works on.
TEST_F(Deployment, WorksInTheCallersMemory) {
  static std::vector<const void*> seen;
  plugin::add_kernel("addresses", [](plugin::Inputs in, plugin::Outputs out) {
    seen = {in[0].data, in[1].data, out[0].data};
  });
  const Tensor a = zeros({4}), b = zeros({4});
  jit([](Tensor w, Tensor x) {
    return custom_call("addresses", {w, x}, {{f32, {4}}})[0];
  }).save(path, a, b);
  CompiledProgram program = CompiledProgram::load(path);
  Floats w(4), x(5), y(4);
  program.bind("arg0", w);
  program.entry()({std::span(x).subspan(1)}, {y});
  EXPECT_THAT(seen, ElementsAre(w.data(), &x[1], y.data()));
}

TEST_F(Deployment, ImpossibleSizesAreRefused) {
  const std::function<void(StoredEntry&)> changes[] = {
      [](StoredEntry& entry) { entry.program->partition.devices = -1; },
      [](StoredEntry& entry) { entry.program->scratch_bytes = INT64_MAX; },
      [](StoredEntry& entry) { entry.program->objects[0].resize(100); }};
  for (const auto& change : changes) {
    save_model();
    change_file(change);
    EXPECT_THROW(CompiledProgram::load(path), Error);
  }
}

TEST_F(Deployment, CodeThatDoesNotSuitIsCompiledAgain) {
  save_model();
  change_file([](StoredEntry& entry) { entry.program->features.emplace_back("from-the-future"); });
  EXPECT_TRUE(CompiledProgram::load(path).was_recompiled());
  expect_right_results(CompiledProgram::load(path));

  change_file([](StoredEntry& entry) { entry.ir.clear(); });
  EXPECT_THAT([&] { CompiledProgram::load(path); },
              ThrowsMessage<Error>(AllOf(HasSubstr(path), HasSubstr("from-the-future"))));

  save_model();
  change_file([](StoredEntry& entry) { entry.program.reset(); });  // As a later weft finds it.
  expect_right_results(CompiledProgram::load(path));
}

TEST_F(Deployment, RefusesADamagedFileByName) {
  save_model();
  std::string bytes = read_file(path).value();
  folder.write("model.weft", bytes.substr(0, bytes.size() - 1));
  EXPECT_THAT([&] { CompiledProgram::load(path); },
              fails_with(path + ": the compiled program is damaged or cut short"));
  bytes[bytes.size() / 2] ^= 1;
  folder.write("model.weft", bytes);
  EXPECT_THAT([&] { CompiledProgram::load(path); }, fails_with("damaged"));
  EXPECT_THAT([&] { CompiledProgram::load(weights); }, fails_with("not a compiled program"));
}

// save_model wrote it, for x86-64. Whether or not its code still suits, it must go on running.
TEST_F(Deployment, VersionTwoStillRuns) {
  save(weights, layer());
  expect_right_results(CompiledProgram::load("tests/deploy/program_v2.weft"));
}

// Large enough for the pool, and with temporaries, which the callers must not share.
TEST_F(Deployment, ThreadsCallOneEntryPointAtOnce) {
  constexpr int kSide = 256;
  const Tensor example = zeros({kSide, kSide});
  jit([](Tensor x) { return sum(matmul(x + 1, transpose(x + 1)), 1); }).save(path, example);
  const EntryPoint entry = CompiledProgram::load(path, Options{.threads = 2}).entry();
  std::vector<std::jthread> callers;
  for (int i = 0; i < 4; ++i) {
    callers.emplace_back([&, i] {
      const Floats x(kSide * kSide, i);
      for (int call = 0; call < 25; ++call) {
        Floats y(kSide);
        entry({x}, {y});
        EXPECT_THAT(y, Each((i + 1) * (i + 1) * kSide * kSide));
      }
    });
  }
}

int thread_count() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
}

int running_threads() {
  int count = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    count += read_file(task.path() / "status").value_or("").find("State:\tR") != std::string::npos;
  }
  return count;
}

// In a fresh process, which has no pool from another test.
TEST_F(Deployment, OneThreadStartsNoneAndAnIdlePoolSleeps) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [&] {
    const Floats x(1 << 20);
    Floats y(x.size());
    const Tensor example = tensor(x, {1 << 20});
    jit([](Tensor x) { return exp(x); }).save(path, example);
    CompiledProgram::load(path, Options{.threads = 1}).entry()({x}, {y});
    std::cerr << thread_count() << " thread, ";
    CompiledProgram::load(path, Options{.threads = 3}).entry()({x}, {y});
    for (int i = 0; i < 500 && running_threads() > 1; ++i) usleep(10'000);
    std::cerr << "then " << running_threads() << " of " << thread_count() << " awake";
    std::filesystem::remove_all(folder.path());
    std::exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0), "1 thread, then 1 of 3 awake");
}

}  // namespace
}  // namespace weft
