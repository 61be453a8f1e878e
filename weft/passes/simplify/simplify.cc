// Local rewrites, common subexpressions and dead code. Assumes `expand` has run.
//
// Every rule keeps NaNs, infinities and signed zeros: x * 0 and x + 0.0 stay. Afterwards no op
// makes an empty tensor or reads from one, so kernels never meet them.

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

#include "weft/ir/builder.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::Dims;
using ir::DimsRef;
using ir::Values;
using mlir::Operation;
using mlir::Value;

bool is_empty(Value tensor) { return element_count(tensor) == 0; }

bool is_exactly(Value tensor, ir::Number number) {
  const std::optional<ir::Number> value = ir::splat_value(tensor);
  return value == number && !is_complex(ir::dtype_of(tensor)) &&
         (std::signbit(*value) == std::signbit(number) || !is_float(ir::dtype_of(tensor)));
}

Dims wide_dims(DimsRef shape) {
  return llvm::filter_to_vector(ir::dim_range(0, shape.size()),
                                [&](int64_t d) { return shape[d] != 1; });
}

// Each rule gives the value that replaces its op, or null.

Value simplify(Builder& b, ReshapeOp op) {
  const Value source = strip_reshapes(op.getOperand());
  const bool helps = source != op.getOperand() || source.getType() == op.getType();
  return helps ? b.reshape(source, shape_of(op)) : nullptr;
}

Value simplify(Builder& b, BroadcastInDimOp op) {
  const Value x = op.getOperand();
  const Dims targets = ir::pick(op.getBroadcastDimensions(), wide_dims(shape_of(x)));
  if (element_count(x) == element_count(op) && llvm::is_sorted(targets)) {
    return b.reshape(x, shape_of(op));
  }
  if (auto inner = x.getDefiningOp<BroadcastInDimOp>()) {
    return b.broadcast_in_dim(
        inner.getOperand(), shape_of(op),
        ir::pick(op.getBroadcastDimensions(), inner.getBroadcastDimensions()));
  }
  // Without its dimensions of size one, a broadcast has one spelling for the other rules to match.
  if (targets.size() == ir::rank_of(x)) return nullptr;
  return b.broadcast_in_dim(b.reshape(x, ir::pick(shape_of(op), targets)), shape_of(op), targets);
}

Value simplify(Builder& b, TransposeOp op) {
  const Value x = op.getOperand();
  const DimsRef order = op.getPermutation();
  if (llvm::is_sorted(ir::pick(order, wide_dims(shape_of(op))))) return b.reshape(x, shape_of(op));
  if (auto inner = x.getDefiningOp<TransposeOp>()) {
    return b.transpose(inner.getOperand(), ir::pick(inner.getPermutation(), order));
  }
  if (auto inner = x.getDefiningOp<BroadcastInDimOp>()) {
    return b.broadcast_in_dim(
        inner.getOperand(), shape_of(op),
        ir::pick(ir::invert_permutation(order), inner.getBroadcastDimensions()));
  }
  // Look through a reshape that only adds or drops dimensions of size one.
  const Value source = strip_reshapes(x);
  const Dims outer = wide_dims(shape_of(x)), inner = wide_dims(shape_of(source));
  auto first = source.getDefiningOp<TransposeOp>();
  if (!first || ir::pick(shape_of(x), outer) != ir::pick(shape_of(source), inner)) return nullptr;
  Dims composed;
  for (int64_t d : ir::pick(order, wide_dims(shape_of(op)))) {
    composed.push_back(first.getPermutation()[inner[llvm::find(outer, d) - outer.begin()]]);
  }
  composed = ir::join(ir::other_dims(ir::rank_of(source), composed), composed);
  return b.reshape(b.transpose(first.getOperand(), composed), shape_of(op));
}

Value simplify(Builder& b, PadOp op) {
  if (is_empty(op.getOperand())) return b.broadcast(op.getPaddingValue(), shape_of(op));
  const auto is_zero = [](int64_t amount) { return amount == 0; };
  const bool is_whole = llvm::all_of(op.getEdgePaddingLow(), is_zero) &&
                        llvm::all_of(op.getInteriorPadding(), is_zero);
  return is_whole && op.getOperand().getType() == op.getType() ? op.getOperand() : Value();
}

Value simplify(Builder& b, ConcatenateOp op) {
  const Values pieces = llvm::filter_to_vector(op.getInputs(), std::not_fn(is_empty));
  if (pieces.size() == 1) return pieces[0];
  return pieces.size() < op->getNumOperands() ? b.concatenate(pieces, op.getDimension()) : nullptr;
}

// Each tap of a stencil pads its own slice, so that nothing need store the padded tensor. Along the
// last dimension, that would take a mask for every load.
Value slice_of_pad(Builder& b, SliceOp op, PadOp pad) {
  const DimsRef shape = shape_of(pad.getOperand());
  if (shape.empty() || shape.back() != shape_of(pad).back() ||
      pad.getEdgePaddingLow().back() != 0 ||
      llvm::any_of(pad.getInteriorPadding(), [](int64_t gap) { return gap > 0; }) ||
      llvm::any_of(op->getUsers(), llvm::IsaPred<ir::WindowsOp>)) {
    return nullptr;
  }
  Dims starts, limits, low, high;
  for (auto [d, count] : llvm::enumerate(shape_of(op))) {
    const int64_t first = op.getStartIndices()[d] - pad.getEdgePaddingLow()[d],
                  step = op.getStrides()[d];
    const int64_t begin = std::max<int64_t>(llvm::divideCeilSigned(-first, step), 0);
    const int64_t end = std::min(llvm::divideCeilSigned(shape[d] - first, step), count);
    if (begin >= end) return b.broadcast(pad.getPaddingValue(), shape_of(op));
    starts.push_back(first + begin * step);
    limits.push_back(first + (end - 1) * step + 1);
    low.push_back(begin);
    high.push_back(count - end);
  }
  return b.pad(b.slice(pad.getOperand(), starts, limits, op.getStrides()), pad.getPaddingValue(),
               low, high);
}

// A small slice of a concatenation reads the pieces, so that nothing need store the whole for it.
Value simplify(Builder& b, SliceOp op) {
  if (op.getOperand().getType() == op.getType()) return op.getOperand();
  if (auto pad = op.getOperand().getDefiningOp<PadOp>()) return slice_of_pad(b, op, pad);
  auto joined = op.getOperand().getDefiningOp<ConcatenateOp>();
  if (!joined || op.getStrides()[joined.getDimension()] != 1) return nullptr;
  const int64_t axis = joined.getDimension();
  const auto range_in = [&](int64_t offset, Value piece) {
    return std::pair(std::max<int64_t>(op.getStartIndices()[axis] - offset, 0),
                     std::min(op.getLimitIndices()[axis] - offset, shape_of(piece)[axis]));
  };
  llvm::SmallVector<std::pair<Value, int64_t>> touched;
  int64_t offset = 0;
  for (Value piece : joined.getInputs()) {
    if (const auto [start, limit] = range_in(offset, piece); start < limit)
      touched.emplace_back(piece, offset);
    offset += shape_of(piece)[axis];
  }
  if (touched.size() > 1 && (touched.size() > 4 || 8 * element_count(op) > element_count(joined)))
    return nullptr;
  const Values parts = llvm::map_to_vector(touched, [&](auto place) {
    Dims starts(op.getStartIndices()), limits(op.getLimitIndices());
    std::tie(starts[axis], limits[axis]) = range_in(place.second, place.first);
    return b.slice(place.first, starts, limits, op.getStrides());
  });
  return parts.size() == 1 ? parts[0] : b.concatenate(parts, axis);
}

Value simplify(Builder&, DynamicUpdateSliceOp op) {
  if (is_empty(op.getUpdate())) return op.getOperand();
  return op.getUpdate().getType() == op.getType() ? op.getUpdate() : Value();
}

Value simplify(Builder&, SelectOp op) {
  if (op.getOnTrue() == op.getOnFalse()) return op.getOnTrue();
  const std::optional<ir::Number> predicate = ir::splat_value(op.getPred());
  return !predicate ? Value() : *predicate != 0 ? op.getOnTrue() : op.getOnFalse();
}

Value simplify(Builder& b, ConvertOp op) {
  if (op.getOperand().getType() == op.getType()) return op.getOperand();
  const std::optional<ir::Number> value = ir::splat_value(op.getOperand());
  const DType from = ir::dtype_of(op.getOperand()), to = ir::dtype_of(op);
  // Narrowing first moves fewer bytes, and lets a transpose meet the next one.
  if (Operation* view = op.getOperand().getDefiningOp();
      size_of(to) < size_of(from) && isa_and_present<ReshapeOp, TransposeOp>(view) &&
      view->hasOneUse()) {
    const Value narrow = b.convert(view->getOperand(0), to);
    auto transpose = dyn_cast<TransposeOp>(view);
    return transpose ? b.transpose(narrow, transpose.getPermutation())
                     : b.reshape(narrow, shape_of(op));
  }
  // A kernel divides by a constant far faster than by an integer that it loads.
  const bool fits = value && is_integer(from) && is_integer(to) &&
                    *value >= ir::identity_of(ir::Combiner::kMax, to) &&
                    *value <= ir::identity_of(ir::Combiner::kMin, to);
  return fits || value == 1 || is_exactly(op.getOperand(), 0.0) ? b.full_like(op, *value) : nullptr;
}

// JAX compares LAPACK's status with zero, and that of an op is a constant.
Value simplify(Builder& b, CompareOp op) {
  const std::optional<ir::Number> x = ir::splat_value(op.getLhs()),
                                  y = ir::splat_value(op.getRhs());
  if (!x || !y || !is_integer(ir::dtype_of(op.getLhs()))) return nullptr;
  const bool answers[] = {x == y, x != y, x >= y, x > y, x <= y, x < y};
  return b.full_like(op, answers[static_cast<int>(op.getComparisonDirection())]);
}

Value simplify(Builder& b, PowOp op) {
  if (is_exactly(op.getRhs(), 2)) return b.mul(op.getLhs(), op.getLhs());
  // A few products in f64 round to the same f32 as the exact power does.
  constexpr int kMaxFactors = 6;
  const std::optional<ir::Number> exponent = ir::splat_value(op.getRhs());
  if (ir::dtype_of(op) != f32 || !(exponent > 2 && exponent <= kMaxFactors) ||
      std::floor(*exponent) != *exponent)
    return nullptr;
  const Value x = b.convert(op.getLhs(), f64);
  Value power = x;
  for (int factors = 1; factors < *exponent; ++factors) power = b.mul(power, x);
  return b.convert(power, f32);
}

Value simplify(Builder& b, DivOp op) {
  const std::optional<ir::Number> divisor = ir::splat_value(op.getRhs());
  if (divisor == 1) return op.getLhs();
  // The reciprocal of a modest power of two is exact in every float type.
  int exponent = 0;
  if (!divisor || !is_float(ir::dtype_of(op)) || std::frexp(std::abs(*divisor), &exponent) != 0.5 ||
      std::abs(exponent) > 12 || is_tiny(ir::dtype_of(op))) {
    return nullptr;
  }
  return b.mul(op.getLhs(), b.full_like(op, 1 / *divisor));
}

Value without_neutral(Operation* op, ir::Number neutral) {
  if (is_exactly(op->getOperand(1), neutral)) return op->getOperand(0);
  return is_exactly(op->getOperand(0), neutral) ? op->getOperand(1) : nullptr;
}

// JAX interleaves two tensors, as in an associative scan, by adding pads with gaps of zeros.
Value interleave_pads(Builder& b, AddOp op) {
  PadOp pads[] = {op.getLhs().getDefiningOp<PadOp>(), op.getRhs().getDefiningOp<PadOp>()};
  if (!pads[0] || !pads[1]) return nullptr;
  const DimsRef shape = shape_of(op);
  const int64_t dim =
      llvm::find(pads[0].getInteriorPadding(), 1) - pads[0].getInteriorPadding().begin();
  if (dim == shape.size()) return nullptr;
  const auto at_dim = [&](int64_t amount) {
    Dims amounts(shape.size());
    amounts[dim] = amount;
    return amounts;
  };
  for (auto [i, pad] : llvm::enumerate(pads)) {
    if (!is_exactly(pad.getPaddingValue(), 0.0) || pad.getInteriorPadding() != DimsRef(at_dim(1)) ||
        pad.getEdgePaddingLow() != DimsRef(at_dim(i)) ||
        pad.getEdgePaddingHigh() != DimsRef(at_dim((shape[dim] + 1 - i) % 2)) ||
        is_empty(pad.getOperand())) {
      return nullptr;
    }
  }
  Dims pair_shape = ir::join(shape.take_front(dim), {shape[dim] / 2, 1}, shape.drop_front(dim + 1)),
       even_shape(shape);
  even_shape[dim] -= shape[dim] % 2;
  const auto plus_zero = [&](Value x) { return b.add(x, b.zeros_like(x)); };  // As -0 had.
  const auto column = [&](PadOp pad) {
    return b.reshape(plus_zero(b.slice_in_dim(pad.getOperand(), dim, 0, shape[dim] / 2)),
                     pair_shape);
  };
  const Value pairs =
      b.reshape(b.concatenate({column(pads[0]), column(pads[1])}, dim + 1), even_shape);
  if (shape[dim] % 2 == 0) return pairs;
  return b.concatenate({pairs, plus_zero(b.slice_in_dim(pads[0].getOperand(), dim, shape[dim] / 2,
                                                        shape[dim] / 2 + 1))},
                       dim);
}

// y + scatter_add(0, ...) is scatter_add(y, ...), and likewise for an update of zeros. The gradient
// of a tied embedding has this form, as has that of a loop which reads rows of its carry, and then
// touches only those rows. Like any sum, it may be regrouped.
Value simplify(Builder& b, AddOp op) {
  const auto is_sparse_in_loop = [&](Value updates) {
    return op->getParentOfType<WhileOp>() && 4 * element_count(updates) <= element_count(op);
  };
  for (int side : {0, 1}) {
    const Value other = op->getOperand(1 - side);
    auto update = op->getOperand(side).getDefiningOp<DynamicUpdateSliceOp>();
    if (update && update->hasOneUse() && is_exactly(update.getOperand(), 0.0) &&
        is_sparse_in_loop(update.getUpdate())) {
      const Value rows =
          b.dynamic_slice(other, update.getStartIndices(), shape_of(update.getUpdate()));
      return b.dynamic_update_slice(other, b.add(rows, update.getUpdate()),
                                    update.getStartIndices());
    }
    auto scatter = op->getOperand(side).getDefiningOp<ScatterOp>();
    if (scatter && scatter->hasOneUse() && scatter->getBlock() == op->getBlock() &&
        is_exactly(scatter.getInputs()[0], 0.0) &&
        ir::combiner_of(scatter.getUpdateComputation()) == ir::Combiner::kAdd &&
        (other.getDefiningOp<DotGeneralOp>() || is_sparse_in_loop(scatter.getUpdates()[0]))) {
      return b.scatter(other, scatter.getScatterIndices(), scatter.getUpdates()[0],
                       scatter.getScatterDimensionNumbers(), ir::Combiner::kAdd);
    }
  }
  const Value interleaved = interleave_pads(b, op);
  return interleaved ? interleaved : without_neutral(op, -0.0);
}

// f(broadcast(x)) is broadcast(f(x)): nothing is computed along a dimension that it does not depend
// on. This takes a loop's invariant work out of its inner dimensions.
Value compute_before_broadcast(Builder& b, Operation* op) {
  const Value result = op->getResult(0);
  Dims needed;
  for (Value operand : op->getOperands()) {
    if (auto broadcast = operand.getDefiningOp<BroadcastInDimOp>()) {
      llvm::append_range(needed, broadcast.getBroadcastDimensions());
    } else if (!splat_of(operand)) {
      return nullptr;
    }
  }
  llvm::sort(needed);
  needed.erase(llvm::unique(needed), needed.end());
  const Dims shape = ir::pick(shape_of(result), needed);
  if (product(shape) == element_count(result)) return nullptr;

  const auto narrow = [&](Value operand) {
    auto broadcast = operand.getDefiningOp<BroadcastInDimOp>();
    if (!broadcast)
      return b.constant(splat_of(operand).resizeSplat(ir::type_of(operand).clone(shape)));
    const Dims dims = llvm::map_to_vector(
        broadcast.getBroadcastDimensions(),
        [&](int64_t d) -> int64_t { return llvm::find(needed, d) - needed.begin(); });
    return b.broadcast_in_dim(broadcast.getOperand(), shape, dims);
  };
  Operation* small = b.OpBuilder::create(op->getLoc(), op->getName().getIdentifier(),
                                         llvm::map_to_vector(op->getOperands(), narrow),
                                         ir::type_of(result).clone(shape), op->getAttrs());
  return b.broadcast_in_dim(small->getResult(0), shape_of(result), needed);
}

Value simplify_one_result(Builder& b, Operation* op) {
  const Value result = op->getResult(0), first = op->getOperand(0);
  if (const mlir::SplatElementsAttr splat = splat_of(first); splat && is_view(op)) {
    return b.constant(mlir::DenseElementsAttr(splat).resizeSplat(ir::type_of(result)));
  }
  const Value simpler =
      llvm::TypeSwitch<Operation*, Value>(op)
          .Case<AddOp, BroadcastInDimOp, CompareOp, ConcatenateOp, ConvertOp, DivOp,
                DynamicUpdateSliceOp, PadOp, PowOp, ReshapeOp, SelectOp, SliceOp, TransposeOp>(
              [&](auto known) { return simplify(b, known); })
          .Case([&](MulOp) { return without_neutral(op, 1); })
          .Case([&](SubtractOp) { return is_exactly(op->getOperand(1), 0.0) ? first : nullptr; })
          .Case<DynamicSliceOp, BitcastConvertOp, ir::StopGradientOp, ir::CopyOp>(
              [&](auto) { return first.getType() == result.getType() ? first : nullptr; })
          .Case<DotGeneralOp, GatherOp>(
              [&](auto) { return is_empty(first) ? b.zeros_like(result) : nullptr; })
          .Default(Value());
  return simpler || !is_elementwise(op) ? simpler : compute_before_broadcast(b, op);
}

// JAX's eigvalsh asks LAPACK for the vectors too, which take most of the time.
Values drop_eigenvectors(Builder& b, CustomCallOp op) {
  const llvm::StringRef name = op.getCallTargetName();
  mlir::NamedAttrList config(op->getAttrOfType<mlir::DictionaryAttr>(kJaxConfigAttribute));
  const auto mode = dyn_cast_if_present<mlir::IntegerAttr>(config.get("mode"));
  if (!name.starts_with("lapack_") || !name.ends_with("evd_ffi") || !op.getResult(0).use_empty() ||
      !mode || mode.getValue() != 'V')
    return {};
  config.set("mode", b.getIntegerAttr(mode.getType(), 'N'));
  Operation* values_only = b.clone(*op);
  values_only->setAttr(kJaxConfigAttribute, config.getDictionary(b.getContext()));
  return values_only->getResults();
}

// Nothing, if no rule applies.
Values simplify_any(Builder& b, Operation* op) {
  if (isa<ConstantOp>(op) || op->getNumResults() == 0) return {};
  if (llvm::all_of(op->getResults(), is_empty) && mlir::isMemoryEffectFree(op)) {
    return llvm::map_to_vector(op->getResults(),
                               [&](Value result) { return b.zeros_like(result); });
  }
  if (auto reduce = dyn_cast<ReduceOp>(op); reduce && is_empty(op->getOperand(0))) {
    return llvm::map_to_vector(reduce.getInitValues(), [&](Value init) {
      return b.broadcast(init, shape_of(op->getResult(0)));
    });
  }
  // Over dimensions of size one, a reduction only brings in its initial value.
  if (auto reduce = dyn_cast<ReduceOp>(op);
      reduce && element_count(op->getOperand(0)) == element_count(op->getResult(0))) {
    if (const std::optional<ir::Combiner> combiner = ir::combiner_of(reduce.getBody())) {
      const DimsRef shape = shape_of(op->getResult(0));
      return {b.combine(*combiner, b.broadcast(op->getOperand(1), shape),
                        b.reshape(op->getOperand(0), shape))};
    }
  }
  if (auto scatter = dyn_cast<ScatterOp>(op); scatter && is_empty(scatter.getUpdates()[0])) {
    return scatter.getInputs();
  }
  if (auto call = dyn_cast<CustomCallOp>(op)) return drop_eigenvectors(b, call);
  if (auto choice = dyn_cast<CaseOp>(op)) {
    const std::optional<ir::Number> index = ir::splat_value(choice.getIndex());
    const int64_t last = op->getNumRegions() - 1;
    if (!index && last > 0) return {};
    return b.inline_region(op->getRegion(index >= 0 && index < last ? int64_t(*index) : last), {});
  }
  if (op->getNumResults() != 1 || op->getNumOperands() == 0) return {};
  const Value simpler = simplify_one_result(b, op);
  return simpler ? Values{simpler} : Values{};
}

struct Simplify : mlir::RewritePattern {
  explicit Simplify(mlir::MLIRContext* context) : RewritePattern(MatchAnyOpTypeTag(), 1, context) {}

  mlir::LogicalResult matchAndRewrite(Operation* op,
                                      mlir::PatternRewriter& rewriter) const override {
    Builder b(op);
    b.setListener(rewriter.getListener());
    const Values simpler = simplify_any(b, op);
    if (simpler.empty()) return mlir::failure();
    rewriter.replaceOp(op, simpler);
    return mlir::success();
  }
};

}  // namespace

mlir::LogicalResult simplify_ops(mlir::ModuleOp module, const Options&) {
  mlir::RewritePatternSet patterns(module.getContext());
  patterns.add<Simplify>(module.getContext());
  const auto config = mlir::GreedyRewriteConfig()
                          .setUseTopDownTraversal()
                          .enableFolding(false)
                          .enableConstantCSE(false)
                          .setRegionSimplificationLevel(mlir::GreedySimplifyRegionLevel::Disabled);
  // Stopping short of a fixed point leaves a slower program, but a right one.
  (void)mlir::applyPatternsGreedily(module, std::move(patterns), config);
  mlir::IRRewriter rewriter(module.getContext());
  mlir::DominanceInfo dominance;
  mlir::eliminateCommonSubExpressions(rewriter, dominance, module);
  return mlir::success();
}

}  // namespace weft
