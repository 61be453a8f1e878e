#include "weft/runtime/cpu/workspaces.h"

#include <deque>

#include "gtest/gtest.h"

#include "weft/runtime/base/memory.h"

namespace weft {
namespace {

// How many of the last of ten executables, which have each been called once, keep their memory.
int kept_of_ten(int64_t bytes_each) {
  std::deque<IdleWorkspaces> executables;
  for (int i = 0; i < 10; ++i) executables.emplace_back(bytes_each).put({});
  int kept = 0;
  while (kept < 10 && executables[9 - kept].take()) ++kept;
  return kept;
}

TEST(IdleWorkspaces, TakeAnEighthOfTheMemoryPastTheLatestTwo) {
  IdleWorkspaces::free_large();
  EXPECT_EQ(kept_of_ten(1000), 10);
  EXPECT_EQ(kept_of_ten(memory_limit() / 40), 5);
  EXPECT_EQ(kept_of_ten(memory_limit() / 2), 2);
}

TEST(IdleWorkspaces, GoWithTheirExecutable) {
  auto memory = std::make_shared<std::byte>();
  IdleWorkspaces(1 << 24).put({.memory = {memory}});
  EXPECT_EQ(memory.use_count(), 1);
}

}  // namespace
}  // namespace weft
