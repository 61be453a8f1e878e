#pragma once

#include <vector>

#include "weft/ir/import/parse.h"
#include "weft/runtime/base/array.h"

namespace weft::random_programs {

// A program, its arguments, and how closely any runtime must agree on it with the reference.
struct TestCase {
  ir::OwningModule module;
  std::vector<Array> arguments;
  // The largest absolute difference; 0 asks for the sign of a zero too. Only the values listed here
  // may be returned or replaced: the others hold loops and conditioning together.
  llvm::DenseMap<mlir::Value, double> tolerances;

  mlir::func::FuncOp main() const { return *ir::main_function(module.get()); }
};

// One seed gives one case, on any machine.
TestCase generate(mlir::MLIRContext* context, uint64_t seed);

absl::StatusOr<std::vector<Array>> expected_results(const TestCase& test);

// A case that still fails, with as few ops as could be found.
TestCase shrink(TestCase failing, llvm::function_ref<bool(const TestCase&)> fails);

}  // namespace weft::random_programs
