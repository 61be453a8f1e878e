// A dump's index.html. It is one file: the scripts in this folder, and their data as JSON. The
// scripts make elements and text nodes and never parse markup, so users' names stay text.

#pragma once

#include <string>

#include "absl/status/status.h"
#include "llvm/Support/JSON.h"
#include "mlir/IR/BuiltinOps.h"

namespace weft {

class DumpPage {
 public:
  // Of IR on the page: without locations, and without the elements of large constants.
  static mlir::OpPrintingFlags printing_flags();
  // Bytes that are not UTF-8 are replaced.
  static llvm::json::Value text(llvm::StringRef bytes);

  void add_pass(const std::string& name, const std::string& file, mlir::ModuleOp module,
                double milliseconds);
  void add_file(const std::string& file, llvm::StringRef contents);
  void set(llvm::StringRef key, llvm::json::Value value) { data_[key.str()] = std::move(value); }

  std::string to_html() &&;

 private:
  llvm::json::Object data_;
  llvm::json::Array passes_, files_;
  std::string last_ir_;
};

// Lists the programs that were dumped to `root` in its index.html, unless that is another's file.
absl::Status write_program_list(const std::string& root);

}  // namespace weft
