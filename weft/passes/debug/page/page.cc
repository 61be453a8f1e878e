#include "weft/passes/debug/page/page.h"

#include <filesystem>
#include <mutex>
#include <set>

#include "absl/strings/str_replace.h"
#include "llvm/ADT/StringExtras.h"

#include "weft/runtime/base/fork.h"
#include "weft/runtime/io/file.h"

namespace weft {
namespace {

#include "page_assets.inc"

constexpr llvm::StringLiteral kHead = R"(<!doctype html>
<html lang=en>
<meta charset=utf-8>
<meta name=generator content=weft>
<meta name=viewport content="width=device-width">
<title>weft dump</title>
)";

std::string page_of(const std::string& body) {
  return absl::StrCat(kHead.str(), "<style>\n", kStyle, "</style>\n", body, "</html>\n");
}

// Dump::create makes such names, and they need no escaping.
bool is_program_folder(const std::string& name) {
  return llvm::isDigit(name[0]) &&
         llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_' || c == '-'; });
}

}  // namespace

mlir::OpPrintingFlags DumpPage::printing_flags() {
  return mlir::OpPrintingFlags().elideLargeElementsAttrs();
}

llvm::json::Value DumpPage::text(llvm::StringRef bytes) {
  return llvm::json::isUTF8(bytes) ? bytes.str() : llvm::json::fixUTF8(bytes);
}

void DumpPage::add_pass(const std::string& name, const std::string& file, mlir::ModuleOp module,
                        double milliseconds) {
  int64_t ops = 0;
  module.walk([&](mlir::Operation* op) {
    ops += !op->hasTrait<mlir::OpTrait::IsTerminator>() &&
           !llvm::isa<mlir::ModuleOp, mlir::func::FuncOp>(op);
  });
  std::string ir;
  llvm::raw_string_ostream stream(ir);
  module->print(stream, printing_flags());
  passes_.push_back(llvm::json::Object{{"name", text(name)},
                                       {"file", text(file)},
                                       {"ms", milliseconds},
                                       {"ops", ops},
                                       {"ir", ir == last_ir_ ? nullptr : text(ir)}});
  last_ir_ = std::move(ir);
}

void DumpPage::add_file(const std::string& file, llvm::StringRef contents) {
  files_.push_back(llvm::json::Object{{"name", text(file)}, {"text", text(contents)}});
}

std::string DumpPage::to_html() && {
  set("passes", std::move(passes_));
  set("files", std::move(files_));
  std::string json;
  llvm::raw_string_ostream(json) << llvm::json::Value(std::move(data_));
  // Only a "<" can end a script, and JSON has it only within strings.
  return page_of(absl::StrCat("<body class=program>\n<script type=application/json id=data>",
                              absl::StrReplaceAll(json, {{"<", "\\u003c"}}),
                              "</script>\n<script src=../weft-profile.js></script>\n<script>\n",
                              kScript, "</script>\n"));
}

absl::Status write_program_list(const std::string& root) {
  namespace fs = std::filesystem;
  static Mutex mutex;
  const std::lock_guard lock(mutex);
  const std::string path = root + "/index.html";
  const absl::StatusOr<std::string> present = read_file(path);
  if (present.ok() && !llvm::StringRef(*present).starts_with(kHead)) return absl::OkStatus();
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator it(root, error), end; it != end; it.increment(error)) {
    const std::string name = it->path().filename();
    if (is_program_folder(name) && fs::exists(it->path() / "index.html", error)) names.insert(name);
  }
  std::string body =
      "<header><h1>Programs, in the order of their compilation</h1></header>\n<ul>\n";
  for (const std::string& name : names) {
    absl::StrAppend(&body, "<li><a href=", name, "/index.html>", name, "</a>\n");
  }
  return write_file(path, page_of(body + "</ul>\n"));
}

}  // namespace weft
