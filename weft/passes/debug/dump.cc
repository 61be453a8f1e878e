#include "weft/passes/debug/dump.h"

#include <atomic>
#include <cctype>
#include <filesystem>

#include "absl/strings/str_format.h"

#include "weft/ir/import/parse.h"
#include "weft/passes/debug/page/page.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"
#include "weft/runtime/profiler/profiler.h"

namespace weft {

absl::StatusOr<Dump> Dump::create(const std::string& root, std::string_view name) {
  Dump dump;
  if (root.empty()) return dump;
  // The name is the user's, and must not steer the path.
  constexpr size_t kMaxNameLength = 48;
  std::string safe(name.substr(0, kMaxNameLength));
  for (char& letter : safe) {
    if (!std::isalnum(static_cast<unsigned char>(letter))) letter = '_';
  }
  dump.page_ = std::make_shared<DumpPage>();
  static std::atomic<int> next_number = 0;
  std::error_code error;
  std::filesystem::create_directories(root, error);
  while (!error) {
    dump.folder_ = absl::StrFormat("%s/%03d-%s", root, next_number++, safe);
    if (std::filesystem::create_directory(dump.folder_, error)) return dump;
  }
  return invalid("cannot dump to ", root, ": ", error.message());
}

absl::Status Dump::write(std::string_view file_name, std::string_view text) {
  if (!is_on()) return absl::OkStatus();
  const std::string file = next_file(file_name);
  page_->add_file(file, text);
  return write_file(folder_ + "/" + file, text);
}

absl::Status Dump::write_pass(const std::string& name, mlir::ModuleOp module, double milliseconds) {
  if (!is_on()) return absl::OkStatus();
  const std::string file = next_file(name + ".mlir");
  page_->add_pass(name, file, module, milliseconds);
  return write_file(folder_ + "/" + file, ir::to_text(module, /*with_locations=*/true));
}

PassRunner Dump::runner(const Options& options, const Target& target) {
  PassRunner runner{options, target};
  if (is_on()) runner.after_each = std::bind_front(&Dump::write_pass, this);
  return runner;
}

absl::Status Dump::finish(const Options& options, const absl::Status& outcome) {
  if (!is_on()) return absl::OkStatus();
  const std::filesystem::path folder = std::exchange(folder_, "");
  page_->set("name", folder.filename().string());
  page_->set("settings", DumpPage::text(profiler::describe_settings(options)));
  page_->set("error", DumpPage::text(std::string(outcome.message())));
  WEFT_RETURN_IF_ERROR(write_file(folder / "index.html", std::move(*page_).to_html()));
  return write_program_list(folder.parent_path());
}

std::string Dump::next_file(std::string_view name) {
  return absl::StrFormat("%02d-%s", files_++, std::string(name));
}

}  // namespace weft
