#include "weft/passes/analysis/permuted_layout.h"

namespace weft {

void PermutedLayout::append(Digit digit) {
  if (digit.size == 1) return;
  if (!digits_.empty() && digits_.back().stride == digit.size * digit.stride)
    digit.size *= digits_.pop_back_val().size;
  digits_.push_back(digit);
}

PermutedLayout PermutedLayout::then(const PermutedLayout& inner) const {
  PermutedLayout joined = *this;
  for (const Digit digit : inner.digits_) joined.append(digit);
  return joined;
}

bool PermutedLayout::is_within(int64_t least, int64_t end) const {
  return llvm::all_of(digits_,
                      [&](Digit d) { return d.stride >= least && d.size * d.stride <= end; });
}

std::optional<std::vector<PermutedLayout>> PermutedLayout::by_dims(ir::DimsRef shape) const {
  auto left = digits_;
  std::vector<PermutedLayout> parts(shape.size());
  for (size_t d = shape.size(); d-- > 0;) {
    for (int64_t wanted = shape[d]; wanted > 1;) {
      const Digit digit = left.pop_back_val();
      const int64_t taken = std::min(wanted, digit.size);
      if (std::max(wanted, digit.size) % taken != 0) return std::nullopt;
      if (taken < digit.size) left.push_back({digit.size / taken, digit.stride * taken});
      parts[d] = PermutedLayout(taken, digit.stride).then(parts[d]);
      wanted /= taken;
    }
  }
  return parts;
}

std::optional<PermutedLayout> PermutedLayout::transposed(ir::DimsRef shape,
                                                         ir::DimsRef permutation) const {
  const auto parts = by_dims(shape);
  if (!parts) return std::nullopt;
  PermutedLayout result;
  for (const int64_t d : permutation) result = result.then((*parts)[d]);
  return result;
}

ir::Dims PermutedLayout::sizes() const {
  return llvm::map_to_vector(digits_, [](Digit digit) { return digit.size; });
}

ir::Dims PermutedLayout::by_stride() const {
  ir::Dims order = ir::dim_range(0, digits_.size());
  llvm::sort(order, [&](int64_t i, int64_t j) { return digits_[i].stride > digits_[j].stride; });
  return order;
}

mlir::Value PermutedLayout::restore(ir::Builder& b, mlir::Value x, ir::DimsRef shape) const {
  if (!llvm::is_sorted(by_stride())) x = b.transpose(b.reshape(x, sizes()), by_stride());
  return b.reshape(x, shape);
}

mlir::Value PermutedLayout::apply(ir::Builder& b, mlir::Value x, ir::DimsRef shape) const {
  const ir::Dims order = by_stride();
  if (!llvm::is_sorted(order))
    x = b.transpose(b.reshape(x, ir::pick(sizes(), order)), ir::invert_permutation(order));
  return b.reshape(x, shape);
}

}  // namespace weft
