// From the dialects that CodeBuilder emits, through LLVM, to an object file.

#ifndef WEFT_BACKENDS_CPU_NATIVE_CODE_H_
#define WEFT_BACKENDS_CPU_NATIVE_CODE_H_

#include <string>

#include "absl/status/statusor.h"

#include "weft/backends/cpu/target.h"
#include "weft/backends/emit/code_builder.h"
#include "weft/runtime/options.h"

namespace weft {

struct NativeCode {
  std::string object;
  std::string mlir, llvm_ir, assembly;  // Only for a dump.
};

// Works in contexts of its own, so several threads may call it at once.
absl::StatusOr<NativeCode> generate_native_code(
    const Target& target, const Options& options,
    llvm::function_ref<void(CodeBuilder&)> define_functions);

}  // namespace weft

#endif  // WEFT_BACKENDS_CPU_NATIVE_CODE_H_
