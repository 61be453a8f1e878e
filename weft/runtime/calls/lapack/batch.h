// A call of a LAPACK routine on each matrix of a batch.

#pragma once

#include <algorithm>
#include <functional>

#include "weft/runtime/calls/registry.h"

namespace weft::lapack {

// The buffers of one problem. Operands and results are numbered together, in that order.
class Problem {
 public:
  Problem(const Handler::Frame& frame, std::span<const int64_t> bytes, int64_t index,
          ThreadPool* pool)
      : pool(pool), frame_(frame), bytes_(bytes), index_(index) {}

  template <typename T>
  T* get(int slot) const {
    return reinterpret_cast<T*>(static_cast<std::byte*>(frame_.buffers[slot]) +
                                index_ * bytes_[slot]);
  }
  // A result that starts as a copy of an operand, unless it has that operand's memory.
  template <typename T>
  T* overwrite(int result, int operand) const {
    if (get<T>(result) != get<T>(operand))
      std::copy_n(get<T>(operand), bytes_[result] / sizeof(T), get<T>(result));
    return get<T>(result);
  }

  ThreadPool* const pool;  // Null if the threads are sharing the batch.

 private:
  const Handler::Frame& frame_;
  std::span<const int64_t> bytes_;
  int64_t index_;
};

// A matrix is column-major, so its tensor is [batch..., columns, rows].
class Batch {
 public:
  // `solve` gives LAPACK's `info`.
  using Solve = std::function<int(const Problem&)>;

  Batch(const Step& step, const Step::Call& call) : step_(step), call_(call) {}

  // These give 0 for what is not there, which bind() then refuses.
  int rows(size_t slot) const { return from_the_end(slot, 1); }
  int columns(size_t slot) const { return from_the_end(slot, 2); }
  // An attribute, which must be one of `choices`.
  char letter(const std::string& key, std::string_view choices);
  int64_t number(const std::string& key, int64_t least, int64_t most);
  void require(bool condition) { is_valid_ &= condition; }

  // Checks each slot's type, which is given without the batch. If the last result is an i32 for
  // each matrix, it gets `info`.
  absl::StatusOr<Handler> bind(const std::vector<ArrayType>& operands,
                               const std::vector<ArrayType>& results, Solve solve) const;

 private:
  int from_the_end(size_t slot, size_t place) const;

  const Step& step_;
  const Step::Call& call_;
  bool is_valid_ = true;
};

}  // namespace weft::lapack
