#include "weft/backends/emit/llvm_code.h"

#include <mutex>

#include "llvm-c/Transforms/PassBuilder.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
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

#include "weft/backends/emit/odd_vectors.h"
#include "weft/ir/import/context.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

// The emitters have already vectorised, unrolled and hoisted. What is left for LLVM is to tidy up,
// and to put small buffers in registers.
constexpr char kLlvmPasses[] =
    "function(sroa,simplifycfg,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),simplifycfg,sroa,early-cse<memssa>,adce)";

template <typename Printable>
std::string to_string(const Printable& printable) {
  std::string text;
  llvm::raw_string_ostream(text) << printable;
  return text;
}

mlir::LogicalResult lower_to_llvm_dialect(mlir::Operation* module,
                                          CodeGenerator::AddPatterns more) {
  mlir::MLIRContext* context = module->getContext();
  const mlir::LLVMTypeConverter types(context);
  mlir::RewritePatternSet patterns(context);
  mlir::populateSCFToControlFlowConversionPatterns(patterns);
  mlir::cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  mlir::arith::populateArithToLLVMConversionPatterns(types, patterns);
  // An intrinsic is preferred to whatever library call a back end's patterns offer.
  mlir::populateMathToLLVMConversionPatterns(types, patterns, /*approximateLog1p=*/false,
                                             /*benefit=*/2);
  mlir::populateVectorToLLVMConversionPatterns(types, patterns);
  mlir::ub::populateUBToLLVMConversionPatterns(types, patterns);
  if (more) more(types, patterns);
  mlir::LLVMConversionTarget legal(*context);
  legal.addLegalDialect("nvvm");
  legal.setOpAction(module->getName(), mlir::ConversionTarget::LegalizationAction::Legal);
  mlir::ConversionConfig config;
  config.foldingMode = mlir::DialectConversionFoldingMode::Never;
  config.allowPatternRollback = false;
  return mlir::applyFullConversion(module, legal, std::move(patterns), config);
}

absl::StatusOr<std::unique_ptr<llvm::TargetMachine>> create_machine(const Machine& machine,
                                                                    bool is_quick) {
  static std::once_flag once;
  std::call_once(once, [] {
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  const llvm::Triple triple(machine.triple);
  std::string error;
  const llvm::Target* family = llvm::TargetRegistry::lookupTarget(triple, error);
  if (family == nullptr) return absl::UnimplementedError(error);
  llvm::TargetOptions options;
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(family->createTargetMachine(
      triple, machine.cpu, machine.features, options, llvm::Reloc::PIC_, llvm::CodeModel::Small,
      is_quick ? llvm::CodeGenOptLevel::None : llvm::CodeGenOptLevel::Default));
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

CodeGenerator::CodeGenerator(const Options& options)
    : options_(options), llvm_context_(std::make_unique<llvm::LLVMContext>()) {
  mlir::registerBuiltinDialectTranslation(context_);
  mlir::registerLLVMDialectTranslation(context_);
  CodeBuilder::load_dialects(context_);
  context_.loadDialect<mlir::cf::ControlFlowDialect>();
  llvm_context_->setDiscardValueNames(true);
}

CodeGenerator::~CodeGenerator() = default;

absl::Status CodeGenerator::define(mlir::Operation* module, DefineFunctions functions) {
  module_ = module;
  CodeBuilder builder(module);
  functions(builder);
  if (options_.dump_to.empty()) return absl::OkStatus();
  code_.mlir = to_string(*module);
  return diagnostics_.status(mlir::verify(module));
}

absl::Status CodeGenerator::translate(const Machine& machine, AddPatterns more_patterns) {
  WEFT_RETURN_IF_ERROR(ir::require_memory_for(*module_));
  WEFT_RETURN_IF_ERROR(diagnostics_.status(lower_to_llvm_dialect(*module_, more_patterns)));
  llvm_module_ = mlir::translateModuleToLLVMIR(*module_, *llvm_context_, "weft");
  WEFT_RETURN_IF_ERROR(diagnostics_.status(mlir::success(llvm_module_ != nullptr)));
  WEFT_ASSIGN_OR_RETURN(machine_, create_machine(machine, options_.opt == "quick"));
  llvm_module_->setTargetTriple(machine_->getTargetTriple());
  llvm_module_->setDataLayout(machine_->createDataLayout());
  // Else LLVM trades one library function for another, as pow(2, x) for exp2, which the loader
  // lacks.
  for (llvm::Function& function : *llvm_module_) {
    if (!function.isDeclaration()) function.addFnAttr("no-builtins");
  }
  return absl::OkStatus();
}

absl::Status CodeGenerator::run_passes(const char* passes, bool for_machine) {
  // The C interface spares this file PassBuilder.h, which takes longer to compile than all the
  // rest.
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  const auto machine =
      reinterpret_cast<LLVMTargetMachineRef>(for_machine ? machine_.get() : nullptr);
  LLVMErrorRef error = LLVMRunPasses(llvm::wrap(llvm_module_.get()), passes, machine, options);
  LLVMDisposePassBuilderOptions(options);
  return error ? absl::InternalError(llvm::toString(llvm::unwrap(error))) : absl::OkStatus();
}

absl::Status CodeGenerator::optimize() {
  return run_passes(options_.vectorize == "llvm" ? "default<O3>"
                    : options_.opt == "quick"    ? "function(sroa,early-cse)"
                                                 : kLlvmPasses);
}

GeneratedCode CodeGenerator::emit_object() {
  for (llvm::Function& function : *llvm_module_) pad_odd_vectors(function);
  if (!options_.dump_to.empty()) {
    code_.llvm_ir = to_string(*llvm_module_);
    code_.assembly = emit_file(*llvm::CloneModule(*llvm_module_), *machine_,
                               llvm::CodeGenFileType::AssemblyFile);
  }
  code_.object = emit_file(*llvm_module_, *machine_, llvm::CodeGenFileType::ObjectFile);
  return std::move(code_);
}

GeneratedCode CodeGenerator::emit_assembly() {
  if (!options_.dump_to.empty()) code_.llvm_ir = to_string(*llvm_module_);
  code_.object = emit_file(*llvm_module_, *machine_, llvm::CodeGenFileType::AssemblyFile);
  return std::move(code_);
}

}  // namespace weft
