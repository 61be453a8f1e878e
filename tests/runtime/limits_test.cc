// The limits that `ulimit` and control groups put on a process.

#include "tests/child_process.h"
#include "tests/runtime/cpu_program.h"

namespace weft {
namespace {

using testing::HasSubstr;

TEST(Limits, APoolWorksWithoutItsThreads) {
  in_child([] {
    forbid_threads();
    TwoCopies({.threads = 7}).expect_right();
    TwoCopies({.threads = 7, .thunk_dag = true}).expect_right();
    EXPECT_EQ(threads_in_process(), 1);
  });
}

TEST(Limits, APoolLeavesAddressSpaceForTheWork) {
  in_child([] {
    leave_address_space(400 << 20);
    TwoCopies({.threads = 200}).expect_right();
    EXPECT_GT(threads_in_process(), 1);
    EXPECT_LT(threads_in_process(), 200);
    EXPECT_EQ(allocate_memory(100 << 20).status(), absl::OkStatus());
  });
}

TEST(Limits, RanksThatGetNoThreadsAreAnError) {
  in_child([] {
    forbid_threads();
    EXPECT_THAT(std::string(expect_sum_over_threads(3, /*overlaps=*/false).message()),
                HasSubstr("ulimit -u"));
  });
}

TEST(Limits, ACollectiveThatGetsNoThreadDoesNotOverlap) {
  in_child([] {
    EXPECT_EQ(expect_sum_over_threads(3, /*overlaps=*/false), absl::OkStatus());
    const int64_t threads = threads_in_process();
    forbid_threads();
    EXPECT_EQ(expect_sum_over_threads(3, /*overlaps=*/true), absl::OkStatus());
    EXPECT_EQ(threads_in_process(), threads);
  });
}

TEST(Limits, ABufferThatDoesNotFitNamesTheLimit) {
  in_child([] {
    leave_address_space(64 << 20);
    EXPECT_THAT(std::string(allocate_memory(1 << 30).status().message()), HasSubstr("ulimit -v"));
  });
}

}  // namespace
}  // namespace weft
