#include "weft/passes/transforms/differentiate/reverse.h"

#include "weft/ir/location.h"
#include "weft/passes/expand/expand.h"
#include "weft/passes/transforms/differentiate/elementwise.h"

namespace weft {
namespace {

using ir::Values;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;

const Rules& all_rules() {
  static const Rules rules = [] {
    Rules all;
    add_custom_call_rules(all);
    add_complex_rules(all);
    add_linalg_rules(all);
    add_layout_rules(all);
    add_indexing_rules(all);
    add_product_rules(all);
    add_reduction_rules(all);
    add_control_flow_rules(all);
    add_collective_rules(all);
    return all;
  }();
  return rules;
}

}  // namespace

bool Rules::apply(Sweep& sweep, Operation* op) const {
  const auto found = rules_.find(op->getName().getStringRef());
  if (found == rules_.end()) return false;
  found->second(sweep, op);
  return true;
}

void Sweep::run(llvm::ArrayRef<Operation*> ops) {
  const mlir::Location location = b.getLoc();
  for (Operation* op : llvm::reverse(ops)) {
    if (activity.failed()) break;
    if (llvm::none_of(op->getResults(), [&](Value result) { return cotangent(result); })) continue;
    b.setLoc(ir::backward_location(op->getLoc()));
    visit(op);
  }
  b.setLoc(location);
}

void Sweep::visit(Operation* op) {
  const llvm::StringRef name = op->getName().getStringRef();
  if (!has_partials(op)) {
    if (!all_rules().apply(*this, op)) through_expansion(op);
    return;
  }
  for (const int64_t i : activity.active_positions(op->getOperands())) {
    const Value contribution = scale_by_partial(b, op, i, cotangent(op->getResult(0)));
    if (!contribution)
      return activity.refuse(op, name + " has no derivative by operand " + llvm::Twine(i));
    add(op->getOperand(i), contribution);
  }
}

Value Sweep::cotangent_or_zeros(Value value) {
  const Value known = cotangent(value);
  return known ? known : b.zeros_like(value);
}

Values Sweep::cotangents(ValueRange values) const {
  return llvm::map_to_vector(values, [&](Value value) { return cotangent(value); });
}

Values Sweep::cotangents_or_zeros(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return cotangent_or_zeros(value); });
}

void Sweep::add(Value value, llvm::function_ref<Value()> contribution) {
  if (!activity.contains(value)) return;
  const Value more = contribution(), known = cotangent(value);
  if (more) cotangents_[value] = known ? b.add(known, more) : more;
}

void Sweep::add(ValueRange values, ValueRange contributions) {
  for (size_t i = 0; i < values.size(); ++i) add(values[i], [&] { return contributions[i]; });
}

void Sweep::update(Value value, llvm::function_ref<Value(Value)> update) {
  if (activity.contains(value)) set(value, update(cotangent_or_zeros(value)));
}

void Sweep::set(ValueRange values, ValueRange cotangents) {
  for (auto [value, cotangent] : llvm::zip_equal(values, cotangents))
    cotangents_[value] = cotangent;
}

void Sweep::through(ValueRange cotangents, llvm::function_ref<Values()> build) {
  Values results, needed;
  const Ops ops = ops_built(b, [&] { results = build(); });
  for (auto [result, cotangent] : llvm::zip_equal(results, cotangents)) {
    if (cotangent) needed.push_back(result);
  }
  activity.extend(ops, needed);
  add(results, cotangents);
  run(ops);
}

void Sweep::through_expansion(Operation* op) {
  through(cotangents(op->getResults()), [&] {
    const Expansion expansion = expansion_of(b, op);
    if (!expansion) activity.refuse(op, op->getName().getStringRef() + " has no derivative");
    return expansion.value_or(Values(op->getResults()));
  });
}

void Sweep::replace(Operation* op, ValueRange results) {
  for (Value result : op->getResults()) cotangents_.erase(result);
  activity.replace(op, results);
}

Value stable_alias(ir::Builder& builder, Value value) {
  if (!llvm::isa_and_present<ir::ScanOp, stablehlo::WhileOp>(value.getDefiningOp())) return value;
  return ir::WatchOp::create(builder, value.getType(), value);
}

mlir::FailureOr<Values> pull_back(ir::Builder& builder, ValueRange outputs, ValueRange watched,
                                  ValueRange seeds) {
  if (watched.empty()) return Values();
  Activity activity(watched, outputs);
  const Ops ops = activity.active_ops(*watched[0].getParentBlock());
  Sweep sweep(builder, activity);
  for (size_t i = 0; i < outputs.size(); ++i) {
    sweep.add(outputs[i], [&] { return stable_alias(builder, seeds[i]); });
  }
  sweep.run(ops);
  if (activity.failed()) return mlir::failure();
  return sweep.cotangents_or_zeros(watched);
}

}  // namespace weft
