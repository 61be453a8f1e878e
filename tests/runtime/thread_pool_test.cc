#include "weft/runtime/base/thread_pool.h"

#include <algorithm>
#include <latch>
#include <mutex>
#include <thread>

#include "gtest/gtest.h"

namespace weft {
namespace {

// Also checks that no two parts that run at once have the same thread number.
void expect_each_task_once(ThreadPool& pool, int64_t tasks) {
  std::vector<int> runs(tasks);
  std::vector<std::atomic<bool>> in_use(pool.size());
  pool.run(tasks, [&](int64_t begin, int64_t end, int thread) {
    EXPECT_FALSE(in_use.at(thread).exchange(true));
    for (int64_t task = begin; task < end; ++task) ++runs[task];
    in_use[thread] = false;
  });
  EXPECT_EQ(std::ranges::count(runs, 1), tasks);
}

TEST(ThreadPool, RunsEachTaskOnce) {
  for (int threads : {1, 2, 5}) {
    ThreadPool pool(threads);
    for (int64_t tasks = 1; tasks < 200; ++tasks) expect_each_task_once(pool, tasks);
  }
}

TEST(ThreadPool, ServesSeveralCallers) {
  ThreadPool pool(3);
  std::vector<std::jthread> callers(3);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int job = 0; job < 100; ++job) expect_each_task_once(pool, 37);
    });
  }
}

// Each job ends only once a worker has joined it, and once the other job has begun.
TEST(ThreadPool, WorkersHelpEachOfTwoCallers) {
  ThreadPool pool(3);
  std::atomic<bool> was_helped[2] = {};
  std::latch both_have_begun(2);
  const auto call = [&](int caller) {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    std::once_flag begins;
    pool.run(64, [&, own = std::this_thread::get_id()](int64_t, int64_t, int) {
      std::call_once(begins, [&] { both_have_begun.count_down(); });
      if (std::this_thread::get_id() != own) {
        was_helped[caller] = true;
        return std::this_thread::sleep_for(std::chrono::milliseconds(1));
      }
      both_have_begun.wait();
      while (!was_helped[caller] && std::chrono::steady_clock::now() < deadline)
        std::this_thread::yield();
    });
  };
  std::jthread other(call, 1);
  call(0);
  other.join();
  EXPECT_TRUE(was_helped[0] && was_helped[1]);
}

}  // namespace
}  // namespace weft
