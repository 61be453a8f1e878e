#include "weft/backends/cpu/running_total.h"

#include "weft/passes/analysis/cost.h"
#include "weft/passes/expand/expand.h"

namespace weft {
namespace {

using llvm::divideCeil;
using mlir::Value;
using mlir::ValueRange;
using stablehlo::ReduceWindowOp;

// Each level of the tree has this many terms, so that the error of a sum grows as the logarithm.
constexpr int64_t kFanIn = 16;

// The tensor as [leading, length, trailing]. A tile is a strip of the trailing dimension.
struct Grid {
  explicit Grid(const KernelPlan& plan) : op(cast<ReduceWindowOp>(plan.stages[0].roots[0])) {
    const int64_t dim = *cumulative_dim(op);
    const ir::DimsRef shape = shape_of(op.getResult(0));
    leading = product(shape.take_front(dim));
    length = shape[dim];
    trailing = product(shape.drop_front(dim + 1));
    goes_backwards = ir::window_of(op).high[dim] > 0;
    lanes = plan.processor.width(1, ir::dtype_of(op.getResult(0)));
    strip = std::min(trailing, 4 * lanes);
  }

  ReduceWindowOp op;
  int64_t leading, length, trailing, lanes, strip;
  bool goes_backwards;
};

class RunningTotal {
 public:
  RunningTotal(const KernelContext& k, const Grid& grid)
      : k_(k), grid_(grid), op_(grid.op), init_(k.elements.element(op_.getInitValues()[0], {})) {
    const DType dtype = ir::dtype_of(op_.getResult(0));
    const ir::Combiner combiner = *ir::combiner_of(op_.getBody());
    identity_ = k.elements.ops().constant(
        dtype, combiner == ir::Combiner::kAdd ? -0.0L : ir::identity_of(combiner, dtype));
  }

  // A step is a row of the strip that starts at `first`.
  void down_columns(const IndexExpr& first, int64_t width) const {
    const IndexExpr columns = first + k_.nest.lanes(width);
    through_tree(grid_.length, width, [&](const IndexExpr& i, Value base, Value before) {
      const IndexExpr position =
          columns + (grid_.goes_backwards ? IndexExpr(grid_.length - 1) - i : i) * grid_.trailing;
      const Value total = combine(before, input(position));
      k_.produce(op_->getResult(0), position, combine(base, total));
      return total;
    });
  }

  // A step is a vector of the row, whose lanes first take in each other.
  void along_row(const IndexExpr& first) const {
    const int64_t lanes = grid_.lanes, rest = grid_.length % lanes;
    const auto step = [&](const IndexExpr& done, int64_t width, Value before) {
      const IndexExpr position =
          first + (grid_.goes_backwards ? IndexExpr(grid_.length - width) - done : done) +
          k_.nest.lanes(width);
      Value x = input(position);
      for (int64_t shift = 1; shift < width; shift *= 2) {
        x = combine(x, k_.b.shuffle(x, k_.b.splat(identity_, width),
                                    llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
                                      const int64_t source =
                                          grid_.goes_backwards ? lane + shift : lane - shift;
                                      return source < 0 || source >= width ? width : source;
                                    })));
      }
      k_.produce(op_->getResult(0), position, combine(before, x));
      return k_.b.shuffle(x, x, ir::Dims(lanes, grid_.goes_backwards ? 0 : width - 1));
    };
    const Value total = through_tree(
        grid_.length / lanes, lanes, [&](const IndexExpr& i, Value base, Value before) {
          return combine(before, step(i * lanes, lanes, combine(base, before)));
        });
    if (rest > 0) step(grid_.length - rest, rest, combine(init_, k_.b.shuffle(total, total, 0)));
  }

 private:
  // Takes the total of all earlier groups, and that of the earlier steps in this group. Gives the
  // latter with this step.
  using Step = llvm::function_ref<Value(const IndexExpr& step, Value base, Value before)>;

  Value input(const IndexExpr& position) const {
    const Value x = op_->getOperand(0);
    return k_.b.splat(k_.elements.element(x, k_.index_of(x, position)), k_.nest.width_of(position));
  }
  Value combine(Value x, Value y) const { return k_.elements.apply(op_->getRegion(0), {x, y})[0]; }

  Value through_tree(int64_t steps, int64_t width, Step step) const {
    if (steps == 0) return k_.b.splat(identity_, width);
    int64_t span = 1;
    while (span * kFanIn < steps) span *= kFanIn;
    return through_level(steps, k_.b.index(0), span, k_.b.splat(init_, width), step);
  }

  // Goes through groups of `span` steps from `first`, and gives their total.
  Value through_level(int64_t steps, Value first, int64_t span, Value base, Step step) const {
    CodeBuilder& b = k_.b;
    const Value count = b.min(b.div(b.sub(steps + span - 1, first), span), kFanIn);
    return k_.nest.each(
        0, count, b.splat(identity_, width_of(base)), [&](Value i, ValueRange before) -> Values {
          const Value start = b.add(first, b.mul(i, span));
          if (span == 1) return {step(k_.nest.variable(start, {0, steps - 1}), base, before[0])};
          return {combine(before[0], through_level(steps, start, span / kFanIn,
                                                   combine(base, before[0]), step))};
        })[0];
  }

  const KernelContext& k_;
  const Grid& grid_;
  ReduceWindowOp op_;
  Value init_, identity_;
};

}  // namespace

bool is_running_total(mlir::Operation* op) {
  // Below these, the expansion's few kernels can join those around them.
  constexpr int64_t kMinElements = 256, kMinLength = 5;
  auto window = dyn_cast<ReduceWindowOp>(op);
  if (!window || element_count(window.getResult(0)) < kMinElements) return false;
  const std::optional<int64_t> dim = cumulative_dim(window);
  return dim && shape_of(window.getResult(0))[*dim] >= kMinLength &&
         ir::combiner_of(window.getBody()) &&
         llvm::is_contained({f32, f64, i32, i64, u32, u64}, ir::dtype_of(window.getResult(0)));
}

void plan_running_total(KernelPlan& plan) {
  const Grid grid(plan);
  plan.tiles = grid.leading * divideCeil(grid.trailing, grid.strip);
  plan.tasks = plan.work >= kParallelWork ? plan.tiles : 1;
}

void emit_running_total(const KernelContext& k, const Stage&) {
  const Grid grid(k.plan);
  const RunningTotal total(k, grid);
  const int64_t whole = grid.trailing / grid.strip, rest = grid.trailing % grid.strip;
  const Index place =
      k.nest.space().delinearize(k.tile, ir::Dims{grid.leading, whole + (rest > 0)});
  const IndexExpr first = place[0] * (grid.length * grid.trailing);
  if (grid.trailing == 1) return total.along_row(first);
  k.nest.when(k.nest.test_within(place[1], 0, whole - 1),
              [&] { total.down_columns(first + place[1] * grid.strip, grid.strip); });
  if (rest > 0)
    k.nest.when(k.nest.test_within(place[1], whole, whole),
                [&] { total.down_columns(first + whole * grid.strip, rest); });
}

}  // namespace weft
