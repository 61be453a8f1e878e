#include "weft/passes/analysis/index_ops.h"

#include "weft/ir/expr.h"

namespace weft {

using namespace ir;
using mlir::Value;

Value split_to_leading(Builder& b, Value x, int64_t dimension, int64_t count) {
  Dims shape(shape_of(x));
  shape[dimension] /= count;
  shape.insert(shape.begin() + dimension, count);
  return b.move_dim(b.reshape(x, shape), dimension, 0);
}

Value fold_leading_into(Builder& b, Value x, int64_t dimension) {
  Dims shape(shape_of(x).drop_front());
  shape[dimension] *= shape_of(x)[0];
  return b.reshape(b.move_dim(x, 0, dimension), shape);
}

Value keep_triangle(Builder& b, Value x, bool is_lower, bool is_strict) {
  const int64_t last = rank_of(x) - 1;
  const Expr larger(b, b.iota(i32, shape_of(x), last - is_lower)),
      smaller(b, b.iota(i32, shape_of(x), last - !is_lower));
  return select(is_strict ? larger > smaller : larger >= smaller, Expr(b, x), 0);
}

Value take_along_last(Builder& b, Value x, Value indices) {
  const int64_t last = rank_of(x) - 1;
  const Dims batch = dim_range(0, last);
  return b.gather(x, indices,
                  stablehlo::GatherDimensionNumbersAttr::get(b.getContext(), {}, last, batch, batch,
                                                             last, last + 1),
                  Dims(last + 1, 1));
}

Value permutation_of(Builder& b, Value pivots, int64_t rows) {
  const int64_t last = rank_of(pivots) - 1, steps = shape_of(pivots).back();
  const Dims shape = join(shape_of(pivots).drop_back(), rows);
  const Values swaps = {b.iota(i32, steps, 0), b.move_dim(pivots, last, 0)};
  return b.scan(b.iota(i32, shape, last), swaps, steps, [&](mlir::ValueRange now) {
    const Expr place(b, b.iota(i32, shape, last)), step(b, b.broadcast(now[1], shape));
    const Expr pivot(b, b.broadcast_in_dim(now[2], shape, dim_range(0, last)));
    return Values{take_along_last(
        b, now[0], select(eq(place, step), pivot, select(eq(place, pivot), step, place)))};
  })[0];
}

Value clamp_starts(Builder& b, Value indices, stablehlo::GatherDimensionNumbersAttr numbers,
                   DimsRef operand_shape, DimsRef slice_sizes) {
  const DType dtype = dtype_of(indices);
  llvm::SmallVector<Number> limits;
  for (const int64_t d : numbers.getStartIndexMap()) {
    limits.push_back(
        std::min<Number>(operand_shape[d] - slice_sizes[d], identity_of(Combiner::kMin, dtype)));
  }
  if (limits.empty()) return indices;
  Value highest;
  if (llvm::all_equal(limits)) {
    highest = b.full_like(indices, limits[0]);
  } else {
    const Values parts =
        llvm::map_to_vector(limits, [&](Number limit) { return b.full(dtype, 1, limit); });
    highest =
        b.broadcast_in_dim(b.concatenate(parts, 0), shape_of(indices), numbers.getIndexVectorDim());
  }
  return b.clamp(b.zeros_like(indices), indices, highest);
}

}  // namespace weft
