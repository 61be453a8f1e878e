// Turns each weft.scan into the while loop that JAX would write: a counter, a dynamic slice of each
// x, and a dynamic update of each y.

#include "weft/ir/builder.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using ir::Values;
using mlir::Value;
using mlir::ValueRange;

Values starts_of_row(ir::Builder& b, Value stack, Value row) {
  Values starts(ir::rank_of(stack), b.zeros_like(row));
  starts[0] = row;
  return starts;
}

ir::Dims row_shape(Value stack) {
  ir::Dims shape(ir::shape_of(stack));
  shape[0] = 1;
  return shape;
}

// `state` is the carries, and then the ys.
Values take_step(ir::Builder& b, ir::ScanOp scan, ValueRange state, Value count) {
  const size_t carries = scan.carry_count();
  const Value row =
      scan.getReverse() ? b.sub(b.full_like(count, scan.getLength() - 1), count) : count;
  Values arguments(state.take_front(carries));
  for (Value xs : scan.getXs()) {
    const Value slice = b.dynamic_slice(xs, starts_of_row(b, xs, row), row_shape(xs));
    arguments.push_back(b.reshape(slice, ir::shape_of(xs).drop_front()));
  }
  Values next = b.inline_region(scan.getBody(), arguments);
  for (size_t i = carries; i < next.size(); ++i) {
    next[i] = b.dynamic_update_slice(state[i], b.reshape(next[i], row_shape(state[i])),
                                     starts_of_row(b, state[i], row));
  }
  return next;
}

void lower(ir::ScanOp scan) {
  // LLVM's time grows faster than the code does, and nothing is gained beyond this.
  constexpr int64_t kMaxUnroll = 64;
  ir::Builder b(scan);
  const int64_t length = scan.getLength();
  const int64_t unroll = std::clamp<int64_t>(scan.getUnroll(), 1, kMaxUnroll);
  const int64_t looped = length - length % unroll;
  const DType counter = length > std::numeric_limits<int32_t>::max() ? i64 : i32;
  Values state(scan.getInits());
  for (Value y : scan.ys()) state.push_back(b.empty(y.getType()));
  if (looped > 0) {
    state.push_back(b.scalar(counter, 0));
    state = b.while_loop(
        state,
        [&](ValueRange now) -> Values {
          return {b.compare(ir::Builder::Direction::LT, now.back(), b.scalar(counter, looped))};
        },
        [&](ValueRange now) {
          Values next(now.drop_back());
          Value count = now.back();
          for (int64_t i = 0; i < unroll; ++i) {
            next = take_step(b, scan, next, count);
            count = b.add(count, b.scalar(counter, 1));
          }
          next.push_back(count);
          return next;
        });
    state.pop_back();
  }
  for (int64_t i = looped; i < length; ++i) state = take_step(b, scan, state, b.scalar(counter, i));
  scan->replaceAllUsesWith(state);
  scan.erase();
}

}  // namespace

mlir::LogicalResult lower_scans(mlir::ModuleOp module, const Options&) {
  module.walk(lower);
  return mlir::success();
}

}  // namespace weft
