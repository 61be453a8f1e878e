#include "weft/passes/fusion/stages.h"

#include <limits>
#include <numeric>

#include "weft/ir/types.h"
#include "weft/passes/analysis/attention.h"
#include "weft/passes/fusion/triangle.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;

constexpr int64_t kNever = std::numeric_limits<int64_t>::max();
constexpr int64_t kMinVectorRun = 8;

int64_t expression_cost(Operation* op, IsInlined is_inlined) {
  int64_t cost = cost_of(op);
  for_each_input(op, [&](Value input, Access) {
    if (element_count(input) == 1) return;  // Computed before the loop.
    cost += is_inlined(input) ? expression_cost(input.getDefiningOp(), is_inlined) : 1;
  });
  return cost;
}

// How much better a reduction's loads suit vectors along its results than along what it reduces.
class LoadSurvey {
 public:
  LoadSurvey(stablehlo::ReduceOp op, IsInlined is_inlined) : is_inlined_(is_inlined) {
    const ir::DimsRef shape = shape_of(op.getInputs()[0]);
    for (auto [d, size] : llvm::enumerate(shape)) {
      if (size > 1) (llvm::is_contained(op.getDimensions(), d) ? reduced_ : kept_) = d;
    }
    if (kept_ >= 0 && shape[kept_] >= kMinVectorRun)
      visit(op.getInputs()[0], space_.add_variables(shape));
  }

  bool favours_results() const { return lead_ > 0; }

 private:
  void visit(Value tensor, const Index& index) {
    Operation* op = is_inlined_(tensor) ? tensor.getDefiningOp() : nullptr;
    if (op && is_view(op)) return visit(op->getOperand(0), operand_index(space_, op, index));
    if (op && is_elementwise(op)) {
      return for_each_input(op, [&](Value input, Access) {
        if (shape_of(input) == shape_of(tensor)) visit(input, index);
      });
    }
    if (op && op->getNumOperands() == 0) return;
    const IndexExpr address = space_.linearize(index, shape_of(tensor));
    const auto is_gathered = [&](int d) {
      return space_.divides(address, d) || std::abs(address.coefficient_of(d)) > 1;
    };
    // Either way loads a sliding window well, but only one needs a sum across the lanes.
    const bool slides = address.coefficient_of(reduced_) == 1 && address.coefficient_of(kept_) == 1;
    lead_ += is_gathered(reduced_) - is_gathered(kept_) + slides;
  }

  IsInlined is_inlined_;
  IndexSpace space_;
  int reduced_ = -1, kept_ = -1;  // The innermost dimension of each kind.
  int lead_ = 0;
};

bool reduces_along_vectors(stablehlo::ReduceOp op, IsInlined is_inlined) {
  const ReduceLayout layout(op);
  const int64_t run = std::gcd(layout.innermost, contiguous_run(op.getInputs()[0], is_inlined));
  // Vectors along the result would gather, which beats only a very short run.
  return layout.innermost > 1 && (run >= kMinVectorRun || element_count(op.getResult(0)) < 4) &&
         !LoadSurvey(op, is_inlined).favours_results();
}

bool is_large_matmul(Operation* op) {
  auto dot = dyn_cast<stablehlo::DotGeneralOp>(op);
  return dot && MatmulLayout(dot).is_large;
}

mlir::OpResult root_result(ir::FusionOp fusion, int result) {
  return cast<mlir::OpResult>(fusion.getBody().front().getTerminator()->getOperand(result));
}

}  // namespace

RootTraits::RootTraits(Operation* root, IsInlined is_inlined) {
  int64_t points = extent = element_count(root->getResult(0));
  int64_t cost = expression_cost(root, is_inlined) + 1;
  if (auto reduce = dyn_cast<stablehlo::ReduceOp>(root)) {
    const ReduceLayout layout(reduce);
    points *= layout.reduced;
    if (layout.accumulates()) {
      kind = StageKind::accumulate;
      groups = layout.leading;
      extent = groups * layout.reduced;
    } else if (reduces_along_vectors(reduce, is_inlined)) {
      kind = StageKind::row_reduce;
    }
  } else if (auto dot = dyn_cast<stablehlo::DotGeneralOp>(root)) {
    const MatmulLayout layout(dot);
    kind = layout.is_large ? StageKind::large_matmul : StageKind::matmul;
    groups = layout.accumulates() ? layout.batch : 0;
    extent = layout.batch * (layout.accumulates() ? layout.k : layout.m);
    cost = layout.k / 2 + 1;
  } else if (auto update = dyn_cast<stablehlo::DynamicUpdateSliceOp>(root)) {
    kind = StageKind::update;
    points = extent = element_count(update.getUpdate());
  } else if (isa<stablehlo::ScatterOp>(root)) {
    kind = StageKind::scatter;
    points = element_count(root->getOperands().back());
    const int64_t indices = element_count(root->getOperand(root->getNumResults()));
    cost += kScalarCost * std::min(indices, points) / std::max<int64_t>(points, 1);
  } else if (isa<stablehlo::SortOp>(root)) {
    kind = StageKind::sort;
    cost = 256;  // Scalar, and some passes deep.
  } else if (isa<stablehlo::ReduceWindowOp>(root)) {
    kind = StageKind::running_total;
  } else if (is_attention(root)) {
    kind = StageKind::attention;
    cost = AttentionBody(root).keys;
  } else if (is_solver(root)) {
    kind = StageKind::solver;
    extent = product(shape_of(root->getOperand(0)).drop_back(2));
    cost += 16 + shape_of(root->getOperand(0)).back();  // Lanes are loaded and stored one by one.
  }
  work = llvm::SaturatingMultiply<uint64_t>(points, cost) >> 52 ? int64_t{1} << 52 : points * cost;
}

int64_t independent_tasks(int64_t tiles, llvm::ArrayRef<int64_t> groups) {
  int64_t tasks = tiles;
  for (int64_t count : groups) {
    if (count % tiles != 0 && tiles % count != 0) return 0;
    tasks = std::gcd(tasks, count);
  }
  return tasks;
}

int64_t stage_number(Operation* root) {
  return root->getAttrOfType<mlir::IntegerAttr>(kStageAttribute).getInt();
}

bool is_inlined_in_fusion(Value value) {
  Operation* op = value.getDefiningOp();
  return op != nullptr && !op->hasAttr(kStageAttribute);
}

std::vector<Stage> stages_of(ir::FusionOp fusion) {
  std::vector<Stage> stages;
  for (Operation& op : fusion.getBody().front()) {
    if (!op.hasAttr(kStageAttribute)) continue;
    const RootTraits traits(&op, is_inlined_in_fusion);
    stages.resize(std::max<size_t>(stages.size(), stage_number(&op) + 1));
    Stage& stage = stages[stage_number(&op)];
    stage.kind = traits.kind;
    stage.extent = traits.extent;
    stage.groups = traits.groups;
    stage.work += traits.work;
    stage.roots.push_back(&op);
  }
  return stages;
}

InPlaceRules::InPlaceRules(ir::FusionOp fusion)
    : fusion_(fusion), free_from_(fusion->getNumOperands()) {
  for (Operation& root : fusion.getBody().front()) {
    if (!root.hasAttr(kStageAttribute)) continue;
    const int64_t stage = stage_number(&root);
    for_each_leaf(&root, is_inlined_in_fusion, [&](Value leaf, Access access) {
      const auto operand = dyn_cast<mlir::BlockArgument>(leaf);
      if (!operand) return;
      // A stage loads before it stores. Other tiles may run earlier, or on another thread.
      const bool within_tile = access.tiles % fusion.getTiles() == 0 && !is_large_matmul(&root);
      int64_t& free_from = free_from_[operand.getArgNumber()];
      free_from = std::max(free_from, access.identity ? stage : within_tile ? stage + 1 : kNever);
    });
    for (Value destination : destinations_of(&root)) {
      free_from_[cast<mlir::BlockArgument>(destination).getArgNumber()] = kNever;
    }
  }
  // A tile that fails a guard starts again, from its operands.
  if (const std::optional<Triangle> triangle = find_triangle(fusion)) {
    for (const Guard& guard : triangle->guards) {
      for (int64_t& free_from : free_from_) free_from = std::max(free_from, guard.stage + 1);
    }
  }
}

std::optional<int> InPlaceRules::destination_of(int result) const {
  const mlir::OpResult value = root_result(fusion_, result);
  const mlir::OperandRange destinations = destinations_of(value.getOwner());
  if (destinations.empty()) return std::nullopt;
  return cast<mlir::BlockArgument>(destinations[value.getResultNumber()]).getArgNumber();
}

bool InPlaceRules::allows(int operand, int result) const {
  if (const std::optional<int> destination = destination_of(result)) return operand == *destination;
  const Value from = fusion_->getOperand(operand), to = fusion_->getResult(result);
  Operation* root = root_result(fusion_, result).getOwner();
  return element_count(from) == element_count(to) && byte_size(from) == byte_size(to) &&
         !isa<stablehlo::ReduceOp, stablehlo::DotGeneralOp, stablehlo::SortOp>(root) &&
         !is_solver(root) && stage_number(root) >= free_from_[operand];
}

}  // namespace weft
