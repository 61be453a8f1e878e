// A program that is accepted must print as text that is accepted too, and be safe to expand and
// run.

#include <algorithm>

#include "weft/backends/reference/reference.h"
#include "weft/ir/import/context.h"
#include "weft/ir/import/parse.h"
#include "weft/ir/ops.h"
#include "weft/ir/shapes.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

bool ends_soon(mlir::ModuleOp module) {
  constexpr int64_t kLimit = 512;
  const auto is_large = [](mlir::Value value) {
    return ir::element_count(value) > kLimit ||
           llvm::any_of(ir::shape_of(value), [](int64_t size) { return size > kLimit; });
  };
  const auto visit = [&](mlir::Operation* op) {
    auto scan = llvm::dyn_cast<ir::ScanOp>(op);
    const auto window = op->getAttrOfType<mlir::DenseI64ArrayAttr>("window_dimensions");
    double taps = 1;
    for (int64_t size : window ? window.asArrayRef() : ir::DimsRef()) taps *= size;
    const bool is_slow = llvm::isa<stablehlo::WhileOp>(op) || (scan && scan.getLength() > 8) ||
                         taps > kLimit || llvm::any_of(op->getResults(), is_large) ||
                         llvm::any_of(op->getOperands(), is_large);
    return is_slow ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return !module.walk(visit).wasInterrupted();
}

void run_on_ones(mlir::ModuleOp module) {
  const auto executable = reference::compile(module);
  if (!executable.ok()) return;
  std::vector<Array> arguments;
  for (const Signature::Argument& argument : (*executable)->signature().arguments) {
    if (argument.type.byte_size() > 1 << 16) return;
    arguments.push_back(value_or_throw(Array::allocate(argument.type)));
    std::fill_n(arguments.back().data(), argument.type.byte_size(), std::byte{1});
  }
  throw_if_error((*executable)->call(arguments).status());
}

}  // namespace
}  // namespace weft

// Debian's MLIR is not instrumented, so its allocator does not undo the poisoning in its headers.
extern "C" const char* __asan_default_options() { return "allow_user_poisoning=0"; }

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using namespace weft;
  // A context takes milliseconds to make, but keeps every type and attribute that it has seen.
  static std::unique_ptr<mlir::MLIRContext> context;
  if (static int uses = 0; uses++ % 1000 == 0) context = ir::make_context();
  const absl::StatusOr<ir::OwningModule> module = ir::parse_program(context.get(), {data, size});
  if (!module.ok()) return 0;
  throw_if_error(ir::parse_program(context.get(), ir::to_text(module->get())).status());
  if (!ends_soon(module->get())) return 0;
  run_on_ones(module->get());
  if (PassRunner().run(module->get(), {{"expand"}}).ok()) throw_if_error(ir::verify(module->get()));
  return 0;
}
