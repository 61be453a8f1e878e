// Threads share a scatter by owning parts of its result, so each element still takes its updates in
// index order. If it has a batch, a task is one member of it. If its windows are wide, a task is a
// range of rows, and skips the updates of the others.

#include "weft/backends/cpu/scatter.h"

#include "weft/passes/analysis/cost.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using mlir::Value;

// Every owner reads every index, so more would gain little.
constexpr int64_t kMaxOwners = 16;
// To skip an update costs a mispredicted branch, which is as much as a window of this size.
constexpr int64_t kMinOwnedWindow = 16;

struct Updates {
  explicit Updates(stablehlo::ScatterOp op)
      : slicing(op),
        shape(shape_of(op.getUpdates()[0])),
        start_dims(ir::other_dims(shape.size(), slicing.window_dims)) {
    for (int64_t dim : slicing.indices_batching_dims)
      batch_dims.push_back(start_dims[dim - (dim > slicing.vector_dim)]);
    llvm::sort(batch_dims);
    start_dims = ir::other_dims(shape.size(), slicing.window_dims, batch_dims);
  }

  int64_t size(ir::DimsRef dims) const { return product(ir::pick(shape, dims)); }
  // The longest dimension of the result along which an index picks one element.
  std::optional<int64_t> owned_dim() const {
    std::optional<int64_t> best;
    for (int64_t d : slicing.indexed_dims) {
      if (slicing.sizes[d] == 1 && slicing.shape[d] > (best ? slicing.shape[*best] : kMaxOwners))
        best = d;
    }
    return best;
  }

  Slicing slicing;
  ir::DimsRef shape;
  ir::Dims start_dims, batch_dims;
};

}  // namespace

void plan_scatter(KernelPlan& plan) {
  const Updates updates(cast<stablehlo::ScatterOp>(plan.stages[0].roots[0]));
  plan.tiles = updates.size(updates.batch_dims);
  if (plan.work < kParallelWork || !is_enabled(plan.options, "shared-scatter")) return;
  plan.tasks = plan.tiles;
  if (plan.tiles > 1 || updates.size(updates.slicing.window_dims) < kMinOwnedWindow ||
      !updates.owned_dim())
    return;
  // A task's number says how many owners there are, and which of them it is.
  for (int64_t owners = 1; owners <= kMaxOwners; ++owners)
    plan.tasks_by_threads.push_back({(owners - 1) * kMaxOwners, owners});
  plan.tiles = kMaxOwners * kMaxOwners;
}

void emit_scatter(const KernelContext& k, const Stage& stage) {
  auto op = cast<stablehlo::ScatterOp>(stage.roots[0]);
  CodeBuilder& b = k.b;
  const Updates updates(op);
  const Slicing& slicing = updates.slicing;
  const bool has_owners = !k.plan.tasks_by_threads.empty();
  const auto index_of = [&](const IndexExpr& start, const IndexExpr& offset) {
    Index index(updates.shape.size());
    const auto spread = [&](ir::DimsRef dims, const IndexExpr& position) {
      for (auto [d, i] :
           llvm::zip(dims, k.nest.space().delinearize(position, ir::pick(updates.shape, dims))))
        index[d] = i;
    };
    spread(updates.batch_dims, has_owners ? 0 : k.tile);
    spread(updates.start_dims, start);
    spread(slicing.window_dims, offset);
    return index;
  };
  const auto update = [&](const Index& index) {
    const IndexExpr position =
        k.nest.space().linearize(k.elements.locate_in_slice(slicing, {index}), slicing.shape);
    Values arguments;
    for (Value result : op.getResults()) arguments.push_back(k.elements.load(result, position));
    for (Value source : op.getUpdates()) arguments.push_back(k.elements.element(source, index));
    for (auto [result, after] :
         llvm::zip(op.getResults(), k.elements.apply(op.getUpdateComputation(), arguments)))
      k.elements.store(result, position, after);
  };

  Value first_owned, owned;
  if (has_owners) {
    const Value task = k.nest.value_of(k.tile), owners = b.add(b.div(task, kMaxOwners), 1),
                owner = b.rem(task, kMaxOwners);
    const auto boundary = [&](Value i) {
      return b.div(b.mul(i, slicing.shape[*updates.owned_dim()]), owners);
    };
    first_owned = boundary(owner);
    owned = b.sub(boundary(b.add(owner, 1)), first_owned);
  }
  const int64_t run = slicing.sizes.empty() ? 1 : slicing.sizes.back();
  k.nest.repeat(updates.size(updates.start_dims), [&](const IndexExpr& start) {
    Value applies;
    const Index corner = k.elements.locate_in_slice(slicing, {index_of(start, 0)}, &applies);
    if (has_owners) {
      const Value row = b.sub(k.nest.value_of(corner[*updates.owned_dim()]), first_owned);
      applies = b.both(applies, b.compare(row, Relation::lt, owned, Sign::is_unsigned));
    }
    k.nest.when(applies, [&] {
      k.nest.repeat(updates.size(slicing.window_dims) / run, [&](const IndexExpr& outer) {
        k.nest.for_each_vector(run, k.plan.processor.width(1), [&](const IndexExpr& i) {
          update(index_of(start, outer * run + i));
        });
      });
    });
  });
}

}  // namespace weft
