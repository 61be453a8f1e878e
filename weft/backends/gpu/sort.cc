// A bitonic network over the positions of one row. Every exchange puts the lesser element first,
// so a length that is no power of two only leaves some out. Ties go by position, which is stable.

#include <bit>

#include "weft/backends/gpu/stages.h"

namespace weft::gpu {

using mlir::Value;
using mlir::ValueRange;

void emit_sort(const KernelContext& k, const Stage& stage) {
  auto op = cast<stablehlo::SortOp>(stage.roots[0]);
  CodeBuilder& b = k.b;
  const ir::DimsRef shape = shape_of(op.getResult(0));
  const int64_t length = shape[op.axis()], stride = product(shape.drop_front(op.axis() + 1));
  const IndexExpr first = k.nest.space().floor_div(k.tile, stride) * (length * stride) +
                          k.nest.space().mod(k.tile, stride);
  const DType dtype = sort_position_bytes(length) == 4 ? i32 : i64;
  const auto number = [&](const IndexExpr& x) {
    return b.convert(k.nest.value_of(x), k.elements.ops().register_type(dtype));
  };
  const auto in_row = [&](Value x) { return k.nest.variable(x, {0, length - 1}); };
  const auto element = [&](Value input, const IndexExpr& position) {
    return k.elements.element(input, k.index_of(input, first + position * stride));
  };
  const auto is_less = [&](const IndexExpr& x, const IndexExpr& y) {
    Values pairs;
    for (Value input : op.getInputs()) pairs.append({element(input, x), element(input, y)});
    return k.elements.apply(op.getComparator(), pairs)[0];
  };
  const auto exchange = [&](const IndexExpr& low, const IndexExpr& high) {
    const Value left = k.take(dtype, low), right = k.take(dtype, high);
    const IndexExpr x = in_row(left), y = in_row(right);
    const Value descends = is_less(y, x);
    const Value swaps = b.select(b.compare(descends, Relation::eq, is_less(x, y)),
                                 b.compare(right, Relation::lt, left), descends);
    k.put(b.select(swaps, right, left), dtype, low);
    k.put(b.select(swaps, left, right), dtype, high);
  };
  // The first round of a merge pairs mirror images, and each later one halves the distance.
  const int64_t levels = std::bit_width<uint64_t>(length - 1);
  const auto emit_round = [&](const IndexExpr& level, const IndexExpr& round) {
    const Value distance = b.shift_left(1, number(level - round));
    const Value partner =
        b.select(b.compare(number(round), Relation::eq, 0), b.sub(b.mul(distance, 2), 1), distance);
    const int64_t pairs = int64_t{1} << (levels - 1);
    k.team.fold(pairs, pairs, {}, [&](const IndexExpr& pair, ValueRange) {
      const Value low = b.add(number(pair), b.bit_and(number(pair), b.sub(0, distance)));
      const Value high = b.bit_xor(low, partner);
      k.nest.when(b.compare(high, Relation::lt, length),
                  [&] { exchange(in_row(low), in_row(high)); });
      return Values();
    });
    k.team.wait_for_all();
  };

  k.team.distribute(length, [&](const IndexExpr& i) { k.put(number(i), dtype, i); });
  k.team.wait_for_all();
  k.nest.repeat(levels, [&](const IndexExpr& level) {
    k.nest.loop(0, k.nest.value_of(level + 1), {0, levels - 1}, {},
                [&](const IndexExpr& round, ValueRange) {
                  emit_round(level, round);
                  return Values();
                });
  });
  k.team.distribute(length, [&](const IndexExpr& i) {
    const IndexExpr source = in_row(k.take(dtype, i));
    for (auto [input, result] : llvm::zip(op.getInputs(), op.getResults()))
      k.elements.store(result, first + i * stride, element(input, source));
  });
}

}  // namespace weft::gpu
