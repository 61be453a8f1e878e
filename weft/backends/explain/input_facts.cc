#include "weft/backends/explain/input_facts.h"

#include "llvm/ADT/StringMap.h"

#include "weft/ir/types.h"

namespace weft::explain {
namespace {

bool widens_to_f64(stablehlo::ConvertOp convert) {
  const DType from = ir::dtype_of(convert.getOperand());
  return ir::dtype_of(convert) == f64 && is_float(from) && from != f64;
}

}  // namespace

InputFacts::InputFacts(mlir::func::FuncOp main) {
  for (const mlir::BlockArgument argument : main.getArguments()) {
    const auto name = llvm::dyn_cast<mlir::NameLoc>(argument.getLoc());
    argument_names.push_back(name ? name.getName().str()
                                  : "arg" + std::to_string(argument.getArgNumber()));
  }
  llvm::StringMap<int64_t> ops_by_line;
  int64_t widened_elements = 0;
  main->getParentOp()->walk([&](mlir::Operation* op) {
    ++ops;
    const ir::Origin origin = ir::origin_of(op->getLoc());
    if (!origin.file.empty() && ++ops_by_line[origin.source()] > busiest_line_ops) {
      busiest_line = origin;
      ++busiest_line_ops;
    }
    auto convert = llvm::dyn_cast<stablehlo::ConvertOp>(op);
    if (convert && widens_to_f64(convert) && ir::element_count(convert) > widened_elements) {
      widening = origin;
      widened_elements = ir::element_count(convert);
    }
  });
}

}  // namespace weft::explain
