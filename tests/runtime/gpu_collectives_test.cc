// Collectives between simulated GPUs, each with a thread.

#include <thread>

#include "tests/runtime/gpu_program.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/program/matmul.h"

namespace weft::gpu {
namespace {

using Kind = Collective::Kind;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr int kRanks = 2;
const ArrayType kOne{i32, {1}}, kTwo{i32, {2}};

void add(const void* s) { at(s, 2) = at(s, 0) + at(s, 1); }

Step collective(ProgramBuilder& b, Collective what, const ArrayType& type, int input, int result) {
  what.devices = kRanks;
  return b.step(Step::Communicate{what, {type}}, {input}, {result});
}

Step await(ProgramBuilder& b, int in_flight) { return b.step(Step::Await{in_flight}, {}); }

// Each rank loads the steps onto its own GPU, and gives them to `use`.
template <typename Use>
absl::Status on_each_rank(Program program, std::vector<Step> steps, Options options, Use use) {
  program.steps = std::move(steps);
  options.runtime = "gpu-sim";
  return Client::of_process().communicators().run_on_threads(
      kRanks, [&](Communicator& own) -> absl::Status {
        WEFT_ASSIGN_OR_RETURN(const auto executable, Client::of_process().load(program, options));
        try {
          use(*executable, own.rank());
        } catch (const Error& error) {
          return invalid(error.what());
        }
        return absl::OkStatus();
      });
}

TEST(GpuCollectives, EachKindGivesItsDefinition) {
  ProgramBuilder b;
  const int x = b.argument(kTwo);
  const Step index = b.step(Step::Communicate{{.kind = Kind::device_index}}, {}, {b.result(kOne)});
  const std::vector<Step> steps = {
      index,
      collective(b, {Kind::all_reduce}, kTwo, x, b.result(kTwo)),
      collective(b, {Kind::all_reduce, Collective::Reduction::min}, kTwo, x, b.result(kTwo)),
      collective(b, {Kind::reduce_scatter}, kTwo, x, b.result(kOne)),
      collective(b, {Kind::all_gather}, kTwo, x, b.result({i32, {4}})),
      collective(b, {.kind = Kind::broadcast, .root = 1}, kTwo, x, b.result(kTwo))};
  const auto use = [](const Executable& executable, int rank) {
    for (int round = 0; round < 3; ++round) {
      const auto results = call(executable, {rank == 0 ? ints({1, round}) : ints({10, -20})});
      EXPECT_THAT(values_of(results[0]), ElementsAre(rank));
      EXPECT_THAT(values_of(results[1]), ElementsAre(11, round - 20));
      EXPECT_THAT(values_of(results[2]), ElementsAre(1, -20));
      EXPECT_THAT(values_of(results[3]), ElementsAre(rank == 0 ? 11 : round - 20));
      EXPECT_THAT(values_of(results[4]), ElementsAre(1, round, 10, -20));
      EXPECT_THAT(values_of(results[5]), ElementsAre(10, -20));
    }
  };
  for (const Options& options : {Options{}, {.guard_buffers = true}, {.cuda_graphs = false}}) {
    EXPECT_EQ(on_each_rank(b.program, steps, options, use), absl::OkStatus());
  }
}

TEST(GpuCollectives, OverlapInOneGraphUntilTheyAreAwaited) {
  ProgramBuilder b;
  const int x = b.argument(kOne), first = b.temporary(4), second = b.temporary(4);
  const int early = b.result(kOne), late = b.result(kOne);
  const std::vector<Step> steps = {
      b.copy(x, first),  collective(b, {.overlaps = true}, kOne, first, first),
      b.copy(x, second), collective(b, {.overlaps = true}, kOne, second, second),
      await(b, 1),       b.kernel(add, {first, second}, {early}),
      await(b, 0),       b.kernel(add, {first, second}, {late})};
  const auto use = [](const Executable& executable, int rank) {
    for (int round = 0; round < 4; ++round) {
      const sim::Counters before = sim::counters(rank);
      const std::vector<Array> results = call(executable, {ints({rank == 0 ? 1 : 10})});
      const sim::Counters used = sim::counters(rank) - before;
      EXPECT_EQ(used.graph_launches, round > 0);
      EXPECT_EQ(used.collectives, 2);
      EXPECT_EQ(used.waits, 0);
      // The simulator puts the second sum off for as long as it may.
      EXPECT_THAT(values_of(results[0]), ElementsAre(rank == 0 ? 12 : 21));
      EXPECT_THAT(values_of(results[1]), ElementsAre(22));
    }
  };
  const int64_t before = collectives_run();
  EXPECT_EQ(on_each_rank(b.program, steps, {}, use), absl::OkStatus());
  EXPECT_EQ(collectives_run() - before, 4 * 2);
}

TEST(GpuCollectives, TheHostDrivesALoopThatHasOne) {
  ProgramBuilder b;
  const int x = b.donated(kOne), more = b.temporary(1);
  const Step test = b.kernel([](const void* s) { at<bool>(s, 1) = at(s, 0) < 100; }, {x}, {more});
  const std::vector<Step> steps = {b.loop(more, {test}, {collective(b, {}, kOne, x, x)})};
  const auto use = [](const Executable& executable, int rank) {
    const int64_t graphs = sim::counters(rank).graphs_built;
    EXPECT_THAT(values_of(call(executable, {ints({rank + 1})})[0]), ElementsAre(192));
    EXPECT_EQ(sim::counters(rank).graphs_built, graphs);
  };
  EXPECT_EQ(on_each_rank(b.program, steps, {}, use), absl::OkStatus());
}

TEST(GpuCollectives, RanksRecordAndReplayGraphsOnlyTogether) {
  ProgramBuilder b;
  const ArrayType large{i32, {100'000}};  // It has no fixed slot.
  const int x = b.argument(large), sum = b.result(kOne);
  const std::vector<Step> steps = {b.kernel(add, {x, x}, {sum}), collective(b, {}, kOne, sum, sum),
                                   b.kernel(add, {sum, x}, {sum})};
  const auto use = [](const Executable& executable, int rank) {
    const Array inputs[] = {ints(std::vector(100'000, 1)), ints(std::vector(100'000, 1))};
    std::vector<int64_t> replays;
    for (int round = 0; round < 6; ++round) {
      const int64_t before = sim::counters(rank).graph_launches;
      const bool has_moved = rank == 1 && round >= 3;
      EXPECT_THAT(values_of(call(executable, {inputs[has_moved]})[0]), ElementsAre(5));
      replays.push_back(sim::counters(rank).graph_launches - before);
    }
    EXPECT_THAT(replays, ElementsAre(0, 1, 1, 0, 0, 1));
  };
  EXPECT_EQ(on_each_rank(b.program, steps, {}, use), absl::OkStatus());
}

// Rank 0 has nothing to do before its collective, and rank 1 is held up after they have met.
TEST(GpuCollectives, NoRankLoadsOrInstantiatesWhileAnotherWaitsInOne) {
  ProgramBuilder b;
  const ArrayType matrix{f32, {1, 1}};
  const int x = b.argument(kOne), sum = b.result(kOne),
            factor = b.constant(Array::allocate(matrix).value());
  const auto lag = [](const void* s) {
    if (at(s, 0) == 1) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    at<bool>(s, 1) = true;
  };
  const int goes_on = b.temporary(1);
  const std::vector<Step> steps = {
      b.kernel(lag, {x}, {goes_on}),
      b.step(message(Step::Call::kCheck, "", {{boolean}}), {goes_on}),
      b.step(Matmul{.m = 1, .n = 1, .k = 1}.to_call(), {factor, factor}, {b.temporary(4)}),
      b.kernel(add, {x, x}, {sum}), collective(b, {}, kOne, sum, sum)};
  const auto use = [](const Executable& executable, int rank) {
    for (int round = 0; round < 3; ++round) {
      const int64_t replays = sim::counters(rank).graph_launches;
      EXPECT_THAT(values_of(call(executable, {ints({rank})})[0]), ElementsAre(2));
      EXPECT_EQ(sim::counters(rank).graph_launches - replays, round > 0);
    }
  };
  EXPECT_EQ(on_each_rank(b.program, steps, {}, use), absl::OkStatus());
}

TEST(GpuCollectives, RanksInDifferentProgramsStopBeforeTheyLaunch) {
  const absl::Status status =
      Client::of_process().communicators().run_on_threads(kRanks, [](Communicator& own) {
        ProgramBuilder b;
        const int x = b.donated(kOne);
        Array arguments[] = {ints({1})};
        return b.load({collective(b, {.fingerprint = own.rank()}, kOne, x, x)}, {}, own.rank())
            ->call(arguments)
            .status();
      });
  EXPECT_THAT(std::string(status.message()), HasSubstr("the ranks disagree"));

  ProgramBuilder b;
  const int x = b.donated(kOne);
  EXPECT_THAT(error_of(*b.load({collective(b, {}, kOne, x, x)}), {ints({1})}),
              HasSubstr("all_reduce over 2 ranks, and runs on 1"));
}

// In a process of its own, since the GPUs stay failed.
TEST(GpuCollectives, AStalledGpuFailsTheCall) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  ProgramBuilder b;
  const int x = b.donated(kOne), ok = b.temporary(1);
  const auto stall = [](const void* s) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1500));
    at<bool>(s, 0) = true;
  };
  const std::vector<Step> steps = {b.kernel(stall, {}, {ok}), collective(b, {}, kOne, x, x),
                                   b.step(message(Step::Call::kCheck, "", {{boolean}}), {ok})};
  const auto run = [&] {
    const auto use = [](const Executable& executable, int) { call(executable, {ints({1})}); };
    std::cerr << on_each_rank(b.program, steps, {.rank_timeout = 1}, use);
    std::_Exit(0);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0),
              "has not finished a program with collectives in 1 s");
}

}  // namespace
}  // namespace weft::gpu
