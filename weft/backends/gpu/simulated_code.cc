// Turns a gpu.module into host code. Each op of the gpu dialect becomes a call to the simulator,
// and so does the address of each access to global or shared memory.

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

#include "weft/backends/gpu/device_code.h"
#include "weft/backends/gpu/instructions.h"
#include "weft/backends/gpu/thread.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/gpu/kernel_abi.h"

namespace weft::gpu {
namespace {

namespace dialect = mlir::gpu;
namespace llvm_ir = mlir::LLVM;
using mlir::Operation;

void call_simulator(Operation* module) {
  mlir::SymbolTable symbols(module);
  mlir::IRRewriter b(module->getContext());
  const mlir::Location nowhere = b.getUnknownLoc();
  const auto call = [&](llvm::StringRef name, mlir::Type result, mlir::ValueRange arguments = {}) {
    auto callee = symbols.lookup<llvm_ir::LLVMFuncOp>(name);
    if (!callee) {
      mlir::OpBuilder detached(b.getContext());
      callee = llvm_ir::LLVMFuncOp::create(
          detached, nowhere, name,
          llvm_ir::LLVMFunctionType::get(result, llvm::to_vector(arguments.getTypes())));
      symbols.insert(callee);
    }
    return llvm_ir::CallOp::create(b, nowhere, callee, arguments).getResult();
  };
  const auto ask_for_number = [&](Operation* op, llvm::StringRef name) {
    b.replaceOpWithNewOp<mlir::arith::IndexCastOp>(op, b.getIndexType(),
                                                   call(name, b.getI32Type()));
  };
  module->walk([&](Operation* op) {
    if (op != module) b.setInsertionPoint(op);
    llvm::TypeSwitch<Operation*>(op)
        .Case([&](dialect::ThreadIdOp) { ask_for_number(op, sim::kThreadIdImport); })
        .Case([&](dialect::BlockIdOp) { ask_for_number(op, sim::kBlockIdImport); })
        .Case([&](dialect::BarrierOp) {
          call(sim::kBarrierImport, llvm_ir::LLVMVoidType::get(b.getContext()));
          op->erase();
        })
        .Case([&](dialect::ShuffleOp shuffle) {
          shuffle.getShuffleResult().replaceAllUsesWith(
              call(sim::kShuffleImport, b.getI32Type(), {shuffle.getValue(), shuffle.getOffset()}));
          op->erase();
        })
        .Case([&](llvm_ir::AddrSpaceCastOp cast) {
          Operation* shared = cast.getArg().getDefiningOp<llvm_ir::AddressOfOp>();
          if (shared == nullptr) return;
          b.replaceOp(op, call(sim::kSharedMemoryImport, cast.getType()));
          shared->erase();
        })
        .Case([&](llvm_ir::LLVMFuncOp kernel) {
          kernel->setDiscardableAttrs(b.getDictionaryAttr({}));
          kernel.removeArgAttrsAttr();
        });
  });
  symbols.erase(symbols.lookup(kSharedMemorySymbol));
}

// Empty unless `call` is of one of the names.
std::optional<int> place_among(llvm::ArrayRef<const char*> names, const llvm::CallInst& call) {
  const llvm::StringRef name = llvm::Intrinsic::getBaseName(call.getIntrinsicID());
  const auto* found = llvm::find(names, name);
  return found == names.end() ? std::nullopt : std::optional<int>(found - names.begin());
}

// What the simulator gives for one of PTX's instructions; null if `call` is none.
llvm::Value* simulate(llvm::CallInst& call) {
  llvm::IRBuilder<> b(&call);
  const auto ask = [&](const char* name, llvm::Type* result, llvm::ArrayRef<llvm::Value*> given) {
    const auto types = llvm::map_to_vector(given, [](llvm::Value* x) { return x->getType(); });
    return b.CreateCall(
        call.getModule()->getOrInsertFunction(name, llvm::FunctionType::get(result, types, false)),
        given);
  };
  const auto pointer = [&](int i) {
    return b.CreateAddrSpaceCast(call.getOperand(i), b.getPtrTy());
  };
  const auto registers = [&] {
    llvm::IRBuilder<> entry(&call.getFunction()->front().front());
    return entry.CreateAlloca(llvm::ArrayType::get(b.getInt32Ty(), call.arg_size() + 4));
  };
  const auto word = [&](llvm::Value* all, int i) {
    return b.CreateConstGEP1_32(b.getInt32Ty(), all, i);
  };
  if (const std::optional<int> form = place_among(kMmaIntrinsics, call)) {
    llvm::Value* all = registers();
    for (auto [i, argument] : llvm::enumerate(call.args())) b.CreateStore(argument, word(all, i));
    ask(sim::kMmaImport, b.getVoidTy(), {b.getInt32(*form), all});
    return b.CreateLoad(call.getType(), word(all, call.arg_size() - 4));
  }
  if (const std::optional<int> transposes = place_among(kLoadMatricesIntrinsics, call)) {
    llvm::Value* all = registers();
    ask(sim::kLoadMatricesImport, b.getVoidTy(), {pointer(0), b.getInt32(*transposes), all});
    return b.CreateLoad(call.getType(), all);
  }
  if (place_among({kCopyAsyncIntrinsic}, call))
    return ask(sim::kCopyAsyncImport, b.getVoidTy(), {pointer(0), pointer(1), call.getOperand(2)});
  if (place_among({kAwaitCopiesIntrinsic}, call))
    return ask(sim::kAwaitCopiesImport, b.getVoidTy(), {});
  if (place_among({kExp2Intrinsic}, call))
    return ask(sim::kExp2Import, call.getType(), call.getOperand(0));
  if (place_among({kToTf32Intrinsic}, call))
    return ask(sim::kToTf32Import, call.getType(), call.getOperand(0));
  return nullptr;
}

void simulate_instructions(llvm::Module& module) {
  for (llvm::Function& function : module) {
    if (!function.isIntrinsic()) continue;
    for (llvm::User* user : llvm::make_early_inc_range(function.users())) {
      auto* call = cast<llvm::CallInst>(user);
      llvm::Value* result = simulate(*call);
      if (result == nullptr) break;
      call->replaceAllUsesWith(result);
      call->eraseFromParent();
    }
  }
}

// The host's own conversion is a library call, or flushes denormals.
void round_to_bf16_by_hand(Operation* module) {
  mlir::RewritePatternSet patterns(module->getContext());
  mlir::arith::populateExpandBFloat16Patterns(patterns);
  mlir::walkAndApplyPatterns(module, std::move(patterns));
}

// A thread's stack and the kernel's parameters are the host's own memory.
void check_accesses(llvm::Module& module) {
  llvm::IRBuilder<> b(module.getContext());
  const llvm::FunctionCallee check =
      module.getOrInsertFunction(sim::kAccessImport, b.getPtrTy(), b.getPtrTy(), b.getInt32Ty(),
                                 b.getInt32Ty(), b.getInt32Ty());
  for (llvm::Function& kernel : module) {
    for (llvm::Instruction& access : llvm::instructions(kernel)) {
      llvm::Value* address = llvm::getLoadStorePointerOperand(&access);
      if (address == nullptr ||
          isa<llvm::AllocaInst, llvm::Argument>(llvm::getUnderlyingObject(address, 0))) {
        continue;
      }
      b.SetInsertPoint(&access);
      const uint64_t bytes =
          module.getDataLayout().getTypeStoreSize(llvm::getLoadStoreType(&access));
      access.replaceUsesOfWith(
          address, b.CreateCall(check, {address, b.getInt32(bytes),
                                        b.getInt32(llvm::getLoadStoreAlignment(&access).value()),
                                        b.getInt32(isa<llvm::StoreInst>(access))}));
    }
  }
}

}  // namespace

absl::StatusOr<GeneratedCode> generate_simulated_code(const Machine& host, const Options& options,
                                                      DefineFunctions kernels) {
  CodeGenerator generator(options);
  mlir::registerGPUDialectTranslation(generator.context());
  Operation* module = create_module(generator.context());
  WEFT_RETURN_IF_ERROR(generator.define(module, kernels));
  call_simulator(module);
  round_to_bf16_by_hand(module);
  WEFT_RETURN_IF_ERROR(generator.translate(host));
  WEFT_RETURN_IF_ERROR(
      generator.run_passes("function(scalarize-masked-mem-intrin)", /*for_machine=*/false));
  simulate_instructions(generator.llvm_module());
  check_accesses(generator.llvm_module());
  WEFT_RETURN_IF_ERROR(generator.optimize());
  return generator.emit_object();
}

}  // namespace weft::gpu
