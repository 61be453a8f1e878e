#include "weft/ir/import/import.h"

#include <numbers>

#include "absl/strings/str_cat.h"
#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/Verifier.h"

#include "weft/ir/expr.h"
#include "weft/ir/import/lapack.h"
#include "weft/ir/import/replica_groups.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/runtime/calls/seed.h"

namespace weft::ir {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;
using mlir::func::FuncOp;

// What stands for an op's results. The verifier sees these ops later, so a rule checks only what
// it needs in order to build them.
using Rewritten = mlir::FailureOr<Values>;

Rewritten import_identity(Builder&, CustomCallOp op) { return Values(op.getInputs()); }

template <typename Op>
Rewritten import_unary(Builder& b, CustomCallOp op) {
  return llvm::map_to_vector(op.getInputs(), [&](Value x) { return b.unary<Op>(x); });
}

// The direction in which the comparator orders its first pair, if that is all that it does.
std::optional<ComparisonDirection> direction_of(FuncOp comparator) {
  const ValueRange returned = returned_by(comparator.getBody());
  auto compare = returned.size() == 1 ? returned[0].getDefiningOp<CompareOp>() : nullptr;
  if (!compare || !llvm::equal(compare->getOperands(), comparator.getArguments().take_front(2)))
    return std::nullopt;
  return compare.getComparisonDirection();
}

// JAX ends this function as if it were a region, and leaves it public.
void make_callable(FuncOp comparator) {
  Operation* end = comparator.front().getTerminator();
  Builder(end).create<mlir::func::ReturnOp>(end->getOperands());
  end->erase();
  comparator.setPrivate();
}

// The exact answer is one that an approximation may give. The operands are the tensors to order,
// and then a padding value for each, which that does not need.
Rewritten import_approx_top_k(Builder& b, CustomCallOp op) {
  const auto config = op->getAttrOfType<mlir::DictionaryAttr>(stablehlo::kJaxConfigAttribute);
  const auto axis = config ? config.getAs<mlir::IntegerAttr>("reduction_dim") : nullptr;
  const auto callees = op->getAttrOfType<mlir::ArrayAttr>("called_computations");
  const auto name =
      callees && callees.size() == 1 ? dyn_cast<mlir::FlatSymbolRefAttr>(callees[0]) : nullptr;
  auto comparator = name ? mlir::SymbolTable::lookupNearestSymbolFrom<FuncOp>(op, name) : nullptr;
  if (!axis || !comparator || !comparator.getBody().hasOneBlock() || op.getNumResults() == 0 ||
      op.getNumOperands() != 2 * op.getNumResults()) {
    return op.emitOpError("needs a reduction_dim, a comparator and two operands for each result");
  }
  const ValueRange inputs = op.getInputs().take_front(op.getNumResults());
  const int64_t dim = axis.getValue().getLimitedValue(), last = rank_of(inputs[0]) - 1;
  const auto has_dim = [&](Value x) { return dim >= 0 && dim < rank_of(x); };
  if (!llvm::all_of(inputs, has_dim) || !has_dim(op.getResult(0))) {
    return op.emitOpError("has a reduction_dim that its tensors lack");
  }
  make_callable(comparator);
  const int64_t k = shape_of(op.getResult(0))[dim];

  auto iota = inputs.size() == 2 ? inputs[1].getDefiningOp<IotaOp>() : nullptr;
  const std::optional<ComparisonDirection> direction = direction_of(comparator);
  const bool takes_least = direction == ComparisonDirection::LT;
  if (iota && iota.getIotaDimension() == dim && dtype_of(iota) == i32 &&
      is_float(dtype_of(inputs[0])) && (takes_least || direction == ComparisonDirection::GT)) {
    const auto oriented = [&](Value x) { return takes_least ? b.neg(x) : x; };
    const Values best = b.top_k(b.move_dim(oriented(inputs[0]), dim, last), k);
    return Values{oriented(b.move_dim(best[0], last, dim)), b.move_dim(best[1], last, dim)};
  }
  const Values sorted = b.sort(inputs, dim, [&](ValueRange pairs) {
    return Values(mlir::func::CallOp::create(b, comparator, pairs).getResults());
  });
  return llvm::map_to_vector(sorted, [&](Value x) { return b.slice_in_dim(x, dim, 0, k); });
}

struct BuiltinCall {
  llvm::StringLiteral target;
  Rewritten (*rule)(Builder&, CustomCallOp);
};

constexpr BuiltinCall kBuiltinCalls[] = {
    {"ApproxTopK", import_approx_top_k},
    {"LayoutConstraint", import_identity},  // A layout changes no value.
    {"cpu_digamma_ffi", import_unary<chlo::DigammaOp>},
    {"cpu_lgamma_ffi", import_unary<chlo::LgammaOp>},
};

const BuiltinCall* find_builtin_call(llvm::StringRef target) {
  const BuiltinCall* found = std::ranges::find(kBuiltinCalls, target, &BuiltinCall::target);
  return found == std::end(kBuiltinCalls) ? nullptr : found;
}

Rewritten import_op(Builder& b, CustomCallOp op) {
  if (const BuiltinCall* known = find_builtin_call(op.getCallTargetName()))
    return known->rule(b, op);
  if (std::optional<Values> raised = raise_lapack_call(b, op)) return *raised;
  return without_layouts(b, op);
}

// For a seed that no other call has had.
Rewritten import_op(Builder& b, RngOp op) {
  const DType dtype = dtype_of(op.getResult()), real = dtype == f64 ? f64 : f32;
  auto seed = call_kernel(b, kSeedCall, {}, b.type(u64, {2}))[0].getDefiningOp<CustomCallOp>();
  seed.setHasSideEffect(true);
  const Expr bits(
      b, RngBitGeneratorOp::create(b, b.type(u64, {2}), b.type(u64, shape_of(op.getResult())),
                                   RngAlgorithm::THREE_FRY, seed.getResult(0))
             .getOutput());
  const auto parameter = [&](Value x, DType wide) { return Expr(b, x).to(wide); };
  if (!is_float(dtype)) {
    const Expr low = parameter(op.getA(), u64);
    return Values{(low + bits % max(parameter(op.getB(), u64) - low, 1)).to(dtype)};
  }
  const Expr first = parameter(op.getA(), real), second = parameter(op.getB(), real);
  if (op.getRngDistribution() == RngDistribution::NORMAL) {
    const Expr inside = ((bits >> 12).to(f64) + 0.5) * 0x1p-51 - 1;
    return Values{(first + second * (std::numbers::sqrt2 * inside.apply<chlo::ErfInvOp>()).to(real))
                      .to(dtype)};
  }
  // Rounding could reach the upper end, which is left out.
  const Expr drawn =
      (first + (second - first) * ((bits >> 11).to(f64) * 0x1p-53).to(real)).to(dtype);
  return Values{select(drawn < drawn.with(op.getB()), drawn, drawn.with(op.getA()))};
}

// A program that JAX serialises has CHLO's ops as composites. Inlined, top_k would be a full sort.
bool is_chlo_op(Operation* op) {
  auto composite = dyn_cast<CompositeOp>(op);
  const mlir::StringAttr name = composite ? composite.getNameAttr() : nullptr;
  return name && name.getValue().starts_with("chlo.") && name != chlo::ScanOp::getOperationName() &&
         mlir::RegisteredOperationName::lookup(name, op->getContext());
}

Rewritten import_op(Builder& b, CompositeOp op) {
  mlir::OperationState state(op.getLoc(), op.getName(), op.getInputs(), op.getResultTypes());
  if (op.getCompositeAttributes()) state.addAttributes(op.getCompositeAttributesAttr().getValue());
  return Values(b.OpBuilder::create(state)->getResults());
}

Rewritten import_token(Builder& b, Operation* op) { return Values{b.zeros_like(op->getResult(0))}; }

// If the scan is a cumulative sum, product or the like: which.
std::optional<Combiner> cumulative_combiner(chlo::ScanOp op) {
  const ValueRange returned = returned_by(op.getBody());
  if (!op.getIsAssociative() || op.getInputs().size() != 1 || op.getInits().size() != 1 ||
      returned.size() != 2 || returned[0] != returned[1]) {
    return std::nullopt;
  }
  return combiner_of(returned[0], op.getBody().getArgument(0), op.getBody().getArgument(1));
}

// As a window, it is summed in blocks: in parallel, and with less error than in a loop.
Values import_cumulative(Builder& b, chlo::ScanOp op, Combiner combiner) {
  const Value x = op.getInputs()[0], init = op.getInits()[0];
  const int64_t dim = op.getDimension(), length = shape_of(x)[dim];
  Dims reach(rank_of(x), 0);
  reach[dim] = length - 1;
  Window window{.sizes = Dims(rank_of(x), 1)};
  window.sizes[dim] = length;
  (op.getIsReverse() ? window.high : window.low) = reach;
  Value totals = b.reduce_window(x, window, combiner);
  if (splat_value(init) != identity_of(combiner, dtype_of(x))) {
    const Value spread = b.broadcast_in_dim(init, shape_of(x), other_dims(rank_of(x), dim));
    totals = b.combine(combiner, spread, totals);
  }
  const int64_t end = op.getIsReverse() ? 0 : length - 1;
  return {totals, b.reshape(b.slice_in_dim(totals, dim, end, end + 1), shape_of(init))};
}

Rewritten import_op(Builder& b, chlo::ScanOp op) {
  const int64_t dim = op.getDimension(), length = shape_of(op.getInputs()[0])[dim];
  if (const std::optional<Combiner> combiner = cumulative_combiner(op); combiner && length > 0)
    return import_cumulative(b, op, *combiner);
  // weft.scan goes along the first dimension, and has its carries first.
  const size_t carries = op.getInits().size();
  const auto step = [&](ValueRange given) {
    Values arguments(given);
    std::ranges::rotate(arguments, arguments.begin() + carries);
    Values next = b.inline_region(op.getBody(), arguments);
    std::ranges::rotate(next, next.end() - carries);
    return next;
  };
  const Values xs =
      llvm::map_to_vector(op.getInputs(), [&](Value x) { return b.move_dim(x, dim, 0); });
  Values results = b.scan(op.getInits(), xs, length, step, op.getIsReverse());
  for (Value& y : llvm::drop_begin(results, carries)) y = b.move_dim(y, 0, dim);
  std::ranges::rotate(results, results.begin() + carries);
  return results;
}

// The other devices get zeros.
Rewritten import_op(Builder& b, CollectiveReduceOp op) {
  const int64_t devices = group_size(op);
  Values results(op.getInputs().take_front(op.getNumResults()));
  if (devices == 1) return results;
  const Value group = b.reshape(b.constant(groups_of(op)), devices);
  const Expr own = Expr(b, device_index(b)).to(i64);
  for (auto [i, x] : llvm::enumerate(results)) {
    const Value place = op.getHasDynamicRoot()
                            ? b.reshape(b.slice_in_dim(op.getInputs().back(), 0, i, i + 1), {})
                            : b.scalar(i32, 0);
    const Expr root(b, b.reshape(b.dynamic_slice(group, place, 1), {}));
    x = b.select(eq(own, root), all_reduce(b, x, devices, op.getComputation()), b.zeros_like(x));
  }
  return results;
}

}  // namespace

bool is_builtin_call(llvm::StringRef target) { return find_builtin_call(target) != nullptr; }

mlir::LogicalResult import_ops(mlir::ModuleOp module) {
  if (failed(list_replica_groups(module))) return mlir::failure();
  llvm::SmallVector<Operation*> ops;  // Inner ones first, since a rule may copy a region.
  module.walk([&](Operation* op) {
    if (isa<AfterAllOp, CollectiveReduceOp, CreateTokenOp, CustomCallOp, RngOp, chlo::ScanOp>(op) ||
        is_chlo_op(op))
      ops.push_back(op);
  });
  if (!ops.empty() && failed(mlir::verify(module))) return mlir::failure();
  for (Operation* op : ops) {
    Builder b(op);
    const Rewritten values =
        llvm::TypeSwitch<Operation*, Rewritten>(op)
            .Case<CollectiveReduceOp, CompositeOp, CustomCallOp, RngOp, chlo::ScanOp>(
                [&](auto known) { return import_op(b, known); })
            .Default([&](Operation*) { return import_token(b, op); });
    if (failed(values)) return mlir::failure();
    if (!llvm::equal(ValueRange(*values).getTypes(), op->getResultTypes())) {
      return op->emitOpError("has results that do not suit its operands");
    }
    op->replaceAllUsesWith(*values);
    op->erase();
  }
  return mlir::success();
}

std::string advice_on_constants(FuncOp main) {
  const auto count = llvm::count_if(llvm::seq(main.getNumArguments()), [&](unsigned i) {
    return main.getArgAttr(i, "jax.const") != nullptr;
  });
  if (count == 0) return "";
  return absl::StrCat(
      ". JAX made the first ", count == 1 ? "argument" : absl::StrCat(count, " arguments"),
      " (marked jax.const) from arrays that the function closes over, and left their values out. ",
      "To keep the values in the program, write jax.export.export(jax.jit(f))(*args).mlir_module(),"
      " or set JAX_EMBEDDED_CONSTANTS_MAX_BYTES=-1 before JAX starts");
}

}  // namespace weft::ir
