#include "weft/passes/transforms/differentiate/residuals.h"

#include "weft/ir/location.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;

// Enough for an activation function or a normalisation, and too few for a random number generator.
constexpr size_t kMaxRecipeSteps = 16;

// Costs nothing once it is fused into its user.
bool is_view(Operation* op) {
  using namespace stablehlo;
  return llvm::isa<ConstantOp, IotaOp, BroadcastInDimOp, ReshapeOp, TransposeOp, ir::StopGradientOp,
                   ir::WatchOp>(op);
}

bool is_cheap(Operation* op) {
  using namespace stablehlo;
  return is_view(op) || ir::is_elementwise(op) ||
         llvm::isa<SliceOp, DynamicSliceOp, ConcatenateOp>(op);
}

int64_t bytes_of(Value value) { return ir::array_type_of(value).byte_size(); }

}  // namespace

Residuals::Residuals(Operation* forward_loop, mlir::Region& backward_body)
    : loop_(forward_loop),
      forward_(&body_of(forward_loop).front()),
      backward_(backward_body),
      first_x_(carry_count(forward_loop)) {
  const llvm::DenseSet<Value> used(llvm::from_range, captured_by(backward_.getParentOp()));
  // In forward order, so that a value is judged after those from which it might be recomputed.
  auto note_used = [&](mlir::ValueRange values) {
    llvm::copy_if(values, std::back_inserter(needed_),
                  [&](Value value) { return used.contains(value); });
  };
  note_used(forward_->getArguments());
  for (Operation& op : *forward_) note_used(op.getResults());
  find_invariants();
  for (Value value : needed_) plan(value);
}

void Residuals::find_invariants() {
  for (Operation& op : forward_->without_terminator()) {
    auto is_invariant = [&](Value value) {
      return !is_inside(value) || invariant_.contains(value.getDefiningOp());
    };
    if (llvm::all_of(op.getOperands(), is_invariant) &&
        llvm::all_of(captured_by(&op), is_invariant) && effects_of(&op).empty() &&
        !holds_while(&op)) {
      invariant_.insert(&op);
    }
  }
}

// Whether the backward body can have the value without any more being stored.
bool Residuals::is_free(Value value) const {
  if (!is_inside(value) || stored_.contains(value) || recomputed_.contains(value)) return true;
  auto argument = llvm::dyn_cast<mlir::BlockArgument>(value);
  return argument ? argument.getArgNumber() >= first_x_
                  : invariant_.contains(value.getDefiningOp());
}

// False if the recipe grows too long.
bool Residuals::add_to_recipe(Value value, Recipe& recipe) const {
  if (is_free(value)) return true;
  Operation* op = value.getDefiningOp();
  if (!op || !is_cheap(op)) {
    recipe.ingredients.insert(value);
    return true;
  }
  if (!recipe.steps.insert(value).second) return true;
  return recipe.steps.size() <= kMaxRecipeSteps &&
         llvm::all_of(op->getOperands(),
                      [&](Value operand) { return add_to_recipe(operand, recipe); });
}

void Residuals::plan(Value value) {
  if (!is_inside(value) || stored_.contains(value) || recomputed_.contains(value)) return;
  Operation* op = value.getDefiningOp();
  auto recompute = [&] {
    recomputed_.insert(value);
    for (Value operand : op->getOperands()) plan(operand);
  };
  if (op && is_view(op)) return recompute();
  if (op && invariant_.contains(op)) return hoist(value);
  if (Recipe recipe; op && is_cheap(op) && add_to_recipe(value, recipe)) {
    int64_t bytes = 0;
    for (Value ingredient : recipe.ingredients) bytes += bytes_of(ingredient);
    if (bytes < bytes_of(value)) {
      stored_.insert_range(recipe.ingredients);
      return recompute();
    }
  }
  stored_.insert(value);
}

void Residuals::hoist(Value value) {
  if (!is_inside(value)) return;
  Operation* op = value.getDefiningOp();
  for (Value input : join_values(op->getOperands(), captured_by(op))) hoist(input);
  op->moveBefore(loop_);
}

Value Residuals::materialize(ir::Builder& builder, Value value, mlir::IRMapping& mapping) {
  if (!is_inside(value) || mapping.contains(value)) return mapping.lookupOrDefault(value);
  Operation* op = value.getDefiningOp();
  for (Value operand : op->getOperands()) materialize(builder, operand, mapping);
  Operation* copy = builder.clone(*op, mapping);
  copy->setLoc(ir::backward_location(op->getLoc()));
  return copy->getResult(0);
}

void Residuals::connect(ir::Builder& builder, mlir::ValueRange loaded) {
  mlir::IRMapping mapping;
  mapping.map(stored(), loaded);
  for (Value value : needed_) materialize(builder, value, mapping);
  backward_.walk([&](Operation* op) {
    for (mlir::OpOperand& use : op->getOpOperands()) use.set(mapping.lookupOrDefault(use.get()));
  });
}

}  // namespace weft
