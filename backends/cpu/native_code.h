// From the dialects that CodeBuilder emits, through LLVM, to an object file.

#ifndef WEFT_BACKENDS_CPU_NATIVE_CODE_H_
#define WEFT_BACKENDS_CPU_NATIVE_CODE_H_

#include <string>

#include "absl/status/statusor.h"

#include "weft/backends/cpu/target.h"
#include "weft/backends/emit/code_builder.h"

namespace weft {

struct NativeCode {
  std::string object;
  std::string mlir, llvm_ir, assembly;  // Only if asked for.
};

// Works in contexts of its own, so several threads may call it at once.
absl::StatusOr<NativeCode> generate_native_code(
    const Target& target, bool with_listings,
    llvm::function_ref<void(CodeBuilder&)> define_functions);

}  // namespace weft

#endif  // WEFT_BACKENDS_CPU_NATIVE_CODE_H_
