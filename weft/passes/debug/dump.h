#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "mlir/IR/BuiltinOps.h"

#include "weft/passes/pipeline.h"

namespace weft {

class DumpPage;

// What --dump_to writes for one program: numbered files, and a page that shows them.
class Dump {
 public:
  // Takes the next free folder, ROOT/NNN-NAME. With no root, the dump is off.
  static absl::StatusOr<Dump> create(const std::string& root, std::string_view name);

  bool is_on() const { return !folder_.empty(); }
  absl::Status write(std::string_view file_name, std::string_view text);
  // The IR after a pass. A negative time stands for none.
  absl::Status write_pass(const std::string& name, mlir::ModuleOp module, double milliseconds = -1);

  // Writes the IR after each of its passes.
  PassRunner runner(const Options& options, const Target& target);

  // Only of a dump that is on.
  DumpPage& page() { return *page_; }
  // Writes the page, which shows `outcome` if that is an error, and the root's list of programs.
  absl::Status finish(const Options& options, const absl::Status& outcome);

 private:
  std::string next_file(std::string_view name);

  std::string folder_;
  int files_ = 0;
  std::shared_ptr<DumpPage> page_;
};

}  // namespace weft
