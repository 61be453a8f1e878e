// Threads that share some work: a grid, a block, a part of a block, or one thread alone. The code
// of a stage is written once, for any of them.

#pragma once

#include "weft/backends/emit/reduce_loop.h"
#include "weft/backends/gpu/thread.h"

namespace weft::gpu {

// Neighbouring members take neighbouring items, so that their accesses coalesce.
class Team {
 public:
  using Value = mlir::Value;
  using GroupBody = llvm::function_ref<void(const IndexExpr& item, const Team& group, Value leads)>;

  Team(LoopNest& nest, const Thread& thread, IndexExpr member, int64_t size)
      : nest_(nest), thread_(thread), member_(std::move(member)), size_(size) {}

  const IndexExpr& member() const { return member_; }
  int64_t size() const { return size_; }

  // Gives each of `count` items to one member.
  void distribute(int64_t count, LoopNest::PlainBody body) const;
  // The same with carries, for the items below `limit`, which is at most `count`.
  // If the carries are the partial results of a reduction, `reduction` names it.
  Values fold(int64_t count, const IndexExpr& limit, mlir::ValueRange inits, LoopNest::Body body,
              stablehlo::ReduceOp reduction = nullptr) const;
  // Gives each item to a group of members, of a size that divides the team's. All members run
  // `body` equally often, so it may shuffle; `leads` holds in one of them for each item.
  void split(int64_t count, int64_t group_size, GroupBody body) const;

  // Combines `x` over the members that share a warp. The team's size is a power of two.
  Value across_warp(Value x, llvm::function_ref<Value(Value, Value)> combine) const;
  // Only for a whole block, or a single thread.
  void wait_for_all() const;

 private:
  LoopNest& nest_;
  const Thread& thread_;
  IndexExpr member_;
  int64_t size_;
};

// Runs `body` if `condition` holds and x is below `count`. It gets x as a new variable, since what
// depends only on older ones is computed ahead of the test.
void when_below(LoopNest& nest, const IndexExpr& x, int64_t count, mlir::Value condition,
                LoopNest::PlainBody body);

}  // namespace weft::gpu
