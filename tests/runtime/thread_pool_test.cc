#include "weft/runtime/thread_pool.h"

#include <algorithm>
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

}  // namespace
}  // namespace weft
