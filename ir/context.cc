#include "weft/ir/context.h"

#include "weft/ir/sharding_ops.h"

namespace weft::ir {

void add_collective_ops(mlir::Dialect& stablehlo, WeftDialect& weft);
void add_kernel_ops(WeftDialect& dialect);
void add_transform_ops(WeftDialect& dialect);
void add_custom_call_ops(mlir::Dialect& dialect);

std::unique_ptr<mlir::MLIRContext> make_context() {
  auto context = std::make_unique<mlir::MLIRContext>(mlir::MLIRContext::Threading::DISABLED);
  context->allowUnregisteredDialects();  // For their attributes: verify() refuses their ops.
  context->printOpOnDiagnostic(false);
  context->loadDialect<mlir::func::FuncDialect, stablehlo::StablehloDialect, chlo::ChloDialect,
                       sdy::SdyDialect>();
  // Each further file of weft ops joins through a function that calls dialect.add_ops<...>().
  WeftDialect& dialect = *context->getOrLoadDialect<WeftDialect>();
  add_collective_ops(*context->getLoadedDialect<stablehlo::StablehloDialect>(), dialect);
  add_kernel_ops(dialect);
  add_transform_ops(dialect);
  add_custom_call_ops(*context->getLoadedDialect<stablehlo::StablehloDialect>());
  return context;
}

}  // namespace weft::ir
