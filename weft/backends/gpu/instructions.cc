#include "weft/backends/gpu/instructions.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

#include "weft/backends/gpu/thread.h"

namespace weft::gpu {
namespace {

namespace llvm_ir = mlir::LLVM;
using mlir::Value;

mlir::ImplicitLocOpBuilder at_end(CodeBuilder& b) {
  return mlir::ImplicitLocOpBuilder::atBlockEnd(
      mlir::UnknownLoc::get(b.pointer_type().getContext()), b.block());
}

Value in_space(CodeBuilder& b, Value pointer, unsigned space) {
  auto builder = at_end(b);
  return llvm_ir::AddrSpaceCastOp::create(
      builder, llvm_ir::LLVMPointerType::get(pointer.getContext(), space), pointer);
}

void call_for_effect(CodeBuilder& b, const char* name, mlir::ValueRange arguments) {
  auto builder = at_end(b);
  llvm_ir::CallIntrinsicOp::create(builder, builder.getStringAttr(name), arguments);
}

Values call_for_four(CodeBuilder& b, const char* name, mlir::ValueRange arguments,
                     mlir::Type type) {
  const Value all =
      b.intrinsic(name, arguments,
                  llvm_ir::LLVMStructType::getLiteral(type.getContext(), {type, type, type, type}));
  auto builder = at_end(b);
  return llvm::map_to_vector(llvm::seq<int64_t>(4), [&](int64_t i) -> Value {
    return llvm_ir::ExtractValueOp::create(builder, all, i);
  });
}

}  // namespace

Values mma(CodeBuilder& b, MmaForm form, mlir::ValueRange a, mlir::ValueRange right,
           mlir::ValueRange c) {
  Values arguments(a);
  llvm::append_range(arguments, right);
  if (form == MmaForm::f16) {
    for (Value& word : arguments) word = b.reinterpret(word, b.half_type());
  }
  llvm::append_range(arguments, c);
  return call_for_four(b, kMmaIntrinsics[static_cast<int>(form)], arguments, b.float_type(32));
}

Values load_matrices(CodeBuilder& b, Value row, bool transposes) {
  return call_for_four(b, kLoadMatricesIntrinsics[transposes], in_space(b, row, kSharedSpace),
                       b.integer_type(32));
}

void copy_async(CodeBuilder& b, Value to, Value from, Value is_real) {
  const Value all = b.constant(b.integer_type(32), kBufferAlignment);
  call_for_effect(b, kCopyAsyncIntrinsic,
                  {in_space(b, to, kSharedSpace), in_space(b, from, kGlobalSpace),
                   is_real ? b.select(is_real, all, 0) : all});
}

void await_copies(CodeBuilder& b) { call_for_effect(b, kAwaitCopiesIntrinsic, {}); }

Value fast_exp2(CodeBuilder& b, Value x) { return b.intrinsic(kExp2Intrinsic, x, x.getType()); }

Value to_tf32(CodeBuilder& b, Value x) {
  return b.intrinsic(kToTf32Intrinsic, x, b.integer_type(32));
}

}  // namespace weft::gpu
