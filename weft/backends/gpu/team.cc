#include "weft/backends/gpu/team.h"

#include "weft/runtime/gpu/kernel_abi.h"

namespace weft::gpu {

using mlir::Value;
using mlir::ValueRange;

void when_below(LoopNest& nest, const IndexExpr& x, int64_t count, Value condition,
                LoopNest::PlainBody body) {
  condition = nest.builder().both(condition, nest.test_within(x, 0, count - 1));
  if (!condition) return body(x);
  nest.when(condition, [&] { body(nest.variable(nest.value_of(x), {0, count - 1})); });
}

void Team::distribute(int64_t count, LoopNest::PlainBody body) const {
  // With constant indices, a lone thread's small buffers stay in registers.
  constexpr int64_t kMaxUnrolled = 16;
  if (size_ == 1) return nest_.repeat(count, body, kMaxUnrolled);
  if (count <= size_) return when_below(nest_, member_, count, nullptr, body);
  fold(count, count, {}, [&](const IndexExpr& i, ValueRange) {
    body(i);
    return Values();
  });
}

Values Team::fold(int64_t count, const IndexExpr& limit, ValueRange inits, LoopNest::Body body,
                  stablehlo::ReduceOp reduction) const {
  const ReduceLoop loop(nest_, reduction);
  if (limit == count && count % size_ == 0) {
    return loop.repeat(count / size_, inits, [&](const IndexExpr& turn, ValueRange now) {
      return body(turn * size_ + member_, now);
    });
  }
  const IndexExpr turns = nest_.space().floor_div(limit - member_ + (size_ - 1), size_);
  return loop.loop(nest_.value_of(turns), llvm::divideCeil(count, size_), inits,
                   [&](const IndexExpr& turn, ValueRange now) {
                     const Value item = nest_.value_of(turn * size_ + member_);
                     return body(nest_.variable(item, {0, count - 1}), now);
                   });
}

void Team::split(int64_t count, int64_t group_size, GroupBody body) const {
  if (group_size == 1) {
    const Team alone(nest_, thread_, 0, 1);
    return distribute(count, [&](const IndexExpr& item) { body(item, alone, nullptr); });
  }
  CodeBuilder& b = nest_.builder();
  const int64_t groups = size_ / group_size;
  const IndexExpr number = nest_.space().floor_div(member_, group_size);
  const Team group(nest_, thread_, member_ - number * group_size, group_size);
  nest_.repeat(llvm::divideCeil(count, groups), [&](const IndexExpr& turn) {
    IndexExpr item = turn * groups + number;
    // A group that has no item left repeats the last one, and keeps the result to itself.
    const Value is_real = nest_.test_within(item, 0, count - 1);
    if (is_real) item = nest_.variable(b.min(nest_.value_of(item), count - 1), {0, count - 1});
    body(item, group, b.both(is_real, nest_.test_within(group.member_, 0, 0)));
  });
}

Value Team::across_warp(Value x, llvm::function_ref<Value(Value, Value)> combine) const {
  for (int distance = std::min<int64_t>(size_, kWarpSize) / 2; distance > 0; distance /= 2) {
    x = combine(x, thread_.shuffle_xor(x, distance));
  }
  return x;
}

void Team::wait_for_all() const {
  if (size_ > 1) thread_.barrier();
}

}  // namespace weft::gpu
