// Reverse rules of the ops that choose, convert or rearrange elements.

#include "weft/ir/expr.h"
#include "weft/passes/transforms/differentiate/reverse.h"

namespace weft {
namespace {

using namespace ir;
using namespace stablehlo;
using mlir::Value;

Value sum_all(Builder& b, Value x) { return b.sum(x, dim_range(0, rank_of(x))); }

// Adds to an operand that may be a scalar which the op broadcasts.
void add_masked(Sweep& s, Value operand, Value g, llvm::function_ref<Value()> mask) {
  s.add(operand, [&] {
    const Value masked = s.b.select(mask(), g, s.b.zeros_like(g));
    return rank_of(operand) == rank_of(g) ? masked : sum_all(s.b, masked);
  });
}

void select_rule(Sweep& s, SelectOp op) {
  const Value g = s.cotangent(op);
  s.add(op.getOnTrue(), [&] { return s.b.select(op.getPred(), g, s.b.zeros_like(g)); });
  s.add(op.getOnFalse(), [&] { return s.b.select(op.getPred(), s.b.zeros_like(g), g); });
}

void clamp_rule(Sweep& s, ClampOp op) {
  const Value g = s.cotangent(op);
  const Expr low(s.b, op.getMin()), x(s.b, op.getOperand()), high(s.b, op.getMax());
  add_masked(s, x, g, [&] { return (x >= low) & (x <= high); });
  add_masked(s, low, g, [&] { return (x < low) & (low <= high); });
  add_masked(s, high, g, [&] { return max(x, low) > high; });
}

void convert_rule(Sweep& s, ConvertOp op) {
  s.add(op.getOperand(), [&] { return s.b.convert(s.cotangent(op), dtype_of(op.getOperand())); });
}

void reduce_precision_rule(Sweep& s, ReducePrecisionOp op) {
  s.add(op.getOperand(), [&]() -> Value {
    const Value g = s.cotangent(op);
    return ReducePrecisionOp::create(s.b, g.getType(), g, op.getExponentBits(),
                                     op.getMantissaBits());
  });
}

void barrier_rule(Sweep& s, OptimizationBarrierOp op) {
  s.add(op->getOperands(), s.cotangents(op->getResults()));
}

void broadcast_rule(Sweep& s, BroadcastInDimOp op) {
  s.add(op.getOperand(), [&] {
    Dims kept;  // The result's dimensions that the operand spans, in the operand's order.
    for (auto [size, dimension] :
         llvm::zip(shape_of(op.getOperand()), op.getBroadcastDimensions())) {
      if (size == shape_of(op)[dimension]) kept.push_back(dimension);
    }
    Dims order;
    for (const int64_t dimension : kept) {
      order.push_back(llvm::count_if(kept, [&](int64_t other) { return other < dimension; }));
    }
    const Value total = s.b.sum(s.cotangent(op), other_dims(rank_of(op), kept));
    return s.b.reshape(s.b.transpose(total, order), shape_of(op.getOperand()));
  });
}

void reshape_rule(Sweep& s, ReshapeOp op) {
  s.add(op.getOperand(), [&] { return s.b.reshape(s.cotangent(op), shape_of(op.getOperand())); });
}

void transpose_rule(Sweep& s, TransposeOp op) {
  s.add(op.getOperand(),
        [&] { return s.b.transpose(s.cotangent(op), invert_permutation(op.getPermutation())); });
}

void reverse_rule(Sweep& s, ReverseOp op) {
  s.add(op.getOperand(), [&] { return s.b.reverse(s.cotangent(op), op.getDimensions()); });
}

void slice_rule(Sweep& s, SliceOp op) {
  s.add(op.getOperand(), [&] {
    Dims high, interior;
    for (auto [size, start, stride, count] : llvm::zip(
             shape_of(op.getOperand()), op.getStartIndices(), op.getStrides(), shape_of(op))) {
      high.push_back(size - (start + (count - 1) * stride + 1));
      interior.push_back(stride - 1);
    }
    return s.b.pad(s.cotangent(op), s.b.scalar(dtype_of(op), 0), op.getStartIndices(), high,
                   interior);
  });
}

void pad_rule(Sweep& s, PadOp op) {
  const Value g = s.cotangent(op);
  const DimsRef low = op.getEdgePaddingLow(), high = op.getEdgePaddingHigh();
  s.add(op.getOperand(), [&] {
    // Negative padding cut elements off, and zeros take their place.
    Dims restored_low, restored_high, starts, limits, strides;
    for (int64_t d = 0; d < rank_of(g); ++d) {
      restored_low.push_back(std::max<int64_t>(-low[d], 0));
      restored_high.push_back(std::max<int64_t>(-high[d], 0));
      starts.push_back(std::max<int64_t>(low[d], 0));
      strides.push_back(op.getInteriorPadding()[d] + 1);
      limits.push_back(starts[d] + (shape_of(op.getOperand())[d] - 1) * strides[d] + 1);
    }
    const Value whole = s.b.pad(g, s.b.scalar(dtype_of(g), 0), restored_low, restored_high);
    return s.b.slice(whole, starts, limits, strides);
  });
  add_masked(s, op.getPaddingValue(), g, [&] {
    return s.b.pad(s.b.full(boolean, shape_of(op.getOperand()), 0), s.b.scalar(boolean, 1), low,
                   high, op.getInteriorPadding());
  });
}

void concatenate_rule(Sweep& s, ConcatenateOp op) {
  int64_t start = 0;
  for (Value input : op.getInputs()) {
    const int64_t limit = start + shape_of(input)[op.getDimension()];
    s.add(input,
          [&] { return s.b.slice_in_dim(s.cotangent(op), op.getDimension(), start, limit); });
    start = limit;
  }
}

}  // namespace

void add_layout_rules(Rules& rules) {
  rules.add(select_rule, clamp_rule, convert_rule, reduce_precision_rule, barrier_rule,
            broadcast_rule, reshape_rule, transpose_rule, reverse_rule, slice_rule, pad_rule,
            concatenate_rule);
}

}  // namespace weft
