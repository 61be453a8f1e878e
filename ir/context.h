#ifndef WEFT_IR_CONTEXT_H_
#define WEFT_IR_CONTEXT_H_

#include <memory>

#include "mlir/IR/MLIRContext.h"

namespace weft::ir {

// A single-threaded context with the dialects of the graph IR, and no others.
std::unique_ptr<mlir::MLIRContext> make_context();

}  // namespace weft::ir

#endif  // WEFT_IR_CONTEXT_H_
