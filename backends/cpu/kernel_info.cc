#include "weft/backends/cpu/kernel_info.h"

#include "weft/passes/access.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;
using namespace stablehlo;

// An op that only picks from a tensor, or updates it in place, leaves the rest untouched.
int64_t bytes_read(Value tensor) {
  int64_t bytes = 0;
  for (mlir::OpOperand& use : tensor.getUses()) {
    Operation* user = use.getOwner();
    if (isa<ReshapeOp>(user)) {
      bytes += bytes_read(user->getResult(0));
    } else if (isa<SliceOp, DynamicSliceOp, GatherOp>(user) && use.getOperandNumber() == 0) {
      bytes += byte_size(user->getResult(0));
    } else if (!llvm::is_contained(destinations_of(user), tensor)) {
      return byte_size(tensor);
    }
  }
  return std::min(bytes, byte_size(tensor));
}

int64_t bytes_written(Value result) {
  Operation* op = result.getDefiningOp();
  if (isa_and_present<DynamicUpdateSliceOp>(op)) return byte_size(op->getOperand(1));
  if (isa_and_present<ScatterOp>(op)) return byte_size(op->getOperands().back());
  return byte_size(result);
}

std::string describe_matmul(DotGeneralOp dot, const Options& options) {
  const DType dtype = ir::array_type_of(dot->getOperand(0)).dtype;
  std::string text =
      absl::StrCat(dot->hasAttr(kLibraryAttribute) && dtype == f32 ? "oneDNN" : "generated", " ",
                   std::string(name_of(dtype)));
  if (dtype == f32 && options.matmul_precision != "highest") {
    absl::StrAppend(&text, ", operands rounded to ", options.matmul_precision);
  }
  return text;
}

}  // namespace

void count_work(const KernelPlan& plan, KernelInfo& info) {
  mlir::Block& body = plan.fusion->getRegion(0).front();
  info.flops = info.bytes = 0;
  for (Value operand : body.getArguments()) info.bytes += bytes_read(operand);
  for (Value result : body.getTerminator()->getOperands()) info.bytes += bytes_written(result);
  for (Operation& op : body.without_terminator()) {
    const Value result = op.getResult(0);
    if (auto dot = dyn_cast<DotGeneralOp>(op)) {
      info.flops += 2 * element_count(result) * MatmulLayout(dot).k;
      info.matmul = describe_matmul(dot, plan.options);
    } else if (is_float(ir::array_type_of(result).dtype)) {
      if (isa<ReduceOp>(op)) info.flops += element_count(op.getOperand(0));
      if (is_elementwise(&op) && !isa<SelectOp, ConvertOp>(op)) info.flops += element_count(result);
    }
  }
}

}  // namespace weft
