#include "weft/backends/cpu/autotune.h"

#include <chrono>
#include <cstring>
#include <map>

#include "absl/strings/str_format.h"
#include "mlir/IR/IRMapping.h"

#include "weft/ir/import/parse.h"
#include "weft/passes/analysis/access.h"
#include "weft/passes/analysis/attention.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

using mlir::Value;
using stablehlo::DotGeneralOp;

// oneDNN takes no epilogue, so it has to win by as much as one is worth.
constexpr double kMargin = 1.1;
constexpr int kTimedCalls = 3;

// A program of this matmul alone, with the views that give its operands their strides.
ir::OwningModule isolate(DotGeneralOp dot) {
  ir::OwningModule module(mlir::ModuleOp::create(dot.getLoc()));
  ir::Builder b(dot.getLoc(), module->getBodyRegion());
  auto main = mlir::func::FuncOp::create(b, "main", b.getFunctionType({}, {}));
  mlir::Block* block = main.addEntryBlock();
  b.setInsertionPointToEnd(block);
  mlir::IRMapping mapping;
  const auto copy = [&](const auto& self, Value value) -> void {
    mlir::Operation* view = value.getDefiningOp();
    if (!view || !is_view(view) || view->getNumOperands() > 1) {
      return mapping.map(value, block->addArgument(value.getType(), value.getLoc()));
    }
    self(self, view->getOperand(0));
    b.clone(*view, mapping);
  };
  for (Value operand : dot->getOperands()) copy(copy, operand);
  mlir::func::ReturnOp::create(b, b.clone(*dot, mapping)->getResults());
  main.setType(b.getFunctionType(block->getArgumentTypes(), dot->getResultTypes()));
  return module;
}

absl::StatusOr<double> best_milliseconds(DotGeneralOp dot, const Backend& backend,
                                         const Options& options) {
  Dump none;
  WEFT_ASSIGN_OR_RETURN(const auto executable, backend.compile(*isolate(dot), options, none));
  std::vector<Array> arguments;
  for (const Signature::Argument& argument : executable->signature().arguments) {
    WEFT_ASSIGN_OR_RETURN(arguments.emplace_back(), Array::allocate(argument.type));
    std::memset(arguments.back().data(), 0, argument.type.byte_size());
  }
  std::chrono::duration<double, std::milli> best = std::chrono::hours(1);
  for (int call = 0; call <= kTimedCalls; ++call) {
    const auto start = std::chrono::steady_clock::now();
    WEFT_RETURN_IF_ERROR(executable->call(arguments).status());
    best = std::min<decltype(best)>(best, std::chrono::steady_clock::now() - start);
  }
  return best.count();
}

}  // namespace

absl::StatusOr<std::string> autotune_matmuls(mlir::ModuleOp module, const Backend& backend,
                                             const Options& options) {
  llvm::SmallVector<DotGeneralOp> dots;
  module.walk([&](DotGeneralOp dot) { dots.push_back(dot); });
  std::string report;
  std::map<std::string, bool> library_wins;
  for (DotGeneralOp dot : dots) {
    const MatmulLayout layout(dot);
    if (!layout.is_large || is_in_attention(dot) || dot->hasAttr(kKernelAttribute)) continue;
    const auto [choice, is_new] = library_wins.try_emplace(ir::to_text(*isolate(dot)));
    if (is_new) {
      WEFT_ASSIGN_OR_RETURN(const double generated,
                            best_milliseconds(dot, backend, {.threads = options.threads}));
      WEFT_ASSIGN_OR_RETURN(
          const double library,
          best_milliseconds(dot, backend, {.threads = options.threads, .onednn = true}));
      choice->second = library * kMargin < generated;
      absl::StrAppendFormat(
          &report, "%d x [%d, %d] by [%d, %d]: generated %.3f ms, oneDNN %.3f ms\n", layout.batch,
          layout.m, layout.k, layout.k, layout.n, generated, library);
    }
    if (choice->second) dot->setAttr(kLibraryAttribute, mlir::UnitAttr::get(dot.getContext()));
  }
  return report;
}

}  // namespace weft
