#include "weft/passes/fusion/triangle.h"

#include <cmath>

#include "llvm/ADT/TypeSwitch.h"

#include "weft/passes/fusion/causal_mask.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;
using Test = Guard::Test;

// Below this, exp is zero in every float type.
constexpr double kNegligible = -800;
// What guards allow of a factor's magnitude. Four such multiply to a finite f32; where a product
// has to fit an f16, the second is tried.
constexpr double kFactorLimits[] = {0x1p24, 8};

double largest_of(Value tensor) {
  auto type = cast<mlir::FloatType>(ir::type_of(tensor).getElementType());
  return llvm::APFloat::getLargest(type.getFloatSemantics()).convertToDouble();
}

void add_guards(std::vector<Guard>& to, llvm::ArrayRef<Guard> more) {
  for (const Guard& guard : more) {
    if (!llvm::is_contained(to, guard)) to.push_back(guard);
  }
}

// What a value's elements are in the tail, provided that the guards hold. None is NaN.
struct Tail {
  enum class Kind : uint8_t { magnitude_at_most, at_most };

  Kind kind;
  double bound;
  std::vector<Guard> guards;

  bool is_zero() const { return kind == Kind::magnitude_at_most && bound == 0; }
};
using MaybeTail = std::optional<Tail>;

// The tail of a result whose magnitude follows from those of two operands.
MaybeTail from_both(MaybeTail x, const MaybeTail& y, double (*bound)(double, double)) {
  if (!x || !y) return std::nullopt;
  x->bound = bound(x->bound, y->bound);
  add_guards(x->guards, y->guards);
  return x;
}

double sum_of(double x, double y) { return x + y; }
double product_of(double x, double y) { return x * y; }
double larger_of(double x, double y) { return std::max(x, y); }

class TriangleFinder {
 public:
  TriangleFinder(Triangle triangle, double factor_limit)
      : triangle_(std::move(triangle)), factor_limit_(factor_limit) {}

  std::optional<Triangle> check(ir::FusionOp fusion) {
    for (Operation& op : fusion.getBody().front().without_terminator()) {
      if (has_masked_size(op.getResult(0)) && is_float(ir::dtype_of(op.getResult(0))))
        note_tail(&op);
      if (op.hasAttr(kStageAttribute) && !admit(&op)) return std::nullopt;
    }
    const auto is_result_cut_short = [&](Value result) { return is_skipped(result); };
    if (triangle_.absorbers.empty() ||
        llvm::any_of(ir::returned_by(fusion.getBody()), is_result_cut_short)) {
      return std::nullopt;
    }
    return std::move(triangle_);
  }

 private:
  bool has_masked_size(Value value) const { return element_count(value) == triangle_.size; }
  bool is_skipped(Value value) const { return triangle_.producers.contains(value.getDefiningOp()); }

  // Whether a guard can read the value's tail.
  bool is_whole(Value value) const {
    if (!is_inlined_in_fusion(value)) return !is_skipped(value);
    bool whole = true;
    for_each_leaf(value.getDefiningOp(), is_inlined_in_fusion,
                  [&](Value leaf, Access) { whole &= !is_skipped(leaf); });
    return whole;
  }

  MaybeTail known(Value value) const {
    const auto found = tails_.find(value);
    return found == tails_.end() ? MaybeTail() : found->second;
  }

  // A tail that holds by nothing but a test of `value`.
  MaybeTail assume(Value value, Test test, double limit, Tail::Kind kind, double bound) const {
    if (!is_whole(value)) return std::nullopt;
    const int64_t stride = is_uniform_in_rows(value, triangle_.columns) ? triangle_.columns : 1;
    return Tail{kind, bound, {{value, test, limit, stride}}};
  }

  MaybeTail magnitude(Value value) const {
    if (const std::optional<ir::Number> number = ir::splat_value(value)) {
      if (!std::isfinite(*number)) return std::nullopt;
      return Tail{Tail::Kind::magnitude_at_most, static_cast<double>(std::abs(*number))};
    }
    const MaybeTail tail = known(value);
    if (tail && tail->kind == Tail::Kind::magnitude_at_most) return tail;
    return assume(value, Test::magnitude_at_most, factor_limit_, Tail::Kind::magnitude_at_most,
                  factor_limit_);
  }

  MaybeTail magnitude_of_reciprocal(Value value) const {
    const std::optional<ir::Number> number = ir::splat_value(value);
    if (number && !(std::abs(*number) >= 1 / factor_limit_)) return std::nullopt;
    if (number) return Tail{Tail::Kind::magnitude_at_most, factor_limit_};
    return assume(value, Test::magnitude_at_least, 1 / factor_limit_, Tail::Kind::magnitude_at_most,
                  factor_limit_);
  }

  MaybeTail negligible(Value value) const {
    const MaybeTail tail = known(value);
    return tail && tail->kind == Tail::Kind::at_most ? tail : std::nullopt;
  }

  MaybeTail tail_of(SelectOp op) const {
    const std::optional<int64_t> offset =
        diagonal_of(op.getPred(), triangle_.rows, triangle_.columns);
    if (!offset || *offset > triangle_.offset)
      return from_both(magnitude(op.getOnTrue()), magnitude(op.getOnFalse()), larger_of);
    const std::optional<ir::Number> fill = ir::splat_value(op.getOnFalse());
    if (fill && *fill < 2 * kNegligible)
      return Tail{Tail::Kind::at_most, static_cast<double>(*fill)};
    return magnitude(op.getOnFalse());
  }

  // A softmax subtracts each row's maximum, which is far above the tail unless all is masked.
  MaybeTail tail_of(SubtractOp op) const {
    const MaybeTail masked = negligible(op.getLhs());
    if (!masked) return from_both(magnitude(op.getLhs()), magnitude(op.getRhs()), sum_of);
    const double half = masked->bound / 2;
    return from_both(masked, assume(op.getRhs(), Test::at_least, half, Tail::Kind::at_most, half),
                     larger_of);
  }

  MaybeTail tail_of(ExpOp op) const {
    const MaybeTail masked = negligible(op.getOperand());
    if (!masked || masked->bound > kNegligible) return std::nullopt;
    return Tail{Tail::Kind::magnitude_at_most, 0, masked->guards};
  }

  MaybeTail tail_of(DotGeneralOp op) const {
    const MatmulLayout layout(op);
    const Guard lhs{.tensor = op.getLhs(),
                    .test = Test::magnitude_at_most,
                    .limit = factor_limit_,
                    .matrices = layout.lhs_transposed ? layout.batch : 0};
    const Guard rhs{.tensor = op.getRhs(),
                    .test = Test::magnitude_at_most,
                    .limit = factor_limit_,
                    .matrices = layout.batch};
    return Tail{
        Tail::Kind::magnitude_at_most, layout.k * factor_limit_ * factor_limit_, {lhs, rhs}};
  }

  MaybeTail tail_of(Operation* op) const {
    const auto x = [&] { return magnitude(op->getOperand(0)); };
    const auto y = [&] { return magnitude(op->getOperand(1)); };
    return llvm::TypeSwitch<Operation*, MaybeTail>(op)
        .Case<SelectOp, SubtractOp, ExpOp, DotGeneralOp>([&](auto typed) { return tail_of(typed); })
        .Case<ReshapeOp, ConvertOp>([&](auto) { return known(op->getOperand(0)); })
        .Case([&](NegOp) { return x(); })
        .Case([&](AddOp) { return from_both(x(), y(), sum_of); })
        .Case([&](MulOp) { return from_both(x(), y(), product_of); })
        .Case([&](DivOp divide) {
          return from_both(x(), magnitude_of_reciprocal(divide.getRhs()), product_of);
        })
        .Default(MaybeTail());
  }

  // What a root reads is in memory just before its stage, and may not be later.
  static void place_guards(std::vector<Guard>& guards, Operation* root) {
    for (Guard& guard : guards) {
      if (guard.stage < 0) guard.stage = stage_number(root);
    }
  }

  void note_tail(Operation* op) {
    MaybeTail tail = tail_of(op);
    const double largest = largest_of(op->getResult(0));
    // The factor of two is for rounding.
    if (!tail || tail->bound > largest / 2) return;
    tail->bound = std::max(tail->bound, -largest);
    if (op->hasAttr(kStageAttribute)) place_guards(tail->guards, op);
    tails_[op->getResult(0)] = std::move(*tail);
  }

  // Each of these gives the guards under which the root can do without its first operand's tail.

  std::optional<std::vector<Guard>> absorb(ReduceOp op, Tail tail) const {
    const ReduceLayout layout(op);
    if (layout.innermost != triangle_.columns || layout.reduced != layout.innermost ||
        contiguous_run(op.getInputs()[0], is_inlined_in_fusion) % triangle_.columns != 0) {
      return std::nullopt;
    }
    const std::optional<ir::Combiner> combiner = commutative_combiner(op);
    if (combiner == ir::Combiner::kMax && tail.kind == Tail::Kind::at_most) {
      tail.guards.push_back({.tensor = op.getResult(0),
                             .test = Test::at_least,
                             .limit = tail.bound / 2,
                             .stage = stage_number(op) + 1});
      return tail.guards;
    }
    // From -0, the signs of the tail's zeros could show in the sum.
    const std::optional<ir::Number> init = ir::splat_value(op.getInitValues()[0]);
    if (combiner == ir::Combiner::kAdd && tail.is_zero() && init && !std::signbit(*init))
      return tail.guards;
    return std::nullopt;
  }

  std::optional<std::vector<Guard>> absorb(DotGeneralOp op, Tail tail) const {
    const MatmulLayout layout(op);
    if (!tail.is_zero() || shape_of(op.getLhs()).back() != triangle_.columns ||
        layout.lhs_transposed != layout.accumulates()) {
      return std::nullopt;
    }
    tail.guards.push_back({.tensor = op.getRhs(),
                           .test = Test::magnitude_at_most,
                           .limit = largest_of(op.getRhs()),
                           .matrices = layout.accumulates() ? 0 : layout.batch});
    return tail.guards;
  }

  bool note_if_absorber(Operation* root) {
    if (!isa<ReduceOp, DotGeneralOp>(root)) return false;
    const MaybeTail tail = known(root->getOperand(0));
    if (!tail) return false;
    auto reduce = dyn_cast<ReduceOp>(root);
    auto guards = reduce ? absorb(reduce, *tail) : absorb(cast<DotGeneralOp>(root), *tail);
    if (!guards) return false;
    place_guards(*guards, root);
    add_guards(triangle_.guards, *guards);
    triangle_.absorbers.insert(root);
    return true;
  }

  // False if the root reads a part that would be skipped.
  bool admit(Operation* root) {
    const auto reads_safely = [&](Value input, bool in_step) {
      bool is_safe = in_step || !is_skipped(input);
      if (!is_inlined_in_fusion(input)) return is_safe;
      for_each_leaf(input.getDefiningOp(), is_inlined_in_fusion, [&](Value leaf, Access access) {
        is_safe &= !is_skipped(leaf) || (in_step && access.identity);
      });
      return is_safe;
    };
    const bool is_absorber = note_if_absorber(root);
    const bool is_pointwise = is_elementwise(root) || isa<ReshapeOp>(root);
    auto dot = dyn_cast<DotGeneralOp>(root);
    const bool is_producer = !is_absorber && has_masked_size(root->getResult(0));
    if (is_producer &&
        (dot ? MatmulLayout(dot).n != triangle_.columns || MatmulLayout(dot).accumulates()
             : !is_pointwise ||
                   contiguous_run(root, is_inlined_in_fusion) % triangle_.columns != 0)) {
      return false;
    }
    bool is_safe = root->getNumRegions() == 0 || is_absorber;
    if (!is_safe) {
      is_safe = true;
      for_each_leaf(root, is_inlined_in_fusion,
                    [&](Value leaf, Access) { is_safe &= !is_skipped(leaf); });
    }
    for (auto [i, input] : llvm::enumerate(root->getOperands())) {
      is_safe &= reads_safely(input, is_absorber ? i == 0 : is_producer && is_pointwise);
    }
    if (is_producer) triangle_.producers.insert(root);
    return is_safe;
  }

  Triangle triangle_;
  const double factor_limit_;
  llvm::DenseMap<Value, Tail> tails_;
};

}  // namespace

IndexExpr Triangle::needed_columns(IndexSpace& space, const IndexExpr& tile, int64_t tiles) const {
  const int64_t tile_rows = size / columns / tiles;
  return space.mod(tile * tile_rows, rows) + (tile_rows + offset);
}

std::optional<Triangle> find_triangle(ir::FusionOp fusion) {
  for (SelectOp select : fusion.getBody().getOps<SelectOp>()) {
    const std::optional<Diagonal> diagonal = diagonal_of(select);
    if (!diagonal) continue;
    const Triangle shape{element_count(select), diagonal->rows, diagonal->columns,
                         diagonal->offset};
    for (double limit : kFactorLimits) {
      if (auto triangle = TriangleFinder(shape, limit).check(fusion)) return triangle;
    }
    break;
  }
  return std::nullopt;
}

std::optional<Triangle> find_triangle(ir::FusionOp fusion, int64_t tiles, int64_t unit) {
  std::optional<Triangle> triangle = find_triangle(fusion);
  if (!triangle) return std::nullopt;
  const int64_t all_rows = triangle->size / triangle->columns, tile_rows = all_rows / tiles;
  const bool fits = all_rows % tiles == 0 && triangle->rows % tile_rows == 0 &&
                    tile_rows < triangle->rows && triangle->columns % unit == 0;
  return fits ? triangle : std::nullopt;
}

}  // namespace weft
