// On a grid, each element of a scatter's result has one owner, which reads every index. So many
// updates are first sorted by their places, and those of one place are combined. No two of what is
// left meet. The work grows with the updates alone, and each run gives the same bits.
//
// One update in each row of a constant, as in the gradient of a loss, needs no scatter at all.

#include "weft/ir/expr.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::Combiner;
using ir::Dims;
using ir::dtype_of;
using ir::Expr;
using ir::join;
using ir::shape_of;
using ir::Values;
using mlir::Value;

// Reading this many indices costs an owner less than the launches of a sort do.
constexpr int64_t kFewUpdates = 1024;

// The row before each, or else `first`.
Value previous(Builder& b, Value x, ir::Number first) {
  Dims low(ir::rank_of(x)), high(low);
  low[0] = 1;
  high[0] = -1;
  return b.pad(x, b.scalar(dtype_of(x), first), low, high);
}

// Each row of `values` combined with the rows before it that have its key. The keys ascend.
Value combine_runs(Builder& b, Value keys, Value values, Combiner combiner) {
  constexpr int64_t kBlock = 16;
  const int64_t count = shape_of(values)[0], width = shape_of(values)[1];
  const int64_t blocks = llvm::divideCeil(count, kBlock), spare = blocks * kBlock - count;
  const ir::Number identity = combiner == Combiner::kAdd && is_float(dtype_of(values))
                                  ? -0.0L
                                  : ir::identity_of(combiner, dtype_of(values));
  const Dims shape = {blocks, kBlock, width}, pairs = {blocks, kBlock, kBlock, width};
  keys = b.reshape(b.pad(keys, b.scalar(dtype_of(keys), -1), 0, spare), {blocks, kBlock});
  values = b.reshape(b.pad(values, b.scalar(dtype_of(values), 0), {0, 0}, {spare, 0}), shape);
  const auto spread = [&](Value x, ir::DimsRef to, ir::DimsRef dims) {
    return Expr(b, b.broadcast_in_dim(x, to, dims));
  };
  const Expr counts = eq(spread(keys, pairs, {0, 1}), spread(keys, pairs, {0, 2})) &
                      (Expr(b, b.iota(i32, pairs, 1)) <= Expr(b, b.iota(i32, pairs, 2)));
  Expr totals(b, b.reduce(select(counts, spread(values, pairs, {0, 1, 3}), identity), 1, combiner));
  if (blocks > 1) {
    const auto last_of = [&](Value x, ir::DimsRef to) {
      return b.reshape(b.slice_in_dim(x, 1, kBlock - 1, kBlock), to);
    };
    const Value last_keys = last_of(keys, blocks);
    const Value carried = combine_runs(b, last_keys, last_of(totals, {blocks, width}), combiner);
    const Expr goes_on =
        eq(spread(previous(b, last_keys, -1), shape, 0), spread(keys, shape, {0, 1}));
    const Value whole = b.combine(combiner, spread(previous(b, carried, 0), shape, {0, 2}), totals);
    totals = select(goes_on, totals.with(whole), totals);
  }
  return b.slice_in_dim(b.reshape(totals, {blocks * kBlock, width}), 0, 0, count);
}

class ScatterSorter {
 public:
  explicit ScatterSorter(ScatterOp op)
      : b_(op),
        op_(op),
        numbers_(op.getScatterDimensionNumbers()),
        shape_(shape_of(op.getResult(0))),
        updates_(op.getUpdates()[0]),
        placed_(join(numbers_.getInputBatchingDims(), numbers_.getScatterDimsToOperandDims())) {
    llvm::sort(placed_);
    leading_ = ir::other_dims(ir::rank_of(updates_), numbers_.getUpdateWindowDims());
    scattered_ = leading_.size();
    const Dims windowed = ir::other_dims(shape_.size(), numbers_.getInsertedWindowDims(),
                                         numbers_.getInputBatchingDims());
    for (auto [d, from] : llvm::zip(windowed, numbers_.getUpdateWindowDims())) {
      if (!llvm::is_contained(placed_, d)) {
        window_.push_back(from);
        continue;
      }
      offset_dims_[d] = leading_.size();
      leading_.push_back(from);
    }
    sizes_ = ir::pick(shape_of(updates_), leading_);
  }

  bool pays() const {
    const int64_t count = ir::product(sizes_);
    return ir::element_count(updates_) > 0 && ir::product(shape_) > 0 && count < INT32_MAX / 2 &&
           ir::product(ir::pick(shape_, placed_)) < INT32_MAX &&
           count / ir::product(ir::pick(shape_, numbers_.getInputBatchingDims())) > kFewUpdates;
  }

  Value rewrite(Combiner combiner) {
    const int64_t count = ir::product(sizes_);
    const Dims window = ir::pick(shape_of(updates_), window_);
    const int64_t width = ir::product(window);
    const Values sorted =
        b_.sort({b_.reshape(places(), count), b_.iota(i32, count, 0)}, 0,
                [&](mlir::ValueRange x) { return Values{Expr(b_, x[0]) < Expr(b_, x[1])}; });
    Value rows = b_.gather(
        b_.reshape(b_.transpose(updates_, join(leading_, window_)), {count, width}), sorted[1],
        GatherDimensionNumbersAttr::get(b_.getContext(), 1, 0, {}, {}, 0, 1), {1, width});
    const Expr keys(b_, sorted[0]);
    if (combiner != Combiner::kReplace) {
      // A sum of narrow floats would lose its later terms.
      const DType dtype = dtype_of(rows),
                  wide = is_float(dtype) && size_of(dtype) < 4 ? f32 : dtype;
      rows = b_.convert(combine_runs(b_, keys, b_.convert(rows, wide), combiner), dtype);
    }

    // Only the last of each run has a place.
    const Expr next = keys.with(b_.pad(keys, b_.scalar(i32, kNowhere), -1, 1));
    const Expr is_last = ne(keys, next);
    Values coordinates(placed_.size());
    Expr rest = keys;
    for (int64_t i = placed_.size() - 1; i >= 0; rest = rest / shape_[placed_[i--]])
      coordinates[i] = b_.reshape(select(is_last, rest % shape_[placed_[i]], -1), {count, 1});
    Dims inserted = join(numbers_.getInsertedWindowDims(), placed_);
    llvm::sort(inserted);
    inserted.erase(llvm::unique(inserted), inserted.end());
    const auto numbers = ScatterDimensionNumbersAttr::get(
        b_.getContext(), ir::dim_range(1, 1 + window.size()), inserted, {}, {}, placed_, 1);
    return b_.scatter(op_.getInputs()[0], b_.concatenate(coordinates, 1),
                      b_.reshape(rows, join(count, window)), numbers, combiner,
                      /*unique_indices=*/true);
  }

 private:
  static constexpr int64_t kNowhere = INT32_MAX;

  // Where each update goes, in row-major order over the dimensions that indices decide.
  Value places() {
    const Value indices = op_.getScatterIndices();
    const int64_t vector_dim = numbers_.getIndexVectorDim();
    Expr place(b_, b_.full(i32, sizes_, 0)), is_inside(b_, b_.full(boolean, sizes_, 1));
    for (const int64_t d : placed_) {
      const auto place_in = [&](ir::DimsRef dims) { return llvm::find(dims, d) - dims.begin(); };
      place = place * shape_[d];
      if (llvm::is_contained(numbers_.getInputBatchingDims(), d)) {
        const int64_t from =
            numbers_.getScatterIndicesBatchingDims()[place_in(numbers_.getInputBatchingDims())];
        place = place + place.with(b_.iota(i32, sizes_, from - (from > vector_dim)));
        continue;
      }
      const int64_t i = place_in(numbers_.getScatterDimsToOperandDims());
      const Value given = vector_dim < ir::rank_of(indices)
                              ? b_.slice_in_dim(indices, vector_dim, i, i + 1)
                              : indices;
      const Expr start(
          b_, b_.broadcast_in_dim(
                  b_.reshape(b_.convert(given, i64), ir::DimsRef(sizes_).take_front(scattered_)),
                  sizes_, ir::dim_range(0, scattered_)));
      const bool has_offsets = offset_dims_.contains(d);
      is_inside = is_inside & (start >= 0) &
                  (start <= shape_[d] - (has_offsets ? sizes_[offset_dims_[d]] : 1));
      place = place + start.to(i32);
      if (has_offsets) place = place + place.with(b_.iota(i32, sizes_, offset_dims_[d]));
    }
    return select(is_inside, place, kNowhere);
  }

  Builder b_;
  ScatterOp op_;
  const ScatterDimensionNumbersAttr numbers_;
  const ir::DimsRef shape_;
  const Value updates_;
  Dims placed_;  // The result's dimensions that indices decide.
  // Of the updates: the `scattered_` dimensions that run over indices, then those of windows that
  // could overlap; and the rest.
  Dims leading_, sizes_, window_;
  int64_t scattered_;
  llvm::DenseMap<int64_t, int64_t> offset_dims_;  // From placed dimensions to leading ones.
};

bool is_constant(Value x) {
  auto spread = x.getDefiningOp<BroadcastInDimOp>();
  return spread ? is_constant(spread.getOperand()) : static_cast<bool>(splat_of(x));
}

// Null unless the input is constant, and each of its rows gets one element.
Value select_updates(ScatterOp op, Combiner combiner) {
  const ScatterDimensionNumbersAttr numbers = op.getScatterDimensionNumbers();
  const Value input = op.getInputs()[0], indices = op.getScatterIndices(),
              updates = op.getUpdates()[0];
  const ir::DimsRef shape = shape_of(input), rows = numbers.getInputBatchingDims();
  const int64_t count = ir::product(ir::pick(shape, rows));
  if (!is_constant(input) || numbers.getScatterDimsToOperandDims().size() != 1 ||
      rows.size() + 1 != shape.size() || !llvm::is_sorted(rows) ||
      !llvm::is_sorted(numbers.getScatterIndicesBatchingDims()) ||
      ir::element_count(updates) != count || ir::element_count(indices) != count)
    return nullptr;
  Builder b(op);
  const auto spread = [&](Value x) {
    return Expr(b, b.broadcast_in_dim(b.reshape(x, ir::pick(shape, rows)), shape, rows));
  };
  const Expr column(b, b.iota(i64, shape, numbers.getScatterDimsToOperandDims()[0]));
  const Value updated = combiner == Combiner::kReplace
                            ? spread(updates).value()
                            : b.combine(combiner, input, spread(updates));
  return b.select(eq(column, spread(b.convert(indices, i64))), updated, input);
}

}  // namespace

mlir::LogicalResult sort_scatters(mlir::ModuleOp module, const Options& options,
                                  const Target& target) {
  if (!target.grid || !is_enabled(options, "shared-scatter")) return mlir::success();
  module.walk([](ScatterOp op) {
    const std::optional<Combiner> combiner = ir::combiner_of(op.getUpdateComputation());
    if (!combiner || op.getScatterDimensionNumbers().getScatterDimsToOperandDims().empty()) return;
    Value result = select_updates(op, *combiner);
    if (ScatterSorter sorter(op); !result && !op.getUniqueIndices() && sorter.pays())
      result = sorter.rewrite(*combiner);
    if (!result) return;
    op.getResult(0).replaceAllUsesWith(result);
    op.erase();
  });
  return mlir::success();
}

}  // namespace weft
