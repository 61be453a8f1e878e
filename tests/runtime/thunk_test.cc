#include <gtest/gtest.h>

#include <numeric>
#include <random>

#include "tests/runtime/gpu_program.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/cpu/thunk_graph.h"

namespace weft {
namespace {

using Space = Buffer::Space;
using Waits = std::vector<std::vector<int>>;

Step step_on(Program& program, Step::Action action, std::vector<Buffer> read,
             std::vector<Buffer> written) {
  Step step{std::move(action), int(program.slots.size()), int(read.size()), int(written.size())};
  read.insert(read.end(), written.begin(), written.end());
  for (const Buffer& buffer : read) {
    program.slots.push_back(program.buffers.size());
    program.buffers.push_back(buffer);
  }
  return step;
}

Buffer arena(int64_t offset, int64_t bytes = 64) { return {Space::arena, offset, bytes}; }

TEST(ThunkGraph, OrdersWhatOverlapsInTheArena) {
  Program p;
  p.steps = {step_on(p, Step::Kernel(), {}, {arena(0, 128)}),
             step_on(p, Step::Kernel(), {arena(0)}, {arena(128)}),
             step_on(p, Step::Kernel(), {arena(0, 128)}, {arena(192)}),
             step_on(p, Step::Kernel(), {}, {arena(64)}),
             step_on(p, Step::Kernel(), {arena(64, 0)}, {arena(256)})};
  EXPECT_EQ(find_dependencies(p, p.steps), (Waits{{}, {0}, {0}, {0, 2}, {}}));
}

TEST(ThunkGraph, KnowsThatAResultMayLieInAnArgument) {
  Program p;
  p.signature = {{{}, {}}, {{.argument = 1}, {}}};
  p.steps = {step_on(p, Step::Kernel(), {{Space::argument, 0, 4}}, {}),
             step_on(p, Step::Kernel(), {{Space::argument, 1, 4}}, {}),
             step_on(p, Step::Kernel(), {}, {{Space::result, 0, 4}}),
             step_on(p, Step::Kernel(), {}, {{Space::result, 1, 4}})};
  EXPECT_EQ(find_dependencies(p, p.steps), (Waits{{}, {}, {1}, {}}));
}

TEST(ThunkGraph, LooksIntoBodiesAndKeepsEffectsInOrder) {
  Program p;
  p.steps = {step_on(p, Step::Call{.has_effect = true}, {arena(0)}, {}),
             step_on(p, Step::Conditional(), {arena(0)}, {}),
             step_on(p, Step::Loop(), {arena(0)}, {}), step_on(p, Step::Kernel(), {arena(64)}, {})};
  p.steps[1].bodies = {{step_on(p, Step::Call{.has_effect = true}, {}, {})}};
  p.steps[2].bodies = {{}, {step_on(p, Step::Kernel(), {}, {arena(64)})}};
  EXPECT_EQ(find_dependencies(p, p.steps), (Waits{{}, {0}, {1}, {2}}));
}

std::vector<int32_t> run(const Program& program, bool as_graph, const std::vector<int32_t>& input) {
  const auto executable =
      Client::of_process().load(program, {.runtime = "thunk", .threads = 3, .thunk_dag = as_graph});
  std::vector arguments = {Array::borrow(program.signature.arguments[0].type, input.data())};
  const std::vector<Array> results = executable.value()->call(arguments).value();
  return {results[0].elements<int32_t>().begin(), results[0].elements<int32_t>().end()};
}

TEST(ThunkGraph, RandomCopiesGiveWhatTheyDoInSequence) {
  constexpr int64_t kBytes = 1 << 16;
  std::vector<int32_t> input(kBytes / 4);
  std::iota(input.begin(), input.end(), 0);
  std::mt19937 random(1);
  for (int trial = 0; trial < 20; ++trial) {
    const ArrayType type{i32, {kBytes / 4}};
    Program p{.signature = {{{type}}, {{type}}}, .arena_bytes = kBytes};
    p.steps = {step_on(p, Step::Copy(), {{Space::argument, 0, kBytes}}, {arena(0, kBytes)})};
    std::vector<int32_t> expected = input;
    while (p.steps.size() < 100) {
      const int64_t count = 1 + random() % 2000;
      const int64_t from = random() % (kBytes / 4 - count), to = random() % (kBytes / 4 - count);
      if (std::abs(from - to) < count) continue;
      std::copy_n(&expected[from], count, &expected[to]);
      p.steps.push_back(
          step_on(p, Step::Copy(), {arena(4 * from, 4 * count)}, {arena(4 * to, 4 * count)}));
      p.steps.back().info.bytes = random() % 2 << 20;  // So that half go to other threads.
    }
    p.steps.push_back(step_on(p, Step::Copy(), {arena(0, kBytes)}, {{Space::result, 0, kBytes}}));
    ASSERT_EQ(run(p, true, input), expected);
    ASSERT_EQ(run(p, false, input), expected);
  }
}

TEST(Thunks, PrintAndFailedChecksShowTheirTensors) {
  const bool no = false;
  const int32_t numbers[] = {3, 4};
  const ArrayType flag{boolean}, pair{i32, {2}};
  const Buffer predicate{Space::argument, 0, 1}, shown{Space::argument, 1, 8};
  Program p{.signature = {{{flag}, {pair}}}};
  const Step::Call print = gpu::message(Step::Call::kPrint, "x = {}", {pair});
  const Step::Call check = gpu::message(Step::Call::kCheck, "x = {}", {flag, pair});
  p.steps = {step_on(p, print, {shown}, {}), step_on(p, check, {predicate, shown}, {}),
             step_on(p, print, {shown}, {})};
  for (const bool as_graph : {false, true}) {
    std::vector arguments = {Array::borrow(flag, &no), Array::borrow(pair, numbers)};
    const auto executable =
        Client::of_process().load(p, {.runtime = "thunk", .thunk_dag = as_graph});
    testing::internal::CaptureStderr();
    const absl::Status status = executable.value()->call(arguments).status();
    EXPECT_EQ(testing::internal::GetCapturedStderr(), "x = [3, 4]\n");
    EXPECT_EQ(status, absl::FailedPreconditionError("x = [3, 4]"));
  }
}

}  // namespace
}  // namespace weft
