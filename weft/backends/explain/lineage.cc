#include "weft/backends/explain/lineage.h"

#include "llvm/ADT/SetVector.h"

#include "weft/backends/explain/breakdown.h"
#include "weft/backends/steps/kernel_info.h"
#include "weft/ir/location.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/fusion/stages.h"

namespace weft::explain {
namespace {

using mlir::Operation;
using mlir::Value;
using namespace stablehlo;

// What stands for `value` outside the loop, or the function of lanes, whose argument it is.
Value given_for(mlir::BlockArgument value, mlir::func::FuncOp main) {
  Operation* owner = value.getOwner()->getParentOp();
  if (isa<WhileOp>(owner)) return owner->getOperand(value.getArgNumber());
  Value given;
  main.walk([&](ir::LanesOp lanes) {
    if (lanes.function() == owner) given = lanes->getOperand(value.getArgNumber());
  });
  return given;
}

class StateFinder {
 public:
  explicit StateFinder(mlir::func::FuncOp main) : main_(main) {}

  std::optional<KeptState> find(Value result) {
    seen_.clear();
    type_ = result.getType();
    return follow(result);
  }

 private:
  std::optional<KeptState> follow(Value value) {
    value = strip_reshapes(value);
    if (!seen_.insert(value).second) return std::nullopt;
    if (const auto argument = dyn_cast<mlir::BlockArgument>(value)) {
      const unsigned number = argument.getArgNumber();
      if (argument.getType() != type_ || ir::is_donated(main_, number) ||
          !taken_.insert(number).second)
        return std::nullopt;
      return KeptState{number};
    }
    const auto result = cast<mlir::OpResult>(value);
    for (const Value earlier : overwritable_by(result)) {
      std::optional<KeptState> state = follow(earlier);
      if (!state) continue;
      state->path.insert(state->path.begin(), result.getOwner());
      return state;
    }
    return std::nullopt;
  }

  static ir::Values overwritable_by(mlir::OpResult result) {
    Operation* op = result.getOwner();
    const int number = result.getResultNumber();
    if (isa<ir::CopyOp, WhileOp>(op)) return {op->getOperand(number)};
    auto fusion = dyn_cast<ir::FusionOp>(op);
    if (!fusion) return {};
    const InPlaceRules rules(fusion);
    if (const std::optional<int> destination = rules.destination_of(number))
      return {op->getOperand(*destination)};
    ir::Values operands;
    for (mlir::OpOperand& use : op->getOpOperands()) {
      if (rules.allows(use.getOperandNumber(), number)) operands.push_back(use.get());
    }
    return operands;
  }

  mlir::func::FuncOp main_;
  mlir::Type type_;
  llvm::DenseSet<Value> seen_;
  llvm::DenseSet<unsigned> taken_;
};

// The while op that `op` is, or runs in lanes. Otherwise null.
Operation* loop_of(Operation* op) {
  auto lanes = dyn_cast<ir::LanesOp>(op);
  if (!lanes) return isa<WhileOp>(op) ? op : nullptr;
  const auto loops = lanes.function().getOps<WhileOp>();
  return loops.empty() ? nullptr : (*loops.begin()).getOperation();
}

bool is_backward(Operation* op) { return ir::origin_of(op->getLoc()).is_backward; }

// A loop of a gradient that reads `value`, as it is or laid out anew. Otherwise null.
Operation* backward_reader_of(Value value) {
  for (Operation* user : value.getUsers()) {
    Operation* reader = value.getParentBlock()->findAncestorOpInBlock(*user);
    if (Operation* loop = loop_of(reader); loop != nullptr && is_backward(loop)) return loop;
    if (!isa<ReshapeOp>(reader) && !moved_result_of(reader)) continue;
    for (const Value moved : reader->getResults()) {
      if (Operation* loop = backward_reader_of(moved)) return loop;
    }
  }
  return nullptr;
}

}  // namespace

std::vector<unsigned> nearest_arguments(mlir::func::FuncOp main, Operation* launch) {
  llvm::SetVector<Value> reached(launch->operand_begin(), launch->operand_end());
  std::vector<unsigned> found;
  for (size_t next = 0; found.empty() && next < reached.size();) {
    // Loops, reshapes and copies add no distance.
    ir::Values further;
    for (; next < reached.size(); ++next) {
      const auto argument = dyn_cast<mlir::BlockArgument>(reached[next]);
      Operation* maker = reached[next].getDefiningOp();
      if (argument && argument.getOwner() == &main.front()) {
        found.push_back(argument.getArgNumber());
      } else if (argument) {
        if (const Value given = given_for(argument, main)) reached.insert(given);
      } else if (isa<ReshapeOp, ir::CopyOp>(maker)) {
        reached.insert(maker->getOperand(0));
      } else {
        llvm::append_range(further, maker->getOperands());
      }
    }
    reached.insert_range(further);
  }
  llvm::sort(found);
  return found;
}

std::vector<KeptState> find_kept_state(mlir::func::FuncOp main) {
  StateFinder finder(main);
  std::vector<KeptState> found;
  for (const Value result : ir::returned_by(main.getBody())) {
    if (std::optional<KeptState> state = finder.find(result)) found.push_back(*std::move(state));
  }
  return found;
}

llvm::DenseMap<Operation*, Residuals> find_residuals(mlir::func::FuncOp main) {
  llvm::DenseMap<Operation*, Residuals> found;
  main.walk([&](Operation* op) {
    Operation* forward = loop_of(op);
    if (forward == nullptr || is_backward(forward)) return;
    for (const Value result : op->getResults()) {
      Operation* backward = backward_reader_of(result);
      if (backward == nullptr) continue;
      for (Operation* loop : {forward, backward})
        found[loop] = {found[loop].bytes + byte_size(result), forward};
    }
  });
  return found;
}

Value moved_result_of(Operation* launch) {
  if (isa<ir::CopyOp>(launch)) return launch->getResult(0);
  auto fusion = dyn_cast<ir::FusionOp>(launch);
  if (!fusion) return nullptr;
  const auto moves = [](Operation* op) {
    return is_view(op) || isa<ConcatenateOp, PadOp, SelectOp>(op);
  };
  if (2 * work_of(launch, moves) <= work_of(launch)) return nullptr;
  const Value made = main_op_of(launch)->getResult(0);
  for (const auto [inner, result] :
       llvm::zip(ir::returned_by(fusion.getBody()), launch->getResults())) {
    if (strip_reshapes(inner) == strip_reshapes(made)) return result;
  }
  return nullptr;
}

}  // namespace weft::explain
