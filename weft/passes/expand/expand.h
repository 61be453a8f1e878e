// Rewrites of the ops that kernels do not implement, in terms of those that they do. What the
// `expand` pass leaves is:
//
//   constant, iota, StableHLO's elementwise ops with operands of full shape (fma only in f32
//   and f64), chlo.erf,
//   bitcast_convert between types of one width, broadcast_in_dim, reshape, transpose, slice,
//   reverse, pad, concatenate, dynamic_slice, dynamic_update_slice, gather, scatter, reduce (with a
//   body that a kernel can hold, and never a sum of 16-bit floats), dot_general (one element type,
//   neither bool nor a 16-bit float), sort (along a dimension counted from the front), while, case,
//   optimization_barrier, func.call, weft.scan, weft.windows, shardings, and the collectives that
//   the runtime has. It also leaves complex and tiny dtypes to `lower-types`, and FFTs and linear
//   algebra to `call-libraries`.

#pragma once

#include <optional>

#include "weft/ir/builder.h"
#include "weft/passes/target.h"

namespace weft {

// What stands for an op's results; nothing if the op needs no rewriting.
using Expansion = std::optional<ir::Values>;

// Builds the expansion of `op` with `b`, and leaves `op` alone. The new ops may have expansions of
// their own.
Expansion expansion_of(ir::Builder& b, mlir::Operation* op, const Target& target = {});

// Replaces `op` by its expansion, if it has one, and says whether it did.
bool expand_op(mlir::Operation* op, const Target& target = {});

// Whether it has mixed types, or one in which a sum cannot be taken.
bool needs_conversions(stablehlo::DotGeneralOp op);

// Applies a region of scalars at each index of `operands`, which all have `shape`.
ir::Values map_region(ir::Builder& b, mlir::Region& region, mlir::ValueRange operands,
                      ir::DimsRef shape);

// The dimension along which each window holds all of the elements up to its own, or from it on.
std::optional<int64_t> cumulative_dim(stablehlo::ReduceWindowOp op);

// Whether a kernel can hold the region: scalar arithmetic and branches, once calls are inlined.
bool fits_in_kernel(mlir::Region& region);

// The families of expansion_of.
ir::Values reduce_in_a_loop(ir::Builder& b, stablehlo::ReduceOp op);
ir::Values scatter_in_a_loop(ir::Builder& b, stablehlo::ScatterOp op);
ir::Values sort_in_a_loop(ir::Builder& b, stablehlo::SortOp op);
Expansion expand_math(ir::Builder& b, mlir::Operation* op);
Expansion expand_collective(ir::Builder& b, mlir::Operation* op, const Target& target);
Expansion expand_convolution(ir::Builder& b, stablehlo::ConvolutionOp op, const Target& target);
Expansion expand_reduce_window(ir::Builder& b, stablehlo::ReduceWindowOp op);
Expansion expand_select_and_scatter(ir::Builder& b, stablehlo::SelectAndScatterOp op);
Expansion expand_top_k(ir::Builder& b, chlo::TopKOp op, const Target& target);
Expansion expand_random_bits(ir::Builder& b, stablehlo::RngBitGeneratorOp op);

// An argmax or argmin as two plain reductions. expansion_of leaves it whole, since across devices
// the two would take a collective each.
Expansion expand_arg_extreme(ir::Builder& b, stablehlo::ReduceOp op);

}  // namespace weft
