#include "weft/backends/cpu/sort.h"

#include <bit>

namespace weft {

using mlir::Value;
using mlir::ValueRange;

void emit_sort(const KernelContext& k, const Stage& stage) {
  auto op = cast<stablehlo::SortOp>(stage.roots[0]);
  CodeBuilder& b = k.b;
  const ir::DimsRef shape = shape_of(op.getResult(0));
  const int64_t length = shape[op.axis()], stride = product(shape.drop_front(op.axis() + 1));
  const IndexExpr first = k.nest.space().floor_div(k.tile, stride) * (length * stride) +
                          k.nest.space().mod(k.tile, stride);
  const mlir::Type position_type = b.integer_type(64);
  const auto slot = [&](Value order, Arg i) { return b.advance(order, position_type, i); };
  const auto position_at = [&](Value order, Value i) {
    return b.load(slot(order, b.min(i, length - 1)), position_type);
  };
  const auto element = [&](Value input, Value position) {
    return k.elements.element(
        input, k.index_of(input, first + k.nest.variable(position, {0, length - 1}) * stride));
  };
  const auto merge = [&](Value from, Value to, Value low, Value size) {
    const Value middle = b.min(b.add(low, size), length), high = b.min(b.add(middle, size), length);
    k.nest.loop(low, high, {0, length - 1}, {low, middle},
                [&](const IndexExpr& out, ValueRange next) -> Values {
                  const Value left = position_at(from, next[0]), right = position_at(from, next[1]);
                  Values pairs;
                  for (Value input : op.getInputs())
                    pairs.append({element(input, right), element(input, left)});
                  const Value right_is_less = k.elements.apply(op.getComparator(), pairs)[0];
                  const Value takes_right =
                      b.bit_or(b.compare(next[0], Relation::ge, middle),
                               b.bit_and(b.compare(next[1], Relation::lt, high), right_is_less));
                  b.store(b.select(takes_right, right, left), slot(to, k.nest.value_of(out)));
                  const Value step = b.convert(takes_right, position_type, Sign::is_unsigned);
                  return {b.sub(b.add(next[0], 1), step), b.add(next[1], step)};
                });
  };

  const Values halves = {k.arguments.scratch, slot(k.arguments.scratch, length)};
  k.nest.repeat(length, [&](const IndexExpr& i) {
    b.store(k.nest.value_of(i), slot(halves[0], k.nest.value_of(i)));
  });
  const int64_t passes = std::bit_width<uint64_t>(length - 1);
  const Value order =
      k.nest.repeat(passes, halves, [&](const IndexExpr& pass, ValueRange now) -> Values {
        const Value size = b.shift_left(1, k.nest.value_of(pass)), span = b.mul(size, 2);
        k.nest.loop(0, b.div(b.add(span, length - 1), span), {0, length}, {},
                    [&](const IndexExpr& pair, ValueRange) {
                      return merge(now[0], now[1], b.mul(k.nest.value_of(pair), span), size),
                             Values();
                    });
        return {now[1], now[0]};
      })[0];
  k.nest.repeat(length, [&](const IndexExpr& i) {
    const Value source = position_at(order, k.nest.value_of(i));
    for (auto [input, result] : llvm::zip(op.getInputs(), op.getResults())) {
      k.elements.store(result, first + i * stride, element(input, source));
    }
  });
}

}  // namespace weft
