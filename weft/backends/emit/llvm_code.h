// From the dialects that CodeBuilder emits, through LLVM, to an object file or to PTX.

#pragma once

#include <memory>
#include <string>

#include "absl/status/statusor.h"

#include "weft/backends/emit/code_builder.h"
#include "weft/ir/diagnostics.h"
#include "weft/runtime/options.h"

namespace llvm {
class LLVMContext;
class Module;
class TargetMachine;
}  // namespace llvm
namespace mlir {
class LLVMTypeConverter;
}  // namespace mlir

namespace weft {

struct GeneratedCode {
  std::string object;
  std::string mlir, llvm_ir, assembly;  // Only for a dump.
};

using DefineFunctions = llvm::function_ref<void(CodeBuilder&)>;

// A processor, as LLVM names it.
struct Machine {
  std::string triple, cpu, features;
};

// One module on its way down; call the methods in order. It has contexts of its own, so several
// threads may each have one.
class CodeGenerator {
 public:
  using AddPatterns =
      llvm::function_ref<void(const mlir::LLVMTypeConverter&, mlir::RewritePatternSet&)>;

  explicit CodeGenerator(const Options& options);
  ~CodeGenerator();

  mlir::MLIRContext& context() { return context_; }

  // Takes `module`, which is empty and of this context, and fills it.
  absl::Status define(mlir::Operation* module, DefineFunctions functions);
  absl::Status translate(const Machine& machine, AddPatterns more_patterns = nullptr);
  llvm::Module& llvm_module() { return *llvm_module_; }
  // Without `for_machine`, the passes assume that it has only scalar instructions.
  absl::Status run_passes(const char* passes, bool for_machine = true);
  absl::Status optimize();
  GeneratedCode emit_object();
  GeneratedCode emit_assembly();

 private:
  const Options& options_;
  mlir::MLIRContext context_{mlir::MLIRContext::Threading::DISABLED};
  const ir::Diagnostics diagnostics_{&context_};
  mlir::OwningOpRef<mlir::Operation*> module_;
  std::unique_ptr<llvm::LLVMContext> llvm_context_;
  std::unique_ptr<llvm::TargetMachine> machine_;
  std::unique_ptr<llvm::Module> llvm_module_;
  GeneratedCode code_;
};

}  // namespace weft
