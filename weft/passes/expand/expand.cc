// Leaves only the ops that expand.h lists, and those that the target accepts. Takes any verified
// module. A composite becomes a call, so `inline` should follow.

#include "weft/passes/expand/expand.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Verifier.h"

#include "weft/ir/expr.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/ir/weft/kernel_ops.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::Combiner;
using ir::Dims;
using ir::DimsRef;
using ir::Expr;
using ir::rank_of;
using ir::shape_of;
using ir::Values;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;

// The builder broadcasts scalars.
Expansion expand_select(Builder& b, SelectOp op) {
  if (rank_of(op.getPred()) == rank_of(op)) return std::nullopt;
  return Values{b.select(op.getPred(), op.getOnTrue(), op.getOnFalse())};
}

Expansion expand_clamp(Builder& b, ClampOp op) {
  if (llvm::all_equal(op->getOperandTypes())) return std::nullopt;
  return Values{b.clamp(op.getMin(), op.getOperand(), op.getMax())};
}

// The pieces of a wide element lie along the last dimension, least significant first.
Expansion expand_bitcast(Builder& b, BitcastConvertOp op) {
  if (ir::is_elementwise(op)) return std::nullopt;
  const DType from = ir::unsigned_of(ir::dtype_of(op.getOperand()));
  const DType to = ir::unsigned_of(ir::dtype_of(op));
  const Expr bits(b, b.bitcast(op.getOperand(), from));
  const bool splits = ir::bits_of(from) > ir::bits_of(to);
  const DType wide = splits ? from : to, narrow = splits ? to : from;
  const DimsRef pieces = shape_of(splits ? op.getResult() : op.getOperand());
  const int64_t last = pieces.size() - 1;
  const Expr shifts = bits.with(b.iota(wide, pieces, last)) * ir::bits_of(narrow);
  const Value result =
      splits ? (bits.with(b.broadcast_in_dim(bits, pieces, ir::dim_range(0, last))) >> shifts)
                   .to(to)
                   .value()
             : b.reduce(bits.to(to) << shifts, last, Combiner::kOr);
  return Values{b.bitcast(result, ir::dtype_of(op))};
}

DType accumulator_of(DotGeneralOp op) {
  return ir::accumulator_of(ir::dtype_of(op.getLhs()), ir::dtype_of(op.getRhs()), ir::dtype_of(op));
}

Expansion expand_dot(Builder& b, DotGeneralOp op) {
  if (!needs_conversions(op)) return std::nullopt;
  const DType result = ir::dtype_of(op), accumulator = accumulator_of(op);
  // A count of true products, unlike an integer, cannot wrap around to zero.
  const DType working = accumulator == boolean ? f32 : accumulator;
  const Value x = b.convert(b.convert(op.getLhs(), accumulator), working);
  const Value y = b.convert(b.convert(op.getRhs(), accumulator), working);
  auto dot =
      DotGeneralOp::create(b, b.type(working, shape_of(op)), x, y, op.getDotDimensionNumbers(),
                           op.getPrecisionConfigAttr(), nullptr);
  return Values{b.convert(dot, result)};
}

// Takes out a result that is the sum of one input of floats, and that no other depends on: only by
// itself is such a sum wide enough, and summed as a tree.
Expansion separate_sum(Builder& b, ReduceOp op) {
  mlir::Region& body = op.getBody();
  const size_t count = op.getNumResults();
  for (size_t i = 0; i < count && count > 1; ++i) {
    const Value x = body.getArgument(i), y = body.getArgument(count + i);
    const Value sum = ir::returned_by(body)[i];
    if (!is_float(ir::dtype_of(x)) || ir::combiner_of(sum, x, y) != Combiner::kAdd ||
        !x.hasOneUse() || !y.hasOneUse() || !sum.hasOneUse()) {
      continue;
    }
    const auto others = [&](ValueRange all) {
      Values rest(all);
      rest.erase(rest.begin() + i);
      return rest;
    };
    const Value init = op.getInitValues()[i];
    Values results = b.reduce(others(op.getInputs()), others(op.getInitValues()),
                              op.getDimensions(), [&](ValueRange given) {
                                Values arguments(given);
                                arguments.insert(arguments.begin() + i, init);
                                arguments.insert(arguments.begin() + count + i, init);
                                return others(b.inline_region(body, arguments));
                              });
    const auto add = [&](ValueRange pair) { return Values{b.add(pair[0], pair[1])}; };
    results.insert(results.begin() + i,
                   b.reduce(op.getInputs()[i], init, op.getDimensions(), add)[0]);
    return results;
  }
  return std::nullopt;
}

Expansion expand_reduce(Builder& b, ReduceOp op) {
  if (Expansion separated = separate_sum(b, op)) return separated;
  if (!fits_in_kernel(op.getBody())) return reduce_in_a_loop(b, op);
  const DType dtype = ir::dtype_of(op.getResult(0));
  if (!is_float(dtype) || size_of(dtype) >= 4 || ir::combiner_of(op.getBody()) != Combiner::kAdd) {
    return std::nullopt;
  }
  const Value input = b.convert(op.getInputs()[0], f32);
  const Value init = b.convert(op.getInitValues()[0], f32);
  const Values sum = b.reduce(input, init, op.getDimensions(),
                              [&](ValueRange pair) { return Values{b.add(pair[0], pair[1])}; });
  return Values{b.convert(sum[0], dtype)};
}

Expansion expand_sort(Builder& b, SortOp op) {
  if (!fits_in_kernel(op.getComparator())) return sort_in_a_loop(b, op);
  if (op.getDimension() >= 0) return std::nullopt;
  return b.sort(op.getInputs(), op.axis(),
                [&](ValueRange pairs) { return b.inline_region(op.getComparator(), pairs); });
}

Expansion expand_scatter(Builder& b, ScatterOp op) {
  return fits_in_kernel(op.getUpdateComputation()) ? Expansion() : scatter_in_a_loop(b, op);
}

// Of a real number.
template <typename Op>
Expansion expand_part(Builder& b, Op op) {
  if (is_complex(ir::dtype_of(op.getOperand()))) return std::nullopt;
  return Values{llvm::isa<RealOp>(op) ? op.getOperand() : b.zeros_like(op)};
}

Expansion expand_if(Builder& b, IfOp op) {
  return b.case_of(b.convert(op.getPred(), i32), 2, [&](int64_t taken) {
    return b.inline_region(taken ? op.getTrueBranch() : op.getFalseBranch(), {});
  });
}

Expansion expand_map(Builder& b, MapOp op) {
  return map_region(b, op.getComputation(), op.getInputs(), shape_of(op));
}

Expansion expand_composite(Builder& b, CompositeOp op) {
  return mlir::func::CallOp::create(b, op.getDecomposition(), op.getResultTypes(), op.getInputs())
      .getResults();
}

bool is_scalar(Value value) { return rank_of(value) == 0; }

// Whether the op means the same at every index, once its scalars are tensors of one shape.
bool widens(Operation& op) {
  return llvm::all_of(op.getOperands(), is_scalar) && llvm::all_of(op.getResults(), is_scalar) &&
         (ir::is_elementwise(&op) || llvm::isa<ConstantOp, BroadcastInDimOp, ReshapeOp>(op));
}

// Expands inner ops first, so that what an expansion copies from a region is already expanded.
mlir::LogicalResult expand_block(mlir::Block& block, const Target& target) {
  for (auto next = block.begin(); next != block.end();) {
    Operation* op = &*next;
    for (mlir::Region& region : op->getRegions()) {
      if (failed(expand_block(region.front(), target))) return mlir::failure();
    }
    Operation* before = op->getPrevNode();
    const auto after = ++next;
    if (target.accepts(op) || !expand_op(op, target)) continue;
    next = before ? ++before->getIterator() : block.begin();
    // An expansion may need more dimensions or elements than weft's limits allow.
    for (Operation& made : llvm::make_range(next, after)) {
      if (failed(mlir::verify(&made))) return mlir::failure();
    }
  }
  return mlir::success();
}

}  // namespace

bool needs_conversions(DotGeneralOp op) {
  return ir::dtype_of(op) == boolean ||
         !llvm::all_equal({ir::dtype_of(op.getLhs()), ir::dtype_of(op.getRhs()), ir::dtype_of(op),
                           accumulator_of(op)});
}

Values map_region(Builder& b, mlir::Region& region, ValueRange operands, DimsRef shape) {
  if (!llvm::all_of(region.front().without_terminator(), widens)) {
    const int64_t count = ir::product(shape);
    Values flat;
    for (Value operand : operands) flat.push_back(b.reshape(operand, count));
    Values results = b.scan({}, flat, count,
                            [&](ValueRange scalars) { return b.inline_region(region, scalars); });
    for (Value& result : results) result = b.reshape(result, shape);
    return results;
  }
  mlir::IRMapping wide;
  wide.map(region.getArguments(), operands);
  const auto widen = [&](Value value) {
    if (!wide.contains(value)) wide.map(value, b.broadcast(value, shape));  // It is from above.
    return wide.lookup(value);
  };
  for (Operation& op : region.front().without_terminator()) {
    llvm::for_each(op.getOperands(), widen);
    const Value result = op.getResult(0);
    if (auto constant = llvm::dyn_cast<ConstantOp>(op)) {
      wide.map(result, b.broadcast(b.constant(constant.getValue()), shape));
    } else if (ir::is_elementwise(&op)) {
      b.clone(op, wide)->getResult(0).setType(ir::type_of(result).clone(shape));
    } else {
      wide.map(result, wide.lookup(op.getOperand(0)));
    }
  }
  return llvm::map_to_vector(ir::returned_by(region), widen);
}

Expansion expansion_of(Builder& b, Operation* op, const Target& target) {
  if (ir::is_collective(op)) return expand_collective(b, op, target);
  const auto with = [&]<typename Op>(Expansion (*expand)(Builder&, Op)) {
    return [&b, expand](Op typed) { return expand(b, typed); };
  };
  return llvm::TypeSwitch<Operation*, Expansion>(op)
      .Case(with(expand_bitcast))
      .Case(with(expand_clamp))
      .Case(with(expand_composite))
      .Case([&](ConvolutionOp convolution) { return expand_convolution(b, convolution, target); })
      .Case(with(expand_dot))
      .Case(with(expand_if))
      .Case(with(expand_map))
      .Case(with(expand_part<ImagOp>))
      .Case(with(expand_part<RealOp>))
      .Case(with(expand_random_bits))
      .Case(with(expand_reduce))
      .Case(with(expand_reduce_window))
      .Case(with(expand_scatter))
      .Case(with(expand_select))
      .Case(with(expand_select_and_scatter))
      .Case(with(expand_sort))
      .Case([&](chlo::TopKOp top_k) { return expand_top_k(b, top_k, target); })
      .Case<ir::AttentionOp, ir::AttentionGradientOp>(
          [&](auto attention) { return b.inline_region(attention.getBody(), op->getOperands()); })
      .Case<ir::StopGradientOp, ir::CopyOp>([&](Operation*) { return Values{op->getOperand(0)}; })
      .Default(with(expand_math));
}

bool expand_op(Operation* op, const Target& target) {
  Builder b(op);
  const Expansion values = expansion_of(b, op, target);
  if (!values) return false;
  op->replaceAllUsesWith(*values);
  op->erase();
  return true;
}

mlir::LogicalResult expand(mlir::ModuleOp module, const Options&, const Target& target) {
  return expand_block(*module.getBody(), target);
}

}  // namespace weft
