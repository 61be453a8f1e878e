// gpu dialect, NVVM, PTX. Math functions that are no polynomials of ours come from libdevice.

#include "llvm/IR/Module.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/SourceMgr.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"

#include "weft/backends/gpu/device_code.h"
#include "weft/backends/gpu/thread.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/gpu/kernel_abi.h"
#include "weft/runtime/gpu/toolkit.h"

namespace weft::gpu {
namespace {

// The first version in which a kernel may have more than 4 KB of parameters.
constexpr char kPtxVersion[] = "+ptx81";
// A GPU has vector loads and stores, but no other vector instructions.
constexpr char kScalarize[] = "function(scalarize-masked-mem-intrin,scalarizer)";

// Kernels call libm's names.
absl::Status link_math_functions(llvm::Module& module) {
  std::string needed;
  for (llvm::Function& function : module) {
    if (!function.isDeclaration() || function.isIntrinsic() ||
        function.getName() == kSetConditionalImport) {
      continue;
    }
    needed = function.getName();
    function.setName("__nv_" + needed);
  }
  if (needed.empty()) return absl::OkStatus();
  const std::optional<std::string> path = find_in_toolkit("nvvm/libdevice/libdevice.10.bc");
  if (!path) {
    return invalid("compiling ", needed,
                   " for a GPU needs libdevice from the CUDA Toolkit; set CUDA_HOME to its folder");
  }
  llvm::SMDiagnostic error;
  std::unique_ptr<llvm::Module> library =
      llvm::getLazyIRFileModule(*path, error, module.getContext());
  if (library == nullptr) return invalid("cannot read ", *path, ": ", error.getMessage().str());
  library->setTargetTriple(module.getTargetTriple());
  library->setDataLayout(module.getDataLayout());
  if (llvm::Linker::linkModules(module, std::move(library), llvm::Linker::LinkOnlyNeeded))
    return invalid("cannot link ", *path);
  for (llvm::Function& function : module) {
    if (!function.isDeclaration() && function.getCallingConv() != llvm::CallingConv::PTX_Kernel)
      function.setLinkage(llvm::GlobalValue::InternalLinkage);
  }
  return absl::OkStatus();
}

// As on a CPU. A GPU has no such mode for f64.
void flush_denormals(llvm::Module& module) {
  module.setModuleFlag(llvm::Module::Override, "nvvm-reflect-ftz", 1);
  for (llvm::Function& function : module) {
    if (!function.isDeclaration())
      function.addFnAttr("denormal-fp-math-f32", "preserve-sign,preserve-sign");
  }
}

}  // namespace

absl::StatusOr<GeneratedCode> generate_ptx(const std::string& architecture, const Options& options,
                                           DefineFunctions kernels) {
  CodeGenerator generator(options);
  mlir::registerGPUDialectTranslation(generator.context());
  mlir::registerNVVMDialectTranslation(generator.context());
  generator.context().getOrLoadDialect("nvvm");
  WEFT_RETURN_IF_ERROR(generator.define(create_module(generator.context()), kernels));
  WEFT_RETURN_IF_ERROR(generator.translate(
      {"nvptx64-nvidia-cuda", architecture, kPtxVersion},
      [](const mlir::LLVMTypeConverter& types, mlir::RewritePatternSet& patterns) {
        mlir::populateGpuToNVVMConversionPatterns(types, patterns);
      }));
  WEFT_RETURN_IF_ERROR(generator.run_passes(kScalarize, /*for_machine=*/false));
  WEFT_RETURN_IF_ERROR(link_math_functions(generator.llvm_module()));
  flush_denormals(generator.llvm_module());
  WEFT_RETURN_IF_ERROR(
      generator.run_passes(options.opt == "quick" ? "default<O1>" : "default<O3>"));
  return generator.emit_assembly();
}

}  // namespace weft::gpu
