#include "weft/backends/cpu/query_block.h"

#include "weft/backends/cpu/matmul.h"

namespace weft {

using llvm::divideCeil;
using mlir::Value;
using mlir::ValueRange;

QueryBlock::QueryBlock(const KernelContext& k, const AttentionBody& body, IndexExpr matrix,
                       IndexExpr first, int64_t width, int64_t pitch)
    : k_(k),
      b_(k.b),
      body_(body),
      matrix_(std::move(matrix)),
      first_(std::move(first)),
      queries_(first_ + k.nest.lanes(width)),
      width_(width),
      pitch_(pitch),
      lanes_(k.plan.processor.lanes(ir::dtype_of(body.scores))),
      type_(k.elements.ops().register_type(ir::dtype_of(body.scores))) {}

void QueryBlock::clear(Value sheet, int64_t rows) const {
  k_.nest.each(0, rows, [&](Value i) { store(constant(0), sheet, i); });
}

Values QueryBlock::for_keys(Keys keys, ValueRange inits,
                            llvm::function_ref<Values(const IndexExpr&, ValueRange)> body) const {
  return k_.nest.loop(keys.begin, keys.end, {0, body_.keys - 1}, inits, body);
}

Values QueryBlock::for_runs(Keys keys, int64_t length, ValueRange inits,
                            llvm::function_ref<Values(Keys, ValueRange)> body) const {
  const Value count = b_.div(b_.add(b_.sub(keys.end, keys.begin), length - 1), length);
  return k_.nest.each(0, count, inits, [&](Value i, ValueRange now) {
    const Value begin = b_.add(keys.begin, b_.mul(i, length));
    return body({begin, b_.min(b_.add(begin, length), keys.end)}, now);
  });
}

Value QueryBlock::evaluate(Value value, const IndexExpr& key,
                           llvm::ArrayRef<std::pair<Value, Value>> given) const {
  const Index index = {matrix_, queries_, key};
  for (auto [known, element] : given)
    k_.elements.remember(known, k_.nest.space().linearize(index, shape_of(known)), element);
  return b_.splat(k_.elements.element(value, index), width_);
}

QueryBlock::Keys QueryBlock::live_keys() const {
  const llvm::SmallVector<AttentionBody::Gate> gates = body_.gates();
  if (gates.empty()) return {b_.index(0), b_.index(body_.keys)};
  // Moves an end of the range inwards, while the key at that end is masked.
  const auto trim = [&](Value from, Arg limit, int64_t step) {
    const auto is_masked = [&](ValueRange now) {
      const Value key = b_.max(b_.min(step < 0 ? b_.sub(now[0], 1) : now[0], body_.keys - 1), 0);
      const LoopNest::Block inside(k_.nest);
      const IndexExpr at = k_.nest.variable(key, {0, body_.keys - 1});
      Value passes;
      for (const AttentionBody::Gate& gate : gates)
        passes = b_.both(passes, b_.bit_xor(evaluate(gate.predicate, at, {}), !gate.passes_if));
      return b_.bit_and(b_.bit_xor(b_.any(passes), 1), b_.compare(now[0], Relation::ne, limit));
    };
    return b_.while_loop(from, is_masked,
                         [&](ValueRange now) { return Values{b_.add(now[0], step)}; })[0];
  };
  const Value end = trim(b_.index(body_.keys), 0, -1);
  return {trim(b_.index(0), end, 1), end};
}

void QueryBlock::transpose(
    int64_t rows, int64_t columns,
    llvm::function_ref<Value(const IndexExpr&, const IndexExpr&)> read,
    llvm::function_ref<void(const IndexExpr&, const IndexExpr&, Value)> write) const {
  int64_t side = std::bit_floor<uint64_t>(std::min({rows, columns, lanes_}));
  if (side < kMinSquare) side = 1;
  const auto start = [&](Value i, int64_t size) {
    return k_.nest.variable(b_.min(b_.mul(i, side), size - side), {0, size - side});
  };
  k_.nest.each(0, divideCeil(rows, side), [&](Value i) {
    const IndexExpr top = start(i, rows);
    k_.nest.each(0, divideCeil(columns, side), [&](Value j) {
      const IndexExpr left = start(j, columns), lanes = k_.nest.lanes(side);
      Values square;
      for (int64_t r = 0; r < side; ++r)
        square.push_back(b_.splat(read(top + r, left + lanes), side));
      for (auto [c, vector] : llvm::enumerate(side == 1 ? square : transpose_square(b_, square)))
        write(left + c, top + lanes, vector);
    });
  });
}

Value QueryBlock::address(Value sheet, const IndexExpr& i, const IndexExpr& lanes) const {
  return b_.advance(sheet, type_,
                    k_.nest.value_of(i * pitch_ + k_.nest.split_uniform(lanes).first));
}

void QueryBlock::pack(Value tensor, Value sheet) const {
  transpose(
      width_, shape_of(tensor).back(),
      [&](const IndexExpr& query, const IndexExpr& features) {
        return k_.elements.element(tensor, {matrix_, first_ + query, features});
      },
      [&](const IndexExpr& feature, const IndexExpr& queries, Value x) {
        b_.store(x, address(sheet, feature, queries));
      });
}

void QueryBlock::unpack(Value sheet, Value result, Value scale) const {
  const int64_t count = shape_of(result).back();
  if (scale)
    k_.nest.each(0, count, [&](Value i) { store(b_.mul(load(sheet, i), scale), sheet, i); });
  transpose(
      count, width_,
      [&](const IndexExpr& feature, const IndexExpr& queries) {
        return b_.load(address(sheet, feature, queries), type_, k_.nest.width_of(queries));
      },
      [&](const IndexExpr& query, const IndexExpr& features, Value x) {
        k_.elements.store(result, (matrix_ * body_.queries + first_ + query) * count + features, x);
      });
}

void QueryBlock::copy_rows(Value tensor, Value to) const {
  const int64_t count = shape_of(tensor).back();
  k_.nest.repeat(width_, [&](const IndexExpr& query) {
    k_.nest.for_each_vector(count, lanes_, [&](const IndexExpr& features) {
      b_.store(b_.splat(k_.elements.element(tensor, {matrix_, first_ + query, features}),
                        k_.nest.width_of(features)),
               b_.advance(to, type_,
                          k_.nest.value_of(query * count + k_.nest.split_uniform(features).first)));
    });
  });
}

// The sums fill three quarters of the registers, and the rest hold operands.
int64_t QueryBlock::tile_rows(int64_t width) const {
  return std::min<int64_t>(kMaxTileRows,
                           k_.plan.processor.vector_registers * 3 / 4 / divideCeil(width, lanes_));
}

void QueryBlock::multiply_features(Keys keys, Value matrix, Value features, int64_t count,
                                   Value sheet) const {
  const int64_t rows = std::min(tile_rows(width_), body_.keys);
  for_runs(keys, rows, {}, [&](Keys run, ValueRange) {
    const Value top = b_.min(run.begin, body_.keys - rows);
    const IndexExpr key = k_.nest.variable(top, {0, body_.keys - rows});
    const Values totals = k_.nest.repeat(
        count, Values(rows, constant(0)), [&](const IndexExpr& feature, ValueRange before) {
          const Value lanes = load(features, k_.nest.value_of(feature));
          Values now(before);
          for (auto [i, total] : llvm::enumerate(now))
            total = b_.fma(element(matrix, (key + i) * count + feature), lanes, total);
          return now;
        });
    for (auto [i, total] : llvm::enumerate(totals)) store(total, sheet, b_.add(top, i));
    return Values();
  });
}

void QueryBlock::add_over_keys(Keys keys, Value matrix, Value sheet, Value features, int64_t count,
                               Value scale) const {
  const auto tile = [&](const IndexExpr& first, int64_t rows) {
    const Values totals =
        for_keys(keys, Values(rows, constant(0)), [&](const IndexExpr& key, ValueRange before) {
          const Value lanes = load(sheet, k_.nest.value_of(key));
          Values now(before);
          for (auto [i, total] : llvm::enumerate(now))
            total = b_.fma(element(matrix, key * count + first + i), lanes, total);
          return now;
        });
    for (auto [i, total] : llvm::enumerate(totals)) {
      const Value place = k_.nest.value_of(first + i), before = load(features, place);
      store(scale ? b_.fma(before, scale, total) : b_.add(before, total), features, place);
    }
  };
  const int64_t rows = divideCeil(count, divideCeil(count, tile_rows(width_))), rest = count % rows;
  k_.nest.repeat(count / rows, [&](const IndexExpr& i) { tile(i * rows, rows); });
  if (rest > 0) tile(count - rest, rest);
}

void QueryBlock::add_over_queries(Keys keys, Value sheet, Value rows, Value result) const {
  const int64_t count = shape_of(result).back(),
                most = k_.plan.processor.vector_registers / 6 * lanes_;
  const int64_t strip = llvm::alignTo(divideCeil(count, divideCeil(count, most)), lanes_);
  k_.nest.for_each_vector(count, strip, [&](const IndexExpr& features) {
    const int64_t width = k_.nest.width_of(features);
    const auto tile = [&](Value top, int64_t height) {
      const IndexExpr key = k_.nest.variable(top, {0, body_.keys - height});
      const Values totals = k_.nest.repeat(
          width_, Values(height, b_.splat(b_.constant(type_, 0), width)),
          [&](const IndexExpr& query, ValueRange before) {
            const Value other = b_.load(
                b_.advance(rows, type_,
                           k_.nest.value_of(query * count + k_.nest.split_uniform(features).first)),
                type_, width);
            Values now(before);
            for (auto [i, total] : llvm::enumerate(now))
              total = b_.fma(b_.load(address(sheet, key + i, query), type_), other, total);
            return now;
          });
      for (auto [i, total] : llvm::enumerate(totals)) {
        const IndexExpr position = (matrix_ * body_.keys + key + i) * count + features;
        k_.elements.store(result, position, b_.add(k_.elements.load(result, position), total));
      }
    };
    const int64_t height = std::min(tile_rows(width), body_.keys);
    const Value tiles = b_.div(b_.sub(keys.end, keys.begin), height);
    k_.nest.each(0, tiles, [&](Value i) { tile(b_.add(keys.begin, b_.mul(i, height)), height); });
    k_.nest.each(b_.add(keys.begin, b_.mul(tiles, height)), keys.end,
                 [&](Value key) { tile(key, 1); });
  });
}

}  // namespace weft
