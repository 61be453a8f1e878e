// The generator's grad and vmap. What they transform is made by any of the other productions.

#include "tests/random/cotangents.h"
#include "tests/random/generator.h"
#include "weft/ir/weft/transform_ops.h"

namespace weft::random_programs {

using namespace ir;
using ir::dtype_of;

Value Generator::watch(Value x) { return note(WatchOp::create(b_, x.getType(), x), facts(x)); }

bool Generator::pull_back(Value output, ValueRange watched) {
  Facts of_seed = kTame;
  of_seed.infinite = false;
  const auto known = cotangent_facts(output, of_seed, watched, facts_);
  if (!known) return false;
  const Value seed = without_infinity(pick_factor(dtype_of(output), shape_of(output)));
  auto op = PullbackOp::create(b_, watched.getTypes(), output, watched, seed);
  for (auto [gradient, of_gradient] : llvm::zip(op.getResults(), *known)) {
    offer(gradient, of_gradient);
  }
  return true;
}

// Of the latest value whose gradient can be bounded.
void Generator::gradient() {
  const llvm::SaveAndRestore differentiating(is_differentiating_, true);
  Values watched(between(1, 2));
  for (Value& x : watched) x = watch(pick(kFloat));
  for (Value x : watched) offer(x);
  const size_t first = pool_.size();
  add_ops(between(2, 6));
  for (size_t i = pool_.size(); i-- > first;) {
    if (is_float(dtype_of(pool_[i])) && pull_back(pool_[i], watched)) return;
  }
}

void Generator::vmap() {
  if (depth_ > 0 && (depth_ == kMaxDepth || !one_in(3))) return;
  // The body may combine a slice with the largest value above it.
  const int64_t size =
      scale_ == Scale::kSmall && depth_ == 0 ? one_of({0, 1, 2, 3, 5, 8, 17, 33}) : between(1, 3);
  Values inputs(between(1, 2));
  llvm::SmallVector<mlir::Type> slices;
  for (Value& input : inputs) {
    const Value like = pick();
    const DimsRef shape = is_affordable(join(size, shape_of(like))) ? shape_of(like) : DimsRef();
    input = tame(pick(dtype_of(like), join(size, shape), kExact));
    slices.push_back(b_.type(dtype_of(like), shape));
  }
  mlir::Region body(main_);
  Values returned;
  b_.build_region(body, slices, [&](ValueRange slice) {
    return returned = in_region(slice, [&] {
             add_ops(1);
             return one_in(2) ? Values{pool_.back()} : Values{pool_.back(), pick()};
           });
  });
  const auto types = llvm::map_to_vector(returned, [&](Value y) -> mlir::Type {
    return b_.type(dtype_of(y), join(size, shape_of(y)));
  });
  auto op = VmapOp::create(b_, types, inputs, size);
  op.getBody().takeBody(body);
  for (auto [result, slice] : llvm::zip(op.getResults(), returned)) offer(result, facts(slice));
}

}  // namespace weft::random_programs
