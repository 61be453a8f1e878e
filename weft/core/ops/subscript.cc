// Subscripts choose a grid of blocks. An axis either lies within each block, or has a start that
// varies along some axes of the grid: those that the tensors of indices share, or the one of a
// slice with a step.

#include "weft/core/subscript.h"

#include <algorithm>

#include "weft/core/internal/indices.h"
#include "weft/core/internal/reduction.h"

namespace weft {
namespace {

using namespace detail;
using primitive::Dims;

// What is taken of one axis.
struct Part {
  int64_t start = 0, count = 1, step = 1;
  Tensor indices = {};  // If it has a value, the rest play no part.
};

Part part_of(const Slice& slice, int64_t size) {
  if (slice.step == 0) fail("a slice's step is 0");
  const int64_t step = std::clamp(slice.step, -size - 1, size + 1);
  const int64_t least = step > 0 ? 0 : -1, most = least + size;
  const auto bound = [&](std::optional<int64_t> i, int64_t otherwise) {
    return i ? std::clamp(*i < 0 ? *i + size : *i, least, most) : otherwise;
  };
  const int64_t start = bound(slice.start, step > 0 ? least : most);
  const int64_t stop = bound(slice.stop, step > 0 ? most : least);
  const int64_t count = std::max<int64_t>((stop - start + step - (step > 0 ? 1 : -1)) / step, 0);
  return {.start = start, .count = count, .step = count > 1 ? step : 1};
}

bool is_mark(const Subscript& subscript, AxisMark mark) {
  const AxisMark* own = std::get_if<AxisMark>(&subscript.value());
  return own != nullptr && *own == mark;
}

class Blocks {
 public:
  // `tensors` are x, and then the traced values of the subscripts that are tensors.
  Blocks(const std::vector<Subscript>& subscripts, std::span<const Tensor> tensors)
      : x_(strong(tensors[0])) {
    read_subscripts(subscripts, tensors.subspan(1));
    Tensors indices;
    for (const Part& part : parts_) {
      if (part.indices.has_value()) indices.push_back(part.indices);
    }
    has_tensors_ = !indices.empty();
    if (has_tensors_) grid_ = broadcast_shapes(indices);
    shape_.insert(shape_.begin() + place_, grid_.begin(), grid_.end());
    fail_if_error(validate_shape(shape_));
    arrange_axes();
  }

  Tensor read() const {
    if (is_empty()) return zeros(shape_, x_.dtype());
    if (x_.size() == 0) fail(type_string(x_), " has no element to take");
    if (!has_tensors_) return primitive::reshape(read_slices(), shape_);
    const Tensor blocks = primitive::gather_blocks(x_, starts(), moved_axes_, block_);
    return primitive::reshape(primitive::transpose(blocks, order_), shape_);
  }

  Tensor write(const Tensor& update, bool adds) const {
    const Tensor all = broadcast(cast_update(update, x_), shape_);
    if (is_empty() || x_.size() == 0) return x_;
    Shape sizes = grid_, ordered;
    sizes.insert(sizes.end(), block_.begin(), block_.end());
    Dims inverse(order_.size());
    for (size_t i = 0; i < order_.size(); ++i) {
      ordered.push_back(sizes[order_[i]]);
      inverse[order_[i]] = i;
    }
    const Tensor blocks = primitive::transpose(primitive::reshape(all, ordered), inverse);
    if (!has_tensors_ && grid_.empty()) {
      Tensors corner;
      for (const Part& part : parts_)
        corner.push_back(primitive::constant(Number(part.start), i64));
      return primitive::dynamic_update_slice(x_, adds ? read_slices() + blocks : blocks, corner);
    }
    return primitive::scatter_blocks(x_, starts(), moved_axes_, blocks, [&](const Tensors& pair) {
      return Tensors{adds ? pair[0] + pair[1] : pair[1]};
    });
  }

 private:
  bool is_empty() const { return std::ranges::count(shape_, 0) > 0; }

  // Leaves the axes that the indices share out of `shape_`.
  void read_subscripts(const std::vector<Subscript>& subscripts, std::span<const Tensor> tensors) {
    const auto count_marks = [&](AxisMark mark) {
      return std::ranges::count_if(subscripts, [&](auto& entry) { return is_mark(entry, mark); });
    };
    const int64_t ellipses = count_marks(kEllipsis);
    const int64_t named = std::ssize(subscripts) - count_marks(kNewAxis) - ellipses;
    if (ellipses > 1) fail("only one subscript may be kEllipsis");
    if (named > x_.rank()) fail(named, " subscripts are too many for ", type_string(x_));
    const auto add_slice = [&](const Slice& slice) {
      parts_.push_back(part_of(slice, x_.dim(parts_.size())));
      shape_.push_back(parts_.back().count);
    };
    int runs_of_indices = 0;
    bool follows_index = false;
    for (const Subscript& subscript : subscripts) {
      const int64_t* number = std::get_if<int64_t>(&subscript.value());
      const bool is_index = number || std::holds_alternative<Tensor>(subscript.value());
      if (is_index && !follows_index) {
        // As in NumPy, the shared axes go first if anything parts the indices.
        const bool is_first = runs_of_indices++ == 0;
        place_ = is_first ? shape_.size() : 0;
        parts_before_ = is_first ? parts_.size() : 0;
      }
      follows_index = is_index;
      if (number) {
        const int64_t size = x_.dim(parts_.size());
        if (*number < -size || *number >= size)
          fail("index ", *number, " is out of range for axis ", parts_.size(), " of ",
               type_string(x_));
        parts_.push_back({.start = *number < 0 ? *number + size : *number});
      } else if (is_index) {
        if (tensors[0].dtype() == boolean)
          fail("a mask would choose the result's shape; use where");
        parts_.push_back({.indices = wrap_index(tensors[0], x_.dim(parts_.size()))});
        tensors = tensors.subspan(1);
      } else if (is_mark(subscript, kNewAxis)) {
        shape_.push_back(1);
      } else if (is_mark(subscript, kEllipsis)) {
        for (int64_t i = named; i < x_.rank(); ++i) add_slice(Slice());
      } else {
        add_slice(std::get<Slice>(subscript.value()));
      }
    }
    while (std::ssize(parts_) < x_.rank()) add_slice(Slice());
  }

  void arrange_axes() {
    shared_rank_ = grid_.size();
    const int64_t grid_rank =
        shared_rank_ + std::ranges::count_if(parts_, [](const Part& p) { return p.step != 1; });
    for (int64_t axis = 0; axis < x_.rank(); ++axis) {
      const Part& part = parts_[axis];
      if (axis == parts_before_)
        std::ranges::copy(axis_range(0, shared_rank_), std::back_inserter(order_));
      if (part.step != 1) {
        order_.push_back(grid_.size());
        grid_.push_back(part.count);
      }
      order_.push_back(grid_rank + axis);
      block_.push_back(part.step == 1 ? part.count : 1);
      if (part.indices.has_value() || part.step != 1 || part.start != 0)
        moved_axes_.push_back(axis);
    }
  }

  // [grid..., moved axes]
  Tensor starts() const {
    const DType dtype = fits(Number(std::ranges::max(x_.shape())), i32) ? i32 : i64;
    Tensors columns;
    int64_t next_axis = shared_rank_;
    for (const int64_t axis : moved_axes_) {
      const Part& part = parts_[axis];
      if (part.indices.has_value()) {
        const Shape shared(grid_.begin(), grid_.begin() + shared_rank_);
        columns.push_back(primitive::broadcast_in_dim(broadcast(part.indices, shared), grid_,
                                                      axis_range(0, shared_rank_)));
      } else if (part.step != 1) {
        columns.push_back(iota(grid_, next_axis++, dtype) * part.step + part.start);
      } else {
        columns.push_back(full(grid_, part.start, dtype));
      }
    }
    return stack(columns, -1);
  }

  Tensor read_slices() const {
    Dims firsts, limits, strides, reversed;
    for (const Part& part : parts_) {
      if (part.step < 0) reversed.push_back(firsts.size());
      const int64_t last = part.start + (part.count - 1) * part.step;
      firsts.push_back(std::min(part.start, last));
      limits.push_back(std::max(part.start, last) + 1);
      strides.push_back(std::abs(part.step));
    }
    const Tensor taken = primitive::slice(x_, firsts, limits, strides);
    return reversed.empty() ? taken : primitive::reverse(taken, reversed);
  }

  const Tensor x_;
  std::vector<Part> parts_;  // One for each axis of x.
  bool has_tensors_ = false;
  Shape shape_;  // Of the selection.
  // What precedes the axes that the indices share: in `shape_`, and among the parts.
  int64_t place_ = 0, parts_before_ = 0;
  Shape grid_, block_;
  int64_t shared_rank_ = 0;  // Of the grid's axes. The others are those of slices with a step.
  Dims moved_axes_;          // Those along which a block may start after 0.
  Dims order_;               // Of [grid..., block...] in the selection.
};

// `update` is the last operand, if there is one.
Tensor run_on_blocks(const char* name, const Tensor& x, const std::vector<Subscript>& subscripts,
                     const std::optional<Operand>& update,
                     absl::FunctionRef<Tensor(const Blocks&, const Tensor& update)> body) {
  const SourceLocation where = subscripts.empty() ? SourceLocation() : subscripts[0].where();
  const CallSite site(name, where);
  Tensors operands = {tensor_of(x)};
  std::vector<std::tuple<size_t, std::optional<int64_t>, std::optional<int64_t>, int64_t>> form;
  for (const Subscript& subscript : subscripts) {
    auto& [kind, start, stop, detail] = form.emplace_back();
    kind = subscript.value().index();
    if (const Slice* slice = std::get_if<Slice>(&subscript.value())) {
      std::tie(start, stop, detail) = std::tie(slice->start, slice->stop, slice->step);
    } else if (const Tensor* indices = std::get_if<Tensor>(&subscript.value())) {
      operands.push_back(tensor_of(*indices));
    } else if (const int64_t* index = std::get_if<int64_t>(&subscript.value())) {
      start = *index;
    } else {
      detail = is_mark(subscript, kEllipsis);
    }
  }
  if (update) operands.push_back(tensor_of(*update));
  return run_program(name, where, operands, form, [&](const Tensors& traced) {
    return Tensors{body(Blocks(subscripts, traced), traced.back())};
  })[0];
}

}  // namespace

Tensor Selection::get() const {
  return run_on_blocks("operator[]", x_, subscripts_, {},
                       [](const Blocks& blocks, const Tensor&) { return blocks.read(); });
}

Tensor Selection::set(const Operand& update) const {
  return run_on_blocks(
      "at.set", x_, subscripts_, update,
      [](const Blocks& blocks, const Tensor& y) { return blocks.write(y, /*adds=*/false); });
}

Tensor Selection::add(const Operand& update) const {
  return run_on_blocks(
      "at.add", x_, subscripts_, update,
      [](const Blocks& blocks, const Tensor& y) { return blocks.write(y, /*adds=*/true); });
}

Selection Tensor::at(const Subscript& subscript) const { return {*this, {subscript}}; }

Selection Tensor::at(std::initializer_list<Subscript> subscripts) const {
  return {*this, subscripts};
}

Tensor Tensor::operator[](const Slice& slice) const { return at(slice).get(); }

Tensor Tensor::operator[](std::initializer_list<Subscript> subscripts) const {
  return at(subscripts).get();
}

}  // namespace weft
