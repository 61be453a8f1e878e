// What the commands ask of the compiler. It keeps MLIR's headers to one of their files.

#ifndef WEFT_TOOLS_PROGRAM_H_
#define WEFT_TOOLS_PROGRAM_H_

#include <memory>
#include <span>
#include <string>

#include "weft/runtime/executable.h"
#include "weft/runtime/options.h"

namespace weft {

// A StableHLO file, parsed and verified.
class ProgramFile {
 public:
  static absl::StatusOr<std::unique_ptr<ProgramFile>> read(const std::string& path);
  // For a program that will only be compiled, with these options. If the cache on disk knows the
  // text, it is not even parsed.
  static absl::StatusOr<std::unique_ptr<ProgramFile>> read_to_compile(const std::string& path,
                                                                      const Options& options);
  ~ProgramFile();

  bool was_cached() const;

  // Of @main. Asking before compile() lets a wrong input be refused at once.
  absl::StatusOr<Signature> signature() const;

  // Compares the runtimes with the reference, under `options` and then under each other setting of
  // runtime, fusion and threads. Gives the number of settings.
  absl::StatusOr<int> check(std::span<const Array> arguments, const Options& options) const;

  // These change the program.
  absl::StatusOr<std::shared_ptr<Executable>> compile(const Options& options);
  absl::Status run_passes(std::span<const std::string> names, const Options& options);

  std::string text(bool with_locations) const;

 private:
  struct Contents;
  ProgramFile();

  std::unique_ptr<Contents> contents_;
};

// A line for each pass: its name, and what it does.
std::string describe_passes();

}  // namespace weft

#endif  // WEFT_TOOLS_PROGRAM_H_
