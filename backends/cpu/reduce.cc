#include "weft/backends/cpu/reduce.h"

#include <bit>
#include <numeric>

namespace weft {
namespace {

using mlir::Value;
using mlir::ValueRange;
using stablehlo::ReduceOp;

// Four additions in flight keep a floating-point unit busy.
constexpr int64_t kVectorsInFlight = 4;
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

Values initial_values(const KernelContext& k, ReduceOp op, int64_t width) {
  return llvm::map_to_vector(op.getInitValues(), [&](Value init) {
    return k.b.splat(k.elements.element(init, {}), width);
  });
}

Values combine_with(const KernelContext& k, ReduceOp op, ValueRange so_far, const Index& index) {
  Values arguments(so_far);
  for (Value input : op.getInputs()) arguments.push_back(k.elements.element(input, index));
  Values next = k.elements.apply(op.getBody(), arguments);
  for (Value& value : next) value = k.b.splat(value, width_of(so_far[0]));
  return next;
}

Values reduce_dims(const KernelContext& k, ReduceOp op, ir::DimsRef dims, Index index,
                   ValueRange so_far) {
  if (dims.empty()) return combine_with(k, op, so_far, index);
  const ir::DimsRef shape = shape_of(op.getInputs()[0]);
  const int64_t inner_steps = product(ir::pick(shape, dims.drop_front()));
  return k.nest.repeat(
      shape[dims[0]], so_far,
      [&](const IndexExpr& i, ValueRange now) {
        index[dims[0]] = i;
        return reduce_dims(k, op, dims.drop_front(), index, now);
      },
      std::max<int64_t>(kMaxUnrolledSteps / inner_steps, 1));
}

// Reduces the innermost dimension with vectors, and then their lanes with each other. It takes
// `lines` results at once.
class RowReducer {
 public:
  RowReducer(const KernelContext& k, ReduceOp op, ir::Combiner combiner, int64_t lines)
      : k_(k), op_(op) {
    const DType dtype = ir::dtype_of(op.getResult(0));
    const bool is_float_sum = combiner == ir::Combiner::kAdd && is_float(dtype);
    identity_ =
        k.elements.ops().constant(dtype, is_float_sum ? -0.0L : ir::identity_of(combiner, dtype));
    is_any_ = dtype == boolean && combiner == ir::Combiner::kOr;
    const ReduceLayout layout(op);
    run_ = std::gcd(layout.innermost, contiguous_run(op.getInputs()[0], is_inlined_in_fusion));
    runs_ = layout.reduced / run_;
    const int64_t wide = kVectorsInFlight * k.plan.target.lanes(dtype);
    const bool is_long = run_ >= 2 * wide || run_ == wide;
    width_ =
        std::min<int64_t>(k.plan.target.width(is_long && lines == 1 ? kVectorsInFlight : 1, dtype),
                          std::bit_ceil<uint64_t>(run_));
  }

  // Produces `count` results, from the one at `first`.
  void reduce(const IndexExpr& first, int64_t count) const {
    const int64_t rest = run_ % width_;
    const auto take = [&](ValueRange before, const IndexExpr& position) {
      Values after;
      for (auto [i, partial] : llvm::enumerate(before)) {
        const Value next = k_.b.splat(element(first + i, position), k_.nest.width_of(position));
        after.push_back(combine(partial, width_of(next) < width_ ? padded(next) : next));
      }
      return after;
    };
    Values partials(count, k_.b.splat(identity_, width_));
    partials = k_.nest.repeat(runs_, partials, [&](const IndexExpr& run, ValueRange before) {
      const auto step = [&](const IndexExpr& i, ValueRange now) {
        return take(now, run * run_ + i * width_ + k_.nest.lanes(width_));
      };
      const Values sums = k_.is_cut_short(op_) ? k_.for_live_vectors(width_, before, step)
                                               : k_.nest.repeat(run_ / width_, before, step);
      return rest == 0 ? sums : take(sums, run * run_ + (run_ - rest) + k_.nest.lanes(rest));
    });
    for (auto [i, partial] : llvm::enumerate(partials)) {
      k_.produce(op_->getResult(0), first + i,
                 combine(k_.elements.element(op_->getOperand(1), {}), across_lanes(partial)));
    }
  }

 private:
  Value element(const IndexExpr& result, const IndexExpr& position) const {
    const ir::Dims dims = reduced_dims(op_), sizes = ir::pick(shape_of(op_->getOperand(0)), dims);
    Index index = first_input_index(op_, k_.index_of(op_->getResult(0), result));
    for (auto [d, i] : llvm::zip(dims, k_.nest.space().delinearize(position, sizes))) index[d] = i;
    return k_.elements.element(op_->getOperand(0), index);
  }

  Value across_lanes(Value partial) const {
    if (is_any_) return k_.b.any(partial);
    for (int64_t half = width_ / 2; half > 0; half /= 2) {
      partial = combine(k_.b.shuffle(partial, partial, ir::dim_range(0, half)),
                        k_.b.shuffle(partial, partial, ir::dim_range(half, 2 * half)));
    }
    return partial;
  }

  Value combine(Value a, Value b) const { return k_.elements.apply(op_->getRegion(0), {a, b})[0]; }

  Value padded(Value part) const {
    ir::Dims lanes(width_, width_of(part));
    std::iota(lanes.begin(), lanes.begin() + width_of(part), 0);
    return k_.b.shuffle(part, k_.b.splat(identity_, width_of(part)), lanes);
  }

  const KernelContext& k_;
  ReduceOp op_;
  Value identity_;
  bool is_any_;
  int64_t run_, runs_, width_;
};

}  // namespace

Values reduce_in_order(const KernelContext& k, ReduceOp op, const Index& index) {
  int64_t width = 1;
  for (const IndexExpr& i : index) width = std::max(width, k.nest.width_of(i));
  return reduce_dims(k, op, reduced_dims(op), first_input_index(op, index),
                     initial_values(k, op, width));
}

void emit_row_reduce(const KernelContext& k, const Stage& stage) {
  auto op = cast<ReduceOp>(stage.roots[0]);
  const std::optional<ir::Combiner> combiner = commutative_combiner(op);
  const int64_t count = stage.rows / k.plan.rows;
  const IndexExpr first = k.row * count;
  if (!combiner) {
    return k.nest.repeat(count, [&](const IndexExpr& i) {
      const Values elements = reduce_in_order(k, op, k.index_of(op.getResult(0), first + i));
      for (auto [result, element] : llvm::zip(op.getResults(), elements))
        k.produce(result, first + i, element);
    });
  }
  // A kernel that does little but read, as a matrix times a vector does, needs several streams.
  const bool is_light =
      k.plan.stages.size() == 1 && stage.work <= 8 * element_count(op.getInputs()[0]);
  const int64_t lines = is_light && count >= kMemoryStreams ? kMemoryStreams : 1;
  const RowReducer reducer(k, op, *combiner, lines);
  k.nest.repeat(count / lines,
                [&](const IndexExpr& i) { reducer.reduce(first + i * lines, lines); });
  if (const int64_t rest = count % lines; rest > 0) reducer.reduce(first + (count - rest), rest);
}

void emit_accumulate(const KernelContext& k, const Stage& stage) {
  auto op = cast<ReduceOp>(stage.roots[0]);
  const ReduceLayout layout(op);
  const Value input = op.getInputs()[0];
  // This row holds `count` lines of the input: whole groups of them, or a part of one.
  const int64_t count = stage.rows / k.plan.rows, lines = std::gcd(count, layout.reduced);
  const int64_t run = contiguous_run(op, is_inlined_in_fusion);
  k.nest.repeat(count / lines, [&](const IndexExpr& part) {
    const IndexExpr first_line = k.row * count + part * lines;
    const IndexExpr group = k.nest.space().floor_div(first_line, layout.reduced);
    const Value starts_group = k.nest.test_within(first_line - group * layout.reduced, 0, 0);
    const auto accumulate = [&](const IndexExpr& column) {
      const IndexExpr position = group * layout.trailing + column;
      Values sums = initial_values(k, op, k.nest.width_of(position));
      for (auto [result, sum] : llvm::zip(op.getResults(), sums)) {
        if (lines < layout.reduced)
          sum = k.b.select(starts_group, sum, k.elements.load(result, position));
      }
      sums = k.nest.repeat(lines, sums, [&](const IndexExpr& line, ValueRange now) {
        return combine_with(k, op, now,
                            k.index_of(input, (first_line + line) * layout.trailing + column));
      });
      for (auto [result, sum] : llvm::zip(op.getResults(), sums)) k.produce(result, position, sum);
    };
    k.nest.repeat(layout.trailing / run, [&](const IndexExpr& outer) {
      k.nest.for_each_vector(run, k.plan.target.width(kVectorsInFlight),
                             [&](const IndexExpr& i) { accumulate(outer * run + i); });
    });
  });
}

}  // namespace weft
