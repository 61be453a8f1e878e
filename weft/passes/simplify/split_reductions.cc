// A large reduction over leading dimensions has too few results to share between threads, and
// cannot join a kernel that works tile by tile. This splits it into one that reduces blocks, and a
// small one over the blocks. The split depends on the shape alone, so any number of threads gives
// the same bits. An argmax is split too, into a maximum and a search for it, and narrow rows are
// joined into wide ones.

#include "weft/passes/analysis/access.h"
#include "weft/passes/analysis/attention.h"
#include "weft/passes/expand/expand.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using mlir::Value;

constexpr int64_t kMinElements = 1 << 16;
constexpr int64_t kMinBlocks = 4;

// Zero if there is no divisor that is worth it.
int64_t largest_divisor(int64_t length, int64_t most, int64_t least = kMinBlocks) {
  for (int64_t blocks = most; blocks >= least; --blocks) {
    if (length % blocks == 0) return blocks;
  }
  return 0;
}

// Partial results are written and read once more, so they must stay small beside the input.
constexpr int64_t kMinBlockLength = 16;

int64_t blocks_for_threads(const ReduceLayout& layout) {
  constexpr int64_t kMaxPartials = 1 << 17;
  if (layout.leading >= kMinBlocks) return 0;
  const int64_t wanted = std::max<int64_t>(16, layout.reduced >> 16);
  return largest_divisor(layout.reduced,
                         std::min({wanted, layout.reduced / kMinBlockLength,
                                   kMaxPartials / (layout.leading * layout.trailing)}));
}

int64_t blocks_for_cores(const ReduceLayout& layout) {
  const int64_t blocks = blocks_for_threads(layout);
  if (!layout.rounds || layout.trailing < kMinAccumulatedColumns ||
      layout.reduced / std::max<int64_t>(blocks, 1) <= kMaxAccumulatedRows) {
    return blocks;
  }
  // Only short blocks accumulate, which reads the columns of a sum in the order of memory.
  const int64_t length = largest_divisor(layout.reduced, kMaxAccumulatedRows, kMinBlockLength);
  return length == 0 ? blocks : layout.reduced / length;
}

// A block of threads shares a row, or some rows of all the columns. Every length gets about as many
// blocks: one that has no such divisor is padded.
int64_t blocks_for_grid(const ReduceLayout& layout, Target::Grid grid) {
  constexpr int64_t kMinRowLength = 4096;
  const int64_t results = layout.leading * layout.trailing;
  if (results >= grid.threads / 2) return 0;
  const int64_t wanted =
      layout.trailing == 1
          ? std::min(grid.blocks / layout.leading, layout.reduced / kMinRowLength)
          : std::min(std::max(grid.blocks / 2 / layout.leading, grid.threads / 2 / results),
                     layout.reduced / kMinBlockLength);
  if (wanted < 2) return 0;
  const int64_t exact =
      largest_divisor(layout.reduced, wanted, std::max<int64_t>(wanted * 5 / 8, 2));
  return exact != 0 ? exact
                    : llvm::divideCeil(layout.reduced, llvm::divideCeil(layout.reduced, wanted));
}

// One block takes all the rows that add to one matrix, so a grid needs many matrices. A
// quarter of it will do, since such blocks are large.
int64_t depth_parts_for_grid(const MatmulLayout& layout, Target::Grid grid) {
  constexpr int64_t kMinDepth = 64;
  if (layout.reads_patches) {
    const int64_t blocks = layout.batch * llvm::divideCeil(layout.m, kGridTileSide) *
                           llvm::divideCeil(layout.n, kGridTileSide);
    return largest_divisor(layout.k, std::min(grid.blocks / 2 / blocks, layout.k / (4 * kMinDepth)),
                           2);
  }
  if (layout.is_large || !layout.accumulates()) return 0;
  return largest_divisor(layout.k, std::min(grid.blocks / 4 / layout.batch, layout.k / kMinDepth),
                         2);
}

// Threads that share a small result would each read all of an operand.
int64_t depth_parts_for_cores(const MatmulLayout& layout) {
  constexpr int64_t kMaxParts = 32, kMinDepth = 2048, kMaxResult = 1 << 15;
  if (!layout.is_large || layout.batch > 1 || layout.m * layout.n > kMaxResult) return 0;
  return largest_divisor(layout.reads_patches ? layout.k / layout.depth_run : layout.k,
                         std::min(kMaxParts, layout.k / kMinDepth), kMinBlocks);
}

void split_depth(stablehlo::DotGeneralOp op, const Target& target) {
  const MatmulLayout layout(op);
  const int64_t parts =
      target.grid ? depth_parts_for_grid(layout, *target.grid) : depth_parts_for_cores(layout);
  if (parts == 0) return;
  ir::Builder b(op);
  const ir::DimsRef batch = shape_of(op).drop_back(2);
  const int64_t rank = batch.size() + 1, depth = layout.k / parts;
  const auto cut = [&](Value x) {
    return b.reshape(x, ir::join(batch, {parts, depth, shape_of(x).back()}));
  };
  const Value left =
      layout.lhs_transposed
          ? cut(op.getLhs())
          : b.move_dim(b.reshape(op.getLhs(), ir::join(batch, {layout.m, parts, depth})), rank,
                       rank - 1);
  const Value partials =
      b.dot_general(left, cut(op.getRhs()), ir::dim_range(0, rank), ir::dim_range(0, rank),
                    {rank + !layout.lhs_transposed}, {rank});
  ir::copy_precision(op, partials);
  mlir::Operation* dot = partials.getDefiningOp();
  dot->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  if (layout.is_large && !dot->hasAttr(kKernelAttribute) && !dot->hasAttr(kLibraryAttribute))
    dot->setAttr(kKernelAttribute, b.getStringAttr(kByPanels));
  op.getResult().replaceAllUsesWith(b.sum(partials, {rank - 1}));
  op.erase();
}

Value identity_for(ir::Builder& b, ir::Combiner combiner, DType dtype) {
  return b.scalar(dtype, combiner == ir::Combiner::kAdd ? -0.0L : ir::identity_of(combiner, dtype));
}

Value pad_end(ir::Builder& b, Value x, int64_t dim, int64_t length, Value padding) {
  ir::Dims high(ir::rank_of(x));
  high[dim] = length - shape_of(x)[dim];
  return b.pad(x, padding, ir::Dims(high.size()), high);
}

// Reduces `partials` along their second dimension in place of `op`.
stablehlo::ReduceOp finish(ir::Builder& b, stablehlo::ReduceOp op, Value partials) {
  const ir::Combiner combiner = *commutative_combiner(op);
  const Value total = b.reduce(
      partials, op.getInitValues(), {1},
      [&](mlir::ValueRange x) -> ir::Values { return {b.combine(combiner, x[0], x[1])}; })[0];
  op.getResult(0).replaceAllUsesWith(b.reshape(total, shape_of(op.getResult(0))));
  op.erase();
  return total.getDefiningOp<stablehlo::ReduceOp>();
}

// Whether a vector that spans several rows of the input is about as quick to load as a row.
bool loads_across_rows(stablehlo::ReduceOp op) {
  constexpr int64_t kMaxRepeats = 3;
  const ReduceLayout layout(op);
  llvm::SetVector<Value> found;
  found.insert(op.getInputs()[0]);
  for (size_t i = 0; i < found.size(); ++i) {
    mlir::Operation* source = found[i].getDefiningOp();
    if (source == nullptr) continue;
    if (auto broadcast = dyn_cast<stablehlo::BroadcastInDimOp>(source)) {
      const bool differs_by_row = element_count(broadcast.getOperand()) >= layout.reduced;
      if (differs_by_row && layout.trailing > kMaxRepeats) return false;
    } else if (is_elementwise(source) || isa<stablehlo::ReshapeOp>(source)) {
      found.insert_range(source->getOperands());
    } else if (is_view(source) ||
               isa<stablehlo::GatherOp, stablehlo::ConcatenateOp, stablehlo::PadOp>(source)) {
      return false;
    }
  }
  return true;
}

// A few columns, such as a point's coordinates, fill no vector. So many rows are taken as one.
void widen_rows(stablehlo::ReduceOp op) {
  constexpr int64_t kRows = 32, kMaxColumns = 15;
  const ReduceLayout layout(op);
  const std::optional<ir::Combiner> combiner = commutative_combiner(op);
  const Value input = op.getInputs()[0];
  if (!combiner || !layout.is_one_block || layout.trailing == 1 || layout.trailing > kMaxColumns ||
      layout.reduced < kRows * kMinBlockLength)
    return;
  // A maximum's steps are so long that even gathering pays.
  if (*combiner == ir::Combiner::kAdd && !loads_across_rows(op)) return;
  ir::Builder b(op);
  const int64_t wide = kRows * layout.trailing;
  const int64_t rows = llvm::divideCeil(layout.reduced, kRows);
  Value flat = b.reshape(input, {layout.leading, layout.reduced * layout.trailing});
  if (layout.reduced % kRows != 0)
    flat = pad_end(b, flat, 1, rows * wide, identity_for(b, *combiner, ir::dtype_of(input)));
  const Value partials = b.reduce(b.reshape(flat, {layout.leading, rows, wide}), {1}, *combiner);
  finish(b, op, b.reshape(partials, {layout.leading, kRows, layout.trailing}));
}

void split(stablehlo::ReduceOp op, const Target& target) {
  ReduceLayout layout(op);
  const std::optional<ir::Combiner> combiner = commutative_combiner(op);
  const Value input = op.getInputs()[0];
  if (!combiner || !layout.is_one_block || element_count(input) < kMinElements) return;
  // A length that has no suitable divisor is padded to one that has, unless vectors would
  // then be gathered.
  if (!target.grid && blocks_for_cores(layout) == 0 &&
      (layout.trailing == 1 || layout.trailing >= kMinAccumulatedColumns))
    layout.reduced = llvm::alignTo(layout.reduced, kMinBlockLength * kMinBlocks);
  const int64_t blocks =
      target.grid ? blocks_for_grid(layout, *target.grid) : blocks_for_cores(layout);
  if (blocks > 0) layout.reduced = llvm::alignTo(layout.reduced, blocks);
  const int64_t length = ReduceLayout(op).reduced;
  if (blocks == 0 || 8 * (layout.reduced - length) > length) return;
  ir::Builder b(op);
  const Value padded =
      layout.reduced == length
          ? input
          : pad_end(b, b.reshape(input, {layout.leading, length, layout.trailing}), 1,
                    layout.reduced, identity_for(b, *combiner, ir::dtype_of(input)));
  const Value partials = b.reduce(
      b.reshape(padded, {layout.leading, blocks, layout.reduced / blocks, layout.trailing}), {2},
      *combiner);
  const stablehlo::ReduceOp total = finish(b, op, partials);
  if (target.grid) split(total, target);
}

// A scatter that combines many narrow updates into a small result becomes a batch of scatters, each
// into a result of its own, and a reduction of those.
void split_updates(stablehlo::ScatterOp op) {
  constexpr int64_t kMaxParts = 8, kMinUpdatesEach = 4;
  const std::optional<ir::Combiner> combiner = ir::combiner_of(op.getUpdateComputation());
  const auto numbers = op.getScatterDimensionNumbers();
  const Value input = op.getInputs()[0], updates = op.getUpdates()[0];
  const DType dtype = ir::dtype_of(input);
  if (!combiner || combiner == ir::Combiner::kReplace || element_count(updates) < kMinElements ||
      (is_float(dtype) && size_of(dtype) < 4) || !numbers.getInputBatchingDims().empty() ||
      numbers.getIndexVectorDim() == 0 || llvm::is_contained(numbers.getUpdateWindowDims(), 0)) {
    return;
  }
  const int64_t count = shape_of(updates)[0];
  const int64_t most = std::min(
      {kMaxParts, count, element_count(updates) / (kMinUpdatesEach * element_count(input))});
  if (most < 2 || byte_size(input) > kCoreCacheBytes / 2) return;
  const int64_t parts = std::bit_floor<uint64_t>(most), length = count / parts;

  ir::Builder b(op);
  const Value identity = identity_for(b, *combiner, dtype);
  const auto cut = [&](Value x) {
    return b.reshape(b.slice_in_dim(x, 0, 0, parts * length),
                     ir::join({parts, length}, shape_of(x).drop_front()));
  };
  const auto shifted = [](ir::DimsRef dims) {
    return llvm::map_to_vector(dims, [](int64_t d) { return d + 1; });
  };
  const Value indices = op.getScatterIndices();
  const Value partials = b.scatter(
      b.broadcast(identity, ir::join(parts, shape_of(input))), cut(indices), cut(updates),
      stablehlo::ScatterDimensionNumbersAttr::get(
          b.getContext(), shifted(numbers.getUpdateWindowDims()),
          shifted(numbers.getInsertedWindowDims()), {0}, {0},
          shifted(numbers.getScatterDimsToOperandDims()), numbers.getIndexVectorDim() + 1),
      *combiner);
  Value total = input;
  for (int64_t part = 0; part < parts; ++part)
    total = b.combine(*combiner, total,
                      b.reshape(b.slice_in_dim(partials, 0, part, part + 1), shape_of(input)));
  const auto rest = [&](Value x) { return b.slice_in_dim(x, 0, parts * length, count); };
  if (parts * length < count)
    total = b.scatter(total, rest(indices), rest(updates), numbers, *combiner);
  op.getResult(0).replaceAllUsesWith(total);
  op.erase();
}

void split_arg_extreme(stablehlo::ReduceOp op) {
  ir::Builder b(op);
  const Expansion results = expand_arg_extreme(b, op);
  if (!results) return;
  op->replaceAllUsesWith(*results);
  op.erase();
}

}  // namespace

mlir::LogicalResult split_reductions(mlir::ModuleOp module, const Options& options,
                                     const Target& target) {
  if (!target.grid && is_enabled(options, "shared-scatter")) module.walk(split_updates);
  module.walk(split_arg_extreme);
  module.walk([&](stablehlo::ReduceOp op) {
    if (!target.grid && !is_in_attention(op)) widen_rows(op);
  });
  module.walk([&](stablehlo::ReduceOp op) {
    if (!is_in_attention(op)) split(op, target);
  });
  module.walk([&](stablehlo::DotGeneralOp op) {
    if (!is_in_attention(op)) split_depth(op, target);
  });
  return mlir::success();
}

}  // namespace weft
