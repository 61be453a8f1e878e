#include "weft/ir/import/context.h"

#include "weft/ir/sdy/sharding_ops.h"
#include "weft/runtime/base/address_space.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/status.h"

namespace weft::ir {
namespace {

// Several times what compiling has been seen to take.
constexpr int64_t kLeastCompilerBytes = 32 << 20, kBytesPerOp = 16 << 10, kCopiesOfConstants = 3;

}  // namespace

void add_collective_ops(mlir::Dialect& stablehlo, WeftDialect& weft);
void add_kernel_ops(WeftDialect& dialect);
void add_transform_ops(WeftDialect& dialect);
void add_custom_call_ops(mlir::Dialect& dialect);

absl::Status require_memory_for(mlir::Operation* root) {
  int64_t bytes = kLeastCompilerBytes;
  root->walk([&](mlir::Operation* op) {
    bytes += kBytesPerOp;
    for (const mlir::NamedAttribute attribute : op->getAttrs()) {
      const auto elements = llvm::dyn_cast<mlir::DenseIntOrFPElementsAttr>(attribute.getValue());
      if (elements) bytes += kCopiesOfConstants * elements.getRawData().size();
    }
  });
  return require_address_space(bytes, "compiling");
}

std::unique_ptr<mlir::MLIRContext> make_context() {
  const ForkGuard guard;  // MLIR registers types under a lock of its own.
  throw_if_error(require_address_space(kLeastCompilerBytes, "compiling"));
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
