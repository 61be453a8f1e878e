#include "weft/passes/expand/grid_sorts.h"

#include "weft/ir/expr.h"
#include "weft/passes/expand/expand.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::Dims;
using ir::dtype_of;
using ir::Expr;
using ir::shape_of;
using ir::Values;
using mlir::Value;
using mlir::ValueRange;

Expr take(Value x, Expr positions, int64_t axis) {
  Builder& b = positions.builder();
  const int64_t rank = ir::rank_of(x);
  const Dims others = ir::other_dims(rank, axis);
  const auto numbers =
      GatherDimensionNumbersAttr::get(b.getContext(), {}, axis, others, others, axis, rank);
  return positions.with(b.gather(x, positions, numbers, Dims(rank, 1)));
}

Value permute_rows(Builder& b, Value x, Value destinations) {
  const auto numbers = ScatterDimensionNumbersAttr::get(b.getContext(), {}, 1, 0, 0, 1, 2);
  return b.scatter(b.empty(x.getType()), destinations, x, numbers, ir::Combiner::kReplace,
                   /*unique_indices=*/true);
}

// Where each key goes when sorted runs of this length are merged in pairs: as far as it is in its
// own run, and past those of the other that go before it.
Value merged_places(Expr keys, int64_t run) {
  const Expr place = keys.with(keys.builder().iota(i32, shape_of(keys), 1));
  const Expr is_second = ne(place & run, 0), other_run = (place & -run) ^ run;
  Expr passed = place.with(0);
  const auto try_to_pass = [&](int64_t count) {
    const Expr at = other_run + passed + (count - 1), other = take(keys, at, 1);
    const Expr goes_before = select(is_second, other <= keys, other < keys);
    passed = passed + select(goes_before & (at < shape_of(keys)[1]), place.with(count), 0);
  };
  for (int64_t count = run / 2; count > 0; count /= 2) try_to_pass(count);
  try_to_pass(1);
  return (place & ~run) + passed;
}

}  // namespace

Value merge_sort(Builder& b, Value keys) {
  constexpr int64_t kFirstRun = kLongestBlockSort / 2;
  const int64_t lines = shape_of(keys)[0], length = shape_of(keys)[1];
  const int64_t first_run = length <= kLongestBlockSort ? length : kFirstRun;
  const Dims shape = {lines, int64_t(llvm::alignTo(length, first_run))};
  const Dims runs = {ir::product(shape) / first_run, first_run};
  const Value last = b.scalar(dtype_of(keys), ir::identity_of(ir::Combiner::kMin, dtype_of(keys)));
  Values sorted = b.sort({b.reshape(b.pad(keys, last, {0, 0}, {0, shape[1] - length}), runs),
                          b.reshape(b.iota(i32, shape, 1), runs)},
                         1, [&](ValueRange x) { return Values{Expr(b, x[0]) < Expr(b, x[1])}; });
  for (Value& x : sorted) x = b.reshape(x, shape);
  for (int64_t run = first_run; run < length; run *= 2) {
    const Value places = merged_places({b, sorted[0]}, run);
    for (Value& x : sorted) x = permute_rows(b, x, places);
  }
  return b.slice_in_dim(sorted[1], 1, 0, length);
}

// Every exchange puts the lesser element first, so a length that is no power of two only leaves
// some out. The first round of a merge pairs mirror images, and each later one halves the distance.
Values bitonic_sort(Builder& b, SortOp op) {
  const ir::DimsRef shape = shape_of(op.getResult(0));
  const int64_t axis = op.axis(), length = shape[axis];
  Dims masks;
  for (int64_t run = 1; run < length; run *= 2) {
    masks.push_back(2 * run - 1);
    for (int64_t distance = run / 2; distance > 0; distance /= 2) masks.push_back(distance);
  }
  const int64_t rounds = masks.size();
  const Value table =
      b.constant(mlir::DenseElementsAttr::get(b.type(i64, rounds), ir::DimsRef(masks)));
  const auto round = [&](ValueRange now) -> Values {
    const Expr place(b, b.iota(i32, shape, axis)), own(b, now[0]);
    const Expr partner = place ^ place.with(b.convert(now[1], i32)),
               other = take(own, partner, axis);
    const auto is_less = [&](Expr x, Expr y) {
      Values pairs;
      for (Value input : op.getInputs()) pairs.append({take(input, x, axis), take(input, y, axis)});
      return x.with(map_region(b, op.getComparator(), pairs, shape)[0]);
    };
    const Expr low = select(place < partner, own, other),
               high = select(place < partner, other, own);
    const Expr descends = is_less(high, low);
    const Expr swaps = select(eq(descends, is_less(low, high)), high < low, descends);
    return {select(swaps & (partner < length), other, own)};
  };
  const Expr order(b, b.scan(b.iota(i32, shape, axis), table, rounds, round)[0]);
  return llvm::map_to_vector(op.getInputs(),
                             [&](Value x) -> Value { return take(x, order, axis); });
}

}  // namespace weft
