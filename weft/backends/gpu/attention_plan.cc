#include "weft/backends/gpu/attention_plan.h"

#include "weft/passes/analysis/cost.h"
#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/analysis/index_ops.h"
#include "weft/passes/analysis/matmul_operands.h"
#include "weft/passes/analysis/views.h"
#include "weft/runtime/base/optimizations.h"

namespace weft::gpu {
namespace {

using mlir::Operation;
using mlir::Value;

// A word for each warp, at the start of shared memory.
constexpr int64_t kVoteBytes = 16;
constexpr int64_t kScanThreads = 128;

Values matrices_of(Operation* op) {
  Values all(op->getOperands());
  for (const AttentionBody::Product& product : AttentionBody(op).products)
    all.push_back(product.other);
  return all;
}

// Each product spells its own views of the queries and the keys.
bool are_equal(Matrices x, Matrices y) {
  if (x.rows() != y.rows() || x.columns() != y.columns()) return false;
  IndexSpace space;
  const Index at = space.add_variables(ir::Dims{shape_of(x.tensor)[0], x.rows(), x.columns()});
  const auto source_of = [&](Matrices some) {
    Value value = some.tensor;
    Index index = some.is_transposed ? Index{at[0], at[2], at[1]} : at;
    for (Operation* op; (op = value.getDefiningOp()) && !isa<stablehlo::DynamicSliceOp>(op) &&
                        (is_view(op) || is_widening(op));
         value = op->getOperand(0)) {
      if (is_view(op)) index = operand_index(space, op, index);
    }
    return std::pair(value, space.linearize(index, shape_of(value)));
  };
  return source_of(x) == source_of(y);
}

size_t find_or_add(llvm::SmallVector<Matrices>& list, Matrices x) {
  const size_t place = llvm::find_if(list, std::bind_front(are_equal, x)) - list.begin();
  if (place == list.size()) list.push_back(x);
  return place;
}

TileFormat choose_format(Operation* op, const AttentionBody& body) {
  const TileFormat format = TileFormat::of(matrices_of(op), /*is_rounded=*/true);
  // Two parts in f16 would lack the range of one factor in f32.
  const auto is_f16 = [](const auto& product) { return narrow_dtype(product.factor) == f16; };
  return format.dtype != f16 || llvm::all_of(body.products, is_f16) ? format : TileFormat::tf32();
}

int64_t stored_bytes(Matrices x, TileFormat format) {
  return element_count(x.tensor) * size_of(format.dtype);
}

}  // namespace

bool suits_tensor_cores(Operation* op) {
  constexpr int64_t kMaxWidth = 128, kMaxLength = 1 << 24;
  if (!is_attention(op) || is_in_lanes(op)) return false;
  const AttentionBody body(op);
  const auto over_keys =
      llvm::count_if(body.products, std::mem_fn(&AttentionBody::Product::is_over_keys));
  const auto is_narrow = [](Value x) { return shape_of(x).back() <= kMaxWidth; };
  // More or wider sums would not fit in the registers.
  return std::min(body.queries, body.keys) >= kWarpRows &&
         std::max(body.queries, body.keys) <= kMaxLength && over_keys <= 1 &&
         body.products.size() - over_keys <= 2 && is_narrow(op->getOperand(0)) &&
         is_narrow(op->getOperand(2)) && llvm::all_of(op->getResults(), is_narrow) &&
         llvm::all_of(matrices_of(op), fits_tensor_cores);
}

AttentionPlan::AttentionPlan(Operation* op, const Options& options)
    : op(op), body(op), format(choose_format(op, body)), of_queries{false}, of_keys{true} {
  const auto pair = [&](Matrices queries, Matrices keys) {
    of_queries.kept.push_back(queries);
    of_queries.partners.push_back(find_or_add(of_queries.passing, keys));
    of_keys.kept.push_back(keys);
    of_keys.partners.push_back(find_or_add(of_keys.passing, queries));
  };
  pair({op->getOperand(0)}, {op->getOperand(1), /*is_transposed=*/true});
  if (body.gradient) {
    pair({op->getOperand(3)}, {op->getOperand(2)});
    scanned = {{op->getOperand(2)}, {op->getOperand(3)}};
  }
  skips = is_enabled(options, "causal") && !body.gates().empty();
  int64_t widest = shape_of(op->getOperand(0)).back();
  for (auto [product, result] : llvm::zip(body.products, op->getResults())) {
    Side& side = product.is_over_keys ? of_queries : of_keys;
    const bool may_round = format.form == MmaForm::tf32
                               ? fits_tensor_cores(product.factor)
                               : narrow_dtype(product.factor) == format.dtype;
    side.products.push_back(
        {result, product.factor, find_or_add(side.passing, {product.other}), may_round});
    find_or_add(scanned, {product.other});
    skips &= !body.reads_scores(product.factor);  // It would take the scores to tell.
    widest = std::max(widest, shape_of(result).back());
  }

  // A thread has 255 registers for its sums, its scores and their cotangents.
  if (body.gradient) passing_rows = widest > 64 ? 16 : 32;
  if (!body.gradient && widest > 64) passing_rows = 32;
  const auto shared_bytes = [&] {
    return std::max(kernel(of_queries).launch.block_bytes,
                    body.gradient ? kernel(of_keys).launch.block_bytes : 0);
  };
  while (kept_rows > kWarpRows && (shared_bytes() > shared_memory_limit(options) ||
                                   kernel(of_queries).launch.blocks < kMultiprocessors)) {
    kept_rows /= 2;
    passing_rows = std::min(passing_rows, kept_rows);
  }
  parts = std::min<int64_t>({kWarpSize, llvm::divideCeilSigned(2 * kMultiprocessors, body.batch),
                             llvm::divideCeilSigned(body.keys, kWarpRows)});
}

int64_t AttentionPlan::kept_offset(const Side& side, size_t i) const {
  int64_t offset = kVoteBytes;
  for (const Matrices& x : llvm::ArrayRef(side.kept).take_front(i))
    offset += kept_rows * format.pitch(x.columns());
  return offset;
}

int64_t AttentionPlan::passing_offset(const Side& side, size_t i, int buffer) const {
  int64_t offset = kept_offset(side, side.kept.size());
  for (auto [j, x] : llvm::enumerate(side.passing))
    offset += (j < i ? 2 : j == i ? buffer : 0) * passing_rows * format.pitch(x.columns());
  return offset;
}

TiledKernel AttentionPlan::kernel(const Side& side) const {
  // Of a softmax, or of its gradient, for each score.
  constexpr int64_t kSoftmaxOperations = 8;
  const int64_t sweeps = body.gradient && !side.keeps_keys ? 1 + !side.products.empty() : 1;
  int64_t scores = body.batch * body.queries * body.keys;
  if (skips && op->hasAttr("diagonal") && body.queries == body.keys)
    scores = std::min(scores, body.batch * body.queries * (body.keys + kept_rows) / 2);
  int64_t depth = 0, bytes = 0, operations = kSoftmaxOperations;
  for (const Matrices& x : side.kept) {
    depth += sweeps * format.padded(x.columns());
    bytes += stored_bytes(x, format);
  }
  for (const Matrices& x : side.passing) bytes += stored_bytes(x, format);
  for (const Product& product : side.products) {
    depth += (product.may_round ? 1 : 2) * format.padded(shape_of(product.result).back());
    bytes += byte_size(product.result);
  }
  for (Operation& inner : op->getRegion(0).front())
    operations += is_elementwise(&inner) && !isa<stablehlo::ExpOp, stablehlo::DivOp>(inner)
                      ? cost_of(&inner)
                      : 0;
  return {.name = !body.gradient    ? "attention"
                  : side.keeps_keys ? "attention_keys"
                                    : "attention_queries",
          .launch = {body.batch * blocks_per_matrix(side), kept_rows / kWarpRows * kWarpSize,
                     passing_offset(side, side.passing.size(), 0)},
          .format = format,
          .matmul_flops = 2 * scores * depth,
          .other_operations = sweeps * scores * operations,
          .bytes = bytes};
}

TiledKernel AttentionPlan::scan_kernel() const {
  TiledKernel kernel{"attention_scan", {body.batch * parts, kScanThreads, kVoteBytes}, format};
  for (const Matrices& x : scanned) {
    kernel.bytes += stored_bytes(x, format);
    kernel.other_operations += 2 * element_count(x.tensor);
  }
  return kernel;
}

}  // namespace weft::gpu
