#include "weft/passes/analysis/index_ops.h"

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
