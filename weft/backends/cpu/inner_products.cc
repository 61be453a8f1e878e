#include "weft/backends/cpu/inner_products.h"

#include "weft/backends/emit/reduce_loop.h"

namespace weft {
namespace {

using mlir::Value;
using mlir::ValueRange;

// Whether the columns are many, and follow one another in memory.
bool is_one_stream(const Blocking& s, const MatmulOperand& columns) {
  return s.layout.n > s.strip && columns.depth_stride() == 1 && columns.line_stride() == s.layout.k;
}

// The processor's own prefetcher loses its way among a strip's short columns. So for each `count`
// elements that are read, as many are asked for in the order of memory.
void prefetch_ahead(const KernelContext& k, const Blocking& s, const MatmulOperand& columns,
                    Value left, const IndexExpr& done, int64_t count) {
  constexpr int64_t kLeastAhead = 8 << 10;
  const int64_t ahead = std::max(kLeastAhead, s.strip * s.layout.k * columns.element_bytes());
  const Value here =
      columns.address(left, k.b.convert(k.nest.value_of(done), k.b.integer_type(64)));
  for (int64_t byte = 0; byte < count * columns.element_bytes(); byte += kAlignment)
    k.b.prefetch(k.b.advance(here, k.b.integer_type(8), ahead + byte), /*is_urgent=*/true);
}

}  // namespace

Values inner_products(const KernelContext& k, const Blocking& s, const MatmulOperand& rows,
                      const MatmulOperand& columns, Value top, Value left) {
  CodeBuilder& b = k.b;
  const int64_t lanes = s.arithmetic.lanes(), vector = lanes * s.arithmetic.per_word();
  const int64_t run = s.layout.depth_run;
  const IndexExpr row = k.nest.variable(top, {0, s.layout.m - s.band});
  const IndexExpr column = k.nest.variable(left, {0, s.layout.n - s.strip});
  const auto step = [&](const IndexExpr& depth, int64_t count, ValueRange before) {
    Values totals(before);
    // The shorter side stays in registers, and the longer passes through one.
    const bool holds_rows = s.band <= s.strip;
    const auto read = [&](bool is_row, int64_t i) {
      return is_row ? rows.along(row + i, depth, count, lanes)
                    : columns.along(column + i, depth, count, lanes);
    };
    Values held;
    for (int64_t i = 0; i < std::min(s.band, s.strip); ++i) held.push_back(read(holds_rows, i));
    for (int64_t j = 0; j < std::max(s.band, s.strip); ++j) {
      const Value passing = read(!holds_rows, j);
      for (auto [i, kept] : llvm::enumerate(held)) {
        Value& total = totals[holds_rows ? i * s.strip + j : j * s.strip + i];
        total = s.arithmetic.multiply_add(b, holds_rows ? kept : passing,
                                          holds_rows ? passing : kept, total);
      }
    }
    return totals;
  };
  const Values zeros(s.band * s.strip, b.splat(b.constant(s.arithmetic.sum_type(b), 0), lanes));
  // A turn of the loop takes a cache line from each column.
  const int64_t turn = std::max(vector, kAlignment / columns.element_bytes());
  const auto take_turn = [&](const IndexExpr& depth, int64_t count, ValueRange before) {
    if (is_one_stream(s, columns))
      prefetch_ahead(k, s, columns, left, depth * s.strip, count * s.strip);
    Values totals(before);
    for (int64_t i = 0; i < count; i += vector)
      totals = step(depth + i, std::min(vector, count - i), totals);
    return totals;
  };
  const Values totals =
      k.nest.repeat(s.layout.k / run, zeros, [&](const IndexExpr& i, ValueRange before) {
        const Values now =
            k.nest.repeat(run / turn, before, [&](const IndexExpr& j, ValueRange so_far) {
              return take_turn(i * run + j * turn, turn, so_far);
            });
        const int64_t rest = run % turn;
        return rest == 0 ? now : take_turn(i * run + (run - rest), rest, now);
      });
  const Value sums = fold_lanes(b, totals, [&](Value x, Value y) { return b.add(x, y); });
  return llvm::map_to_vector(llvm::seq(s.band), [&](int64_t i) {
    return b.shuffle(sums, sums, ir::dim_range(i * s.strip, (i + 1) * s.strip));
  });
}

}  // namespace weft
