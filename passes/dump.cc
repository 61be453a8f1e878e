#include "weft/passes/dump.h"

#include <atomic>
#include <cctype>
#include <filesystem>

#include "absl/strings/str_format.h"

#include "weft/runtime/file.h"
#include "weft/runtime/status.h"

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
  return write_file(absl::StrFormat("%s/%02d-%s", folder_, files_++, std::string(file_name)), text);
}

}  // namespace weft
