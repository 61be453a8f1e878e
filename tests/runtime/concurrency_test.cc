// Several threads in the runtime at once. These tell most under ThreadSanitizer.

#include <latch>
#include <thread>

#include "tests/runtime/cpu_program.h"
#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/profile.h"

namespace weft {
namespace {

constexpr int kCallers = 3, kRounds = 10;

void on_each_caller(const std::function<void(int caller)>& work) {
  std::latch start(kCallers);
  std::vector<std::jthread> callers(kCallers);
  for (int caller = 0; caller < kCallers; ++caller) {
    callers[caller] = std::jthread([&, caller] {
      start.arrive_and_wait();
      for (int round = 0; round < kRounds; ++round) work(caller);
    });
  }
}

TEST(Concurrency, CallersShareAnExecutableAndItsPool) {
  for (const Options& options : {Options{.threads = 3}, Options{.threads = 3, .thunk_dag = true},
                                 Options{.threads = 2, .guard_buffers = true}}) {
    const TwoCopies program(options);
    on_each_caller([&](int caller) { program.expect_right(caller); });
  }
}

TEST(Concurrency, CallersLoadAndDropExecutables) {
  on_each_caller([](int caller) { TwoCopies({.threads = 2 + caller % 2}).expect_right(caller); });
}

TEST(Concurrency, AProfileCountsEveryCallersLaunches) {
  const TwoCopies program({.threads = 3, .thunk_dag = true});
  const Profile outer;
  on_each_caller([&](int caller) {
    const Profile inner;
    program.expect_right(caller);
    EXPECT_GE(inner.times().launches, TwoCopies::kLaunches);
  });
  EXPECT_EQ(outer.times().launches, kCallers * kRounds * TwoCopies::kLaunches);
}

TEST(Concurrency, CallersEachHaveATeamOfRanks) {
  const TwoCopies program({.threads = 2});
  on_each_caller([&](int caller) {
    const absl::Status status =
        Client::of_process().communicators().run_on_threads(3, [&](Communicator& own) {
          WEFT_RETURN_IF_ERROR(expect_sum_over_ranks(own, /*overlaps=*/true, caller));
          program.expect_right(own.rank());
          return expect_sum_over_ranks(own, /*overlaps=*/false, caller);
        });
    EXPECT_EQ(status, absl::OkStatus());
  });
}

TEST(Concurrency, ARankThatFailsReleasesTheOthersAndTheTeamGoesOn) {
  for (int round = 0; round < 3 * kRounds; ++round) {
    const bool overlaps = round % 2 == 0;
    const absl::Status status =
        Client::of_process().communicators().run_on_threads(3, [&](Communicator& own) {
          return own.rank() == round % 3 ? invalid("no luck")
                                         : expect_sum_over_ranks(own, overlaps);
        });
    EXPECT_EQ(status, invalid("no luck"));
    EXPECT_EQ(expect_sum_over_threads(3, overlaps), absl::OkStatus());
  }
}

// Its threads wait for each other, so each has a fiber.
void reverse_block(const void* slots) {
  const int thread = gpu::sim::thread_id();
  void* const shared = gpu::sim::shared_memory();
  gpu::checked<int32_t>(shared, thread) = gpu::at(slots, 0, thread);
  gpu::sim::barrier();
  gpu::at(slots, 1, thread) = gpu::checked<int32_t>(shared, 2 - thread);
}

TEST(Concurrency, CallersShareArraysBetweenSimulatedGpus) {
  std::vector<std::shared_ptr<Executable>> on_gpu;
  for (int ordinal : {0, 1}) {
    gpu::ProgramBuilder b;
    const int x = b.argument({i32, {3}}), y = b.result({i32, {3}});
    const Step step = b.kernel(reverse_block, {x}, {y}, /*threads=*/3, 1, /*shared_bytes=*/12);
    on_gpu.push_back(b.load({step}, {}, ordinal));
  }
  const Array reversed = gpu::call(*on_gpu[0], {gpu::ints({1, 2, 3})})[0];
  on_each_caller([&](int caller) {
    EXPECT_THAT(gpu::values_of(gpu::call(*on_gpu[caller % 2], {reversed})[0]),
                testing::ElementsAre(1, 2, 3));
    EXPECT_THAT(gpu::values_of(reversed), testing::ElementsAre(3, 2, 1));
  });
}

}  // namespace
}  // namespace weft
