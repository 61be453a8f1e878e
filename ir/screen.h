#ifndef WEFT_IR_SCREEN_H_
#define WEFT_IR_SCREEN_H_

#include <string>

#include "absl/status/status.h"
#include "mlir/IR/MLIRContext.h"

namespace weft::ir {

// Parsers and passes recurse, so these keep them within a thread's stack.
inline constexpr int kMaxNesting = 200;         // Of brackets, and of regions and calls together.
inline constexpr int kMaxLocationDepth = 1000;  // Of locations that name other locations.
inline constexpr int kMaxTypeParts = 1000;      // Of a type alias that names other aliases.

// Reads a program's text ahead of MLIR's parser, which stops at the first op that it does not know.
// Refuses, in one message, every op and type that weft lacks, and anything past weft's limits.
// Blanks the annotations that say nothing on one device; lines and columns stay where they were.
absl::Status screen_program(mlir::MLIRContext* context, std::string& text, const std::string& name);

}  // namespace weft::ir

#endif  // WEFT_IR_SCREEN_H_
