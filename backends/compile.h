#ifndef WEFT_BACKENDS_COMPILE_H_
#define WEFT_BACKENDS_COMPILE_H_

#include <memory>

#include "mlir/IR/BuiltinOps.h"

#include "weft/runtime/executable.h"
#include "weft/runtime/options.h"
#include "weft/runtime/program_file.h"

namespace weft {

// Takes @main of a verified module through the transforms and the chosen back end, changing the
// module on the way. The module's name, if it has one, names its dump.
absl::StatusOr<std::shared_ptr<Executable>> compile(mlir::ModuleOp module, const Options& options);

// The same for a program file: the module as it is now, and its code, which is not loaded. The
// names are those of StoredEntry::of.
absl::StatusOr<StoredEntry> compile_entry(mlir::ModuleOp module, const Options& options);

}  // namespace weft

#endif  // WEFT_BACKENDS_COMPILE_H_
