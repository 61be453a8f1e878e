// Pooling, as a pad, a view of its windows, and a reduction of that.

#include "weft/ir/expr.h"
#include "weft/passes/expand/expand.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::Combiner;
using ir::dim_range;
using ir::Dims;
using ir::DimsRef;
using ir::Expr;
using ir::join;
using ir::shape_of;
using ir::Values;
using ir::Window;
using mlir::Value;
using mlir::ValueRange;

// [places..., window...]
Value windows_of(Builder& b, Value x, Value padding, const Window& window) {
  Dims interior = window.base_dilations;
  for (int64_t& between : interior) --between;
  return b.windows(b.pad(x, padding, window.low, window.high, interior), window.sizes,
                   window.strides, window.dilations);
}

Values zeros_for_results(Builder& b, mlir::Operation* op) {
  return llvm::map_to_vector(op->getResults(), [&](Value result) { return b.zeros_like(result); });
}

Values transform(ValueRange values, llvm::function_ref<Value(Value)> function) {
  return llvm::map_to_vector(values, function);
}

Dims replaced(DimsRef dims, int64_t dim, DimsRef with) {
  return join(dims.take_front(dim), with, dims.drop_front(dim + 1));
}

// The reduction of a reduce_window, applied to other operands and windows.
class Pooling {
 public:
  Pooling(Builder& b, ReduceWindowOp op) : b_(b), body_(op.getBody()), inits_(op.getInitValues()) {}

  Values pool(ValueRange inputs, const Window& window) {
    Values views;
    for (auto [input, init] : llvm::zip(inputs, inits_)) {
      views.push_back(windows_of(b_, input, init, window));
    }
    const int64_t rank = window.sizes.size();
    return b_.reduce(views, inits_, dim_range(rank, 2 * rank),
                     [&](ValueRange pair) { return b_.inline_region(body_, pair); });
  }

  // Running totals along `dim`, in linear time: those within each block, and then those of the
  // blocks' totals. The ones that run backwards mirror every step.
  Values accumulate(ValueRange inputs, int64_t dim, bool backwards) {
    constexpr int64_t kBlock = 16;  // What a block costs each element, against more kernels.
    constexpr int64_t kWrittenOut = 4;
    const Dims shape(shape_of(inputs[0]));
    const int64_t rank = shape.size(), length = shape[dim];
    const auto at_dim = [&](int64_t value, int64_t otherwise = 0) {
      return replaced(Dims(rank, otherwise), dim, value);
    };
    if (length > 1 && length <= kWrittenOut) return write_out(inputs, dim, backwards);
    if (length <= kBlock) {
      Window window{.sizes = at_dim(length, 1)};
      (backwards ? window.high : window.low) = at_dim(length - 1);
      return pool(inputs, window.with_defaults());
    }
    const int64_t blocks = (length + kBlock - 1) / kBlock;
    const Dims blocked = replaced(shape, dim, {blocks, kBlock});
    Values within = transform(pad(inputs, at_dim(0), at_dim(blocks * kBlock - length)),
                              [&](Value x) { return b_.reshape(x, blocked); });
    within = accumulate(within, dim + 1, backwards);
    const int64_t end = backwards ? 0 : kBlock - 1;
    Values carried = transform(within, [&](Value x) {
      return b_.reshape(b_.slice_in_dim(x, dim + 1, end, end + 1), replaced(shape, dim, blocks));
    });
    const int64_t shift = backwards ? -1 : 1;
    carried = pad(accumulate(carried, dim, backwards), at_dim(shift), at_dim(-shift));
    Values operands = transform(carried, [&](Value x) {
      return b_.broadcast_in_dim(x, blocked, ir::other_dims(rank + 1, dim + 1));
    });
    operands.insert(backwards ? operands.begin() : operands.end(), within.begin(), within.end());
    return transform(map_region(b_, body_, operands, blocked), [&](Value x) {
      return b_.slice_in_dim(b_.reshape(x, replaced(shape, dim, blocks * kBlock)), dim, 0, length);
    });
  }

 private:
  Values write_out(ValueRange inputs, int64_t dim, bool backwards) {
    const int64_t length = shape_of(inputs[0])[dim];
    const Dims shape = replaced(shape_of(inputs[0]), dim, 1);
    Values totals = transform(inits_, [&](Value init) { return b_.broadcast(init, shape); });
    std::vector<Values> pieces(inputs.size(), Values(length));
    for (int64_t step = 0; step < length; ++step) {
      const int64_t i = backwards ? length - 1 - step : step;
      const Values next =
          transform(inputs, [&](Value x) { return b_.slice_in_dim(x, dim, i, i + 1); });
      totals.insert(backwards ? totals.begin() : totals.end(), next.begin(), next.end());
      totals = map_region(b_, body_, totals, shape);
      for (auto [of_input, total] : llvm::zip(pieces, totals)) of_input[i] = total;
    }
    return llvm::map_to_vector(pieces, [&](const Values& all) { return b_.concatenate(all, dim); });
  }

  Values pad(ValueRange inputs, DimsRef low, DimsRef high) {
    Values padded;
    for (auto [x, init] : llvm::zip(inputs, inits_)) padded.push_back(b_.pad(x, init, low, high));
    return padded;
  }

  Builder& b_;
  mlir::Region& body_;
  Values inits_;
};

// The specification asks for an initial value that changes nothing, however often it is taken in.
// Where one plainly does, it is taken in as often as the padding says.
bool init_may_count(ReduceWindowOp op) {
  const std::optional<Combiner> combiner = ir::combiner_of(op.getBody());
  if (!combiner) return false;
  if (llvm::is_contained({Combiner::kMax, Combiner::kMin, Combiner::kAnd, Combiner::kOr},
                         *combiner)) {
    return false;
  }
  const Value init = op.getInitValues()[0];
  return *combiner == Combiner::kReplace ||
         ir::splat_value(init) != ir::identity_of(*combiner, ir::dtype_of(init));
}

}  // namespace

std::optional<int64_t> cumulative_dim(ReduceWindowOp op) {
  if (init_may_count(op)) return std::nullopt;
  const DimsRef shape = shape_of(op.getOperand(0));
  const Window window = ir::window_of(op);
  std::optional<int64_t> found;
  for (auto [dim, size] : llvm::enumerate(window.sizes)) {
    const auto [least, most] = std::minmax(window.low[dim], window.high[dim]);
    if (window.strides[dim] != 1 || window.dilations[dim] != 1 || window.base_dilations[dim] != 1 ||
        least != 0 || most != size - 1) {
      return std::nullopt;
    }
    if (size == 1) continue;
    if (found || size != shape[dim]) return std::nullopt;
    found = dim;
  }
  return found;
}

Expansion expand_reduce_window(Builder& b, ReduceWindowOp op) {
  if (ir::element_count(op.getResult(0)) == 0) return zeros_for_results(b, op);
  const Window window = ir::window_of(op);
  const std::optional<int64_t> dim = cumulative_dim(op);
  if (!dim) return Pooling(b, op).pool(op.getInputs(), window);
  const DType dtype = ir::dtype_of(op.getResult(0));
  if (is_float(dtype) && size_of(dtype) < 4 && ir::combiner_of(op.getBody()) == Combiner::kAdd) {
    const Value wide = b.reduce_window(b.convert(op.getOperand(0), f32), window, Combiner::kAdd);
    return Values{b.convert(wide, dtype)};
  }
  return Pooling(b, op).accumulate(op.getInputs(), *dim, window.high[*dim] > 0);
}

// Each window's choice is a position in the flattened operand, or -1 while it has seen only
// padding. The selection need be neither associative nor commutative, so it goes through the window
// in order.
Expansion expand_select_and_scatter(Builder& b, SelectAndScatterOp op) {
  constexpr int64_t kMaxUnrolled = 16;  // Beyond this, code grows for no gain over a loop.
  const Value operand = op.getOperand();
  const DimsRef shape = shape_of(operand), places = shape_of(op.getSource());
  const int64_t count = ir::product(shape), rank = shape.size();
  if (count == 0 || ir::product(places) == 0) return Values{b.broadcast(op.getInitValue(), shape)};
  const Window window = ir::window_of(op);
  const int64_t taps = ir::product(window.sizes);
  const DType index = count > INT32_MAX ? i64 : i32;
  const Value views[] = {
      windows_of(b, operand, op.getInitValue(), window),
      windows_of(b, b.reshape(b.iota(index, count, 0), shape), b.scalar(index, -1), window)};
  const Values candidates = transform(
      views, [&](Value view) { return b.move_dim(b.reshape(view, join(places, taps)), rank, 0); });
  const auto choose = [&](ValueRange best, ValueRange next) -> Values {
    const Expr prefers(b, map_region(b, op.getSelect(), {best[0], next[0]}, places)[0]);
    const Expr keeps = (prefers & (prefers.with(best[1]) >= 0)) | (prefers.with(next[1]) < 0);
    return {b.select(keeps, best[0], next[0]), b.select(keeps, best[1], next[1])};
  };
  const auto candidate = [&](int64_t tap) {
    return transform(
        candidates, [&](Value x) { return b.reshape(b.slice_in_dim(x, 0, tap, tap + 1), places); });
  };
  Values best = candidate(0);
  if (taps <= kMaxUnrolled) {
    for (int64_t tap = 1; tap < taps; ++tap) best = choose(best, candidate(tap));
  } else {
    const Values rest =
        transform(candidates, [&](Value x) { return b.slice_in_dim(x, 0, 1, taps); });
    best = b.scan(best, rest, taps - 1,
                  [&](ValueRange both) { return choose(both.take_front(2), both.drop_front(2)); });
  }
  const auto numbers = ScatterDimensionNumbersAttr::get(b.getContext(), {}, {0}, {}, {}, {0}, rank);
  const Value start = b.broadcast(op.getInitValue(), count), source = op.getSource();
  const Values scattered = b.scatter(start, best[1], source, numbers, [&](ValueRange pair) {
    return b.inline_region(op.getScatter(), pair);
  });
  return Values{b.reshape(scattered[0], shape)};
}

}  // namespace weft
