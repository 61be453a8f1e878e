// The generator's loops and branches.

#include "tests/random/generator.h"
#include "weft/ir/weft/transform_ops.h"

namespace weft::random_programs {

using namespace ir;
using namespace stablehlo;
using ir::dtype_of;

Values Generator::in_region(ValueRange arguments, llvm::function_ref<Values()> results) {
  const size_t outer = pool_.size();
  ++depth_;
  for (Value argument : arguments) offer(argument, kTame);
  add_ops(between(0, 5));
  const Values returned = results();
  --depth_;
  pool_.truncate(outer);
  return returned;
}

Values Generator::initial_carries() {
  Values inits(between(1, 3));
  for (Value& init : inits) init = tame(pick(kAnyKind, kExact));
  return inits;
}

// Each is kept, updated in place, combined with something, or replaced, perhaps by another carry.
Values Generator::next_carries(ValueRange carries) {
  Values next(carries);
  for (Value& carry : next) {
    const int64_t way = below(6);
    if (way == 0) continue;
    if (way <= 2) {
      carry = updated(carry);
    } else {
      const Value other = pick_like(carry, kExact);
      carry = way == 3 ? other : combined(random_combiner(dtype_of(carry)), carry, other);
    }
    carry = tame(carry);
    offer(carry);
  }
  return next;
}

void Generator::loop() {
  if (depth_ == kMaxDepth) return;
  Values inits = initial_carries();
  const Value limit = one_in(2) ? b_.scalar(i32, below(5)) : Value(Expr(b_, pick(i32, {})) & 3);
  inits.push_back(b_.scalar(i32, one_in(4) ? between(-1, 2) : 0));
  const Values results = b_.while_loop(
      inits,
      [&](ValueRange now) { return Values{b_.compare(Builder::Direction::LT, now.back(), limit)}; },
      [&](ValueRange now) {
        Values next = in_region(now, [&] { return next_carries(now.drop_back()); });
        next.push_back(Expr(b_, now.back()) + (one_in(5) ? 2 : 1));
        return next;
      });
  // The counter starts at -1 or more, and stops at 4 or less.
  if (is_differentiating_) results[0].getDefiningOp()->setAttr(kMaxSteps, b_.getI64IntegerAttr(5));
  for (Value result : ValueRange(results).drop_back(one_in(4) ? 0 : 1)) offer(result, kTame);
}

void Generator::scan() {
  if (depth_ == kMaxDepth) return;
  const int64_t length = below(6);
  const Values inits = initial_carries();
  Values xs;
  for (int64_t i = below(3); i > 0; --i) {
    const Value like = pick();
    const Dims shape = join(length, shape_of(like));
    if (is_affordable(shape)) xs.push_back(tame(pick(dtype_of(like), shape, kExact)));
  }
  Values returned;
  const auto body = [&](ValueRange now) {
    return returned = in_region(now, [&] {
             Values next = next_carries(now.take_front(inits.size()));
             for (int64_t i = below(3); i > 0; --i) {
               if (const Value y = pick(); is_affordable(join(length, shape_of(y))))
                 next.push_back(y);
             }
             return next;
           });
  };
  const bool reverse = one_in(3);
  const Values results = b_.scan(inits, xs, length, body, reverse, one_of({1, 1, 2, 3}));
  for (auto [i, result] : llvm::enumerate(results)) {
    offer(result, i < inits.size() ? kTame : facts(returned[i]));
  }
}

void Generator::branch() {
  if (depth_ == kMaxDepth) return;
  const Values models = initial_carries();
  const auto body = [&](auto) { return in_region({}, [&] { return next_carries(models); }); };
  Values results;
  if (one_in(2)) {
    auto op = IfOp::create(b_, ValueRange(models).getTypes(), pick(boolean, {}));
    for (mlir::Region& region : op->getRegions()) b_.build_region(region, {}, body);
    results = op.getResults();
  } else {
    const int64_t count = between(1, 3);
    results = b_.case_of(pick_indices({}, count - 1, i32), count, body);
  }
  for (Value result : results) offer(result, kTame);
}

}  // namespace weft::random_programs
