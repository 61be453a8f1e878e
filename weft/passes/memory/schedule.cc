// Orders each block's kernels to keep memory low and caches warm: a kernel that frees as much as it
// allocates runs as soon as it can, so an optimizer's update follows its gradient. One that could
// overwrite a buffer waits for that buffer's other readers. On a GPU a launch costs more than
// memory does, so the updates wait for the end, where they can share one. Checks, and what they
// need, go first, since no donated argument may be overwritten before them. Assumes `fuse` has run.

#include <set>

#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/analysis/liveness.h"
#include "weft/passes/fusion/stages.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;

// A loop's carry, or a donated argument.
bool is_writable_argument(Value value) {
  const auto argument = dyn_cast<mlir::BlockArgument>(value);
  if (!argument) return false;
  auto function = dyn_cast<mlir::func::FuncOp>(argument.getOwner()->getParentOp());
  return !function || ir::is_donated(function, argument.getArgNumber());
}

llvm::SmallVector<Value> buffers_to_overwrite(Operation* op) {
  if (isa<stablehlo::WhileOp>(op)) return llvm::map_to_vector(op->getOperands(), strip_reshapes);
  auto fusion = dyn_cast<ir::FusionOp>(op);
  if (!fusion) return {};
  const InPlaceRules rules(fusion);
  llvm::SmallVector<Value> buffers;
  for (mlir::OpResult result : op->getResults()) {
    const int number = result.getResultNumber();
    const bool is_returned = llvm::is_contained(result.getUsers(), op->getBlock()->getTerminator());
    for (auto [i, operand] : llvm::enumerate(op->getOperands())) {
      const Value buffer = strip_reshapes(operand);
      if (rules.destination_of(number) == i ||
          (is_returned && is_writable_argument(buffer) && rules.allows(i, number))) {
        buffers.push_back(buffer);
      }
    }
  }
  return buffers;
}

// One loop over elements, whose results nothing in the block reads.
bool is_sink(Operation* op) {
  auto fusion = dyn_cast<ir::FusionOp>(op);
  if (!fusion || !llvm::all_of(op->getUsers(), llvm::IsaPred<mlir::func::ReturnOp>)) return false;
  const std::vector<Stage> stages = stages_of(fusion);
  return stages.size() == 1 && stages[0].kind == StageKind::loop;
}

class Scheduler {
 public:
  Scheduler(mlir::Block& block, bool gathers_sinks) : block_(block), gathers_sinks_(gathers_sinks) {
    llvm::DenseMap<Operation*, int> ids;
    int last_effect = -1;
    for (Operation& op : block) {
      const int id = ids[&op] = nodes_.size();
      Node& node = nodes_.emplace_back(Node{&op, buffers_to_overwrite(&op)});
      llvm::SetVector<Value> inputs(op.operand_begin(), op.operand_end());
      inputs.insert_range(captured_by(&op));
      const auto wait_for = [&](int source) {
        nodes_[source].readers.push_back(id);
        ++node.waiting;
      };
      for (Value input : inputs) {
        if (const auto source = ids.find(input.getDefiningOp()); source != ids.end())
          wait_for(source->second);
        if (!isa<stablehlo::ReshapeOp>(op)) node.reads.insert(strip_reshapes(input));
      }
      for (Value buffer : node.reads) unscheduled_readers_[buffer].insert(id);
      if (mlir::isMemoryEffectFree(&op) || &op == block.getTerminator()) continue;
      if (last_effect >= 0) wait_for(last_effect);
      last_effect = id;
    }
    if (auto function = dyn_cast<mlir::func::FuncOp>(block.getParentOp())) {
      const llvm::SmallVector<Operation*> checks = last_checks(function);
      if (!checks.empty()) put_first(ids.at(block.findAncestorOpInBlock(*checks[0])));
    }
  }

  void run() {
    for (size_t id = 0; id < nodes_.size(); ++id) offer(id);
    while (!ready_.empty()) {
      const int id = ready_.extract(ready_.begin()).value().id;
      Node& node = nodes_[id];
      node.op->moveBefore(block_.getTerminator());
      for (Value buffer : node.reads) {
        auto& readers = unscheduled_readers_[buffer];
        readers.erase(id);
        if (readers.size() == 1) offer(*readers.begin());
      }
      for (int reader : node.readers) {
        --nodes_[reader].waiting;
        offer(reader);
      }
    }
  }

 private:
  enum class Urgency : uint8_t { frees_memory, ordinary, sink, would_force_a_copy };

  // The least goes first.
  struct Rank {
    bool would_force_a_copy, can_follow_the_checks;
    Urgency urgency;
    int id = -1;
    auto operator<=>(const Rank&) const = default;
  };

  struct Node {
    Operation* op;
    llvm::SmallVector<Value> overwrites;
    llvm::SmallSetVector<Value, 4> reads;
    llvm::SmallVector<int> readers;
    int waiting = 0;
    bool leads_to_a_check = false;
    Rank rank = {};
  };

  void put_first(int last_check) {
    for (Value argument : block_.getArguments()) {
      if (!is_writable_argument(argument)) continue;
      nodes_[last_check].reads.insert(argument);
      nodes_[last_check].leads_to_a_check = true;
      unscheduled_readers_[argument].insert(last_check);
    }
    for (int id = last_check - 1; id >= 0; --id) {
      nodes_[id].leads_to_a_check = llvm::any_of(
          nodes_[id].readers, [&](int reader) { return nodes_[reader].leads_to_a_check; });
    }
  }

  Urgency urgency_of(const Node& node) {
    // Scalars and the like cost nothing to keep, and much may be waiting for them.
    constexpr int64_t kNegligibleBytes = 256;
    const auto is_last_reader = [&](Value buffer) {
      return unscheduled_readers_[buffer].size() == 1;
    };
    if (!llvm::all_of(node.overwrites, is_last_reader)) return Urgency::would_force_a_copy;
    if (isa<stablehlo::ReshapeOp>(node.op)) return Urgency::frees_memory;
    if (gathers_sinks_ && is_sink(node.op)) return Urgency::sink;
    int64_t growth = 0;
    for (Value result : node.op->getResults()) growth += byte_size(result);
    for (Value buffer : node.reads) {
      const bool is_ours = buffer.getParentBlock() == &block_ &&
                           (buffer.getDefiningOp() || is_writable_argument(buffer));
      if (is_ours && is_last_reader(buffer)) growth -= byte_size(buffer);
    }
    return growth <= kNegligibleBytes ? Urgency::frees_memory : Urgency::ordinary;
  }

  // Puts a node among the ready ones, or ranks it again.
  void offer(int id) {
    Node& node = nodes_[id];
    if (node.waiting > 0 || node.op == block_.getTerminator()) return;
    ready_.erase(node.rank);
    const Urgency urgency = urgency_of(node);
    node.rank = {urgency == Urgency::would_force_a_copy, !node.leads_to_a_check, urgency, id};
    ready_.insert(node.rank);
  }

  mlir::Block& block_;
  const bool gathers_sinks_;
  std::vector<Node> nodes_;
  llvm::DenseMap<Value, llvm::SmallDenseSet<int>> unscheduled_readers_;
  std::set<Rank> ready_;
};

}  // namespace

mlir::LogicalResult schedule(mlir::ModuleOp module, const Options& options, const Target& target) {
  if (!is_enabled(options, "schedule")) return mlir::success();
  const bool gathers_sinks = target.has_expensive_launches && is_enabled(options, "horizontal");
  llvm::SmallVector<mlir::Block*> blocks;
  module.walk([&](Operation* op) {
    if (!isa<mlir::func::FuncOp>(op) && !is_control_flow(op)) return;
    for (mlir::Region& region : op->getRegions()) blocks.push_back(&region.front());
  });
  for (mlir::Block* block : blocks) Scheduler(*block, gathers_sinks).run();
  return mlir::success();
}

}  // namespace weft
