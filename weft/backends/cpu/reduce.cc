#include "weft/backends/cpu/reduce.h"

#include <bit>
#include <numeric>

#include "weft/backends/emit/reduce_loop.h"

namespace weft {
namespace {

using mlir::Value;
using mlir::ValueRange;
using stablehlo::ReduceOp;

// Four additions in flight keep a floating-point unit busy.
constexpr int64_t kVectorsInFlight = 4;

// Reduces the innermost dimension with vectors, and then their lanes with each other. It takes
// `rows` results at once.
class RowReducer {
 public:
  RowReducer(const KernelContext& k, ReduceOp op, int64_t rows) : k_(k), op_(op), reduce_(k, op) {
    const DType dtype = ir::dtype_of(op.getResult(0));
    const ReduceLayout layout(op);
    run_ = std::gcd(layout.innermost, contiguous_run(op.getInputs()[0], is_inlined_in_fusion));
    runs_ = layout.reduced / run_;
    const int64_t wide = kVectorsInFlight * k.plan.processor.lanes(dtype);
    const bool is_long = run_ >= 2 * wide || run_ == wide;
    width_ = std::min<int64_t>(
        k.plan.processor.width(is_long && rows == 1 ? kVectorsInFlight : 1, dtype),
        std::bit_ceil<uint64_t>(run_));
  }

  // Produces `count` results, from the one at `first`.
  void reduce(const IndexExpr& first, int64_t count) const {
    const int64_t rest = run_ % width_;
    const auto take = [&](ValueRange before, const IndexExpr& position) {
      Values after;
      for (auto [i, partial] : llvm::enumerate(before)) {
        const Value next = reduce_.element(first + i, position);
        after.push_back(reduce_.combine(partial, width_of(next) < width_ ? padded(next) : next));
      }
      return after;
    };
    Values partials(count, k_.b.splat(reduce_.identity(), width_));
    const ReduceLoop over_runs(k_.nest, op_, std::max<int64_t>(run_ / width_, 1));
    const ReduceLoop along_run(k_.nest, op_);
    partials = over_runs.repeat(runs_, partials, [&](const IndexExpr& run, ValueRange before) {
      const auto step = [&](const IndexExpr& i, ValueRange now) {
        return take(now, run * run_ + i * width_ + k_.nest.lanes(width_));
      };
      const Values sums = k_.is_cut_short(op_)
                              ? along_run.loop(k_.live_vectors(width_), run_ / width_, before, step)
                              : along_run.repeat(run_ / width_, before, step);
      return rest == 0 ? sums : take(sums, run * run_ + (run_ - rest) + k_.nest.lanes(rest));
    });
    reduce_.finish(first + k_.nest.lanes(count), reduce_.across_lanes(partials));
  }

 private:
  Value padded(Value part) const {
    ir::Dims lanes(width_, width_of(part));
    std::iota(lanes.begin(), lanes.begin() + width_of(part), 0);
    return k_.b.shuffle(part, k_.b.splat(reduce_.identity(), width_of(part)), lanes);
  }

  const KernelContext& k_;
  ReduceOp op_;
  const CommutativeReduce reduce_;
  int64_t run_, runs_, width_;
};

}  // namespace

void emit_row_reduce(const KernelContext& k, const Stage& stage) {
  auto op = cast<ReduceOp>(stage.roots[0]);
  const auto [first, count, step] = k.part_of(stage.extent);
  if (!commutative_combiner(op)) {
    return k.nest.repeat(count, [&](const IndexExpr& i) { emit_position(k, stage, first + i); });
  }
  // A kernel that does little but read, as a matrix times a vector does, needs several streams.
  // Short rows share the steps across their lanes.
  constexpr int64_t kShortRow = 128;
  const bool is_light = stage.work <= 8 * element_count(op.getInputs()[0]);
  const bool takes_several =
      is_light && (k.plan.stages.size() == 1 || ReduceLayout(op).reduced <= kShortRow);
  const int64_t rows = takes_several && count >= kMemoryStreams ? kMemoryStreams : 1;
  const RowReducer reducer(k, op, rows);
  k.nest.repeat(count / rows, [&](const IndexExpr& i) { reducer.reduce(first + i * rows, rows); });
  if (const int64_t rest = count % rows; rest > 0) reducer.reduce(first + (count - rest), rest);
}

void emit_accumulate(const KernelContext& k, const Stage& stage) {
  auto op = cast<ReduceOp>(stage.roots[0]);
  const ReduceLayout layout(op);
  // This tile holds `count` rows of the input: whole groups of them, or a part of one.
  const int64_t count = stage.extent / k.plan.tiles, rows = std::gcd(count, layout.reduced);
  const int64_t run = contiguous_run(op, is_inlined_in_fusion);
  k.nest.repeat(count / rows, [&](const IndexExpr& part) {
    const IndexExpr first_row = k.tile * count + part * rows;
    k.nest.repeat(layout.trailing / run, [&](const IndexExpr& outer) {
      k.nest.for_each_vector(
          run, k.plan.processor.width(kVectorsInFlight),
          [&](const IndexExpr& i) { accumulate_rows(k, op, first_row, rows, outer * run + i); });
    });
  });
}

}  // namespace weft
