// The parts of a stage's code that do not depend on how its loops are shared between threads.

#pragma once

#include "weft/backends/emit/element_emitter.h"
#include "weft/passes/fusion/stages.h"

namespace weft {

struct StageContext {
  CodeBuilder& b;
  LoopNest& nest;
  ElementEmitter& elements;

  Index index_of(mlir::Value tensor, const IndexExpr& position) const {
    return nest.space().delinearize(position, shape_of(tensor));
  }
  // An index into [batch..., rows, columns].
  Index matrix_index(mlir::Value matrix, const IndexExpr& batch, const IndexExpr& row,
                     const IndexExpr& column) const;
  // Stores a root's element if anything beyond its stage reads it.
  void produce(mlir::Value result, const IndexExpr& position, mlir::Value element) const;
};

// A fusion's operands and then its results, as its body knows them.
Values boundary_of(ir::FusionOp fusion);

// Each result of a loop stage, and its element or vector at a position. Nothing is stored.
using Elements = llvm::SmallVector<std::pair<mlir::Value, mlir::Value>>;
Elements compute_position(const StageContext& k, const Stage& stage, const IndexExpr& position);

// One element, or one vector, of a loop or update stage.
void emit_position(const StageContext& k, const Stage& stage, const IndexExpr& position);

// The results at `index`, from the inputs taken one at a time.
Values reduce_in_order(const StageContext& k, stablehlo::ReduceOp op, const Index& index);
// Adds `rows` rows of the input, from `first_row`, to some columns of their group's result.
void accumulate_rows(const StageContext& k, stablehlo::ReduceOp op, const IndexExpr& first_row,
                     int64_t rows, const IndexExpr& column);

// A reduction whose elements may be combined in any order.
class CommutativeReduce {
 public:
  using Value = mlir::Value;

  CommutativeReduce(const StageContext& k, stablehlo::ReduceOp op);

  Value identity() const { return identity_; }
  // The input's element at `position` among those that go into one result.
  Value element(const IndexExpr& result, const IndexExpr& position) const;
  Value combine(Value a, Value b) const;
  // Gives a lane for each.
  Value across_lanes(mlir::ValueRange partials) const;
  // Combines `total` with the initial value, and produces that.
  void finish(const IndexExpr& result, Value total) const;

 private:
  const StageContext& k_;
  stablehlo::ReduceOp op_;
  Value identity_;
  bool is_any_;
};

// Adds one step of the depth to some rows, from `top`, and some columns of a matrix product.
Values multiply_add(const StageContext& k, stablehlo::DotGeneralOp op, const IndexExpr& batch,
                    const IndexExpr& top, const IndexExpr& columns, const IndexExpr& step,
                    Values totals);

}  // namespace weft
