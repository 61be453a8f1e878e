// The one way from a program to an executable, for the C++ API, the commands and stored files.

#pragma once

#include <chrono>
#include <list>
#include <memory>

#include "weft/ir/import/parse.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/options.h"
#include "weft/runtime/program/program_file.h"

namespace weft {

// A program on its way to the compiler. Text is parsed only if no cache has its code.
class Source {
 public:
  // `name` stands for the text in errors.
  Source(std::string text, std::string name) : text_(std::move(text)), name_(std::move(name)) {}
  // The module must outlive it.
  explicit Source(mlir::ModuleOp module) : module_(module), is_traced_(true) {}

  // Verified. Compiling changes it.
  absl::StatusOr<mlir::ModuleOp> module();

 private:
  friend class Compiler;

  // What a cache knows it by. Stored code names scopes and source lines, so there they count.
  const std::string& digest(bool with_locations, const Options& options);

  std::string text_, name_;
  std::unique_ptr<mlir::MLIRContext> context_;
  ir::OwningModule parsed_;
  mlir::ModuleOp module_;
  bool is_traced_ = false, is_verified_ = false;
  std::string digest_, digest_with_locations_;
  std::chrono::steady_clock::time_point made_ = std::chrono::steady_clock::now();
};

// Several threads may use it at once.
class Compiler {
 public:
  struct Result {
    std::shared_ptr<Executable> executable;
    bool was_cached;
  };

  // Writing an entry durably takes a few milliseconds.
  static constexpr auto kLeastTimeToStore = std::chrono::milliseconds(100);

  // The programs in its cache may hold this much in constants and temporaries.
  explicit Compiler(int64_t max_bytes = int64_t{1} << 30) : max_bytes_(max_bytes) {}
  static Compiler& of_process();

  // From the cache in memory, or else from the one on disk. Null on a miss.
  std::shared_ptr<Executable> find(Source& source, const Options& options);
  // Finds it, or compiles it and leaves it in both.
  absl::StatusOr<Result> find_or_compile(Source& source, const Options& options);

 private:
  struct Recent {
    std::string digest;
    Options options;
    std::shared_ptr<Executable> executable;
  };

  void remember(Source& source, const Options& options, std::shared_ptr<Executable> executable);

  const int64_t max_bytes_;
  Mutex mutex_;
  std::list<Recent> recent_;  // The last used is first.
  int64_t bytes_ = 0;         // Of them all.
};

// Takes @main of a verified module through the pipeline and the chosen back end, past the caches,
// and changes the module on the way. The module's name, if it has one, names its dump.
absl::StatusOr<std::shared_ptr<Executable>> compile(mlir::ModuleOp module, const Options& options);

// The same for a program file: the module as it is now, and its code, which is not loaded and does
// not depend on this machine's number of cores. The names are those of StoredEntry::of.
absl::StatusOr<StoredEntry> compile_entry(mlir::ModuleOp module, const Options& options);

}  // namespace weft
