// Compiling and running in a child of fork, and under limits on the process.

#include <thread>

#include "gmock/gmock.h"

#include "tests/child_process.h"
#include "tests/compiler/agreement.h"

namespace weft {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

// Its kernels differ, and are enough to be compiled on several threads. Each has several tasks.
void expect_to_compile_and_run(int stages) {
  constexpr int kLength = 1 << 17;
  const auto function = [stages](Tensor x) {
    for (int i = 1; i <= stages; ++i) x = roll(x, i, 0) + i;
    return x;
  };
  const Options options{.threads = 3, .cache = false, .fusion = false};
  const Tensor zeros = tensor(std::vector<int32_t>(kLength));
  EXPECT_EQ(std::ranges::count(jit(function, options)(zeros).to_vector<int32_t>(),
                               stages * (stages + 1) / 2),
            kLength);
}

TEST(Process, AChildCompilesWhileItsParentWasCompiling) {
  expect_to_compile_and_run(2);
  const std::jthread busy([](const std::stop_token& stop) {
    while (!stop.stop_requested()) expect_to_compile_and_run(2);
  });
  for (int i = 0; i < 4 && !HasFailure(); ++i) in_child([] { expect_to_compile_and_run(2); });
}

TEST(Process, CompilesAndRunsWithoutThreads) {
  in_child([] {
    forbid_threads();
    expect_to_compile_and_run(16);
  });
}

TEST(Process, CompilesAndRunsInLittleAddressSpace) {
  in_child([] {
    leave_address_space(128 << 20);
    expect_to_compile_and_run(16);
    EXPECT_EQ(threads_in_process(), 1);
  });
}

TEST(Process, TooLittleAddressSpaceToCompileIsAnError) {
  in_child([] {
    const Tensor x = tensor({1.0F, 2.0F});
    const auto twice = jit([](Tensor t) { return t + t; }, Options{.cache = false});
    leave_address_space(4 << 20);
    EXPECT_THAT([&] { return twice(x); }, ThrowsMessage<Error>(HasSubstr("ulimit -v")));
    leave_address_space(128 << 20);
    EXPECT_EQ(twice(x).to_vector<float>(), (std::vector<float>{2, 4}));
  });
}

}  // namespace
}  // namespace weft
