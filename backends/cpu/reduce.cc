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

// Reduces the innermost dimension with vectors, and then their lanes with each other.
class RowReducer {
 public:
  RowReducer(const KernelContext& k, ReduceOp op, ir::Combiner combiner) : k_(k), op_(op) {
    const DType dtype = ir::dtype_of(op.getResult(0));
    const bool is_float_sum = combiner == ir::Combiner::kAdd && is_float(dtype);
    identity_ =
        k.elements.ops().constant(dtype, is_float_sum ? -0.0L : ir::identity_of(combiner, dtype));
    is_any_ = dtype == boolean && combiner == ir::Combiner::kOr;
    const ReduceLayout layout(op);
    run_ = std::gcd(layout.innermost, contiguous_run(op.getInputs()[0], is_inlined_in_fusion));
    runs_ = layout.reduced / run_;
    const int64_t lanes = k.plan.target.lanes(dtype);
    width_ = std::min<int64_t>(
        k.plan.target.width(run_ >= 2 * kVectorsInFlight * lanes || run_ == kVectorsInFlight * lanes
                                ? kVectorsInFlight
                                : 1,
                            dtype),
        std::bit_ceil<uint64_t>(run_));
  }

  Value reduce(const Index& result_index) const {
    const ir::Dims dims = reduced_dims(op_);
    const ir::Dims sizes = ir::pick(shape_of(op_->getOperand(0)), dims);
    Index index = first_input_index(op_, result_index);
    const auto element = [&](const IndexExpr& position) {
      for (auto [d, i] : llvm::zip(dims, k_.nest.space().delinearize(position, sizes)))
        index[d] = i;
      return k_.elements.element(op_->getOperand(0), index);
    };
    const int64_t rest = run_ % width_;
    Value partial = k_.b.splat(identity_, width_);
    partial =
        k_.nest.repeat(runs_, partial, [&](const IndexExpr& run, ValueRange before) -> Values {
          const auto step = [&](const IndexExpr& i, ValueRange now) -> Values {
            return {combine(now[0], element(run * run_ + i * width_ + k_.nest.lanes(width_)))};
          };
          const Value sum = (k_.is_cut_short(op_) ? k_.for_live_vectors(width_, before, step)
                                                  : k_.nest.repeat(run_ / width_, before, step))[0];
          if (rest == 0) return {sum};
          return {combine(
              sum,
              padded(k_.b.splat(element(run * run_ + (run_ - rest) + k_.nest.lanes(rest)), rest)))};
        })[0];
    if (is_any_) partial = k_.b.any(partial);
    for (int64_t half = width_of(partial) / 2; half > 0; half /= 2) {
      partial = combine(k_.b.shuffle(partial, partial, ir::dim_range(0, half)),
                        k_.b.shuffle(partial, partial, ir::dim_range(half, 2 * half)));
    }
    return combine(k_.elements.element(op_->getOperand(1), {}), partial);
  }

 private:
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
  k.nest.repeat(count, [&](const IndexExpr& i) {
    const IndexExpr position = k.row * count + i;
    const Index index = k.index_of(op.getResult(0), position);
    const Values elements = combiner ? Values{RowReducer(k, op, *combiner).reduce(index)}
                                     : reduce_in_order(k, op, index);
    for (auto [result, element] : llvm::zip(op.getResults(), elements))
      k.produce(result, position, element);
  });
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
