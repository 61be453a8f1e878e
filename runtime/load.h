// From a Program, or an entry of a program file, to something that runs.

#ifndef WEFT_RUNTIME_LOAD_H_
#define WEFT_RUNTIME_LOAD_H_

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "weft/runtime/options.h"
#include "weft/runtime/program.h"

namespace weft {

struct StoredEntry;

// An executable that was loaded from a Program, and keeps it.
class LoadedProgram : public Executable {
 public:
  explicit LoadedProgram(Program program, Device* device = nullptr)
      : Executable(program.signature, program.stats, device), program_(std::move(program)) {}

  const Program& program() const { return program_; }

 private:
  const Program program_;
};

// What `executable` was loaded from; null if it is of another kind.
const Program* program_of(const Executable& executable);

// On the runtime that `options` name. An UnimplementedError says that this code does not suit this
// machine or this weft, though other code for the same graph would.
absl::StatusOr<std::shared_ptr<Executable>> load_executable(Program program,
                                                            const Options& options);

// Whether an option decides what code is made, and not only how it runs or where it is kept.
bool shapes_code(const std::string& flag_name);

// Those of such options that differ from their defaults, as words like --runtime=thunk.
std::vector<std::string> code_flags(Options options);

// The options that `entry` was compiled with, and for the rest those of `running`.
absl::StatusOr<Options> options_of(const StoredEntry& entry, Options running);

struct LoadedEntry {
  std::shared_ptr<Executable> executable;
  std::string recompiled_because;  // Empty if the stored code runs.
};

// If the entry's code does not suit and the compiler is linked, compiles its IR for this machine.
// Its program is moved out.
absl::StatusOr<LoadedEntry> load_entry(StoredEntry& entry, const Options& running);

// The one way from the runtime to the compiler.
struct Recompiler {
  absl::StatusOr<std::shared_ptr<Executable>> (*compile)(const std::string& ir,
                                                         const Options& options);
};

}  // namespace weft

// The compiler defines it. Without one, its address is null.
extern "C" [[gnu::weak]] const weft::Recompiler weft_recompiler;

#endif  // WEFT_RUNTIME_LOAD_H_
