#include "weft/backends/gpu/matrix_tiles.h"

#include "weft/backends/gpu/instructions.h"
#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/analysis/matmul_operands.h"

namespace weft::gpu {
using mlir::Value;
using mlir::ValueRange;

TileFormat TileFormat::of(ValueRange operands, bool is_rounded) {
  for (const auto [dtype, form] : {std::pair(bf16, MmaForm::bf16), std::pair(f16, MmaForm::f16)}) {
    if (llvm::all_of(operands,
                     [&](Value x) { return ir::dtype_of(x) == f32 && narrow_dtype(x) == dtype; }))
      return {dtype, form};
  }
  const DType dtype = ir::dtype_of(operands[0]);
  return dtype == f32 && is_rounded ? tf32() : TileFormat{dtype};
}

std::string TileFormat::name() const {
  return form == MmaForm::tf32 ? "tf32" : std::string(name_of(dtype));
}

TileEmitter::TileEmitter(const BlockContext& k, TileFormat format)
    : k_(k),
      b_(k.b),
      space_(k.nest.space()),
      format_(format),
      chunk_(kBufferAlignment / size_of(format.dtype)),
      warp_(space_.floor_div(k.team.member(), kWarpSize)),
      lane_(space_.mod(k.team.member(), kWarpSize)),
      group_(space_.floor_div(lane_, 4)),
      in_group_(space_.mod(lane_, 4)) {}

SharedTile TileEmitter::tile_at(Arg offset, int64_t rows, int64_t columns) const {
  return {b_.advance(k_.shared_memory, b_.integer_type(8), offset), rows, format_.padded(columns)};
}

Values TileEmitter::zeros(int64_t columns, DType dtype) const {
  return Values(format_.padded(columns) / 2, k_.elements.ops().constant(dtype, 0));
}

IndexExpr TileEmitter::kept_below(const IndexExpr& x, int64_t count, Value* is_real) const {
  const Value is_below = k_.nest.test_within(x, 0, count - 1), value = k_.nest.value_of(x);
  if (is_real != nullptr) *is_real = b_.both(*is_real, is_below);
  return k_.nest.variable(is_below ? b_.min(value, count - 1) : value, {0, count - 1});
}

Value TileEmitter::address(const SharedTile& tile, const IndexExpr& row,
                           const IndexExpr& column) const {
  const IndexExpr bytes = row * format_.pitch(tile.columns) + column * size_of(format_.dtype);
  return b_.advance(tile.pointer, b_.integer_type(8), k_.nest.value_of(bytes));
}

Index TileEmitter::index_in(Matrices x, const IndexExpr& matrix, const IndexExpr& row,
                            const IndexExpr& column) const {
  return x.is_transposed ? k_.matrix_index(x.tensor, matrix, column, row)
                         : k_.matrix_index(x.tensor, matrix, row, column);
}

bool TileEmitter::has_runs(Matrices x, int64_t run) const {
  if (x.columns() % run != 0) return false;
  const int64_t count = element_count(x.tensor) / (x.rows() * x.columns());
  const auto any_below = [&](int64_t n) { return k_.nest.variable(number(0), {0, n - 1}); };
  const IndexExpr within = any_below(run);
  const IndexExpr position =
      k_.elements
          .locate(x.tensor, index_in(x, any_below(count), any_below(x.rows()),
                                     any_below(x.columns() / run) * run + within))
          .second -
      within;
  const int atom = within.terms()[0].atom;
  return position.coefficient_of(atom) == 0 && !space_.divides(position, atom) &&
         position.constant() % run == 0 &&
         llvm::all_of(position.terms(), [&](auto term) { return term.coefficient % run == 0; });
}

void TileEmitter::fetch(const SharedTile& tile, Matrices x, const IndexExpr& matrix,
                        const IndexExpr& top, const IndexExpr& left) const {
  const Value buffer = k_.elements.locate(x.tensor, index_in(x, matrix, 0, 0)).first;
  if (ir::dtype_of(buffer) == format_.dtype && has_runs(x, chunk_)) {
    const int64_t chunks = tile.columns / chunk_;
    return k_.team.distribute(tile.rows * chunks, [&](const IndexExpr& i) {
      const IndexExpr row = space_.floor_div(i, chunks), chunk = i - row * chunks;
      Value is_real;
      const IndexExpr down = kept_below(top + row, x.rows(), &is_real);
      const IndexExpr across =
          kept_below(space_.floor_div(left, chunk_) + chunk, x.columns() / chunk_, &is_real);
      const IndexExpr position =
          k_.elements.locate(x.tensor, index_in(x, matrix, down, across * chunk_)).second;
      copy_async(b_, address(tile, row, chunk * chunk_), k_.elements.pointer_to(buffer, position),
                 is_real);
    });
  }
  // Neighbouring threads read neighbours in memory.
  const bool goes_down =
      run_along(x.tensor, ir::rank_of(x.tensor) - 2 + x.is_transposed).stride == 1;
  k_.team.distribute(tile.rows * tile.columns, [&](const IndexExpr& i) {
    Index at = space_.delinearize(
        i, goes_down ? ir::Dims{tile.columns, tile.rows} : ir::Dims{tile.rows, tile.columns});
    if (goes_down) std::swap(at[0], at[1]);
    Value is_real;
    const IndexExpr row = kept_below(top + at[0], x.rows(), &is_real);
    const IndexExpr column = kept_below(left + at[1], x.columns(), &is_real);
    const Value element =
        k_.elements.ops().convert(k_.elements.element(x.tensor, index_in(x, matrix, row, column)),
                                  ir::dtype_of(x.tensor), format_.dtype);
    b_.store(is_real ? b_.select(is_real, element, 0) : element, address(tile, at[0], at[1]));
  });
}

Values TileEmitter::for_tiles(Value begin, Value end, ValueRange inits, Fetch fetch, Body body,
                              llvm::function_ref<Value(Value)> skip) const {
  const auto start = [&](Value from, Value buffer) {
    const Value tile = skip ? skip(from) : from;
    k_.nest.when(b_.compare(tile, Relation::lt, end), [&] { fetch(tile, buffer); });
    return Values{tile, buffer};
  };
  // After it, all copies have arrived, and no thread still reads the tile before.
  const auto meet = [&] {
    await_copies(b_);
    k_.thread.barrier();
  };
  const Values last = b_.while_loop(
      join_values(start(begin, number(0)), inits),
      [&](ValueRange now) { return b_.compare(now[0], Relation::lt, end); },
      [&](ValueRange now) {
        const LoopNest::Block inside(k_.nest);
        meet();
        const Values next = start(b_.add(now[0], 1), b_.bit_xor(now[1], 1));
        return join_values(next, body(now[0], now[1], now.drop_front(2)));
      });
  meet();
  return Values(last.begin() + 2, last.end());
}

void TileEmitter::add_product(ValueRange left, ValueRange right, Values& sums,
                              int64_t column) const {
  const auto four = llvm::MutableArrayRef(sums).slice(column / 2, 4);
  llvm::copy(mma(b_, *format_.form, left, right, ValueRange(four)), four.begin());
}

Values TileEmitter::multiply(const SharedTile& left, const SharedTile& right, Values sums) const {
  if (!format_.form) return multiply_by_threads(left, right, std::move(sums));
  const IndexExpr half = space_.floor_div(lane_, 16), quarter = space_.floor_div(lane_, 8);
  for (int64_t step = 0; step < left.columns; step += 2 * chunk_) {
    const Values rows = load_matrices(
        b_, address(left, warp_ * kWarpRows + lane_ - half * 16, half * chunk_ + step), false);
    for (int64_t column = 0; column < right.rows; column += 16) {
      const Values words = load_matrices(b_,
                                         address(right, lane_ - quarter * 8 + half * 8 + column,
                                                 (quarter - half * 2) * chunk_ + step),
                                         false);
      add_product(rows, {words[0], words[1]}, sums, column);
      add_product(rows, {words[2], words[3]}, sums, column + 8);
    }
  }
  return sums;
}

Values TileEmitter::multiply_by_threads(const SharedTile& left, const SharedTile& right,
                                        Values sums) const {
  const mlir::Type type = k_.elements.ops().register_type(format_.dtype);
  return k_.nest.repeat(left.columns / chunk_, sums, [&](const IndexExpr& step, ValueRange before) {
    const auto read = [&](const SharedTile& tile, const IndexExpr& row) {
      return b_.load(address(tile, row, step * chunk_), type, chunk_, {}, kBufferAlignment);
    };
    const Values rows = {read(left, row_of(0)), read(left, row_of(2))};
    Values now(before), columns(2);
    for (auto [i, sum] : llvm::enumerate(now)) {
      if (i % 4 < 2) columns[i % 2] = read(right, column_of(i));
      const Value x = rows[i / 2 % 2], y = columns[i % 2];
      for (int64_t j = 0; j < chunk_; ++j)
        sum = b_.fma(b_.shuffle(x, x, j), b_.shuffle(y, y, j), sum);
    }
    return now;
  });
}

// Sums of 16-bit floats already lie as the next mma wants them. Those of tf32 do if the depth is
// taken in the order 0, 2, 4, 6, 1, 3, 5, 7.
Values TileEmitter::as_left_operand(ValueRange factors) const {
  if (format_.form == MmaForm::tf32) {
    return llvm::map_to_vector(std::array{0, 2, 1, 3},
                               [&](int i) { return to_tf32(b_, factors[i]); });
  }
  return llvm::map_to_vector(std::array{0, 2, 4, 6}, [&](int i) {
    const Value pair = b_.concatenate(factors.slice(i, 2));
    return b_.reinterpret(k_.elements.ops().convert(pair, f32, format_.dtype), b_.integer_type(32));
  });
}

Values TileEmitter::multiply(ValueRange factors, bool may_round, const SharedTile& right,
                             Values sums) const {
  llvm::SmallVector<Values> parts = {Values(factors)};
  if (!may_round) {
    const uint32_t kept = format_.dtype == bf16 ? 0xffff0000 : 0xffffe000;
    parts.emplace_back();
    for (Value& x : parts[0]) {
      const Value high =
          b_.bitcast(b_.bit_and(b_.bitcast(x, b_.integer_type(32)), kept), x.getType());
      // The rest has x's sign and is never zero, so that an infinity times both is not NaN.
      const Value rest = b_.fma(x, 0x1p-30, b_.sub(x, high));
      parts[1].push_back(b_.select(b_.compare(rest, Relation::eq, rest), rest, x));
      x = high;
    }
  }
  const IndexExpr half = space_.floor_div(lane_, 16);
  const auto word_at = [&](const IndexExpr& row, const IndexExpr& column) {
    return b_.load(address(right, row, column), b_.integer_type(32));
  };
  for (int64_t step = 0; step < right.rows; step += 2 * chunk_) {
    const auto lefts = llvm::map_to_vector(
        parts, [&](ValueRange part) { return as_left_operand(part.slice(step / 2, chunk_)); });
    for (int64_t column = 0; column < right.columns; column += 16) {
      Values words;
      if (format_.form == MmaForm::tf32) {
        for (const int64_t i : {0, 1, 2, 3})
          words.push_back(word_at(in_group_ * 2 + (step + i % 2), group_ + (column + i / 2 * 8)));
      } else {
        words =
            load_matrices(b_, address(right, lane_ - half * 16 + step, half * 8 + column), true);
      }
      for (const Values& left : lefts) {
        add_product(left, {words[0], words[1]}, sums, column);
        add_product(left, {words[2], words[3]}, sums, column + 8);
      }
    }
  }
  return sums;
}

}  // namespace weft::gpu
