// The loops of a kernel, and the values of the symbolic indices that run over them.
//
// Every atom of an index belongs to the scope in which it becomes known, so the innermost atom of
// an index tells the outermost loop in which the element at that index can be computed.

#pragma once

#include <deque>

#include "weft/backends/emit/code_builder.h"
#include "weft/passes/analysis/index_expr.h"

namespace weft {

class LoopNest {
 public:
  using Value = mlir::Value;
  using Body = llvm::function_ref<Values(const IndexExpr& counter, mlir::ValueRange carries)>;
  using PlainBody = llvm::function_ref<void(const IndexExpr& counter)>;

  struct Scope {
    int depth;
    mlir::Block* block;
  };

  // While it lives, code goes to the end of an enclosing scope.
  class Hoist {
   public:
    Hoist(LoopNest& nest, const Scope* scope);
    ~Hoist();

   private:
    LoopNest& nest_;
    const Scope* saved_scope_;
    mlir::Block* saved_block_;
  };

  // While it lives, the builder's present block is a scope within the present one.
  class Block : Hoist {
   public:
    explicit Block(LoopNest& nest)
        : Hoist(nest, &nest.scopes_.emplace_back(Scope{nest.scope_->depth + 1, nest.b_.block()})) {}
  };

  // A GPU takes two registers and several instructions for a 64-bit integer.
  enum class Scalars : bool { wide, narrow_if_possible };

  // The outermost scope is the builder's present block.
  explicit LoopNest(CodeBuilder& builder, Scalars scalars = Scalars::wide);

  CodeBuilder& builder() const { return b_; }
  IndexSpace& space() { return space_; }

  // `range` holds every value that the counter takes.
  Values loop(Arg begin, Arg end, Interval range, mlir::ValueRange inits, Body body);
  // Counts from zero. Up to `unroll` steps are written out, with constant counters.
  Values repeat(int64_t count, mlir::ValueRange inits, Body body, int64_t unroll = 1);
  void repeat(int64_t count, PlainBody body, int64_t unroll = 1);
  // With a counter that is a plain integer, for loops whose bounds say nothing of any index.
  Values each(Arg begin, Arg end, mlir::ValueRange inits,
              llvm::function_ref<Values(Value counter, mlir::ValueRange carries)> body);
  void each(Arg begin, Arg end, llvm::function_ref<void(Value counter)> body);
  // A null condition always holds.
  void when(Value condition, llvm::function_ref<void()> body);
  // Covers [0, count) with vectors of `width` lanes, and then one narrower vector.
  void for_each_vector(int64_t count, int64_t width, PlainBody body);

  // 0, 1, ... across a vector.
  IndexExpr lanes(int64_t width);
  // An integer that has been computed in the present scope.
  IndexExpr variable(Value value, Interval range);

  const Scope* scope() const { return scope_; }
  const Scope* scope_of(llvm::ArrayRef<IndexExpr> index);
  int64_t width_of(const IndexExpr& x);

  // x as the part that is equal in all lanes, and the rest.
  std::pair<IndexExpr, IndexExpr> split_uniform(const IndexExpr& x);
  // If x grows by the same amount from each lane to the next: that amount.
  std::optional<int64_t> lane_stride(const IndexExpr& x);

  // In i64, or in i32 if it fits and is a vector or may be narrow.
  Value value_of(const IndexExpr& x);
  // Null if it is sure to hold.
  Value test_within(const IndexExpr& x, int64_t low, int64_t high);

 private:
  struct Binding {
    const Scope* scope = nullptr;
    int64_t width = 1;
    bool is_lanes = false;
    Value value;
  };

  Binding& binding_of(int atom);
  IndexExpr bind(Interval range, Binding binding);
  Value value_of_atom(int atom);

  CodeBuilder& b_;
  const bool narrows_scalars_;
  IndexSpace space_;
  std::deque<Scope> scopes_;
  const Scope* scope_;
  std::deque<Binding> bindings_;  // By atom.
};

}  // namespace weft
