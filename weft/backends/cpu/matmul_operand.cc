#include "weft/backends/cpu/matmul_operand.h"

#include "weft/backends/cpu/transpose.h"
#include "weft/passes/analysis/matmul_operands.h"

namespace weft {

using mlir::Value;

MatmulOperand::MatmulOperand(const KernelContext& k, stablehlo::DotGeneralOp op, int position,
                             const Blocking& blocking, IndexExpr matrix)
    : k_(k),
      b_(k.b),
      s_(blocking),
      operand_(op->getOperand(position)),
      matrix_(std::move(matrix)),
      has_depth_first_(position == 1 || s_.layout.lhs_transposed),
      lines_(position == 0 ? s_.layout.m : s_.layout.n),
      per_word_(s_.arithmetic.per_word()) {
  const int i = k.nest.space().add_variable({0, ir::matrix_rows(operand_) - 1});
  const int j = k.nest.space().add_variable({0, shape_of(operand_).back() - 1});
  const auto [buffer, at] = k.elements.locate(
      operand_, k.matrix_index(operand_, matrix_, IndexExpr::of_atom(i), IndexExpr::of_atom(j)));
  const bool is_strided = !k.nest.space().divides(at, i) && !k.nest.space().divides(at, j);
  pointer_ = k.elements.pointer_to(buffer, is_strided ? at.without(i).without(j) : 0);
  stored_ = ir::dtype_of(buffer);
  line_stride_ = at.coefficient_of(has_depth_first_ ? j : i);
  depth_stride_ = at.coefficient_of(has_depth_first_ ? i : j);
  is_stored_ = is_strided && !is_widened(operand_);
}

Value MatmulOperand::address(Arg line, Arg depth) const {
  const mlir::Type type = k_.elements.ops().memory_type(stored_);
  return b_.advance(b_.advance(pointer_, type, b_.mul(line, line_stride_)), type,
                    b_.mul(depth, depth_stride_));
}

Value MatmulOperand::moved(Value pointer, Arg words) const {
  return b_.advance(pointer, s_.arithmetic.word_type(b_), words);
}

Value MatmulOperand::element(const IndexExpr& line, const IndexExpr& depth) const {
  const Index index = has_depth_first_ ? k_.matrix_index(operand_, matrix_, depth, line)
                                       : k_.matrix_index(operand_, matrix_, line, depth);
  const int64_t width = std::max(k_.nest.width_of(line), k_.nest.width_of(depth));
  return b_.splat(s_.arithmetic.to_factor(b_, k_.elements.element(operand_, index)), width);
}

Value MatmulOperand::across(const IndexExpr& lines, const IndexExpr& step) const {
  if (per_word_ == 1) return element(lines, step);
  const int64_t last = s_.layout.k - 1;
  Value word;
  for (int64_t i = 0; i < per_word_; ++i) {
    IndexExpr depth = step * per_word_ + i;
    const Value is_within = k_.nest.test_within(depth, 0, last);
    if (is_within) depth = k_.nest.variable(b_.min(k_.nest.value_of(depth), last), {0, last});
    Value part = b_.convert(element(lines, depth), b_.integer_type(32), Sign::is_unsigned);
    if (is_within) part = b_.select(is_within, part, 0);
    word = word ? b_.bit_or(word, b_.shift_left(part, i * 32 / per_word_)) : part;
  }
  return word;
}

Value MatmulOperand::along(const IndexExpr& line, const IndexExpr& depth, int64_t count,
                           int64_t width) const {
  Value factors = element(line, depth + k_.nest.lanes(count));
  if (count < width * per_word_) {
    ir::Dims lanes = ir::dim_range(0, count);
    lanes.resize(width * per_word_, count);
    factors = b_.shuffle(factors, b_.like(factors, 0), lanes);
  }
  return per_word_ == 1 ? factors : b_.reinterpret(factors, b_.integer_type(32));
}

Value MatmulOperand::for_each_vector(Slab slab, int64_t width,
                                     llvm::function_ref<void(const IndexExpr&, Value)> body) const {
  const int64_t whole = s_.layout.k / per_word_;
  if (whole < width) return b_.index(0);
  const bool is_aligned = whole % width == 0 && s_.run % width == 0 && s_.slab % width == 0;
  const Value covered = b_.min(slab.steps, b_.sub(whole, slab.start));
  k_.nest.each(0, b_.div(b_.add(covered, width - 1), width), [&](Value i) {
    const IndexExpr step =
        is_aligned
            ? k_.nest.variable(b_.add(b_.div(slab.start, width), i), {0, whole / width - 1}) * width
            : k_.nest.variable(b_.min(b_.add(slab.start, b_.mul(i, width)), whole - width),
                               {0, whole - width});
    body(step * per_word_, b_.sub(k_.nest.value_of(step), slab.start));
  });
  return covered;
}

void MatmulOperand::pack_step(Value first, int64_t count, Value step, Value to) const {
  const IndexExpr lines = k_.nest.variable(first, {0, lines_ - count}) + k_.nest.lanes(count);
  b_.store(across(lines, k_.nest.variable(step, {0, s_.steps - 1})), to);
}

void MatmulOperand::pack_by_steps(Value first, int64_t count, Slab slab, Value to) const {
  const int64_t side =
      std::bit_floor<uint64_t>(std::min({count, s_.arithmetic.lanes(), s_.layout.k / per_word_}));
  Value done = b_.index(0);
  if (side >= kMinSquare) {
    k_.nest.each(0, llvm::divideCeil(count, side), [&](Value square) {
      const Value offset = b_.min(b_.mul(square, side), count - side);
      const IndexExpr line = k_.nest.variable(b_.add(first, offset), {0, lines_ - side});
      for_each_vector(slab, side, [&](const IndexExpr& depth, Value step) {
        Values rows;
        for (int64_t i = 0; i < side; ++i)
          rows.push_back(along(line + i, depth, side * per_word_, side));
        for (auto [i, row] : llvm::enumerate(transpose_square(b_, rows)))
          b_.store(row, moved(to, b_.add(b_.mul(b_.add(step, i), count), offset)));
      });
    });
    if (s_.layout.k % per_word_ == 0) return;
    done = b_.min(slab.steps, b_.sub(s_.steps - 1, slab.start));
  }
  k_.nest.each(done, slab.steps, [&](Value step) {
    k_.nest.each(0, count, [&](Value i) {
      pack_step(b_.add(first, i), 1, b_.add(slab.start, step),
                moved(to, b_.add(b_.mul(step, count), i)));
    });
  });
}

void MatmulOperand::pack_by_lines(Value first, int64_t count, Slab slab, Value to) const {
  const int64_t width = s_.arithmetic.lanes();
  k_.nest.each(0, count, [&](Value i) {
    const IndexExpr line = k_.nest.variable(b_.add(first, i), {0, lines_ - 1});
    const Value row = moved(to, b_.mul(i, s_.padded_slab()));
    const Value done = for_each_vector(slab, width, [&](const IndexExpr& depth, Value step) {
      b_.store(along(line, depth, width * per_word_, width), moved(row, step));
    });
    k_.nest.each(done, slab.steps, [&](Value step) {
      pack_step(b_.add(first, i), 1, b_.add(slab.start, step), moved(row, step));
    });
  });
}

}  // namespace weft
