// NumPy's indexing of several axes at once:
//
//   x[{0, Slice(1, 3), kNewAxis}]          x[0, 1:3, None]
//   x[{kEllipsis, Slice({}, {}, -1)}]      x[..., ::-1]
//   x.at({rows, columns}).add(1)           x.at[rows, columns].add(1), as in JAX
//
// An index in a tensor that is out of range is clamped when it reads, and ignored when it writes.

#pragma once

#include <variant>

#include "weft/core/tensor.h"

namespace weft {

// Python's start:stop:step. Slice() is a whole axis, and Slice(2) all of it from 2 on.
class Slice {
 public:
  using Bound = std::optional<Exact<int64_t>>;
  explicit Slice(Bound start = {}, Bound stop = {}, Exact<int64_t> step = 1,
                 SourceLocation where = SourceLocation::current())
      : start(start), stop(stop), step(step), where(where) {}

  std::optional<int64_t> start, stop;
  int64_t step;
  SourceLocation where;
};

enum class AxisMark : uint8_t { new_axis, ellipsis };
inline constexpr AxisMark kNewAxis = AxisMark::new_axis, kEllipsis = AxisMark::ellipsis;

// One entry between the braces.
class Subscript {
 public:
  using Value = std::variant<int64_t, Slice, Tensor, AxisMark>;

  template <detail::WholeNumber T>
  Subscript(T index, SourceLocation where = SourceLocation::current())
      : value_(static_cast<int64_t>(index)), where_(where) {}
  Subscript(const Slice& slice) : value_(slice), where_(slice.where) {}
  Subscript(Tensor indices, SourceLocation where = SourceLocation::current())
      : value_(std::move(indices)), where_(where) {}
  Subscript(AxisMark mark, SourceLocation where = SourceLocation::current())
      : value_(mark), where_(where) {}

  const Value& value() const { return value_; }
  SourceLocation where() const { return where_; }

 private:
  Value value_;
  SourceLocation where_;
};

// Some elements of a tensor. An update is broadcast to the shape of get().
class [[nodiscard]] Selection {
 public:
  Selection(Tensor x, std::vector<Subscript> subscripts)
      : x_(std::move(x)), subscripts_(std::move(subscripts)) {}

  Tensor get() const;
  // A copy of the whole tensor, in which they are replaced or increased.
  Tensor set(const Operand& update) const;
  Tensor add(const Operand& update) const;

 private:
  Tensor x_;
  std::vector<Subscript> subscripts_;
};

}  // namespace weft
