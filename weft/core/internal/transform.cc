#include "weft/core/internal/transform.h"

namespace weft::detail {

TreePair run_transform(absl::FunctionRef<TreePair()> function) {
  if (is_tracing()) return function();
  TreePair trees;
  Graph graph({}, [&](const Tensors&) {
    trees = function();
    return joined(trees.first.leaves(), trees.second.leaves());
  });
  const Tensors results = std::move(graph).compile(default_options())({});
  const size_t count = trees.first.leaves().size();
  return {trees.first.with_leaves(subrange(results, 0, count)),
          trees.second.with_leaves(subrange(results, count, results.size() - count))};
}

AnyTree run_transform(absl::FunctionRef<AnyTree()> function) {
  return run_transform([&] { return TreePair(function(), AnyTree::of(None())); }).first;
}

Tensors joined(Tensors first, const Tensors& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Tensors subrange(const Tensors& tensors, size_t begin, size_t count) {
  return {tensors.begin() + begin, tensors.begin() + begin + count};
}

Tensors wrap_like(mlir::ValueRange values, const Tensors& models) {
  Tensors tensors;
  for (auto [value, model] : llvm::zip_equal(values, models)) {
    tensors.push_back(Trace::current().wrap(value, model.is_weak()));
  }
  return tensors;
}

std::optional<int64_t> common_length(const Tensors& leaves,
                                     absl::FunctionRef<std::string(size_t)> name) {
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (leaves[i].rank() == 0)
      fail(name(i), " is ", type_string(leaves[i]), ", which has no axis to go along");
    if (leaves[i].dim(0) != leaves[0].dim(0)) {
      fail(name(i), " has ", leaves[i].dim(0), " slices, but ", name(0), " has ", leaves[0].dim(0));
    }
  }
  return leaves.empty() ? std::nullopt : std::optional(leaves[0].dim(0));
}

llvm::SmallVector<mlir::Type> slice_types(const Tensors& stacks) {
  return llvm::map_to_vector(stacks, [](const Tensor& stack) -> mlir::Type {
    return Trace::current().builder().type(stack.dtype(), ir::DimsRef(stack.shape()).drop_front());
  });
}

llvm::SmallVector<mlir::Type> stack_types(mlir::TypeRange slices, int64_t length) {
  return llvm::map_to_vector(slices, [&](mlir::Type type) -> mlir::Type {
    const auto slice = llvm::cast<mlir::RankedTensorType>(type);
    return slice.clone(ir::join(length, slice.getShape()));
  });
}

}  // namespace weft::detail
