#include "weft/backends/emit/stage_emitter.h"

#include "weft/backends/emit/reduce_loop.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;
using stablehlo::ReduceOp;

constexpr int64_t kMaxUnrolledSteps = 4;

ir::Dims reduced_dims(ReduceOp op) {
  ir::Dims dims(op.getDimensions());
  llvm::sort(dims);
  return dims;
}

// An index into the inputs, at the start of the reduced dimensions.
Index first_input_index(ReduceOp op, Index index) {
  for (int64_t d : reduced_dims(op)) index.insert(index.begin() + d, 0);
  return index;
}

Values initial_values(const StageContext& k, ReduceOp op, int64_t width) {
  return llvm::map_to_vector(op.getInitValues(), [&](Value init) {
    return k.b.splat(k.elements.element(init, {}), width);
  });
}

Values combine_with(const StageContext& k, ReduceOp op, ValueRange so_far, const Index& index) {
  Values arguments(so_far);
  for (Value input : op.getInputs()) arguments.push_back(k.elements.element(input, index));
  Values next = k.elements.apply(op.getBody(), arguments);
  for (Value& value : next) value = k.b.splat(value, width_of(so_far[0]));
  return next;
}

Values reduce_dims(const StageContext& k, ReduceOp op, ir::DimsRef dims, Index index,
                   ValueRange so_far) {
  if (dims.empty()) return combine_with(k, op, so_far, index);
  const ir::DimsRef shape = shape_of(op.getInputs()[0]);
  const int64_t inner_steps = product(ir::pick(shape, dims.drop_front()));
  return ReduceLoop(k.nest, op, inner_steps)
      .repeat(
          shape[dims[0]], so_far,
          [&](const IndexExpr& i, ValueRange now) {
            index[dims[0]] = i;
            return reduce_dims(k, op, dims.drop_front(), index, now);
          },
          std::max<int64_t>(kMaxUnrolledSteps / inner_steps, 1));
}

void emit_update(const StageContext& k, stablehlo::DynamicUpdateSliceOp op,
                 const IndexExpr& position) {
  const Value update = op.getUpdate();
  Index index = k.index_of(update, position);
  const Value element = k.elements.element(update, index);
  for (auto [d, start] : llvm::enumerate(op.getStartIndices())) {
    index[d] = index[d] + k.elements.clamped(start, {}, shape_of(op)[d] - shape_of(update)[d]);
  }
  k.elements.store(op, k.nest.space().linearize(index, shape_of(op)), element);
}

}  // namespace

Index StageContext::matrix_index(Value matrix, const IndexExpr& batch, const IndexExpr& row,
                                 const IndexExpr& column) const {
  Index index = nest.space().delinearize(batch, shape_of(matrix).drop_back(2));
  index.insert(index.end(), {row, column});
  return index;
}

Values boundary_of(ir::FusionOp fusion) {
  Values tensors(fusion.getBody().getArguments());
  llvm::append_range(tensors, ir::returned_by(fusion.getBody()));
  return tensors;
}

Elements compute_position(const StageContext& k, const Stage& stage, const IndexExpr& position) {
  Elements produced;
  for (Operation* root : stage.roots) {
    const Index index = k.index_of(root->getResult(0), position);
    auto reduce = dyn_cast<stablehlo::ReduceOp>(root);
    const Values elements =
        reduce ? reduce_in_order(k, reduce, index) : Values{k.elements.compute(root, index)};
    for (auto [result, element] : llvm::zip(root->getResults(), elements)) {
      k.elements.remember(result, position, element);
      produced.emplace_back(result, element);
    }
  }
  return produced;
}

void emit_position(const StageContext& k, const Stage& stage, const IndexExpr& position) {
  if (auto update = dyn_cast<stablehlo::DynamicUpdateSliceOp>(stage.roots[0]))
    return emit_update(k, update, position);
  // Every load comes before every store, since a result may take the place of an operand.
  for (auto [result, element] : compute_position(k, stage, position))
    k.produce(result, position, element);
}

void StageContext::produce(Value result, const IndexExpr& position, Value element) const {
  if (elements.is_placed(result)) elements.store(result, position, element);
}

Values reduce_in_order(const StageContext& k, ReduceOp op, const Index& index) {
  int64_t width = 1;
  for (const IndexExpr& i : index) width = std::max(width, k.nest.width_of(i));
  return reduce_dims(k, op, reduced_dims(op), first_input_index(op, index),
                     initial_values(k, op, width));
}

void accumulate_rows(const StageContext& k, ReduceOp op, const IndexExpr& first_row, int64_t rows,
                     const IndexExpr& column) {
  const ReduceLayout layout(op);
  const IndexExpr group = k.nest.space().floor_div(first_row, layout.reduced);
  const IndexExpr position = group * layout.trailing + column;
  Values sums = initial_values(k, op, k.nest.width_of(position));
  if (rows < layout.reduced) {
    const Value starts_group = k.nest.test_within(first_row - group * layout.reduced, 0, 0);
    for (auto [result, sum] : llvm::zip(op.getResults(), sums))
      sum = k.b.select(starts_group, sum, k.elements.load(result, position));
  }
  const auto take_row = [&](const IndexExpr& row, ValueRange now) {
    const IndexExpr at = (first_row + row) * layout.trailing + column;
    return combine_with(k, op, now, k.index_of(op.getInputs()[0], at));
  };
  const ReduceLoop loop(k.nest, op);
  if (layout.rounds && rows < layout.reduced) {  // The total takes one term for each tile.
    sums[0] = k.b.add(sums[0], loop.repeat(rows, k.b.like(sums[0], -0.0), take_row)[0]);
  } else {
    sums = loop.repeat(rows, sums, take_row);
  }
  for (auto [result, sum] : llvm::zip(op.getResults(), sums)) k.produce(result, position, sum);
}

CommutativeReduce::CommutativeReduce(const StageContext& k, ReduceOp op) : k_(k), op_(op) {
  const DType dtype = ir::dtype_of(op.getResult(0));
  const ir::Combiner combiner = *commutative_combiner(op);
  identity_ =
      k.elements.ops().constant(dtype, is_float_sum(op) ? -0.0L : ir::identity_of(combiner, dtype));
  is_any_ = dtype == boolean && combiner == ir::Combiner::kOr;
}

Value CommutativeReduce::element(const IndexExpr& result, const IndexExpr& position) const {
  const ir::Dims dims = reduced_dims(op_), sizes = ir::pick(shape_of(op_->getOperand(0)), dims);
  Index index = first_input_index(op_, k_.index_of(op_->getResult(0), result));
  for (auto [d, i] : llvm::zip(dims, k_.nest.space().delinearize(position, sizes))) index[d] = i;
  return k_.b.splat(k_.elements.element(op_->getOperand(0), index), k_.nest.width_of(position));
}

Value CommutativeReduce::combine(Value a, Value b) const {
  return k_.elements.apply(op_->getRegion(0), {a, b})[0];
}

Value CommutativeReduce::across_lanes(ValueRange partials) const {
  if (is_any_ && partials.size() == 1) return k_.b.any(partials[0]);
  return fold_lanes(k_.b, partials, [&](Value x, Value y) { return combine(x, y); });
}

void CommutativeReduce::finish(const IndexExpr& result, Value total) const {
  k_.produce(op_->getResult(0), result,
             combine(k_.elements.element(op_->getOperand(1), {}), total));
}

Values multiply_add(const StageContext& k, stablehlo::DotGeneralOp op, const IndexExpr& batch,
                    const IndexExpr& top, const IndexExpr& columns, const IndexExpr& step,
                    Values totals) {
  const Value lhs = op.getLhs(), rhs = op.getRhs();
  const bool is_transposed = MatmulLayout(op).lhs_transposed;
  const Value right = k.elements.element(rhs, k.matrix_index(rhs, batch, step, columns));
  for (auto [i, total] : llvm::enumerate(totals)) {
    const Index index = is_transposed ? k.matrix_index(lhs, batch, step, top + i)
                                      : k.matrix_index(lhs, batch, top + i, step);
    total = k.b.fma(k.elements.element(lhs, index), right, total);
  }
  return totals;
}

}  // namespace weft
