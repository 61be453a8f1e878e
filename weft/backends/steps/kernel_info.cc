#include "weft/backends/steps/kernel_info.h"

#include "llvm/ADT/StringExtras.h"

#include "weft/ir/location.h"
#include "weft/passes/analysis/attention.h"
#include "weft/passes/analysis/matmul_operands.h"
#include "weft/passes/transforms/round_matmuls.h"
#include "weft/runtime/client/client.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;
using namespace stablehlo;

// An op that only picks from a tensor, or updates it in place, leaves the rest untouched.
int64_t bytes_read(mlir::Block& body) {
  llvm::DenseMap<Value, int64_t> needed;
  const auto elements_of = [&](Value x) { return std::min(needed.lookup(x), element_count(x)); };
  for (Operation& op : llvm::reverse(body.without_terminator())) {
    const Value result = op.getResult(0);
    const int64_t count = op.hasAttr(kStageAttribute) ? element_count(result) : elements_of(result);
    const bool picks = is_elementwise(&op) || is_view(&op) || isa<GatherOp, PadOp>(op);
    for_each_input(
        &op, [&](Value input, Access) { needed[input] += picks ? count : element_count(input); });
  }
  int64_t bytes = 0;
  for (Value operand : body.getArguments())
    bytes += elements_of(operand) * size_of(ir::dtype_of(operand));
  return bytes;
}

int64_t bytes_written(Value result) {
  Operation* op = result.getDefiningOp();
  if (isa_and_present<DynamicUpdateSliceOp>(op)) return byte_size(op->getOperand(1));
  if (isa_and_present<ScatterOp>(op)) return byte_size(op->getOperands().back());
  return byte_size(result);
}

std::string describe_matmul(DotGeneralOp dot, const Options& options) {
  const DType dtype =
      holds_bf16(dot.getLhs()) && holds_bf16(dot.getRhs()) ? bf16 : ir::dtype_of(dot.getLhs());
  std::string text = absl::StrCat(
      dot->hasAttr(kLibraryAttribute) && !is_gpu_runtime(options.runtime) ? "oneDNN" : "generated",
      " ", std::string(name_of(dtype)));
  const std::string precision(matmul_precision_of(dot, options));
  if (dtype == f32 && precision != "highest") {
    absl::StrAppend(&text, ", operands rounded to ", precision);
  }
  return text;
}

}  // namespace

std::string summary_of(ir::FusionOp fusion, bool is_causal) {
  constexpr size_t kMaxNames = 3;
  llvm::SmallSetVector<llvm::StringRef, kMaxNames> names;
  llvm::StringRef last_root;
  for (Operation& op : fusion.getBody().front()) {
    const bool is_root = op.hasAttr(kStageAttribute);
    if (is_root) last_root = op.getName().stripDialect();
    const bool is_telling = cost_of(&op) > 1 || (is_root && !is_elementwise(&op));
    if (is_telling && names.size() < kMaxNames) names.insert(op.getName().stripDialect());
  }
  if (is_causal) names.insert("causal");
  return names.empty() ? last_root.str() : llvm::join(names, "_");
}

KernelInfo info_of(Operation* op, std::string name) {
  const ir::Origin origin = ir::origin_of(op->getLoc());
  KernelInfo info{.name = std::move(name), .scope = origin.scope, .backward = origin.is_backward};
  Value largest = op->getResult(0);
  for (Value result : op->getResults()) {
    info.bytes += byte_size(result);
    if (byte_size(result) > byte_size(largest)) largest = result;
  }
  for (Value operand : op->getOperands()) info.bytes += byte_size(operand);
  info.result = ir::array_type_of(largest).to_string();
  return info;
}

KernelInfo kernel_info_of(ir::FusionOp fusion, std::string name, const Options& options) {
  KernelInfo info = info_of(fusion, std::move(name));
  mlir::Block& body = fusion.getBody().front();
  info.flops = 0;
  info.bytes = bytes_read(body);
  for (Value result : body.getTerminator()->getOperands()) info.bytes += bytes_written(result);
  for (Operation& op : body.without_terminator()) {
    const Value result = op.getResult(0);
    if (auto dot = dyn_cast<DotGeneralOp>(op)) {
      info.flops += 2 * element_count(result) * MatmulLayout(dot).k;
      info.matmul = describe_matmul(dot, options);
    } else if (is_attention(&op)) {
      const int64_t per_product = op.hasAttr("diagonal") ? 1 : 2;  // Half of it is skipped.
      op.walk([&](DotGeneralOp inner) {
        info.flops += per_product * element_count(inner) * MatmulLayout(inner).k;
      });
    } else if (is_float(ir::array_type_of(result).dtype)) {
      if (isa<ReduceOp>(op)) info.flops += element_count(op.getOperand(0));
      if (is_elementwise(&op) && !isa<SelectOp, ConvertOp>(op)) info.flops += element_count(result);
    }
  }
  return info;
}

}  // namespace weft
