// The derivative of a custom kernel is a call of the gradient that was added with it.

#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/passes/transforms/differentiate/reverse.h"
#include "weft/runtime/calls/plugins.h"

namespace weft {
namespace {

void custom_call(Sweep& s, stablehlo::CustomCallOp op) {
  const std::string name = op.getCallTargetName().str(), gradient = gradient_kernel_of(name);
  if (const absl::Status known = find_call(Platform::host, name).status(); !known.ok()) {
    return s.activity.refuse(op, std::string(known.message()));
  }
  if (!find_call(Platform::host, gradient).ok()) {
    return s.activity.refuse(op, "the kernel " + name + " has no gradient; add one as " + gradient);
  }
  const ir::Values inputs =
      join_values(op.getInputs(), op.getResults(), s.cotangents_or_zeros(op.getResults()));
  s.add(op.getInputs(), stablehlo::call_kernel(s.b, gradient, inputs, op->getOperandTypes()));
}

}  // namespace

void add_custom_call_rules(Rules& rules) { rules.add(custom_call); }

}  // namespace weft
