// Reverse rules of the ops that read and write at run-time indices.

#include "weft/ir/expr.h"
#include "weft/passes/analysis/index_ops.h"
#include "weft/passes/transforms/differentiate/reverse.h"

namespace weft {
namespace {

using namespace ir;
using namespace stablehlo;
using mlir::Value;
using mlir::ValueRange;

DType position_dtype(int64_t count) { return count > INT32_MAX ? i64 : i32; }

// Each element's place in row-major order.
Value flat_positions(Builder& b, DimsRef shape) {
  return b.reshape(b.iota(position_dtype(product(shape)), product(shape), 0), shape);
}

void dynamic_slice_rule(Sweep& s, DynamicSliceOp op) {
  s.update(op.getOperand(), [&](Value total) {
    const Value block = s.b.dynamic_slice(total, op.getStartIndices(), op.getSliceSizes());
    return s.b.dynamic_update_slice(total, s.b.add(block, s.cotangent(op)), op.getStartIndices());
  });
}

void dynamic_update_slice_rule(Sweep& s, DynamicUpdateSliceOp op) {
  const Value g = s.cotangent(op), update = op.getUpdate();
  s.add(update, [&] { return s.b.dynamic_slice(g, op.getStartIndices(), shape_of(update)); });
  s.add(op.getOperand(),
        [&] { return s.b.dynamic_update_slice(g, s.b.zeros_like(update), op.getStartIndices()); });
}

// A gather clamps its indices and a scatter does not, so the clamp is made explicit.
void gather_rule(Sweep& s, GatherOp op) {
  s.update(op.getOperand(), [&](Value total) {
    const GatherDimensionNumbersAttr numbers = op.getDimensionNumbers();
    const Value indices =
        clamp_starts(s.b, op.getStartIndices(), numbers, shape_of(total), op.getSliceSizes());
    return s.b.scatter(total, indices, s.cotangent(op), to_scatter(numbers), Combiner::kAdd);
  });
}

// The places that a scatter writes.
class ScatterTargets {
 public:
  ScatterTargets(Builder& builder, ScatterOp op)
      : b_(builder),
        indices_(op.getScatterIndices()),
        numbers_(op.getScatterDimensionNumbers()),
        shape_(shape_of(op.getInputs()[0])),
        sizes_(
            *scatter_window(shape_, shape_of(indices_), shape_of(op.getUpdates()[0]), numbers_)) {}

  // For each update, the element of `x` that it goes to, or `otherwise` if it is dropped.
  Value read(Value x, Number otherwise) const {
    const Value read = b_.gather(x, indices_, to_gather(numbers_), sizes_);
    const Value clamped = clamp_starts(b_, indices_, to_gather(numbers_), shape_, sizes_);
    Value in_range = b_.compare(Builder::Direction::EQ, indices_, clamped);
    if (numbers_.getIndexVectorDim() < rank_of(indices_)) {
      in_range = b_.reduce(in_range, numbers_.getIndexVectorDim(), Combiner::kAnd);
    }
    const Dims batch = other_dims(rank_of(read), numbers_.getUpdateWindowDims());
    return b_.select(b_.broadcast_in_dim(in_range, shape_of(read), batch), read,
                     b_.full_like(read, otherwise));
  }

  Value write(Value x, Value updates, Combiner combiner) const {
    return b_.scatter(x, indices_, updates, numbers_, combiner);
  }

 private:
  Builder& b_;
  Value indices_;
  ScatterDimensionNumbersAttr numbers_;
  DimsRef shape_;
  Dims sizes_;
};

// Of several updates to one element, only the one that is left there has an effect.
void replacing_scatter_rule(Sweep& s, ScatterOp op, const ScatterTargets& targets) {
  const Value g = s.cotangent(op.getResult(0)), x = op.getInputs()[0], updates = op.getUpdates()[0];
  s.add(x, [&] { return targets.write(g, s.b.zeros_like(updates), Combiner::kReplace); });
  s.add(updates, [&]() -> Value {
    const Expr reached(s.b, targets.read(g, 0));
    if (op.getUniqueIndices()) return reached;
    const Expr own(s.b, flat_positions(s.b, shape_of(updates)));
    const Value left =
        targets.write(s.b.full(own.dtype(), shape_of(x), -1), own, Combiner::kReplace);
    return select(eq(own, own.with(targets.read(left, -1))), reached, 0);
  });
}

// The values that equal the extreme share the derivative.
void extreme_scatter_rule(Sweep& s, ScatterOp op, const ScatterTargets& targets) {
  const Expr r(s.b, op.getResult(0)), x(s.b, op.getInputs()[0]), updates(s.b, op.getUpdates()[0]);
  const Expr x_wins = eq(x, r), update_wins = eq(updates, r.with(targets.read(r, 0)));
  const Expr winners = r.with(targets.write(x_wins.to(i32), update_wins.to(i32), Combiner::kAdd));
  const Expr share = r.with(s.cotangent(r)) / max(winners, 1).to(r.dtype());
  s.add(x, [&] { return select(x_wins, share, 0); });
  s.add(updates, [&] { return select(update_wins, r.with(targets.read(share, 0)), 0); });
}

// Any scatter, as a loop that applies one update in each step.
Values scatter_in_turn(Builder& b, ScatterOp op, const ScatterTargets& targets) {
  const DimsRef shape = shape_of(op.getInputs()[0]);
  const size_t count = op.getInputs().size();
  auto flat = [&](Value x) { return b.reshape(x, element_count(x)); };
  const Value positions = flat(targets.read(flat_positions(b, shape), -1));
  const Values xs = join_values(llvm::map_to_vector(op.getUpdates(), flat), positions);
  const Values results =
      b.scan(llvm::map_to_vector(op.getInputs(), flat), xs, element_count(positions),
             [&](ValueRange arguments) {
               const Expr position(b, arguments.back());
               Values old, next;
               for (Value input : arguments.take_front(count))
                 old.push_back(b.reshape(b.dynamic_slice(input, position.value(), 1), {}));
               const Values combined = b.inline_region(
                   op.getUpdateComputation(), join_values(old, arguments.slice(count, count)));
               for (size_t i = 0; i < count; ++i) {
                 const Value element = b.reshape(b.select(position >= 0, combined[i], old[i]), 1);
                 next.push_back(b.dynamic_update_slice(arguments[i], element, position.value()));
               }
               return next;
             });
  return llvm::map_to_vector(results, [&](Value x) { return b.reshape(x, shape); });
}

void scatter_rule(Sweep& s, ScatterOp op) {
  const Values g = s.cotangents(op.getResults());
  if (element_count(op.getUpdates()[0]) == 0) return s.add(op.getInputs(), g);
  const ScatterTargets targets(s.b, op);
  const std::optional<Combiner> combiner = combiner_of(op.getUpdateComputation());
  if (combiner == Combiner::kAdd) {
    s.add(op.getInputs(), g);
    s.add(op.getUpdates()[0], [&] { return targets.read(g[0], 0); });
  } else if (combiner == Combiner::kReplace) {
    replacing_scatter_rule(s, op, targets);
  } else if (combiner == Combiner::kMax || combiner == Combiner::kMin) {
    extreme_scatter_rule(s, op, targets);
  } else {
    s.through(g, [&] { return scatter_in_turn(s.b, op, targets); });
  }
}

// Sends g back to where `indices` say that each element came from along `axis`.
void add_along_axis(Sweep& s, Value x, Value g, Value indices, int64_t axis) {
  if (!g) return;
  s.update(x, [&](Value total) {
    const Dims others = other_dims(rank_of(x), axis);
    const auto numbers = ScatterDimensionNumbersAttr::get(s.b.getContext(), {}, axis, others,
                                                          others, axis, rank_of(x));
    return s.b.scatter(total, indices, g, numbers, Combiner::kAdd, /*unique_indices=*/true);
  });
}

void sort_rule(Sweep& s, SortOp op) {
  const DimsRef shape = shape_of(op.getInputs()[0]);
  const Value positions = s.b.iota(position_dtype(shape[op.axis()]), shape, op.axis());
  const Value order = s.b.sort(join_values(op.getInputs(), positions), op.axis(),
                               [&](ValueRange pairs) {
                                 return s.b.inline_region(op.getComparator(), pairs.drop_back(2));
                               })
                          .back();
  for (auto [input, result] : llvm::zip(op.getInputs(), op.getResults())) {
    add_along_axis(s, input, s.cotangent(result), order, op.axis());
  }
}

void top_k_rule(Sweep& s, chlo::TopKOp op) {
  add_along_axis(s, op.getOperand(), s.cotangent(op.getValues()), op.getIndices(),
                 rank_of(op.getOperand()) - 1);
}

void windows_rule(Sweep& s, WindowsOp op) {
  s.update(op.getOperand(), [&](Value total) {
    const Value positions =
        s.b.windows(flat_positions(s.b, shape_of(total)), op.getWindowDimensions(),
                    op.getWindowStrides(), op.getWindowDilations());
    const Dims first = {0};
    const auto numbers = ScatterDimensionNumbersAttr::get(s.b.getContext(), {}, first, {}, {},
                                                          first, rank_of(positions));
    const Value flat = s.b.reshape(total, element_count(total));
    return s.b.reshape(s.b.scatter(flat, positions, s.cotangent(op), numbers, Combiner::kAdd),
                       shape_of(total));
  });
}

}  // namespace

void add_indexing_rules(Rules& rules) {
  rules.add(dynamic_slice_rule, dynamic_update_slice_rule, gather_rule, scatter_rule, sort_rule,
            top_k_rule, windows_rule);
}

}  // namespace weft
