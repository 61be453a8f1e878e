#ifndef WEFT_RUNTIME_CPU_EXECUTABLE_H_
#define WEFT_RUNTIME_CPU_EXECUTABLE_H_

#include <memory>

#include "absl/status/statusor.h"

#include "weft/runtime/options.h"
#include "weft/runtime/program.h"

namespace weft {

// Links the program's code into this process. Of the options, those that concern running apply.
absl::StatusOr<std::shared_ptr<Executable>> load_cpu_executable(Program program,
                                                                const Options& options);

// What `executable` was loaded from; null if it is of another kind.
const Program* program_of(const Executable& executable);

}  // namespace weft

#endif  // WEFT_RUNTIME_CPU_EXECUTABLE_H_
