#include "weft/runtime/base/fork.h"

#include <latch>
#include <thread>

#include "tests/child_process.h"
#include "tests/runtime/cpu_program.h"
#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/profile.h"

namespace weft {
namespace {

// It ends only if each of the pool's threads takes a task.
void meet_on_every_thread(ThreadPool& pool) {
  std::latch all(pool.size());
  pool.run(pool.size(), [&](int64_t, int64_t, int) { all.arrive_and_wait(); });
}

TEST(Fork, AChildAndAGrandchildGetWorkersOfTheirOwn) {
  auto pool = std::make_unique<ThreadPool>(3);
  meet_on_every_thread(*pool);
  in_child([&] { pool.reset(); });
  in_child([&] {
    meet_on_every_thread(*pool);
    in_child([&] { meet_on_every_thread(*pool); });
    pool.reset();
  });
  meet_on_every_thread(*pool);
}

TEST(Fork, AChildIgnoresAJobThatWasUnderWay) {
  ThreadPool pool(2);
  std::latch started(2), forked(1);
  const std::jthread caller([&] {
    pool.run(16, [&](int64_t begin, int64_t, int) {
      if (begin % 8 == 0) started.count_down();
      forked.wait();
    });
  });
  started.wait();
  in_child([&] { meet_on_every_thread(pool); });
  forked.count_down();
}

TEST(Fork, AChildHasRanksOfItsOwn) {
  const auto sum = [] {
    for (int ranks : {1, 3}) EXPECT_EQ(expect_sum_over_threads(ranks, true), absl::OkStatus());
  };
  sum();
  in_child(sum);
}

TEST(Fork, WaitsForAMutexThatAnotherThreadHolds) {
  Mutex mutex;
  int halves = 0;
  std::latch locked(1);
  const std::jthread holder([&] {
    const std::lock_guard lock(mutex);
    ++halves;
    locked.count_down();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    ++halves;
  });
  locked.wait();
  in_child([&] {
    const std::lock_guard lock(mutex);
    EXPECT_EQ(halves, 2);
  });
}

TEST(Fork, DoesNotWaitForItsOwnThread) {
  const ForkGuard guard;
  in_child([] { TwoCopies({.threads = 2}).expect_right(); });
}

TEST(Fork, AChildWorksWhateverOtherThreadsWereDoing) {
  const TwoCopies program({.threads = 3, .thunk_dag = true});
  const auto work = [&] {
    const Profile profile;
    program.expect_right();
    EXPECT_EQ(expect_sum_over_threads(2, /*overlaps=*/true), absl::OkStatus());
  };
  work();
  const std::jthread busy([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) work();
  });
  for (int i = 0; i < 20 && !HasFailure(); ++i) in_child(work);
}

}  // namespace
}  // namespace weft
