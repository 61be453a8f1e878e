// Batching: turns ops on one lane into ops on all lanes at once.

#ifndef WEFT_PASSES_BATCH_BATCH_H_
#define WEFT_PASSES_BATCH_BATCH_H_

#include "weft/passes/dataflow.h"

namespace weft::passes {

// Copies a region to the builder's place, for `size` lanes. Its arguments and what it returns have
// the lanes in front. If the copy will be differentiated, lanes that a loop or branch has switched
// off are kept from putting NaNs into the derivative.
ir::Values inline_batched(ir::Builder& builder, mlir::Region& region, mlir::ValueRange arguments,
                          int64_t size, bool will_differentiate = false);

// Replaces the op, which holds no weft.vmap, weft.pullback or weft.pushforward.
void expand_vmap(ir::VmapOp op, bool will_differentiate);

}  // namespace weft::passes

#endif  // WEFT_PASSES_BATCH_BATCH_H_
