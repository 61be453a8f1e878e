#include "weft/passes/fusion/fusion_roots.h"

#include "mlir/Transforms/RegionUtils.h"

#include "weft/passes/analysis/attention.h"
#include "weft/passes/analysis/matmul_operands.h"
#include "weft/passes/fusion/library_matmul.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

// Recomputing this many instructions is cheaper than a store and a load through the caches.
constexpr int64_t kMaxRecomputedCost = 12;
// Bounds the size of an expression, and the depth of the recursion that emits it.
constexpr int kMaxDepth = 48;

bool is_always_root(Operation* op) {
  return isa<ReduceOp, ReduceWindowOp, DotGeneralOp, DynamicUpdateSliceOp, ScatterOp, SortOp>(op) ||
         is_solver(op) || is_attention(op);
}

// Whether the matmul computes `op` as it reads its operand.
bool computes_on_the_way(DotGeneralOp dot, int position, Operation* op, Target::Matmuls matmuls) {
  // With more rows than these, it would read the right operand several times.
  constexpr int64_t kMaxRows = 256;
  if (matmuls.convert_operands) return isa<ReducePrecisionOp>(op) || is_widening(op);
  if (dot->hasAttr(kLibraryAttribute))
    return matmuls.narrow_in_library && has_library_narrows(dot) &&
           op == dot->getOperand(position).getDefiningOp();
  if (!dot->hasAttr(kKernelAttribute) || !is_widened(op->getResult(0))) return false;
  return is_widening(op) || (is_scaling(op) && position == 1 &&
                             (MatmulLayout(dot).m <= kMaxRows || narrow_range(op->getResult(0))));
}

// The phases of a transposed convolution are slices of one padded input.
Value under_slices(Value x) {
  while (isa_and_present<SliceOp, ReshapeOp>(x.getDefiningOp()))
    x = x.getDefiningOp()->getOperand(0);
  return x;
}

// A matmul reads memory with fixed strides. This follows the views under one of its operands for as
// long as they keep that true, and gives the value that must be in memory.
Value strided_source(DotGeneralOp dot, int position, Target::Matmuls matmuls) {
  if (matmuls.use_library && dot->hasAttr(kLibraryAttribute))
    return library_operands(dot)[position].source;
  Value value = dot->getOperand(position);
  const MatmulLayout layout(dot);
  for (Operation* view = value.getDefiningOp();
       view && is_view(view) && view->getBlock() == dot->getBlock();
       view = view->getOperand(0).getDefiningOp()) {
    if (view->hasAttr(kPackedAttribute)) return view->getResult(0);
    if (position == 0 && layout.reads_patches && isa<ir::WindowsOp>(view))
      return under_slices(view->getOperand(0));
  }
  const bool needs_unit_columns = position == 1 && !layout.is_large;
  IndexSpace space;
  Index index = space.add_variables(shape_of(value));
  const int row = index.size() - 2, column = row + 1;
  const int64_t rows = shape_of(value)[row], columns = shape_of(value)[column];
  for (Operation* view; (view = value.getDefiningOp()) && view->getBlock() == dot->getBlock();
       value = main_input(view)) {
    if (computes_on_the_way(dot, position, view, matmuls)) continue;
    if (!is_view(view)) break;
    index = operand_index(space, view, index);
    const IndexExpr address = space.linearize(index, shape_of(view->getOperand(0)));
    const int64_t down = address.coefficient_of(row), across = address.coefficient_of(column);
    const bool is_row_major = (across == 1 || columns == 1) && (down >= columns || rows == 1);
    const bool is_column_major = (down == 1 || rows == 1) && (across >= rows || columns == 1);
    if (space.divides(address, row) || space.divides(address, column) ||
        !(is_row_major || (is_column_major && !needs_unit_columns))) {
      break;
    }
  }
  return strip_reshapes(value);
}

// One such transpose goes through registers. Two in one expression would be gathered.
bool moves_innermost(Operation* op) {
  constexpr int64_t kLarge = 1 << 12;
  auto transpose = dyn_cast<TransposeOp>(op);
  return transpose && element_count(transpose) >= kLarge &&
         transpose.getPermutation().back() != ir::rank_of(transpose) - 1;
}

// Whether it shuffles a few tensors into longer rows, as unpacking bits does. A loop of its own
// does that in registers, where a reduction would gather.
bool interleaves_rows(Operation* op) {
  auto joined = dyn_cast<ConcatenateOp>(op);
  if (!joined || joined.getDimension() != ir::rank_of(joined) - 1) return false;
  return shape_of(op->getOperand(0)).back() == 1 &&
         llvm::any_of(op->getUsers(), [&](Operation* user) {
           return isa<ReshapeOp>(user) &&
                  shape_of(user->getResult(0)).back() > shape_of(joined).back();
         });
}

// Whether a loop's body gives this carry another value, which could take its memory.
bool is_replaced_carry(Value x) {
  auto carry = dyn_cast<mlir::BlockArgument>(x);
  auto loop = dyn_cast<WhileOp>(x.getParentBlock()->getParentOp());
  return carry && loop && x.getParentRegion() == &loop.getBody() &&
         ir::returned_by(loop.getBody())[carry.getArgNumber()] != x;
}

class RootChooser {
 public:
  RootChooser(FusionRoots& result, const Options& options, const Target& target)
      : result_(result),
        target_(target),
        matmuls_(target.matmuls),
        fusion_(options.fusion),
        folds_views_(is_enabled(options, "fold-views")),
        recomputes_(is_enabled(options, "recompute")) {}

  void run() {
    for (Operation& op : *result_.block) {
      note_memory_needs(&op);
      if (is_fusible(&op)) note_recomputation_cost(&op);
    }
    for (Operation& op : llvm::reverse(*result_.block)) {
      if (is_fusible(&op)) decide(&op);
    }
  }

 private:
  struct Facts {
    bool needs_memory = false;
    bool is_strided_view = false;  // A matmul reads through it.
    bool is_cheap = false;         // It may be computed again wherever it is read.
    bool is_narrow = false;        // It is cheap, and reads nothing as large as itself.
    int64_t cost = 0;              // Of computing it again.
    Value source;                  // If it reads just one tensor as large as itself.
    int copies = 0;                // The expressions that would hold it, were it inlined.
    bool is_costly_to_inline = false;
    bool is_transposed_again = false;  // Its innermost dimension moves once more.
    bool is_reduced = false;           // It would be part of a reduction's loop.
    int depth = 0;
    Operation* wide_reduction = nullptr;  // If only that reads it, and element for element.
    int paths = 0;                        // By which that reads it.
  };

  Facts* facts_of(Value value) {
    Operation* op = value.getDefiningOp();
    return op && op->getBlock() == result_.block && is_fusible(op) ? &facts_[op] : nullptr;
  }

  void require_memory(Value value) {
    for (ReshapeOp reshape; facts_of(value) && (reshape = value.getDefiningOp<ReshapeOp>());) {
      result_.aliases.insert(reshape);
      value = reshape.getOperand();
    }
    if (Facts* facts = facts_of(value)) facts->needs_memory = true;
  }

  // Attention, and a grid's generated matmul, widen their operands as they copy them.
  void read_through_views(Value x) {
    for (Operation* op; facts_of(x) && (is_view(op = x.getDefiningOp()) || is_widening(op));
         x = op->getOperand(0))
      facts_of(x)->is_strided_view = true;
    require_memory(x);
  }

  void note_memory_needs(Operation* op) {
    const bool reads_memory = !is_fusible(op) || isa<SortOp>(op);
    for (Value operand : reads_memory ? op->getOperands() : destinations_of(op))
      require_memory(operand);
    for (Value destination : destinations_of(op)) overwritten_.insert(strip_reshapes(destination));
    if (!is_fusible(op)) {
      mlir::visitUsedValuesDefinedAbove(op->getRegions(),
                                        [&](mlir::OpOperand* use) { require_memory(use->get()); });
    }
    if (is_attention(op)) {
      for (Value x : op->getOperands()) read_through_views(x);
      for (const AttentionBody::Product& product : AttentionBody(op).products)
        read_through_views(product.other);
    }
    if (matmuls_.use_library && narrows_library_result(op)) {
      for (Value x : stored_around(op)) require_memory(x);
    }
    if (matmuls_.use_library && op->hasAttr(kKernelAttribute)) {
      for (Value x : op->getOperands()) read_through_views(x);
      return;
    }
    if (auto dot = dyn_cast<DotGeneralOp>(op)) {
      for (int position : {0, 1}) {
        const Value source = folds_views_ ? strided_source(dot, position, matmuls_)
                                          : strip_reshapes(op->getOperand(position));
        require_memory(source);
        for (Value v = op->getOperand(position); v != source; v = main_input(v.getDefiningOp())) {
          if (Facts* facts = facts_of(v)) facts->is_strided_view = true;
        }
      }
    }
  }

  // Narrow weights, scaled or not, are sooner read again than stored wide.
  bool widens_memory(Operation* op) {
    if (!recomputes_ || is_view(op) || !is_widened(op->getResult(0))) return false;
    while (!is_widening(op)) op = main_input(op).getDefiningOp();
    return !facts_of(strip_reshapes(op->getOperand(0)));
  }

  // A grid has operations to spare, and no room for long rows such as a vocabulary's. So the steps
  // of a softmax over those all start again from its input.
  bool is_too_long_to_keep(Operation* op, const Facts& facts) const {
    constexpr int64_t kMaxCost = 48;
    const Value result = op->getResult(0);
    return target_.grid && recomputes_ && is_elementwise(op) && facts.source &&
           facts.cost <= kMaxCost && ir::rank_of(result) > 1 &&
           shape_of(result).back() * size_of(f32) > target_.tile_bytes / 2;
  }

  void note_recomputation_cost(Operation* op) {
    Facts facts = facts_[op];
    bool reads_narrow = true;
    llvm::SmallSetVector<Value, 2> large_sources;
    facts.cost = cost_of(op);
    for_each_input(op, [&](Value input, Access) {
      const Facts* source = facts_of(input);
      reads_narrow &= source && source->is_narrow && !source->needs_memory;
      if (source && source->is_cheap) facts.cost += source->cost;
      if (!source || !source->is_cheap || source->needs_memory) {
        large_sources.insert(input);
      } else if (!source->is_narrow) {
        large_sources.insert(source->source ? source->source : input);
      }
    });
    if (large_sources.size() == 1) facts.source = large_sources[0];
    const bool expands = isa<BroadcastInDimOp>(op) &&
                         element_count(op->getResult(0)) >= 4 * element_count(op->getOperand(0));
    const bool is_affordable = recomputes_ && facts.cost <= kMaxRecomputedCost;
    const bool relabels = isa<BitcastConvertOp>(op) && !facts_of(op->getOperand(0));
    facts.is_cheap = is_view(op) || isa<ConstantOp, IotaOp>(op) || relabels || widens_memory(op) ||
                     is_too_long_to_keep(op, facts) ||
                     (is_elementwise(op) && reads_narrow && is_affordable);
    facts.is_narrow = facts.is_cheap && (reads_narrow || expands);
    facts_[op] = facts;
  }

  // A small read of a buffer that is updated in place must happen before the update, rather than
  // wherever its reader ends up, or the whole buffer would have to be copied. So must a row or a
  // column of a large carry that is spread over the next one, as a pivot's is.
  bool reads_part_of_overwritten(Operation* op, const Facts& facts) const {
    constexpr int64_t kLargeCarry = 1 << 10;
    if (!isa<SliceOp, DynamicSliceOp, GatherOp>(op)) return false;
    const Value whole = strip_reshapes(op->getOperand(0));
    const bool is_spread_over_carry =
        facts.is_costly_to_inline && is_replaced_carry(whole) &&
        element_count(whole) >= std::max(kLargeCarry, 8 * element_count(op->getResult(0)));
    return is_spread_over_carry || (overwritten_.contains(whole) &&
                                    2 * element_count(op->getResult(0)) <= element_count(whole));
  }

  bool is_root(Operation* op, const Facts& facts) const {
    if (is_always_root(op) || facts.needs_memory) return true;
    if (isa<ConstantOp, ReshapeOp>(op) || facts.is_strided_view || facts.copies == 0) return false;
    if (!fusion_ || facts.depth > kMaxDepth || reads_part_of_overwritten(op, facts)) return true;
    if (facts.is_transposed_again && moves_innermost(op)) return true;
    if (facts.is_reduced && !target_.grid && interleaves_rows(op)) return true;
    // A scalar is computed ahead of the loops that read it, however often they do.
    const bool is_scalar = element_count(op->getResult(0)) == 1;
    return !facts.is_cheap && (facts.copies > 1 || (facts.is_costly_to_inline && !is_scalar));
  }

  // Whether no tile could hold the rows that it reduces, so a root among them would be stored
  // whole.
  bool reduces_wide_rows(Operation* op) const {
    auto reduce = dyn_cast<ReduceOp>(op);
    if (!reduce) return false;
    const ReduceLayout layout(reduce);
    return layout.innermost == 1 &&
           byte_size(op->getOperand(0)) / layout.leading > target_.tile_bytes;
  }

  // Every reader of `op` has been decided.
  void decide(Operation* op) {
    // Analyses walk an expression as a tree.
    constexpr int kMaxPaths = 8;
    Facts own = facts_[op];
    // An element that one loop needs twice stays in a register.
    if (own.wide_reduction && own.paths <= kMaxPaths) own.copies = 1;
    if (is_root(op, own)) {
      result_.roots.insert(op);
      own = {.copies = 1, .wide_reduction = reduces_wide_rows(op) ? op : nullptr, .paths = 1};
    }
    for_each_input(op, [&](Value input, Access access) {
      Facts* source = facts_of(input);
      if (source == nullptr || own.copies == 0) return;
      const bool is_only_reader =
          source->copies == 0 || source->wide_reduction == own.wide_reduction;
      source->wide_reduction = is_only_reader && (access.identity || op == own.wide_reduction)
                                   ? own.wide_reduction
                                   : nullptr;
      source->paths = std::min(source->paths + own.paths, kMaxPaths + 1);
      source->copies = std::min(source->copies + own.copies, 2);
      source->is_costly_to_inline |= own.is_costly_to_inline || access.costly;
      source->is_transposed_again |=
          moves_innermost(op) || (own.is_transposed_again && isa<ReshapeOp>(op));
      source->is_reduced |= own.is_reduced || isa<ReduceOp>(op);
      source->depth = std::max(source->depth, own.depth + 1);
    });
  }

  FusionRoots& result_;
  const Target& target_;
  const Target::Matmuls matmuls_;
  const bool fusion_, folds_views_, recomputes_;
  llvm::DenseMap<Operation*, Facts> facts_;
  llvm::DenseSet<Value> overwritten_;
};

}  // namespace

bool is_fusible(Operation* op) {
  if (isa<ConstantOp>(op)) return static_cast<bool>(splat_of(op->getResult(0)));
  return is_elementwise(op) || is_view(op) || is_always_root(op) ||
         isa<IotaOp, PadOp, ConcatenateOp, GatherOp>(op);
}

FusionRoots::FusionRoots(mlir::Block& block, const Options& options, const Target& target)
    : block(&block) {
  RootChooser(*this, options, target).run();
}

bool FusionRoots::is_inlined(Value value) const {
  Operation* op = value.getDefiningOp();
  return op && op->getBlock() == block && is_fusible(op) && !roots.contains(op);
}

}  // namespace weft
