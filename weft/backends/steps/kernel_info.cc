#include "weft/backends/steps/kernel_info.h"

#include <cmath>
#include <map>

#include "llvm/ADT/StringExtras.h"

#include "weft/ir/location.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/ir/weft/transform_ops.h"
#include "weft/passes/analysis/attention.h"
#include "weft/passes/analysis/matmul_operands.h"
#include "weft/passes/analysis/trip_count.h"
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

int64_t bytes_moved(Operation* launch) {
  int64_t bytes = bytes_written_by(launch);
  if (auto fusion = dyn_cast<ir::FusionOp>(launch))
    return bytes + bytes_read(fusion.getBody().front());
  for (Value operand : launch->getOperands()) bytes += byte_size(operand);
  return bytes;
}

// Adds the cycles of the launches in `op` to their lines.
void add_lines(Operation* op, double runs, std::map<std::string, double>& cycles) {
  if (is_launch(op)) {
    cycles[origin_of_launch(op).source()] += runs * cycles_of(op);
    return;
  }
  if (auto lanes = dyn_cast<ir::LanesOp>(op)) return add_lines(lanes.function(), runs, cycles);
  if (isa<WhileOp>(op)) runs *= std::max<int64_t>(noted_trip_count(op).value_or(kGuessedTrips), 1);
  for (mlir::Region& region : op->getRegions()) {
    for (Operation& inner : region.front()) add_lines(&inner, runs, cycles);
  }
}

std::vector<KernelInfo::Line> lines_of(Operation* op) {
  if (is_launch(op)) return {{origin_of_launch(op).source(), 1}};
  constexpr double kWhole = 1000;
  std::map<std::string, double> cycles;
  add_lines(op, 1, cycles);
  double all = 0;
  for (const double each : llvm::make_second_range(cycles)) all += each;
  std::vector<KernelInfo::Line> lines;
  for (const auto& [source, each] : cycles)
    lines.push_back({source, 1 + std::lround(kWhole * each / all)});
  return lines;
}

}  // namespace

bool is_launch(Operation* op) {
  return isa<ir::FusionOp, ir::CopyOp, CustomCallOp, ir::PrintOp, ir::CheckOp, ir::CollectiveOp,
             ir::AwaitOp>(op);
}

int64_t bytes_written_by(Operation* launch) {
  auto fusion = dyn_cast<ir::FusionOp>(launch);
  int64_t bytes = 0;
  if (fusion) {
    for (Value result : ir::returned_by(fusion.getBody())) bytes += bytes_written(result);
  } else {
    for (Value result : launch->getResults()) bytes += byte_size(result);
  }
  return bytes;
}

int64_t own_work_of(Operation* op) {
  const bool is_root = op->hasAttr(kStageAttribute);
  if (cost_of(op) == 0) return is_root ? element_count(op->getResult(0)) : 0;
  if (!is_root || is_elementwise(op)) return cost_of(op) * element_count(op->getResult(0));
  return RootTraits(op, [](Value) { return false; }).work;
}

Operation* main_op_of(Operation* launch) {
  auto fusion = dyn_cast<ir::FusionOp>(launch);
  if (!fusion) return launch;
  Operation* main = nullptr;
  int64_t most = 0;
  for (Operation& op : fusion.getBody().front().without_terminator()) {
    // Of equals, the last is nearest to what the kernel makes.
    if (const int64_t work = own_work_of(&op); work >= most)
      std::tie(main, most) = std::pair(&op, work);
  }
  return main != nullptr ? main : launch;
}

ir::Origin origin_of_launch(Operation* launch) {
  const ir::Origin origin = ir::origin_of(main_op_of(launch)->getLoc());
  return origin.file.empty() ? ir::origin_of(launch->getLoc()) : origin;
}

int64_t cycles_of(Operation* launch) {
  constexpr int64_t kLanes = 16, kBytesInACycle = 32;
  int64_t cycles = 1;
  if (auto fusion = dyn_cast<ir::FusionOp>(launch)) {
    for (Operation& op : fusion.getBody().front().without_terminator())
      cycles += std::max(own_work_of(&op) / kLanes, cost_of(&op));
  }
  return std::max(cycles, bytes_moved(launch) / kBytesInACycle);
}

std::string summary_of(ir::FusionOp fusion, bool is_causal) {
  return main_op_of(fusion)->getName().stripDialect().str() + (is_causal ? "_causal" : "");
}

KernelInfo info_of(Operation* op, std::string name) {
  const ir::Origin origin = ir::origin_of(op->getLoc());
  KernelInfo info{.name = std::move(name), .scope = origin.scope, .backward = origin.is_backward};
  info.bytes = bytes_moved(op);
  info.lines = lines_of(op);
  const Value largest = *llvm::max_element(
      op->getResults(), [](Value a, Value b) { return byte_size(a) < byte_size(b); });
  info.result = ir::array_type_of(largest).to_string();
  return info;
}

KernelInfo kernel_info_of(ir::FusionOp fusion, std::string name, const Options& options) {
  KernelInfo info = info_of(fusion, std::move(name));
  for (Operation& op : fusion.getBody().front().without_terminator()) {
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
