// Puts all computation into weft.fusion ops, each of which becomes one kernel. What remains beside
// them is control flow, stored constants, and reshapes that rename a buffer. Assumes `lower-dots`
// and `simplify` have run. With --nofusion, each op gets a kernel of its own.

#include <deque>

#include "mlir/IR/IRMapping.h"
#include "mlir/Transforms/RegionUtils.h"

#include "weft/passes/analysis/attention.h"
#include "weft/passes/analysis/cost.h"
#include "weft/passes/analysis/matmul_operands.h"
#include "weft/passes/fusion/kernel_graph.h"
#include "weft/passes/fusion/library_matmul.h"
#include "weft/passes/fusion/recompute.h"
#include "weft/passes/fusion/stages.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Block;
using mlir::Operation;
using mlir::Value;

// A kernel computes every piece of a concatenation at every position, which suits only a few.
void write_pieces_in_turn(ConcatenateOp op) {
  constexpr int kMaxSelectedPieces = 4, kMaxUnrolledElements = 16;
  if (op->getNumOperands() <= kMaxSelectedPieces || element_count(op) <= kMaxUnrolledElements)
    return;
  ir::Builder b(op);
  Value whole = b.empty(op.getType());
  ir::Values starts(ir::rank_of(op), b.scalar(i64, 0));
  int64_t offset = 0;
  for (Value piece : op.getInputs()) {
    starts[op.getDimension()] = b.scalar(i64, offset);
    whole = b.dynamic_update_slice(whole, piece, starts);
    offset += shape_of(piece)[op.getDimension()];
  }
  op.getResult().replaceAllUsesWith(whole);
  op.erase();
}

// A small matmul reads its right operand in place, strip by strip, once for every few rows. If
// there are many rows, and the operand is beyond the first-level cache, it pays to lay the strips
// out first.
void pack_right_operand(DotGeneralOp op) {
  constexpr int64_t kStrip = 64, kMinRows = 128, kMinBytes = 32 << 10;
  const MatmulLayout layout(op);
  if (layout.is_large || layout.accumulates() || layout.m < kMinRows || layout.n % kStrip != 0 ||
      byte_size(op.getRhs()) / layout.batch < kMinBytes) {
    return;
  }
  ir::Builder b(op);
  const ir::Dims order = {0, 2, 1, 3};
  const Value packed = b.transpose(
      b.reshape(op.getRhs(), {layout.batch, layout.k, layout.n / kStrip, kStrip}), order);
  packed.getDefiningOp()->setAttr(kPackedAttribute, b.getUnitAttr());
  op->setOperand(1, b.reshape(b.transpose(packed, order), shape_of(op.getRhs())));
}

// Gives oneDNN's narrow matmul conversions of its own, after all the views.
void widen_last(DotGeneralOp op) {
  ir::Builder b(op);
  for (mlir::OpOperand& use : op->getOpOperands())
    use.set(b.convert(before_widening(b, use.get()), ir::dtype_of(op)));
}

// Takes back the views and widenings that were hoisted out of a loop. Outside it they would be
// stored, and a matmul's kernel was chosen for what lies under them.
void sink_operand(mlir::OpOperand& use) {
  Operation *user = use.getOwner(), *source = use.get().getDefiningOp();
  if (source == nullptr || (!is_view(source) && !is_widened(use.get()))) return;
  if (source->getBlock() != user->getBlock()) {
    source = mlir::OpBuilder(user).clone(*source);
    use.set(source->getResult(0));
  }
  for (mlir::OpOperand& input : source->getOpOperands()) {
    if (input.get() == main_input(source)) return sink_operand(input);
  }
}

// Inner products read both operands along the depth. One that does not lie so is the small one.
void lay_along_depth(DotGeneralOp op) {
  for (mlir::OpOperand& use : op->getOpOperands()) {
    const bool has_depth_first = use.getOperandNumber() == 1 || MatmulLayout(op).lhs_transposed;
    if (!has_depth_first) continue;
    const Run run = run_along(use.get(), ir::rank_of(op) - 2);
    if (run.stride == 1 && run.length >= MatmulLayout(op).depth_run) {
      sink_operand(use);
      continue;
    }
    ir::Builder b(op);
    const Value packed = b.transpose_matrices(use.get());
    packed.getDefiningOp()->setAttr(kPackedAttribute, b.getUnitAttr());
    use.set(b.transpose_matrices(packed));
  }
}

// A few comparisons of positions, as a causal mask is.
bool is_pattern(Value x, int depth = 0) {
  constexpr int kMaxDepth = 6;
  Operation* op = x.getDefiningOp();
  if (op == nullptr || depth > kMaxDepth || is_float(ir::dtype_of(x))) return false;
  return splat_of(x) || ((isa<BroadcastInDimOp, IotaOp, ReshapeOp>(op) ||
                          (is_elementwise(op) && cost_of(op) == 1)) &&
                         llvm::all_of(op->getOperands(), [&](Value operand) {
                           return is_pattern(operand, depth + 1);
                         }));
}

// Gives `use` its own copy of a value that takes no work to make, if that helps: a view from
// outside a loop can then be inlined within it, and no two buffers that get overwritten start as
// one.
void localize(mlir::OpOperand& use, Operation* user) {
  Operation* source = use.get().getDefiningOp();
  if (source == nullptr || user->isAncestor(source)) return;
  const bool is_made_from_nothing = isa<IotaOp, ir::EmptyOp>(source) || splat_of(use.get());
  const bool is_outside = source->getBlock() != user->getBlock();
  const bool takes_buffer =
      !is_fusible(user) || use.getOperandNumber() < destinations_of(user).size();
  const bool is_free =
      isa<BroadcastInDimOp, ReshapeOp>(source) || (is_fusible(user) && is_pattern(use.get()));
  if (is_made_from_nothing ? !is_outside && !takes_buffer : !is_outside || !is_free) {
    return;
  }
  Operation* copy = mlir::OpBuilder(user).clone(*source);
  use.set(copy->getResult(0));
  for (mlir::OpOperand& inner : copy->getOpOperands()) localize(inner, copy);
}

// An update in place goes after as many readers of its buffer as possible.
void delay_updates(Block& block) {
  const auto updates = llvm::filter_to_vector(
      llvm::make_pointer_range(block), [](Operation* op) { return !destinations_of(op).empty(); });
  for (Operation* update : llvm::reverse(updates)) {
    Operation* first = block.getTerminator();
    for (Operation* user : update->getUsers()) {
      user = block.findAncestorOpInBlock(*user);
      if (user->isBeforeInBlock(first)) first = user;
    }
    update->moveBefore(first);
  }
}

void prepare(Block& block, const Target& target) {
  for (Operation& op : llvm::make_early_inc_range(block)) {
    if (auto concatenate = dyn_cast<ConcatenateOp>(op)) {
      write_pieces_in_turn(concatenate);
    } else if (auto dot = dyn_cast<DotGeneralOp>(op)) {
      for (mlir::OpOperand& use : dot->getOpOperands()) {
        if (!target.grid && dot->hasAttr(kKernelAttribute) && is_widened(use.get()))
          sink_operand(use);
      }
      if (MatmulLayout(dot).takes_inner_products) lay_along_depth(dot);
      if (!target.matmuls.use_library && dot->hasAttr(kLibraryAttribute) &&
          target.matmuls.narrow_in_library && has_library_narrows(dot))
        widen_last(dot);
      if (target.matmuls.pack_operands) pack_right_operand(dot);
      if (target.matmuls.use_library && dot->hasAttr(kLibraryAttribute)) prepare_for_library(dot);
    } else if (isa<OptimizationBarrierOp>(op)) {  // It has kept its values apart through CSE.
      op.replaceAllUsesWith(op.getOperands());
      op.erase();
    } else if (isa<ConstantOp>(op) && element_count(op.getResult(0)) == 0) {
      op.getResult(0).replaceAllUsesWith(ir::Builder(&op).empty(op.getResult(0).getType()));
    }
  }
  for (Operation& op : block) {
    for (mlir::OpOperand& use : op.getOpOperands()) localize(use, &op);
    if (is_control_flow(&op)) continue;
    mlir::visitUsedValuesDefinedAbove(op.getRegions(),
                                      [&](mlir::OpOperand* use) { localize(*use, &op); });
  }
}

// Copies one cluster of roots, and all that they inline, into the body of a fusion.
class Outliner {
 public:
  Outliner(const FusionRoots& roots, const Cluster& cluster) : roots_(roots), cluster_(cluster) {
    builder_.setInsertionPointToEnd(body_);
    // A large matmul comes first, whatever its epilogue computes without it.
    auto ordered = cluster.ops;
    const auto is_inlined = [&](Value value) { return roots.is_inlined(value); };
    const auto alone = llvm::find_if(
        ordered, [&](Operation* op) { return RootTraits(op, is_inlined).stands_alone(); });
    if (alone != ordered.end()) std::rotate(ordered.begin(), alone, alone + 1);
    for (Operation* root : ordered) {
      const int stage = choose_stage(root);
      copy(root)->setAttr(kStageAttribute, builder_.getI64IntegerAttr(stage));
    }
  }

  llvm::ArrayRef<Value> operands() const { return operands_; }

  // Appends the fusion to the block, and notes which of its results stand for which values.
  void finish(const llvm::DenseSet<Value>& read_elsewhere, mlir::IRMapping& replacements) {
    ir::Values results;
    for (Operation* root : cluster_.ops) {
      const bool keeps_all = isa<ScatterOp, SortOp>(root) || is_solver(root) ||
                             is_attention(root) || stages_[stage_of_[root]].groups > 0;
      for (Value result : root->getResults()) {
        const bool is_accumulated_here = keeps_all && read_here_.contains(result);
        if (read_elsewhere.contains(result) || (keeps_all && !is_accumulated_here))
          results.push_back(result);
      }
    }
    const mlir::Location location = main_root()->getLoc();
    ReturnOp::create(builder_, location, llvm::map_to_vector(results, [&](Value value) {
                       return mapping_.lookup(value);
                     }));
    builder_.setInsertionPoint(roots_.block->getTerminator());
    auto fusion = ir::FusionOp::create(builder_, location, mlir::ValueRange(results).getTypes(),
                                       operands_, cluster_.tiles);
    fusion.getBody().push_back(body_);
    if (!cluster_.apart.empty()) fusion->setAttr(kApartAttribute, reasons_apart());
    replacements.map(results, fusion.getResults());
  }

 private:
  mlir::ArrayAttr reasons_apart() {
    return builder_.getStrArrayAttr(llvm::map_to_vector(operands_, [&](Value operand) {
      return llvm::StringRef(cluster_.apart.lookup_or(strip_reshapes(operand).getDefiningOp(), ""));
    }));
  }

  // The one that does the most work speaks for the kernel in dumps and profiles.
  Operation* main_root() const {
    return llvm::max_element(stages_,
                             [](const Stage& a, const Stage& b) { return a.work < b.work; })
        ->roots[0];
  }

  // The earliest loop of the right size, so that inputs are read once and few values are stored.
  int choose_stage(Operation* root) {
    const auto is_inlined = [&](Value value) { return roots_.is_inlined(value); };
    const RootTraits traits(root, is_inlined);
    size_t stage = 0;
    for_each_leaf(root, is_inlined, [&](Value leaf, Access access) {
      if (const auto source = stage_of_.find(leaf.getDefiningOp()); source != stage_of_.end()) {
        stage = std::max<size_t>(stage, source->second + !access.identity);
        read_here_.insert(leaf);
      }
    });
    const auto fits = [&](const Stage& other) {
      return traits.kind == StageKind::loop && other.kind == traits.kind &&
             other.extent == traits.extent;
    };
    while (stage < stages_.size() && !fits(stages_[stage])) ++stage;
    if (stage == stages_.size()) stages_.push_back({traits.kind, traits.extent, traits.groups});
    stages_[stage].roots.push_back(root);
    stages_[stage].work += traits.work;
    return stage_of_[root] = stage;
  }

  Value add_operand(Value value) {
    operands_.push_back(value);
    return body_->addArgument(value.getType(), builder_.getUnknownLoc());
  }

  Operation* copy(Operation* op) {
    for_each_input(op, [&](Value input, Access) {
      if (mapping_.contains(input)) return;
      if (roots_.is_inlined(input)) {
        copy(input.getDefiningOp());
      } else {
        mapping_.map(input, add_operand(input));
      }
    });
    Operation* inside = builder_.clone(*op, mapping_);
    // A destination is an operand of its own, even if the kernel also reads that value.
    for (auto [i, destination] : llvm::enumerate(destinations_of(op))) {
      inside->setOperand(i, add_operand(destination));
    }
    return inside;
  }

  const FusionRoots& roots_;
  const Cluster& cluster_;
  mlir::OpBuilder builder_{cluster_.ops[0]->getContext()};
  Block* body_ = new Block;  // Until the fusion takes it.
  mlir::IRMapping mapping_;
  ir::Values operands_;
  std::vector<Stage> stages_;
  llvm::DenseMap<Operation*, int> stage_of_;
  llvm::DenseSet<Value> read_here_;
};

void fuse_block(Block& block, const Options& options, const Target& target) {
  if (options.fusion && is_enabled(options, "tiles") && is_enabled(options, "recompute"))
    recompute_wide_products(block);
  prepare(block, target);
  for (Operation& op : block) {
    if (!is_control_flow(&op)) continue;
    for (mlir::Region& region : op.getRegions()) fuse_block(region.front(), options, target);
  }
  erase_dead_ops(block);
  delay_updates(block);

  const FusionRoots roots(block, options, target);
  const std::vector<Cluster> clusters = cluster_roots(roots, options, target);
  std::deque<Outliner> kernels;
  llvm::DenseSet<Value> read_elsewhere(llvm::from_range, block.getTerminator()->getOperands());
  for (const Cluster& cluster : clusters) {
    if (cluster.is_kernel) {
      read_elsewhere.insert_range(kernels.emplace_back(roots, cluster).operands());
    } else {
      cluster.ops[0]->walk([&](Operation* op) { read_elsewhere.insert_range(op->getOperands()); });
    }
  }
  mlir::IRMapping replacements;
  auto kernel = kernels.begin();
  for (const Cluster& cluster : clusters) {
    if (cluster.is_kernel) {
      kernel++->finish(read_elsewhere, replacements);
    } else {
      cluster.ops[0]->moveBefore(block.getTerminator());
    }
  }
  for (auto [from, to] : replacements.getValueMap()) from.replaceAllUsesWith(to);
  erase_dead_ops(block);
}

}  // namespace

mlir::LogicalResult fuse(mlir::ModuleOp module, const Options& options, const Target& target) {
  for (auto function : module.getOps<mlir::func::FuncOp>())
    fuse_block(function.front(), options, target);
  return mlir::success();
}

}  // namespace weft
