#include "weft/backends/gpu/thread.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include "weft/runtime/gpu/kernel_abi.h"

namespace weft::gpu {

namespace dialect = mlir::gpu;
namespace llvm_ir = mlir::LLVM;
using mlir::Value;

template <typename Op, typename... Args>
Op Thread::create(Args&&... args) const {
  auto builder = mlir::OpBuilder::atBlockEnd(b_.block());
  return Op::create(builder, builder.getUnknownLoc(), std::forward<Args>(args)...);
}

Value Thread::id() const {
  return create<mlir::arith::IndexCastOp>(b_.integer_type(32),
                                          create<dialect::ThreadIdOp>(dialect::Dimension::x));
}

Value Thread::block() const {
  return create<mlir::arith::IndexCastOp>(b_.integer_type(32),
                                          create<dialect::BlockIdOp>(dialect::Dimension::x));
}

Value Thread::slot(Arg number) const {
  const mlir::Type word = b_.integer_type(64);
  return b_.load(b_.advance(slots_, word, number), word);
}

// The code works with generic pointers. LLVM follows them back to these casts.
Value Thread::buffer(Arg slot_number) const {
  const auto global = llvm_ir::LLVMPointerType::get(slots_.getContext(), kGlobalSpace);
  return create<llvm_ir::AddrSpaceCastOp>(b_.pointer_type(),
                                          create<llvm_ir::IntToPtrOp>(global, slot(slot_number)));
}

Value Thread::shared_memory() const {
  const auto shared = llvm_ir::LLVMPointerType::get(slots_.getContext(), kSharedSpace);
  return create<llvm_ir::AddrSpaceCastOp>(
      b_.pointer_type(), create<llvm_ir::AddressOfOp>(shared, kSharedMemorySymbol));
}

void Thread::barrier() const { create<dialect::BarrierOp>(); }

Value Thread::shuffle_xor(Value x, int distance) const {
  if (width_of(x) > 1) {
    Value all = x;
    for (int64_t lane = 0; lane < width_of(x); ++lane) {
      all = create<llvm_ir::InsertElementOp>(all, shuffle_xor(b_.shuffle(x, x, lane), distance),
                                             b_.index(lane));
    }
    return all;
  }
  const mlir::Type word = b_.integer_type(32);
  const Value bits = b_.bitcast(x, b_.integer_type(x.getType().getIntOrFloatBitWidth()));
  const auto exchange = [&](Value part) {
    const Value other = create<dialect::ShuffleOp>(
                            b_.convert(part, word, Sign::is_unsigned), b_.constant(word, distance),
                            b_.constant(word, kWarpSize), dialect::ShuffleMode::XOR)
                            .getShuffleResult();
    return b_.convert(other, bits.getType(), Sign::is_unsigned);
  };
  Value result = exchange(bits);
  if (bits.getType().isInteger(64)) {
    const Value high = exchange(b_.shift_right(bits, 32, Sign::is_unsigned));
    result = b_.bit_or(result, b_.shift_left(high, 32));
  }
  return b_.bitcast(result, x.getType());
}

mlir::Operation* create_module(mlir::MLIRContext& context) {
  context.loadDialect<dialect::GPUDialect>();
  mlir::OpBuilder builder(&context);
  auto module = dialect::GPUModuleOp::create(builder, builder.getUnknownLoc(), "kernels");
  builder.setInsertionPointToStart(module.getBody());
  llvm_ir::GlobalOp::create(builder, builder.getUnknownLoc(),
                            llvm_ir::LLVMArrayType::get(builder.getI8Type(), 0),
                            /*isConstant=*/false, llvm_ir::Linkage::External, kSharedMemorySymbol,
                            /*value=*/mlir::Attribute(), kBufferAlignment, kSharedSpace);
  return module;
}

void define_kernel(CodeBuilder& b, llvm::StringRef name, int64_t slots, int64_t threads,
                   llvm::function_ref<void(const Thread&)> body) {
  b.define_function(name, b.pointer_type(), {}, [&](mlir::ValueRange arguments) {
    auto kernel = cast<llvm_ir::LLVMFuncOp>(b.block()->getParentOp());
    mlir::Builder attributes(kernel);
    kernel->setAttr("nvvm.kernel", attributes.getUnitAttr());
    kernel->setAttr("nvvm.maxntid", attributes.getDenseI32ArrayAttr(threads));
    // Otherwise ptxas spills a few registers to fit one more block on a multiprocessor.
    kernel->setAttr("nvvm.minctasm", attributes.getI32IntegerAttr(1));
    kernel.setArgAttr(0, "llvm.byval",
                      mlir::TypeAttr::get(llvm_ir::LLVMArrayType::get(b.integer_type(64), slots)));
    kernel.setArgAttr(0, "llvm.align", attributes.getI64IntegerAttr(sizeof(uint64_t)));
    // Without this, a slot chosen at run time would have each thread copy them all.
    kernel.setArgAttr(0, "nvvm.grid_constant", attributes.getUnitAttr());
    body(Thread(b, arguments[0]));
    return Value();
  });
}

}  // namespace weft::gpu
