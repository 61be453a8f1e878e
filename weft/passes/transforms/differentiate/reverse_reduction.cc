// Reverse rules of reductions, over dimensions and over windows.

#include "weft/ir/expr.h"
#include "weft/passes/expand/expand.h"
#include "weft/passes/transforms/differentiate/reverse.h"

namespace weft {
namespace {

using namespace ir;
using namespace stablehlo;
using mlir::Value;
using mlir::ValueRange;

// Any reduction, as a tree of elementwise steps that each halve what is left.
Values reduce_by_halves(Builder& b, mlir::Region& body, ValueRange inputs, ValueRange inits,
                        DimsRef dimensions) {
  const DimsRef shape = shape_of(inputs[0]);
  const Dims kept = other_dims(shape.size(), dimensions), result_shape = pick(shape, kept);
  Values rows;
  for (auto [input, init] : llvm::zip(inputs, inits)) {
    const Value elements = b.reshape(b.transpose(input, join(dimensions, kept)),
                                     join(product(pick(shape, dimensions)), result_shape));
    rows.push_back(b.concatenate({b.broadcast(init, join(1, result_shape)), elements}, 0));
  }
  for (int64_t count = shape_of(rows[0])[0]; count > 1; count = (count + 1) / 2) {
    const int64_t paired = count / 2 * 2;
    Values operands;
    for (const int64_t parity : {0, 1}) {
      for (Value row : rows) operands.push_back(b.slice_in_dim(row, 0, parity, paired, 2));
    }
    for (auto [row, halved] :
         llvm::zip(rows, map_region(b, body, operands, shape_of(operands[0])))) {
      row = paired == count ? halved
                            : b.concatenate({halved, b.slice_in_dim(row, 0, paired, count)}, 0);
    }
  }
  return llvm::map_to_vector(rows, [&](Value row) { return b.reshape(row, result_shape); });
}

// The body's combiner, if the initial value is a constant that plays no part.
std::optional<Combiner> plain_combiner(mlir::Region& body, Value init) {
  const std::optional<Combiner> combiner = combiner_of(body);
  if (combiner && splat_value(init) == identity_of(*combiner, dtype_of(init))) return combiner;
  return std::nullopt;
}

void reduce_rule(Sweep& s, ReduceOp op) {
  const Value x = op.getInputs()[0], g = s.cotangent(op.getResult(0));
  const Dims kept = other_dims(rank_of(x), op.getDimensions());
  auto spread = [&](Value reduced) {
    return Expr(s.b, s.b.broadcast_in_dim(reduced, shape_of(x), kept));
  };
  const std::optional<Combiner> combiner = plain_combiner(op.getBody(), op.getInitValues()[0]);
  if (combiner == Combiner::kAdd) {
    s.add(x, [&] { return spread(g); });
  } else if (combiner == Combiner::kMax || combiner == Combiner::kMin) {
    // The elements that equal the extreme share the derivative.
    s.add(x, [&] {
      const Expr wins = eq(Expr(s.b, x), spread(op.getResult(0)));
      const Value winners = s.b.convert(s.b.sum(wins.to(i32), op.getDimensions()), dtype_of(g));
      return select(wins, spread(s.b.div(g, s.b.max(winners, s.b.full_like(g, 1)))), 0);
    });
  } else {
    s.through(s.cotangents(op.getResults()), [&] {
      return reduce_by_halves(s.b, op.getBody(), op.getInputs(), op.getInitValues(),
                              op.getDimensions());
    });
  }
}

// Each element receives the sum of the windows that cover it, which is a sum over windows again.
Value transposed_window_sum(Builder& b, Value g, const Window& window, DimsRef shape) {
  Window transposed{
      .sizes = window.sizes, .strides = window.base_dilations, .dilations = window.dilations};
  Dims interior;
  for (size_t d = 0; d < shape.size(); ++d) {
    const int64_t input_span = (shape[d] - 1) * window.base_dilations[d];
    const int64_t output_span = (shape_of(g)[d] - 1) * window.strides[d];
    transposed.low.push_back((window.sizes[d] - 1) * window.dilations[d] - window.low[d]);
    transposed.high.push_back(input_span - output_span + window.low[d]);
    interior.push_back(window.strides[d] - 1);
  }
  const Dims none(shape.size(), 0);
  return b.reduce_window(b.pad(g, b.scalar(dtype_of(g), 0), none, none, interior), transposed,
                         Combiner::kAdd);
}

void reduce_window_rule(Sweep& s, ReduceWindowOp op) {
  const Value x = op.getInputs()[0], g = s.cotangent(op.getResult(0));
  const Window window = window_of(op);
  const Dims ones(rank_of(x), 1);
  const bool is_dense = window.base_dilations == ones && window.dilations == ones;
  const std::optional<Combiner> combiner = plain_combiner(op.getBody(), op.getInitValues()[0]);
  if (combiner == Combiner::kAdd) {
    s.add(x, [&] { return transposed_window_sum(s.b, g, window, shape_of(x)); });
  } else if (is_dense && !cumulative_dim(op) &&
             (combiner == Combiner::kMax || combiner == Combiner::kMin)) {
    const auto direction =
        combiner == Combiner::kMax ? Builder::Direction::GE : Builder::Direction::LE;
    s.add(x, [&] { return s.b.select_and_scatter(x, g, window, direction); });
  } else {
    s.through_expansion(op);
  }
}

}  // namespace

void add_reduction_rules(Rules& rules) { rules.add(reduce_rule, reduce_window_rule); }

}  // namespace weft
