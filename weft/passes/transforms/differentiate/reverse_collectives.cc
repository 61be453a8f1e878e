// What is differentiated is the sum of all devices' outputs, so a collective's transpose is again a
// collective.

#include "weft/ir/expr.h"
#include "weft/ir/sdy/sharding_ops.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/passes/transforms/differentiate/reverse.h"

namespace weft {
namespace {

using namespace ir;
using namespace stablehlo;
using mlir::Value;
using mlir::ValueRange;

Value only_on(Builder& b, int64_t device, Value x) {
  return b.select(eq(Expr(b, device_index(b)), device), x, b.zeros_like(x));
}

void reverse_all_reduce(Sweep& s, AllReduceOp op) {
  if (combiner_of(op.getComputation()) != Combiner::kAdd) return s.through_expansion(op);
  s.add(op.getOperand(),
        [&] { return all_reduce(s.b, s.cotangent(op), group_size(op), Combiner::kAdd); });
}

void reverse_reduce_scatter(Sweep& s, ReduceScatterOp op) {
  if (combiner_of(op.getComputation()) != Combiner::kAdd) return s.through_expansion(op);
  s.add(op.getOperand(),
        [&] { return all_gather(s.b, s.cotangent(op), group_size(op), op.getScatterDimension()); });
}

void reverse_all_gather(Sweep& s, AllGatherOp op) {
  s.add(op.getOperand(),
        [&] { return reduce_scatter(s.b, s.cotangent(op), group_size(op), op.getAllGatherDim()); });
}

void reverse_broadcast(Sweep& s, CollectiveBroadcastOp op) {
  s.add(op.getOperand(), [&] {
    if (group_size(op) == 1) return s.cotangent(op);
    return only_on(s.b, root_of(op),
                   all_reduce(s.b, s.cotangent(op), group_size(op), Combiner::kAdd));
  });
}

void reverse_constraint(Sweep& s, sdy::ShardingConstraintOp op) {
  s.add(op.getInput(), [&]() -> Value {
    return sdy::ShardingConstraintOp::create(s.b, op.getType(), s.cotangent(op), op.getSharding());
  });
}

// Another manual computation, which runs the body again and then backwards.
void reverse_manual(Sweep& s, sdy::ManualComputationOp op) {
  const int64_t devices = op.devices();
  const Dims active = s.activity.active_positions(op.getInputs());
  const Dims seeded = llvm::filter_to_vector(dim_range(0, op.getNumResults()), [&](int64_t i) {
    return s.cotangent(op.getResult(i)) != nullptr;
  });
  llvm::SmallVector<int> in_dims, out_dims;
  for (size_t i = 0; i < op.getNumOperands(); ++i) in_dims.push_back(op.in_dim(i));
  for (const int64_t i : seeded) in_dims.push_back(op.out_dim(i));
  for (const int64_t i : active) out_dims.push_back(op.in_dim(i));
  const Values shares =
      join_values(op.getBody().getArguments(), pick_values(returned_by(op.getBody()), seeded));

  // The body is filled in afterwards, since a permutation looks for the mesh around it.
  mlir::Region region;
  s.b.build_region(region, ValueRange(shares).getTypes(),
                   [&](ValueRange arguments) { return pick_values(arguments, active); });
  auto backward = sdy::build_manual(
      s.b, devices, join_values(op.getInputs(), s.cotangents(pick_values(op.getResults(), seeded))),
      in_dims, out_dims, region);
  mlir::Operation* end = backward.getBody().front().getTerminator();
  Builder b(end);
  Values inputs(backward.getBody().getArguments().drop_back(seeded.size()));
  Values seeds(backward.getBody().getArguments().take_back(seeded.size()));
  for (const int64_t i : active) inputs[i] = WatchOp::create(b, inputs[i].getType(), inputs[i]);
  // A result that all devices have counts once.
  for (auto [seed, i] : llvm::zip(seeds, seeded)) {
    if (op.out_dim(i) < 0) seed = only_on(b, 0, seed);
  }
  const Values outputs = pick_values(b.inline_region(op.getBody(), inputs), seeded);
  mlir::FailureOr<Values> cotangents = pull_back(b, outputs, pick_values(inputs, active), seeds);
  if (failed(cotangents)) return s.activity.refuse(op, "the derivative of a pmap stopped here");
  for (auto [cotangent, dim] : llvm::zip(*cotangents, out_dims)) {
    if (dim < 0) cotangent = all_reduce(b, cotangent, devices, Combiner::kAdd);
  }
  end->setOperands(*cotangents);
  s.add(pick_values(op.getInputs(), active), backward.getResults());
}

}  // namespace

void add_collective_rules(Rules& rules) {
  rules.add(reverse_all_reduce, reverse_reduce_scatter, reverse_all_gather, reverse_broadcast,
            reverse_constraint, reverse_manual);
}

}  // namespace weft
