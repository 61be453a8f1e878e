// A reduction, a scatter or a sort whose region no kernel can hold, as a loop around that region.

#include "weft/ir/expr.h"
#include "weft/passes/analysis/index_ops.h"
#include "weft/passes/expand/expand.h"

namespace weft {

using namespace ir;
using namespace stablehlo;
using mlir::Value;
using mlir::ValueRange;

bool fits_in_kernel(mlir::Region& region) {
  const auto visit = [](mlir::Operation* op) {
    const bool fits =
        llvm::all_of(op->getOperands(), [](Value x) { return element_count(x) == 1; }) &&
        llvm::all_of(op->getResults(), [](Value x) { return element_count(x) == 1; }) &&
        (is_elementwise(op) ||
         llvm::isa<ConstantOp, BroadcastInDimOp, ReshapeOp, CaseOp, ReturnOp, mlir::func::CallOp>(
             op));
    return fits ? mlir::WalkResult::advance() : mlir::WalkResult::interrupt();
  };
  return !region.walk(visit).wasInterrupted();
}

Values reduce_in_a_loop(Builder& b, ReduceOp op) {
  const DimsRef input = shape_of(op.getOperand(0)), shape = shape_of(op.getResult(0));
  const Dims kept = other_dims(input.size(), op.getDimensions());
  const Dims reduced = other_dims(input.size(), kept);
  const int64_t count = product(pick(input, reduced));
  Values inits, xs;
  for (auto [x, init] : llvm::zip(op.getInputs(), op.getInitValues())) {
    inits.push_back(b.broadcast(init, shape));
    xs.push_back(b.reshape(b.transpose(x, join(reduced, kept)), join(count, shape)));
  }
  return b.scan(inits, xs, count,
                [&](ValueRange both) { return map_region(b, op.getBody(), both, shape); });
}

// One update at a time. One that is out of range gets the place past the end, and is skipped.
Values scatter_in_a_loop(Builder& b, ScatterOp op) {
  const Value indices = op.getScatterIndices();
  const DimsRef shape = shape_of(op.getResult(0)), updates = shape_of(op.getUpdates()[0]);
  const int64_t size = product(shape), count = product(updates);
  if (size == 0 || count == 0) return op.getInputs();
  const GatherDimensionNumbersAttr numbers = to_gather(op.getScatterDimensionNumbers());
  const Dims window =
      *scatter_window(shape, shape_of(indices), updates, op.getScatterDimensionNumbers());
  Value is_in_range =
      eq(Expr(b, indices), Expr(b, clamp_starts(b, indices, numbers, shape, window)));
  if (numbers.getIndexVectorDim() < rank_of(indices))
    is_in_range = b.reduce(is_in_range, numbers.getIndexVectorDim(), Combiner::kAnd);
  is_in_range =
      b.broadcast_in_dim(is_in_range, updates, other_dims(updates.size(), numbers.getOffsetDims()));
  const Value places = b.gather(b.reshape(b.iota(i64, size, 0), shape), indices, numbers, window);

  Values flat, xs = {b.reshape(b.select(is_in_range, places, b.scalar(i64, size)), count)};
  for (auto [input, update] : llvm::zip(op.getInputs(), op.getUpdates())) {
    flat.push_back(b.reshape(input, size));
    xs.push_back(b.reshape(update, count));
  }
  Values results = b.scan(flat, xs, count, [&](ValueRange all) {
    Values next(all.take_front(flat.size()));
    const Value place = all[flat.size()];
    return b.case_of(b.convert(eq(Expr(b, place), size), i32), 2, [&](int64_t is_skipped) {
      if (is_skipped) return Values(all.take_front(flat.size()));
      Values arguments = llvm::map_to_vector(
          next, [&](Value x) { return b.reshape(b.dynamic_slice(x, place, 1), {}); });
      llvm::append_range(arguments, all.take_back(flat.size()));
      for (auto [x, element] :
           llvm::zip(next, b.inline_region(op.getUpdateComputation(), arguments))) {
        x = b.dynamic_update_slice(x, b.reshape(element, 1), place);
      }
      return next;
    });
  });
  for (Value& result : results) result = b.reshape(result, shape);
  return results;
}

// A bitonic network over positions. In each round, an element meets the one whose position differs
// by a mask, and the lesser goes first. Ties go by position, which is stable.
Values sort_in_a_loop(Builder& b, SortOp op) {
  const int64_t last = rank_of(op.getOperand(0)) - 1,
                length = shape_of(op.getOperand(0))[op.axis()];
  if (length < 2 || element_count(op.getOperand(0)) == 0) return op.getInputs();
  const Values rows =
      llvm::map_to_vector(op.getInputs(), [&](Value x) { return b.move_dim(x, op.axis(), last); });
  const DimsRef shape = shape_of(rows[0]);
  Dims masks;
  for (int64_t merged = 1; merged < length; merged *= 2) {
    masks.push_back(2 * merged - 1);
    for (int64_t distance = merged / 2; distance > 0; distance /= 2) masks.push_back(distance);
  }
  const auto is_less = [&](Value x, Value y) {
    Values pairs;
    for (Value row : rows) pairs.append({take_along_last(b, row, x), take_along_last(b, row, y)});
    return Expr(b, map_region(b, op.getComparator(), pairs, shape)[0]);
  };
  const Value rounds =
      b.constant(mlir::DenseElementsAttr::get(b.type(i64, masks.size()), DimsRef(masks)));
  const Value order = b.scan(b.iota(i64, shape, last), rounds, masks.size(), [&](ValueRange now) {
    const Expr own(b, now[0]), place(b, b.iota(i64, shape, last)),
        wanted = place ^ place.with(now[1]);
    const Expr partner = select(wanted < length, wanted, place),
               other(b, take_along_last(b, own, partner));
    const Expr left = select(place < partner, own, other),
               right = select(place < partner, other, own);
    const Expr descends = is_less(right, left);
    return Values{
        select(select(eq(descends, is_less(left, right)), right < left, descends), other, own)};
  })[0];
  return llvm::map_to_vector(
      rows, [&](Value row) { return b.move_dim(take_along_last(b, row, order), last, op.axis()); });
}

}  // namespace weft
