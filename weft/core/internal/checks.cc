#include "weft/core/internal/checks.h"

#include "weft/core/internal/primitives.h"
#include "weft/ir/expr.h"
#include "weft/ir/sdy/sharding_ops.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/passes/analysis/dataflow.h"

namespace weft::detail {
namespace {

using ir::CheckOp;
using llvm::isa;
using mlir::Operation;
using mlir::Value;

// A batch of indices is far smaller, and a test of its range far shorter. The work of a larger
// check is not worth repeating elsewhere.
constexpr int64_t kMaxElementsToMove = 1 << 22;
constexpr size_t kMaxOpsToMove = 64;

bool is_annotation(Operation* op) { return isa<ir::WatchOp, sdy::ShardingConstraintOp>(op); }

// Whether it gives the same bits wherever it runs.
bool is_movable(Operation* op) {
  const auto visit = [](Operation* inner) {
    const bool is_plain =
        isa<ir::VmapOp>(inner) ||
        (inner->getName().getDialectNamespace() == "stablehlo" && !ir::is_collective(inner) &&
         !isa<stablehlo::WhileOp, stablehlo::CustomCallOp, stablehlo::PartitionIdOp,
              stablehlo::ReplicaIdOp>(inner));
    const bool is_exact =
        llvm::none_of(inner->getOperands(), [](Value x) { return is_inexact(ir::dtype_of(x)); });
    return is_plain && is_exact ? mlir::WalkResult::advance() : mlir::WalkResult::interrupt();
  };
  return is_annotation(op) || !op->walk(visit).wasInterrupted();
}

// The movable ops that compute some values from the inputs.
class BackwardSlice {
 public:
  using IsInput = llvm::function_ref<bool(Value)>;

  static std::optional<BackwardSlice> of(mlir::ValueRange values, IsInput is_input) {
    BackwardSlice slice;
    if (!llvm::all_of(values, [&](Value x) { return slice.add(x, is_input); })) return std::nullopt;
    return slice;
  }

  llvm::ArrayRef<Value> inputs() const { return inputs_.getArrayRef(); }
  int64_t most_elements() const { return most_elements_; }

  void clone(ir::Builder& b, mlir::IRMapping& mapping) const {
    for (Operation* op : ops_) {
      if (is_annotation(op)) {
        mapping.map(op->getResult(0), mapping.lookupOrDefault(op->getOperand(0)));
      } else {
        b.clone(*op, mapping);
      }
    }
  }

 private:
  bool add(Value value, IsInput is_input) {
    if (is_input(value)) {
      inputs_.insert(value);
      return true;
    }
    most_elements_ = std::max(most_elements_, ir::element_count(value));
    Operation* op = value.getDefiningOp();
    if (ops_.contains(op)) return true;
    if (op == nullptr || ++visited_ > kMaxOpsToMove || !is_movable(op)) return false;
    for (Value source : join_values(op->getOperands(), captured_by(op))) {
      if (!add(source, is_input)) return false;
    }
    ops_.insert(op);
    return true;
  }

  llvm::SetVector<Operation*> ops_;  // Each after those that it reads.
  llvm::SetVector<Value> inputs_;
  int64_t most_elements_ = 0;
  size_t visited_ = 0;
};

std::optional<BackwardSlice> slice_from_arguments(mlir::ValueRange values,
                                                  mlir::func::FuncOp main) {
  return BackwardSlice::of(values, [&](Value x) {
    return isa<mlir::BlockArgument>(x) && x.getParentBlock() == &main.front();
  });
}

// A print may be there to explain the failure that follows it.
bool prints(Operation* op) { return llvm::any_of(effects_of(op), llvm::IsaPred<ir::PrintOp>); }

// Returns whether the check has moved before its parent.
bool hoist_once(CheckOp check) {
  Operation* parent = check->getParentOp();
  if (!isa<ir::ScanOp, ir::VmapOp, ir::CheckpointOp>(parent) || !check.getInputs().empty()) {
    return false;
  }
  auto scan = llvm::dyn_cast<ir::ScanOp>(parent);
  auto vmap = llvm::dyn_cast<ir::VmapOp>(parent);
  const int64_t length = scan ? scan.getLength() : vmap ? vmap.getSize() : 1;
  mlir::Block* body = check->getBlock();
  const auto slice = BackwardSlice::of(check.getPredicate(), [&](Value x) {
    const auto argument = llvm::dyn_cast<mlir::BlockArgument>(x);
    return x.getParentBlock() != body ||
           (argument && (!scan || argument.getArgNumber() >= scan.carry_count()));
  });
  if (!slice || length == 0 || prints(parent)) return false;

  ir::Values slices, stacks;
  for (Value input : slice->inputs()) {
    if (input.getParentBlock() != body) continue;
    slices.push_back(input);
    stacks.push_back(parent->getOperand(llvm::cast<mlir::BlockArgument>(input).getArgNumber()));
  }
  if (!slices.empty() && slice->most_elements() > kMaxElementsToMove / length) return false;
  ir::Builder b(parent);
  const auto test_one = [&](mlir::ValueRange arguments) -> ir::Values {
    mlir::IRMapping mapping;
    mapping.map(slices, arguments);
    slice->clone(b, mapping);
    return {mapping.lookupOrDefault(check.getPredicate())};
  };
  if (slices.empty()) {
    check.getPredicateMutable().set(test_one({})[0]);
  } else {
    auto each = ir::VmapOp::create(b, b.type(boolean, length), stacks, length);
    b.build_region(each.getBody(), mlir::ValueRange(slices).getTypes(), test_one);
    check.getPredicateMutable().set(b.reduce(each.getResult(0), 0, ir::Combiner::kAnd));
  }
  check->moveBefore(parent);
  return true;
}

// Whether the 64-bit integer x keeps its value as a `dtype`.
Value survives_conversion(ir::Builder& b, Value x, DType dtype) {
  const ir::Expr before(b, x), after = before.to(dtype);
  return eq(after.to(before.dtype()), before) & eq(after < 0, before < 0);
}

void check_value_fits(Value x, DType dtype) {
  Trace& trace = Trace::current();
  if (const auto known = ir::splat_value(x);
      known && (*known < 0 ? fits(Number(static_cast<int64_t>(*known)), dtype)
                           : fits(Number(static_cast<uint64_t>(*known)), dtype))) {
    return;
  }
  if (!trace.is_first_conversion(x, dtype)) return;
  ir::Builder b(trace.builder().getLoc(), trace.main().getBody());
  const std::string complaint = " does not fit in " + describe(dtype);
  if (const auto slice = slice_from_arguments(x, trace.main())) {
    // Before all else, and so outside any loop.
    mlir::IRMapping mapping;
    slice->clone(b, mapping);
    const Value copy = mapping.lookupOrDefault(x);
    CheckOp::create(b, survives_conversion(b, copy, dtype),
                    at_call_site("the integer {}" + complaint), copy);
  } else if (auto choice = x.getDefiningOp<stablehlo::SelectOp>()) {
    // So where(condition, 1, 0) needs no check at all.
    check_value_fits(choice.getOnTrue(), dtype);
    check_value_fits(choice.getOnFalse(), dtype);
  } else {
    b.setInsertionPointAfterValue(x);
    CheckOp::create(b, survives_conversion(b, x, dtype), at_call_site("an integer" + complaint),
                    {});
  }
}

}  // namespace

void hoist_checks(mlir::func::FuncOp main) {
  llvm::SmallVector<CheckOp> checks;
  main.walk([&](CheckOp check) { checks.push_back(check); });
  for (CheckOp check : checks) {
    while (hoist_once(check)) continue;
  }
}

std::optional<ArgumentChecks> extract_argument_checks(mlir::func::FuncOp main) {
  // An argument that a GPU has computed must be fetched first.
  const auto is_small_integer = [](Value x) {
    return !is_inexact(ir::dtype_of(x)) && ir::element_count(x) <= kMaxElementsToMove;
  };
  ArgumentChecks checks{mlir::ModuleOp::create(main.getLoc())};
  ir::Builder b(main.getLoc(), checks.module->getBodyRegion());
  auto function = mlir::func::FuncOp::create(b, "main", b.getFunctionType({}, {}));
  mlir::Block* entry = function.addEntryBlock();
  b.setInsertionPointToEnd(entry);
  mlir::IRMapping mapping;
  for (Operation& op : llvm::make_early_inc_range(main.front())) {
    if (prints(&op)) break;
    if (!isa<CheckOp>(op)) continue;
    const auto slice = slice_from_arguments(op.getOperands(), main);
    if (!slice || slice->most_elements() > kMaxElementsToMove ||
        !llvm::all_of(slice->inputs(), is_small_integer)) {
      continue;
    }
    for (Value input : slice->inputs()) {
      if (mapping.contains(input)) continue;
      mapping.map(input, entry->addArgument(input.getType(), input.getLoc()));
      checks.arguments.push_back(llvm::cast<mlir::BlockArgument>(input).getArgNumber());
    }
    slice->clone(b, mapping);
    b.clone(op, mapping);
    op.erase();
  }
  if (entry->empty()) return std::nullopt;
  mlir::func::ReturnOp::create(b);
  function.setFunctionType(b.getFunctionType(entry->getArgumentTypes(), {}));
  return checks;
}

}  // namespace weft::detail

void weft::primitive::check_fits(const Tensor& x, DType dtype) {
  if (!x.is_weak() || !is_integer(x.dtype()) || !is_integer(dtype) || x.dtype() == dtype) return;
  detail::check_value_fits(detail::Trace::current().value_of(x), dtype);
}
