// The loader in a child of fork, and without a thread.

#include "tests/child_process.h"
#include "weft/models/loader.h"

namespace weft {
namespace {

int64_t squared(int64_t index) { return index * index; }

void expect_the_rest(Loader<int64_t>& loader, int64_t from, int64_t stop) {
  for (int64_t index = from; index < stop; ++index) EXPECT_EQ(loader.next(), squared(index));
  EXPECT_EQ(loader.next(), std::nullopt);
}

TEST(LoaderProcess, AChildGoesOnFromTheNextBatch) {
  std::optional<Loader<int64_t>> loader(std::in_place, squared, LoaderOptions{3, 20});
  EXPECT_EQ(loader->next(), 9);
  in_child([&] { expect_the_rest(*loader, 4, 20); });
  in_child([&] { loader.reset(); });
  expect_the_rest(*loader, 4, 20);
}

TEST(LoaderProcess, MakesItsBatchesWithoutAThread) {
  in_child([] {
    forbid_threads();
    Loader<int64_t> loader(squared, {.stop = 5});
    expect_the_rest(loader, 0, 5);
  });
}

}  // namespace
}  // namespace weft
