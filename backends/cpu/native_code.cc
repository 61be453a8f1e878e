#include "weft/backends/cpu/native_code.h"

#include <unistd.h>

#include <mutex>

#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"

#include "weft/ir/diagnostics.h"
#include "weft/runtime/status.h"

namespace weft {
namespace {

// The emitters have already vectorised, unrolled and hoisted. What is left for LLVM is to tidy up,
// and to put small buffers in registers.
constexpr char kLlvmPasses[] =
    "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),simplifycfg,sroa,early-cse<memssa>,adce)";

template <typename Printable>
std::string to_string(const Printable& printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text;
}

mlir::LogicalResult lower_to_llvm_dialect(mlir::ModuleOp module) {
  mlir::MLIRContext* context = module.getContext();
  const mlir::LLVMTypeConverter types(context);
  mlir::RewritePatternSet patterns(context);
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
  mlir::populateMathToLLVMConversionPatterns(types, patterns);
  mlir::populateVectorToLLVMConversionPatterns(types, patterns);
  mlir::ub::populateUBToLLVMConversionPatterns(types, patterns);
  mlir::LLVMConversionTarget legal(*context);
  legal.addLegalOp<mlir::ModuleOp>();
  mlir::ConversionConfig config;
  config.foldingMode = mlir::DialectConversionFoldingMode::Never;
  config.allowPatternRollback = false;
  return mlir::applyFullConversion(module, legal, std::move(patterns), config);
}

absl::StatusOr<std::unique_ptr<llvm::TargetMachine>> create_machine(const Target& target,
                                                                    bool is_quick) {
  static std::once_flag once;
  std::call_once(once,
                 [] { llvm::InitializeNativeTarget(), llvm::InitializeNativeTargetAsmPrinter(); });
  const llvm::Triple triple(llvm::sys::getProcessTriple());
  std::string error;
  const llvm::Target* family = llvm::TargetRegistry::lookupTarget(triple, error);
  if (family == nullptr) return absl::UnimplementedError(error);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(family->createTargetMachine(
      triple, target.cpu, target.features, options, llvm::Reloc::PIC_, llvm::CodeModel::Small,
      is_quick ? llvm::CodeGenOptLevel::None : llvm::CodeGenOptLevel::Default));
}

absl::Status optimize(llvm::Module& module, llvm::TargetMachine& machine, const char* passes) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  // The C interface spares this file PassBuilder.h, which takes longer to compile than all the
  // rest.
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  LLVMErrorRef error = LLVMRunPasses(llvm::wrap(&module), passes,
                                     reinterpret_cast<LLVMTargetMachineRef>(&machine), options);
  LLVMDisposePassBuilderOptions(options);
  return error ? absl::InternalError(llvm::toString(llvm::unwrap(error))) : absl::OkStatus();
}

std::string emit_file(llvm::Module& module, llvm::TargetMachine& machine,
                      llvm::CodeGenFileType type) {
  llvm::SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  {
    llvm::legacy::PassManager passes;
    machine.addPassesToEmitFile(passes, stream, nullptr, type);
    passes.run(module);
  }
  return std::string(bytes);
}

}  // namespace

const Target& Target::host() {
  static const Target host = [] {
    const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
    Target target{llvm::sys::getHostCPUName().str()};
    for (const auto& [name, is_on] : features)
      absl::StrAppend(&target.features, is_on ? "+" : "-", name.str(), ",");
    target.features += "-prefer-256-bit";
    target.vector_bytes = features.lookup("avx512bw") ? 64 : features.lookup("avx") ? 32 : 16;
    target.vector_registers = features.lookup("avx512bw") ? 32 : 16;
    target.cache_bytes = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 2 << 20);
    return target;
  }();
  return host;
}

absl::StatusOr<NativeCode> generate_native_code(
    const Target& target, const Options& options,
    llvm::function_ref<void(CodeBuilder&)> define_functions) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  mlir::registerBuiltinDialectTranslation(context);
  mlir::registerLLVMDialectTranslation(context);
  CodeBuilder::load_dialects(context);
  context.loadDialect<mlir::cf::ControlFlowDialect>();
  const ir::Diagnostics diagnostics(&context);

  const bool with_listings = !options.dump_to.empty();
  NativeCode code;
  const mlir::OwningOpRef module(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context)));
  CodeBuilder builder(*module);
  define_functions(builder);
  if (with_listings) {
    code.mlir = to_string(*module.get().getOperation());
    WEFT_RETURN_IF_ERROR(diagnostics.status(mlir::verify(*module)));
  }
  WEFT_RETURN_IF_ERROR(diagnostics.status(lower_to_llvm_dialect(*module)));
  llvm::LLVMContext llvm_context;
  llvm_context.setDiscardValueNames(true);
  const std::unique_ptr<llvm::Module> translated =
      mlir::translateModuleToLLVMIR(*module, llvm_context, "weft");
  WEFT_RETURN_IF_ERROR(diagnostics.status(mlir::success(translated != nullptr)));

  WEFT_ASSIGN_OR_RETURN(const std::unique_ptr<llvm::TargetMachine> machine,
                        create_machine(target, options.opt == "quick"));
  WEFT_RETURN_IF_ERROR(optimize(*translated, *machine,
                                options.vectorize == "llvm" ? "default<O3>"
                                : options.opt == "quick"    ? "function(sroa,early-cse)"
                                                            : kLlvmPasses));
  if (with_listings) {
    code.llvm_ir = to_string(*translated);
    code.assembly =
        emit_file(*llvm::CloneModule(*translated), *machine, llvm::CodeGenFileType::AssemblyFile);
  }
  code.object = emit_file(*translated, *machine, llvm::CodeGenFileType::ObjectFile);
  return code;
}

}  // namespace weft
