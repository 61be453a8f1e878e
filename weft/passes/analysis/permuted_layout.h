// The order in which a tensor holds the elements of another, after any reshapes and transposes.

#pragma once

#include <optional>

#include "weft/ir/builder.h"

namespace weft {

class PermutedLayout {
 public:
  // One digit of a position, and how far a step of it goes in the original.
  struct Digit {
    int64_t size, stride;
    bool operator==(const Digit&) const = default;
  };

  PermutedLayout() = default;
  PermutedLayout(int64_t size, int64_t stride) { append({size, stride}); }

  // Equal orders compare equal, however they came about.
  bool operator==(const PermutedLayout&) const = default;
  // With `inner` as its less significant digits.
  PermutedLayout then(const PermutedLayout& inner) const;
  // Whether every digit's stride is in [least, end).
  bool is_within(int64_t least, int64_t end) const;

  // The part that each dimension has. Nothing if one ends within a digit that it does not divide.
  std::optional<std::vector<PermutedLayout>> by_dims(ir::DimsRef shape) const;
  // Of a transpose of a tensor that has this layout and this shape.
  std::optional<PermutedLayout> transposed(ir::DimsRef shape, ir::DimsRef permutation) const;

  // From this order to the original's, and back.
  mlir::Value restore(ir::Builder& b, mlir::Value x, ir::DimsRef shape) const;
  mlir::Value apply(ir::Builder& b, mlir::Value x, ir::DimsRef shape) const;

 private:
  void append(Digit digit);
  ir::Dims sizes() const;
  ir::Dims by_stride() const;

  llvm::SmallVector<Digit, 4> digits_;  // The most significant first. No two could be one.
};

}  // namespace weft
