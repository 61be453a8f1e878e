#include "weft/core/control_flow.h"
#include "weft/core/internal/op.h"

namespace weft::detail {
namespace {

using Combine = absl::FunctionRef<Tensors(const Tensors&, const Tensors&)>;

// Scans the sums of neighbouring pairs, which gives every odd place. Each even one is a step more.
Tensors scan_rows(Combine combine, const Tensors& xs, int axis) {
  const int64_t length = xs[0].dim(axis);
  if (length < 2) return xs;
  const auto part = [&](const Tensors& all, int64_t start, int64_t stop, int64_t step) {
    return tree_map([&](const Tensor& x) { return slice(x, axis, start, stop, step); }, all);
  };
  const Tensors odd = scan_rows(combine, combine(part(xs, 0, -1, 2), part(xs, 1, kEnd, 2)), axis);
  const Tensors later_even = combine(part(odd, 0, (length - 1) / 2, 1), part(xs, 2, kEnd, 2));
  const auto interleave = [&](const Tensor& x, const Tensor& odds, const Tensor& later_evens) {
    const int along = normalize_axis(axis, x.rank());
    const Tensor evens = concatenate({slice(x, along, 0, 1), later_evens}, along);
    const Tensor pairs =
        flatten(stack({slice(evens, along, 0, length / 2), odds}, along + 1), along, along + 1);
    return length % 2 == 0 ? pairs : concatenate({pairs, slice(evens, along, -1)}, along);
  };
  return tree_map(interleave, xs, odd, later_even);
}

}  // namespace

AnyTree associative_scan(const std::function<AnyTree(AnyTree, AnyTree)>& combine, const AnyTree& xs,
                         int axis, bool reverse, SourceLocation where) {
  const CallSite site("associative_scan", where);
  const Tensors leaves = checked_leaves(xs, "xs");
  if (leaves.empty()) fail("xs has no tensor");
  for (const Tensor& leaf : leaves) {
    if (leaf.dim(axis) == leaves[0].dim(axis)) continue;
    fail(type_string(leaf), " and ", type_string(leaves[0]), " differ along axis ", axis);
  }
  const auto combine_leaves = [&](const Tensors& a, const Tensors& b) {
    const AnyTree result = as_user([&] { return combine(xs.with_leaves(a), xs.with_leaves(b)); });
    check_alike(result, "the function's result", xs.with_leaves(a), "its argument");
    return result.leaves();
  };
  const auto in_order = [&](const Tensors& all) {
    return tree_map([&](const Tensor& x) { return reverse ? flip(x, axis) : x; }, all);
  };
  return xs.with_leaves(in_order(scan_rows(combine_leaves, in_order(leaves), axis)));
}

}  // namespace weft::detail
