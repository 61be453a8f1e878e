// Scatter without atomics, so that any body works and every run gives the same bits. Each element
// of the result has one thread as its owner, which goes through the updates that could reach it,
// in order.

#include <numeric>

#include "weft/backends/gpu/stages.h"

namespace weft::gpu {
namespace {

using mlir::Value;
using stablehlo::ScatterOp;

struct Ownership {
  Ownership(ScatterOp op, int64_t most_width, int64_t threads);

  const Slicing slicing;
  // Of the updates. Those that differ along a parallel dimension never meet.
  ir::Dims parallel_dims, serial_dims;
  ir::Dims parallel_sizes, serial_sizes;
  int64_t width = 1;
  // The places that indices can name are dealt out to this many owners.
  int64_t classes = 1;

  int64_t owners() const { return classes * product(parallel_sizes) / width; }
};

Ownership::Ownership(ScatterOp op, int64_t most_width, int64_t threads) : slicing(op) {
  const ir::DimsRef shape = shape_of(op.getUpdates()[0]);
  ir::Dims overlapping_dims;
  for (auto [d, target] : llvm::zip(slicing.window_dims, slicing.sliced_dims)) {
    if (llvm::is_contained(slicing.indexed_dims, target)) overlapping_dims.push_back(d);
  }
  for (auto [i, d] : llvm::enumerate(ir::other_dims(shape.size(), slicing.window_dims))) {
    const int64_t of_indices = i + (i >= slicing.vector_dim);
    if (!llvm::is_contained(slicing.indices_batching_dims, of_indices)) serial_dims.push_back(d);
  }
  const bool never_meet = op.getUniqueIndices() || product(ir::pick(shape, serial_dims)) == 1;
  serial_dims = never_meet ? ir::Dims() : ir::join(serial_dims, overlapping_dims);
  parallel_dims = ir::other_dims(shape.size(), serial_dims);
  parallel_sizes = ir::pick(shape, parallel_dims);
  serial_sizes = ir::pick(shape, serial_dims);
  if (!parallel_dims.empty() && !slicing.window_dims.empty() &&
      parallel_dims.back() == slicing.window_dims.back() &&
      !llvm::is_contained(overlapping_dims, parallel_dims.back())) {
    width = std::gcd(most_width, parallel_sizes.back());
  }
  // Every class reads all the indices, which costs about an eighth of applying an update.
  classes = std::max<int64_t>(std::min({threads / owners(), product(serial_sizes) / 8,
                                        product(ir::pick(slicing.shape, slicing.indexed_dims))}),
                              1);
}

}  // namespace

int64_t scatter_threads(const KernelPlan& plan) {
  constexpr int64_t kBusyThreads = 1 << 15;
  return Ownership(cast<ScatterOp>(plan.stages[0].roots[0]), plan.width, kBusyThreads).owners();
}

void emit_scatter(const KernelContext& k, const Stage& stage) {
  auto op = cast<ScatterOp>(stage.roots[0]);
  const Ownership plan(op, k.plan.width, k.team.size());
  const Slicing& slicing = plan.slicing;
  IndexSpace& space = k.nest.space();
  const int64_t vectors = plan.owners() / plan.classes, steps = product(plan.serial_sizes);

  k.team.distribute(plan.owners(), [&](const IndexExpr& owner) {
    const IndexExpr own_class = space.floor_div(owner, vectors);
    const IndexExpr place = (owner - own_class * vectors) * plan.width + k.nest.lanes(plan.width);
    const auto index_at = [&](const IndexExpr& step) {
      Index index(plan.parallel_dims.size() + plan.serial_dims.size());
      for (auto [d, i] :
           llvm::zip(plan.parallel_dims, space.delinearize(place, plan.parallel_sizes)))
        index[d] = i;
      for (auto [d, i] : llvm::zip(plan.serial_dims, space.delinearize(step, plan.serial_sizes)))
        index[d] = i;
      return index;
    };
    k.nest.repeat(steps, [&](const IndexExpr& step) {
      Value applies;
      const Index target = k.elements.locate_in_slice(slicing, {index_at(step)}, &applies);
      if (plan.classes > 1) {
        IndexExpr named;
        for (int64_t d : slicing.indexed_dims) named = named * slicing.shape[d] + target[d];
        applies =
            k.b.both(applies, k.nest.test_within(space.mod(named, plan.classes) - own_class, 0, 0));
      }
      when_below(k.nest, step, steps, applies, [&](const IndexExpr& own_step) {
        const IndexExpr position = k.nest.space().linearize(target, slicing.shape);
        Values arguments;
        for (Value result : op.getResults()) arguments.push_back(k.elements.load(result, position));
        for (Value updates : op.getUpdates())
          arguments.push_back(k.elements.element(updates, index_at(own_step)));
        const Values combined = k.elements.apply(op.getUpdateComputation(), arguments);
        for (auto [result, element] : llvm::zip(op.getResults(), combined))
          k.elements.store(result, position, element);
      });
    });
  });
}

}  // namespace weft::gpu
