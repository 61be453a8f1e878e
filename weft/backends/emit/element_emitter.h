// Computes the element of a fusion's value at a symbolic index, by following the index down through
// the ops to the loads at the bottom. An index that varies across lanes gives a vector. Each
// element is computed once, in the outermost loop in which its index is known.

#pragma once

#include <map>

#include "weft/backends/emit/loop_nest.h"
#include "weft/backends/emit/scalar_ops.h"
#include "weft/passes/analysis/views.h"

namespace weft {

// Reports an op that kernels cannot compute. If there is none, emitting the kernel cannot fail.
mlir::LogicalResult verify_emittable(mlir::Region& fusion_body);

// What a gather and a scatter have in common: slices of a large tensor, at starts given by
// `indices`.
struct Slicing {
  explicit Slicing(stablehlo::GatherOp op);
  explicit Slicing(stablehlo::ScatterOp op);

  mlir::Value indices;
  int64_t vector_dim;
  ir::DimsRef indices_batching_dims;
  ir::DimsRef window_dims;  // Of the slices. The others pick a start.
  // Of the large tensor.
  ir::DimsRef shape, batching_dims, indexed_dims;
  ir::Dims sizes, sliced_dims;
};

class ElementEmitter {
 public:
  using Value = mlir::Value;

  struct Point {
    Index index;
    // Under a pad or a concatenation, lanes that will be discarded can be out of bounds.
    bool may_be_outside = false;
    auto operator<=>(const Point&) const = default;
  };

  // `size` of a tensor's elements, from the one at `origin` in row-major order.
  struct Memory {
    Value pointer;
    IndexExpr origin;
    int64_t size;
    int alignment = 1;  // Of the pointer, in bytes, if more than an element's is known.
  };

  ElementEmitter(LoopNest& nest, MathLibrary math, FastOps fast)
      : nest_(nest), b_(nest.builder()), ops_(b_, math, fast) {}

  const ScalarOps& ops() const { return ops_; }

  // From now on, `tensor` is loaded rather than computed.
  void place(Value tensor, Memory memory) { memory_[tensor] = std::move(memory); }
  bool is_placed(Value tensor) const { return memory_.contains(tensor); }

  Value element(Value tensor, const Index& index) { return evaluate(tensor, {index}); }
  // Computes the op's result, even if that has been placed. A transpose may have been remembered.
  Value compute(mlir::Operation* op, const Index& index);
  // Lets later reads at the same position take `element` from its register.
  void remember(Value tensor, const IndexExpr& position, Value element);
  // What a region of scalar ops returns.
  Values apply(mlir::Region& region, mlir::ValueRange arguments);

  // These access a placed tensor here and now, by position in row-major order.
  Value load(Value tensor, const IndexExpr& position, bool may_be_outside = false);
  void store(Value tensor, const IndexExpr& position, Value element);
  Value pointer_to(Value tensor, const IndexExpr& position);

  // Follows a matmul's operand down to a placed tensor, and gives it and the position in it.
  std::pair<Value, IndexExpr> locate(Value tensor, Index index);

  // The integer at a point, brought into [0, limit]. If it had to be, `in_range` is cleared; null
  // stands for true there.
  IndexExpr clamped(Value integers, const Point& at, int64_t limit, Value* in_range = nullptr);
  // Where in the large tensor a gather finds, or a scatter puts, an element of the slices.
  Index locate_in_slice(const Slicing& slicing, const Point& at, Value* in_range = nullptr);

 private:
  using Key = std::pair<const void*, Point>;
  struct Neighbours {
    Value place;
    Values elements;  // There, and at the next place.
  };

  Value evaluate(Value tensor, const Point& at);
  Value compute(mlir::Operation* op, const Point& at);
  // Null if it cannot. `index` is into the gather's operand.
  Value gather_with_neighbour(stablehlo::GatherOp op, const Point& at, const Index& index);
  void stay_inside(Point& at, int64_t dim, int64_t size);
  Value pad(stablehlo::PadOp op, const Point& at);
  Value concatenate(stablehlo::ConcatenateOp op, const Point& at);
  Index view_index(mlir::Operation* view, const Index& index);
  int alignment_at(Value tensor, const IndexExpr& position) const;

  LoopNest& nest_;
  CodeBuilder& b_;
  ScalarOps ops_;
  llvm::DenseMap<Value, Memory> memory_;
  // An index names its atoms, and they name its scope, so one table serves all scopes.
  std::map<Key, Value> computed_, loaded_;
  std::map<std::pair<int64_t, Key>, Neighbours> neighbours_;  // By the pair's number.
  std::map<std::tuple<const LoopNest::Scope*, const void*, int64_t>, IndexExpr> clamped_;
};

}  // namespace weft
