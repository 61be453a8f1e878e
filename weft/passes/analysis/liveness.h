#pragma once

#include "weft/passes/analysis/views.h"

namespace weft {

// The checks within the last of the function's ops that has any. They count as readers of every
// donated argument, so that a call which fails leaves its arguments as they were.
llvm::SmallVector<mlir::Operation*> last_checks(mlir::func::FuncOp function);

// When each value of a scheduled function must be kept. Time runs through the text: an op, the
// blocks within it, then the next op. A reshape is no value of its own, and prolongs its operand's
// life.
class Liveness {
 public:
  // From when a value is written to when it is last read. Two that only meet do so at one op.
  struct Span {
    int64_t begin, end;
  };

  explicit Liveness(mlir::func::FuncOp function);

  // A value that only some branches of a conditional read is dead in the others.
  llvm::SmallVector<Span, 1> spans_of(mlir::Value value) const;

 private:
  void number(mlir::Block& block);
  void add_spans(mlir::Block* block, int64_t begin, llvm::ArrayRef<mlir::Operation*> readers,
                 llvm::SmallVectorImpl<Span>& spans) const;

  const llvm::SmallVector<mlir::Operation*> last_checks_;
  int64_t now_ = 0;
  llvm::DenseMap<mlir::Operation*, Span> ops_;
  llvm::DenseMap<mlir::Block*, Span> blocks_;
};

}  // namespace weft
