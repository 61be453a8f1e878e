#include "weft/core/vmap.h"

#include "weft/core/internal/transform.h"
#include "weft/ir/weft/transform_ops.h"

namespace weft::detail {

AnyTree map_over_axis(const std::function<AnyTree(AnyTree)>& function, AnyTree arguments,
                      const std::vector<size_t>& leaf_counts, const VmapOptions& options,
                      OverSlices over_slices) {
  if (!options.in_axes.empty() && options.in_axes.size() != leaf_counts.size()) {
    fail("in_axes has ", options.in_axes.size(), " entries, but there are ", leaf_counts.size(),
         " arguments");
  }
  return run_transform([&] {
    Tensors leaves = checked_leaves(arguments, "an argument"), mapped;
    std::vector<size_t> positions;
    for (size_t argument = 0, leaf = 0; argument < leaf_counts.size();
         leaf += leaf_counts[argument++]) {
      const std::optional<int> axis = options.in_axes.empty() ? 0 : options.in_axes[argument];
      for (size_t i = leaf; axis && i < leaf + leaf_counts[argument]; ++i) {
        mapped.push_back(*axis == 0 ? leaves[i] : moveaxis(leaves[i], *axis, 0));
        positions.push_back(i);
      }
    }
    const std::optional<int64_t> size = common_length(
        mapped, [&](size_t i) { return describe_leaf(arguments, positions[i], "argument"); });
    if (!size) fail("no argument has a tensor to map over");

    AnyTree result;
    Tensors stacks = over_slices(mapped, *size, [&](const Tensors& slices) {
      for (size_t i = 0; i < slices.size(); ++i) leaves[positions[i]] = slices[i];
      result = as_user([&] { return function(arguments.with_leaves(leaves)); });
      return strong(checked_leaves(result, "the result"));
    });
    for (Tensor& stack : stacks) stack = moveaxis(stack, 0, options.out_axis);
    return result.with_leaves(std::move(stacks));
  });
}

AnyTree vmap(const std::function<AnyTree(AnyTree)>& function, AnyTree arguments,
             const std::vector<size_t>& leaf_counts, const VmapOptions& options,
             SourceLocation where) {
  const CallSite site("vmap", where);
  const auto on_lanes = [](const Tensors& stacks, int64_t size, TensorFunction one_slice) {
    Trace& trace = Trace::current();
    const auto body = trace.trace_region(slice_types(stacks), one_slice);
    auto op =
        ir::VmapOp::create(trace.builder(), stack_types(ir::returned_by(*body).getTypes(), size),
                           trace.values_of(stacks), size);
    op.getBody().takeBody(*body);
    return trace.wrap(op.getResults());
  };
  return map_over_axis(function, std::move(arguments), leaf_counts, options, on_lanes);
}

}  // namespace weft::detail
