// A loop that reads a transpose would gather it. Instead it takes a block at a time: squares of the
// source are transposed in registers onto the stack, and the loop's body reads them from there.

#pragma once

#include <optional>

#include "weft/backends/emit/stage_emitter.h"

namespace weft {

struct Processor;

inline constexpr int64_t kMinSquare = 4;

// Takes as many vectors as each has lanes, a power of two from kMinSquare up.
Values transpose_square(CodeBuilder& b, Values rows);

// The result's dimensions in three groups: the columns end it, the rows end the source.
struct Transposition {
  // Nothing, unless the stage reads a transpose of its innermost dimension element for element.
  static std::optional<Transposition> of(const Stage& stage, const Processor& processor);

  int64_t blocks() const;
  void emit_block(const StageContext& k, const Stage& stage, const IndexExpr& block) const;

  llvm::SmallVector<stablehlo::TransposeOp, 2> ops;  // They are alike.
  ir::Dims shape, row_dims, column_dims;
  int64_t rows = 1, columns = 1;
  int64_t side, block_rows, block_columns;
  int64_t width;  // Of the body's vectors.
};

}  // namespace weft
