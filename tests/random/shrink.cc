// Shrinking keeps the tolerances true: it only returns a value that has one, or replaces such a
// value by the elements it had, or inside a region by zeros.

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/Iterators.h"

#include "tests/random/test_case.h"
#include "weft/ir/builder.h"
#include "weft/ir/weft/transform_ops.h"
#include "weft/runtime/base/status.h"

namespace weft::random_programs {
namespace {

using mlir::Operation;
using mlir::Value;
using Edit = llvm::function_ref<void(TestCase& copy, Value value)>;

TestCase copy_of(const TestCase& original, mlir::IRMapping& mapping) {
  TestCase copy;
  copy.module = llvm::cast<mlir::ModuleOp>(original.module.get()->clone(mapping));
  copy.arguments = original.arguments;
  for (const auto& [value, tolerance] : original.tolerances) {
    if (const Value copied = mapping.lookupOrNull(value)) copy.tolerances[copied] = tolerance;
  }
  return copy;
}

Operation* return_of(const TestCase& test) { return &test.main().front().back(); }

void update_type(const TestCase& test) {
  test.main().setType(mlir::FunctionType::get(test.main().getContext(),
                                              test.main().front().getArgumentTypes(),
                                              return_of(test)->getOperandTypes()));
}

void remove_unused(TestCase& test) {
  test.main().walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([&](Operation* op) {
    const bool is_unused_watch = llvm::isa<ir::WatchOp>(op) && op->use_empty();
    if (!is_unused_watch && !mlir::isOpTriviallyDead(op)) return;
    op->walk([&](Operation* inner) {
      for (Value result : inner->getResults()) test.tolerances.erase(result);
    });
    op->erase();
  });
  update_type(test);
  for (size_t i = test.arguments.size(); i-- > 0;) {
    if (!test.main().getArgument(i).use_empty()) continue;
    (void)test.main().eraseArgument(i);
    test.arguments.erase(test.arguments.begin() + i);
  }
}

void return_only(TestCase& test, Value value) { return_of(test)->setOperands(value); }

void stop_returning(TestCase& test, Value value) {
  ir::Values rest(return_of(test)->getOperands());
  llvm::erase(rest, value);
  if (!rest.empty()) return_of(test)->setOperands(rest);
}

Array elements_of(const TestCase& test, Value value) {
  mlir::IRMapping mapping;
  TestCase probe = copy_of(test, mapping);
  return_only(probe, mapping.lookup(value));
  remove_unused(probe);
  return value_or_throw(expected_results(probe))[0];
}

void cut_above(TestCase& test, Value value) {
  Operation* op = value.getDefiningOp();
  Value replacement = ir::Builder(op).zeros_like(value);
  if (op->getParentOp() == test.main()) {
    const Array elements = elements_of(test, value);
    (void)test.main().insertArgument(test.arguments.size(), value.getType(), {}, value.getLoc());
    test.arguments.push_back(elements);
    replacement = test.main().getArguments().back();
  }
  test.tolerances[replacement] = test.tolerances.lookup(value);
  value.replaceAllUsesWith(replacement);
}

std::pair<int64_t, int64_t> size_of(const TestCase& test) {
  int64_t ops = 0;
  test.main().walk([&](Operation* op) { ops += !llvm::isa<stablehlo::ConstantOp>(op); });
  return {ops, return_of(test)->getNumOperands()};
}

ir::Values editable_values(const TestCase& test, bool nested_too) {
  ir::Values values;
  test.main().walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    if (!nested_too && op->getParentOp() != test.main()) return;
    if (llvm::isa<ir::WatchOp>(op)) return;  // A pullback takes nothing else in its place.
    for (Value result : op->getResults()) {
      if (test.tolerances.contains(result)) values.push_back(result);
    }
  });
  return values;
}

}  // namespace

TestCase shrink(TestCase failing, llvm::function_ref<bool(const TestCase&)> fails) {
  const auto improve = [&](const ir::Values& candidates, Edit edit) {
    for (Value value : candidates) {
      mlir::IRMapping mapping;
      TestCase copy = copy_of(failing, mapping);
      edit(copy, mapping.lookup(value));
      remove_unused(copy);
      if (size_of(copy) >= size_of(failing) || !fails(copy)) continue;
      failing = std::move(copy);
      return true;
    }
    return false;
  };
  improve(editable_values(failing, /*nested_too=*/false), return_only);
  while (improve(return_of(failing)->getOperands(), stop_returning) ||
         improve(llvm::to_vector(llvm::reverse(editable_values(failing, /*nested_too=*/true))),
                 cut_above)) {
  }
  return failing;
}

}  // namespace weft::random_programs
