// The tiles of a kernel that stops at the diagonal of a causal mask. Each goes the short way for as
// long as the triangle's guards hold, and otherwise starts again and goes the long way. One copy of
// each stage's code serves both.

#pragma once

#include "weft/backends/emit/stage_emitter.h"
#include "weft/passes/fusion/triangle.h"

namespace weft {

class GuardedTiles {
 public:
  using Value = mlir::Value;
  // Each is called within a branch, and so needs a LoopNest of its own.
  struct Emitters {
    llvm::function_ref<Value(const Guard&)> holds;  // The same i1 in all threads of the tile.
    llvm::function_ref<void(const Stage&, Value is_short)> stage;
    llvm::function_ref<void()> barrier = nullptr;  // If several threads share a tile.
  };
  // Runs `body` for each of `count` items, in this thread or shared with others.
  using Fold = llvm::function_ref<Values(int64_t count, mlir::ValueRange inits, LoopNest::Body)>;

  // Must be made before the kernel's loop over its tiles.
  GuardedTiles(CodeBuilder& b, const Triangle& triangle, llvm::ArrayRef<Stage> stages,
               int64_t tiles);

  void emit_tile(Value tile, const Emitters& emit) const;

  // Whether any element that this thread is given fails. It takes up to `width` at once.
  Value finds_failure(const StageContext& k, const Guard& guard, const IndexExpr& tile,
                      int64_t width, Fold fold) const;

 private:
  int64_t parts_of(const Guard& guard) const;
  void test_guard(size_t number, Value tile, const Emitters& emit) const;
  Value load(Value pointer) const { return b_.load(pointer, counter_type_); }
  void clear(Value pointer) const;
  void when(Value condition, llvm::function_ref<void()> body) const;

  CodeBuilder& b_;
  const Triangle& triangle_;
  llvm::ArrayRef<Stage> stages_;
  int64_t tiles_;
  mlir::Type counter_type_;  // Narrow if it can be, since a GPU has few registers to spare.
  // These point to the stack.
  Value failed_stage_;   // That of the guard which this tile has failed.
  Values passed_parts_;  // For each guard, the part of its tensor that passed last.
};

}  // namespace weft
