#include "weft/passes/batch/batch.h"

#include "weft/passes/batch/batcher.h"

namespace weft::passes {

ir::Values inline_batched(ir::Builder& builder, mlir::Region& region, mlir::ValueRange arguments,
                          int64_t size, bool will_differentiate) {
  if (size == 0) {
    return llvm::map_to_vector(ir::returned_by(region), [&](mlir::Value value) {
      return builder.full(ir::dtype_of(value), ir::join(size, ir::shape_of(value)), 0);
    });
  }
  const mlir::Location location = builder.getLoc();
  Batcher batcher(builder, region, size, will_differentiate);
  batcher.run(region, arguments);
  builder.setLoc(location);
  return batcher.lanes_of(ir::returned_by(region));
}

void expand_vmap(ir::VmapOp op, bool will_differentiate) {
  ir::Builder builder(op);
  op->replaceAllUsesWith(
      inline_batched(builder, op.getBody(), op.getInputs(), op.getSize(), will_differentiate));
  op.erase();
}

}  // namespace weft::passes
