#include "weft/backends/cpu/inner_products.h"

namespace weft {
namespace {

using mlir::Value;
using mlir::ValueRange;

// One vector, whose lane i is the sum of the lanes of the i-th.
Value sum_each(CodeBuilder& b, Values vectors) {
  const int64_t lanes = width_of(vectors[0]);
  const auto every_other = [&](int64_t first) {
    return llvm::map_to_vector(llvm::seq(lanes), [&](int64_t i) { return 2 * i + first; });
  };
  for (int64_t terms = lanes; terms > 1; terms /= 2) {
    Values halved;
    for (size_t i = 0; i < vectors.size(); i += 2) {
      const Value x = vectors[i], y = vectors[std::min(i + 1, vectors.size() - 1)];
      halved.push_back(b.add(b.shuffle(x, y, every_other(0)), b.shuffle(x, y, every_other(1))));
    }
    vectors = halved;
  }
  return b.concatenate(vectors);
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
  const Values totals =
      k.nest.repeat(s.layout.k / run, zeros, [&](const IndexExpr& i, ValueRange before) {
        const Values now =
            k.nest.repeat(run / vector, before, [&](const IndexExpr& j, ValueRange so_far) {
              return step(i * run + j * vector, vector, so_far);
            });
        const int64_t rest = run % vector;
        return rest == 0 ? now : step(i * run + (run - rest), rest, now);
      });
  const Value sums = sum_each(b, totals);
  return llvm::map_to_vector(llvm::seq(s.band), [&](int64_t i) {
    return b.shuffle(sums, sums, ir::dim_range(i * s.strip, (i + 1) * s.strip));
  });
}

}  // namespace weft
