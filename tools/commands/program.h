// What the commands ask of the compiler. It keeps MLIR's headers to one of their files.

#pragma once

#include <memory>
#include <span>
#include <string>

#include "weft/runtime/explanation.h"
#include "weft/runtime/options.h"
#include "weft/runtime/program/executable.h"
#include "weft/runtime/program/program_file.h"

namespace weft {

inline constexpr char kEntryHelp[] = "the entry point of a .weft file that has several";
inline constexpr char kEncodingHelp[] = "of StableHLO text with no byte-order mark, if not UTF-8";

// What the command line says of the program's file.
struct EntryChoice {
  std::string name;
  // An option that these words set, or that is not at its default, replaces the file's own.
  std::span<const std::string> words;
  std::string encoding = {};  // Of StableHLO text.
};

// A StableHLO file or an entry point of a .weft file, parsed and verified.
class ProgramFile {
 public:
  static absl::StatusOr<std::unique_ptr<ProgramFile>> read(const std::string& path,
                                                           const Options& options,
                                                           const EntryChoice& choice = {});
  // For a program that will only be compiled, with options(). If the file or the cache on disk has
  // its code, it is not even parsed.
  static absl::StatusOr<std::unique_ptr<ProgramFile>> read_to_compile(
      const std::string& path, const Options& options, const EntryChoice& choice = {});
  ~ProgramFile();

  bool was_cached() const;
  // Those that were given, over those that a .weft file was compiled with.
  const Options& options() const;

  // Of @main. Asking before compile() lets a wrong input be refused at once.
  absl::StatusOr<Signature> signature() const;
  // What --inputs names or, with a seed, random ones; and then those that a .weft file holds.
  absl::StatusOr<std::vector<Array>> arguments(const std::string& inputs,
                                               std::optional<uint64_t> seed) const;

  // Compares the runtimes with the reference, under `options` and then under each other setting of
  // runtime, fusion and threads. Gives the number of settings.
  absl::StatusOr<int> check(std::span<const Array> arguments, const Options& options) const;

  // `calls` will share its compilation; 0 if that is unknown.
  absl::StatusOr<Explanation> explain(std::span<const Array> arguments, int64_t calls) const;

  // These change the program.
  absl::StatusOr<std::shared_ptr<Executable>> compile(const Options& options);
  absl::Status run_passes(std::span<const std::string> names, const Options& options);

  std::string text(bool with_locations) const;

 private:
  struct Contents;
  ProgramFile();
  static absl::StatusOr<std::unique_ptr<ProgramFile>> open(const std::string& path,
                                                           const Options& options,
                                                           const EntryChoice& choice,
                                                           bool needs_module);

  std::unique_ptr<Contents> contents_;
};

// @main of a StableHLO file, or every entry point of a .weft file again. `words` are as above.
absl::StatusOr<StoredFile> compile_file(const std::string& path, const Options& options,
                                        std::span<const std::string> words,
                                        const std::string& encoding);

// Loads the plug-ins, and refuses a value that an option does not take.
absl::Status prepare_options(const Options& options);

// A line for each pass: its name, and what it does.
std::string describe_passes();

}  // namespace weft
