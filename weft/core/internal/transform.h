// What the transforms share.

#pragma once

#include "weft/core/internal/trace.h"
#include "weft/core/vmap.h"

namespace weft::detail {

using TreePair = std::pair<AnyTree, AnyTree>;

// Calls `function`: in the current trace, or else as a program that is traced and run now.
TreePair run_transform(absl::FunctionRef<TreePair()> function);
AnyTree run_transform(absl::FunctionRef<AnyTree()> function);

Tensors joined(Tensors first, const Tensors& second);
Tensors subrange(const Tensors& tensors, size_t begin, size_t count);
// The results of an op, each as weak as its model.
Tensors wrap_like(mlir::ValueRange values, const Tensors& models);

// The size that the first axis of all `leaves` has, if there are any. `name` describes a leaf.
std::optional<int64_t> common_length(const Tensors& leaves,
                                     absl::FunctionRef<std::string(size_t)> name);
// Without, and with, a first axis.
llvm::SmallVector<mlir::Type> slice_types(const Tensors& stacks);
llvm::SmallVector<mlir::Type> stack_types(mlir::TypeRange slices, int64_t length);

// Makes the op that applies `one_slice` along the first axis of `stacks`, and stacks the results.
using OverSlices =
    absl::FunctionRef<Tensors(const Tensors& stacks, int64_t size, TensorFunction one_slice)>;
// All else of vmap and pmap.
AnyTree map_over_axis(const std::function<AnyTree(AnyTree)>& function, AnyTree arguments,
                      const std::vector<size_t>& leaf_counts, const VmapOptions& options,
                      OverSlices over_slices);

}  // namespace weft::detail
