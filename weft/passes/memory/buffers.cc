#include "weft/passes/memory/buffers.h"

#include <map>

#include "absl/strings/str_format.h"
#include "llvm/ADT/MapVector.h"

#include "weft/ir/location.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/passes/analysis/loop_notes.h"
#include "weft/passes/fusion/stages.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using ir::CopyOp;
using ir::FusionOp;
using mlir::Operation;
using mlir::Value;
using stablehlo::CaseOp;
using stablehlo::WhileOp;

constexpr llvm::StringLiteral kReasonAttribute = "weft.reason";

// Visits the ops that run as steps: not those within kernels.
void for_each_step(mlir::func::FuncOp function, llvm::function_ref<void(Operation*)> visit) {
  function.getBody().walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    visit(op);
    return isa<FusionOp>(op) ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
  });
}

// Best fit, in order of birth, so that a buffer tends to get memory that was just in use.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t place(int64_t bytes, Liveness::Span life) {
    while (!occupied_.empty() && occupied_.begin()->first < life.begin) {
      release(occupied_.extract(occupied_.begin()).mapped());
    }
    bytes = llvm::alignTo(bytes, kAlignment);
    if (bytes == 0) return 0;
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
      if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) best = gap;
    }
    if (best == gaps_.end()) {
      release({size_, bytes});
      best = std::prev(gaps_.end());
      best->second = bytes;
      size_ = best->first + bytes;
    }
    const auto [offset, room] = *best;
    gaps_.erase(best);
    if (room > bytes) gaps_[offset + bytes] = room - bytes;
    occupied_.insert({life.end, {offset, bytes}});
    return offset;
  }

 private:
  using Extent = std::pair<int64_t, int64_t>;  // Offset and size.

  void release(Extent extent) {
    auto gap = gaps_.insert(extent).first;
    if (gap != gaps_.begin() && std::prev(gap)->first + std::prev(gap)->second == gap->first) --gap;
    for (auto next = std::next(gap); next != gaps_.end() && gap->first + gap->second == next->first;
         next = gaps_.erase(next)) {
      gap->second += next->second;
    }
  }

  int64_t size_ = 0;
  std::map<int64_t, int64_t> gaps_;
  std::multimap<int64_t, Extent> occupied_;  // By time of death.
};

class Planner {
 public:
  Planner(mlir::func::FuncOp function, const Options& options)
      : function_(function), in_place_(is_enabled(options, "in-place")) {}

  BufferPlan run() {
    for_each_step(function_, [&](Operation* op) { steps_.push_back(op); });
    for (Operation* op : steps_) add_copies(op);
    create_groups();
    for (Operation* op : steps_) join_required(op);
    remove_copies();
    use_donations();
    for (Operation* op : steps_) {
      for (Value result : op->getResults()) reuse_an_operand(result, /*donated_only=*/false);
    }
    return finish();
  }

 private:
  struct Tenant {
    int64_t end;
    Value value;
  };

  // Values that share a buffer.
  struct Group {
    int parent;
    int64_t bytes;
    std::map<int64_t, Tenant> tenants;  // By birth.
    std::optional<int> argument, result;
    bool is_read_only = false;
  };

  void copy_operand(mlir::OpOperand& use, const char* reason) {
    ir::Builder b(use.getOwner());
    auto copy = CopyOp::create(b, use.get().getType(), use.get());
    copy->setAttr(kReasonAttribute, b.getStringAttr(reason));
    use.set(copy);
    copies_.push_back(copy);
  }

  void copy_operands(Operation* op, const char* reason) {
    for (mlir::OpOperand& use : op->getOpOperands()) copy_operand(use, reason);
  }

  void add_copies(Operation* op) {
    if (auto loop = dyn_cast<WhileOp>(op)) {
      copy_operands(op, "the loop overwrites its initial value, which is read-only or read later");
      Operation* next = loop.getBody().front().getTerminator();
      for (mlir::OpOperand& use : next->getOpOperands()) {
        const auto carry = dyn_cast<mlir::BlockArgument>(strip_reshapes(use.get()));
        if (carry && carry.getOwner() == next->getBlock())
          copy_operand(use, "carries change places");
      }
      copy_operands(next, "the old carry is still read after the new one is made");
    } else if (isa<CaseOp>(op)) {
      for (mlir::Region& branch : op->getRegions()) {
        copy_operands(branch.front().getTerminator(),
                      "the branch returns a value that lives elsewhere");
      }
    } else if (isa<mlir::func::ReturnOp>(op)) {
      copy_operands(op, "the result is an argument, a constant or another result");
    } else {
      if (auto fusion = dyn_cast<FusionOp>(op)) rules_.try_emplace(op, fusion);
      for (mlir::OpResult result : op->getResults()) {
        if (mlir::OpOperand* use = overwritten_by(result))
          copy_operand(*use, "the updated value is read-only or read later");
      }
    }
  }

  // The operand that a kernel, a collective or a call turns into `result` in place, if any.
  mlir::OpOperand* overwritten_by(mlir::OpResult result) const {
    Operation* op = result.getOwner();
    const unsigned i = result.getResultNumber();
    std::optional<unsigned> operand;
    if (isa<FusionOp>(op)) {
      operand = rules_.at(op).destination_of(i);
    } else if (auto call = dyn_cast<stablehlo::CustomCallOp>(op)) {
      operand = call.aliased_operand(i);
    } else if (auto collective = dyn_cast<ir::CollectiveOp>(op);
               collective && collective.is_in_place()) {
      operand = i;
    }
    return operand ? &op->getOpOperand(*operand) : nullptr;
  }

  void create_groups() {
    const Liveness liveness(function_);
    const auto add = [&](Value value) -> Group& {
      ids_[value] = groups_.size();
      Group& group = groups_.emplace_back(Group{ids_[value], byte_size(value)});
      for (const auto [begin, end] : liveness.spans_of(value)) group.tenants[begin] = {end, value};
      return group;
    };
    for (mlir::BlockArgument argument : function_.getArguments()) {
      Group& group = add(argument);
      group.argument = argument.getArgNumber();
      group.is_read_only = !ir::is_donated(function_, argument.getArgNumber());
    }
    for_each_step(function_, [&](Operation* op) {
      if (isa<stablehlo::ReshapeOp>(op)) return;
      for (Value result : op->getResults())
        add(result).is_read_only = isa<stablehlo::ConstantOp>(op);
      if (!isa<WhileOp>(op)) return;
      for (mlir::Region& region : op->getRegions()) llvm::for_each(region.getArguments(), add);
    });
    for (auto [i, result] : llvm::enumerate(ir::returned_by(function_.getBody())))
      group_of(result).result = i;
  }

  Group& group_of(Value value) {
    int id = ids_.at(strip_reshapes(value));
    while (groups_[id].parent != id) id = groups_[id].parent = groups_[groups_[id].parent].parent;
    return groups_[id];
  }

  void join(Value a, Value b) {
    Group *kept = &group_of(a), *gone = &group_of(b);
    if (kept->tenants.size() < gone->tenants.size()) std::swap(kept, gone);
    kept->tenants.merge(gone->tenants);
    if (gone->argument) kept->argument = gone->argument;
    if (gone->result) kept->result = gone->result;
    gone->parent = kept->parent;
  }

  void join_required(Operation* op) {
    for (auto [i, result] : llvm::enumerate(op->getResults())) {
      if (auto loop = dyn_cast<WhileOp>(op)) {
        for (Value carry :
             {op->getOperand(i), Value(loop.getCond().getArgument(i)),
              Value(loop.getBody().getArgument(i)), ir::returned_by(loop.getBody())[i]}) {
          join(result, carry);
        }
      } else if (isa<CaseOp>(op)) {
        for (mlir::Region& branch : op->getRegions()) join(result, ir::returned_by(branch)[i]);
      } else if (mlir::OpOperand* use = overwritten_by(result)) {
        join(result, use->get());
      }
    }
  }

  // Whether the op that makes `next` can write it over `last`, which it is the last to read.
  bool can_succeed(Value last, Value next) const {
    auto fusion = next.getDefiningOp<FusionOp>();
    if (!fusion) return isa_and_present<CopyOp>(next.getDefiningOp());
    return llvm::all_of(fusion->getOpOperands(), [&](mlir::OpOperand& use) {
      return strip_reshapes(use.get()) != last ||
             rules_.at(fusion).allows(use.getOperandNumber(),
                                      cast<mlir::OpResult>(next).getResultNumber());
    });
  }

  bool collide(const Group& few, const Group& many) const {
    if (few.tenants.size() > many.tenants.size()) return collide(many, few);
    const auto clash = [&](const auto& first, const auto& second) {
      return first.second.end > second.first ||
             (first.second.end == second.first &&
              !can_succeed(first.second.value, second.second.value));
    };
    return llvm::any_of(few.tenants, [&](const auto& tenant) {
      const auto after = many.tenants.lower_bound(tenant.first);
      return (after != many.tenants.end() && clash(tenant, *after)) ||
             (after != many.tenants.begin() && clash(*std::prev(after), tenant));
    });
  }

  // Whether the two share a buffer afterwards.
  bool try_to_join(Value a, Value b) {
    const Group &x = group_of(a), &y = group_of(b);
    if (&x == &y) return true;
    if (x.is_read_only || y.is_read_only || x.bytes != y.bytes || (x.argument && y.argument) ||
        (x.result && y.result) || collide(x, y)) {
      return false;
    }
    join(a, b);
    return true;
  }

  // Those that would cost most go first: the innermost, then the largest.
  void remove_copies() {
    const auto cost = [](CopyOp copy) {
      int loops = 0;
      for (Operation* op = copy; (op = op->getParentOfType<WhileOp>());) ++loops;
      return std::pair(loops, byte_size(copy));
    };
    std::multimap<std::pair<int, int64_t>, CopyOp, std::greater<>> by_cost;
    for (CopyOp copy : copies_) by_cost.emplace(cost(copy), copy);
    for (auto [where, copy] : by_cost) {
      if (in_place_ || where.first == 0) try_to_join(copy.getOperand(), copy);
    }
  }

  // Writing where an operand was saves memory, and the fetch of lines that are only overwritten.
  void reuse_an_operand(Value result, bool donated_only) {
    auto fusion = result.getDefiningOp<FusionOp>();
    if (!fusion) return;
    for (auto [i, operand] : llvm::enumerate(fusion->getOperands())) {
      if ((!donated_only || group_of(operand).argument) &&
          rules_.at(fusion).allows(i, cast<mlir::OpResult>(result).getResultNumber()) &&
          try_to_join(operand, result)) {
        return;
      }
    }
  }

  // State that is fed back should keep its addresses, which a GPU's graph holds, and not trade them
  // with other tensors of its size. So results take the donated arguments of their type in order.
  void pair_in_order(mlir::OperandRange results) {
    llvm::MapVector<mlir::Type, std::pair<std::vector<Value>, std::vector<Value>>> by_type;
    for (Value argument : function_.getArguments()) {
      const Group& group = group_of(argument);
      if (group.is_read_only || group.result) continue;
      by_type[argument.getType()].first.push_back(argument);
    }
    for (Value result : results) {
      if (!group_of(result).argument) by_type[result.getType()].second.push_back(result);
    }
    for (const auto& [donors, takers] : llvm::make_second_range(by_type)) {
      if (takers.size() > donors.size()) continue;
      for (auto [donor, taker] : llvm::zip(donors, takers)) try_to_join(donor, taker);
    }
  }

  void use_donations() {
    const mlir::OperandRange results = ir::returned_by(function_.getBody());
    for (mlir::BlockArgument argument : function_.getArguments()) {
      const auto wanted = ir::aliased_result(function_, argument.getArgNumber());
      if (wanted) try_to_join(argument, results[*wanted]);
    }
    pair_in_order(results);
    for (Value result : results) {
      reuse_an_operand(strip_reshapes(result.getDefiningOp()->getOperand(0)),
                       /*donated_only=*/true);
    }
    std::multimap<int64_t, Value> unused;
    for (Value argument : function_.getArguments()) {
      const Group& group = group_of(argument);
      if (!group.is_read_only && !group.result) unused.insert({group.bytes, argument});
    }
    constexpr int kMaxTries = 16;
    for (Value result : results) {
      auto [donor, end] = unused.equal_range(byte_size(result));
      for (int tries = 0; donor != end && tries < kMaxTries; ++donor, ++tries) {
        if (!try_to_join(donor->second, result)) continue;
        unused.erase(donor);
        break;
      }
    }
  }

  BufferPlan finish() {
    BufferPlan plan;
    plan.signature = ir::signature_of(function_);
    std::multimap<int64_t, int> by_birth;
    for (const auto& [id, group] : llvm::enumerate(groups_)) {
      if (group.parent == id) by_birth.emplace(group.tenants.begin()->first, id);
    }
    Arena arena;
    for (int id : llvm::make_second_range(by_birth)) {
      const Group& group = groups_[id];
      for (const auto& [birth, tenant] : group.tenants)
        plan.ids[tenant.value] = plan.buffers.size();
      Buffer& buffer = plan.buffers.emplace_back(Buffer{.bytes = group.bytes});
      const Liveness::Span life{group.tenants.begin()->first, group.tenants.rbegin()->second.end};
      plan.lives.push_back(life);
      if (group.argument) {
        buffer = {Buffer::Space::argument, *group.argument, group.bytes};
        plan.signature.arguments[*group.argument].overwritten = llvm::any_of(
            group.tenants, [](const auto& tenant) { return tenant.second.value.getDefiningOp(); });
        if (group.result) plan.signature.results[*group.result].argument = group.argument;
      } else if (group.result) {
        buffer = {Buffer::Space::result, *group.result, group.bytes};
      } else if (group.is_read_only) {
        buffer = {Buffer::Space::constant, std::ssize(plan.constants), group.bytes};
        const Value constant = group.tenants.begin()->second.value;
        plan.constants.push_back(constant.getDefiningOp<stablehlo::ConstantOp>().getValue());
      } else {
        buffer = {Buffer::Space::arena, arena.place(group.bytes, life), group.bytes};
      }
    }
    plan.arena_bytes = arena.size();
    for (CopyOp copy : copies_) {
      if (plan.buffer_of(copy) != plan.buffer_of(copy.getOperand())) continue;
      plan.ids.erase(copy);
      copy.getResult().replaceAllUsesWith(copy.getOperand());
      copy.erase();
    }
    return plan;
  }

  mlir::func::FuncOp function_;
  const bool in_place_;
  std::vector<Operation*> steps_;
  std::vector<CopyOp> copies_;
  llvm::DenseMap<Operation*, InPlaceRules> rules_;
  std::vector<Group> groups_;
  llvm::DenseMap<Value, int> ids_;
};

}  // namespace

std::string BufferPlan::to_string() const {
  static constexpr const char* kSpaces[] = {"argument", "result", "constant", "arena at"};
  std::string text = absl::StrFormat("arena: %s\n", format_bytes(arena_bytes));
  for (auto [id, buffer] : llvm::enumerate(buffers)) {
    absl::StrAppendFormat(&text, "b%-5d %12d bytes  %s %d\n", id, buffer.bytes,
                          kSpaces[static_cast<int>(buffer.space)], buffer.position);
  }
  return text;
}

BufferPlans plan_buffers(mlir::func::FuncOp function, const Options& options) {
  BufferPlans plans;
  plans[function] = Planner(function, options).run();
  function.walk([&](ir::LanesOp lanes) {
    plans[lanes.function()] = Planner(lanes.function(), options).run();
  });
  return plans;
}

std::string reason_for_copy(Operation* op) {
  const auto reason = op->getAttrOfType<mlir::StringAttr>(kReasonAttribute);
  return reason ? reason.str() : "";
}

std::string describe_loops_and_copies(mlir::ModuleOp module) {
  std::string text;
  module.walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    if (!isa<WhileOp, CopyOp>(op)) return;
    for (Operation* outer = op; (outer = outer->getParentOfType<WhileOp>());) text += "  ";
    const std::string source = ir::origin_of(op->getLoc()).source(),
                      place = source.empty() ? "" : " at " + source;
    if (auto copy = dyn_cast<CopyOp>(op)) {
      absl::StrAppend(&text, "copy of ", ir::array_type_of(copy).to_string(), place, ": ",
                      reason_for_copy(op), "\n");
    } else {
      absl::StrAppend(&text, "loop", place, ": ",
                      notes_of(op).empty() ? "as written" : notes_of(op), "\n");
    }
  });
  return text;
}

mlir::LogicalResult insert_copies(mlir::ModuleOp module, const Options& options) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) {
    if (function.isPublic()) plan_buffers(function, options);
  }
  return mlir::success();
}

}  // namespace weft
