// Prepares batches on a thread of its own, while the training step runs.

#pragma once

#include <any>
#include <cstdint>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <type_traits>

namespace weft {

struct LoaderOptions {
  int64_t start = 0;  // The first index: a resumed run gives the step that it had reached.
  int64_t stop = std::numeric_limits<int64_t>::max();
  int prefetch = 2;  // Batches made ahead. At 0 there is no thread, and next() makes each one.
};

namespace detail {

class Prefetcher {
 public:
  Prefetcher(std::function<std::any(int64_t)> make, const LoaderOptions& options);
  std::any next();  // Empty at the end.

 private:
  class Impl;
  std::shared_ptr<Impl> impl_;
};

}  // namespace detail

//   Loader batches([&](int64_t index) { return make_batch(index); }, {.stop = 1000});
//   while (auto batch = batches.next()) ...
//
// The function is called for one index after another, never for two at once. Destroying the loader
// waits for the call in progress.
template <typename Batch>
class Loader {
 public:
  explicit Loader(std::function<Batch(int64_t index)> make, const LoaderOptions& options = {})
      : prefetcher_(std::move(make), options) {}

  // Nothing after the last batch. If the function threw for this index, next() throws the same,
  // and that ends the batches.
  std::optional<Batch> next() {
    std::any batch = prefetcher_.next();
    if (!batch.has_value()) return std::nullopt;
    return std::any_cast<Batch>(std::move(batch));
  }

 private:
  detail::Prefetcher prefetcher_;
};

template <typename F>
Loader(F, LoaderOptions = {}) -> Loader<std::invoke_result_t<F&, int64_t>>;

}  // namespace weft
