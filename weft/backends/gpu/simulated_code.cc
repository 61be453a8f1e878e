// Turns a gpu.module into host code. Each op of the gpu dialect becomes a call to the simulator,
// and so does the address of each access to global or shared memory.

#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"

#include "weft/backends/gpu/device_code.h"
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
  WEFT_RETURN_IF_ERROR(generator.translate(host));
  WEFT_RETURN_IF_ERROR(
      generator.run_passes("function(scalarize-masked-mem-intrin)", /*for_machine=*/false));
  check_accesses(generator.llvm_module());
  WEFT_RETURN_IF_ERROR(generator.optimize());
  return generator.emit_object();
}

}  // namespace weft::gpu
