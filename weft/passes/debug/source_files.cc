#include "weft/passes/debug/source_files.h"

#include <filesystem>

#include "absl/strings/str_split.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringRef.h"

#include "weft/runtime/io/file.h"

namespace weft {
namespace {

constexpr size_t kMaxLineBytes = 200, kMaxFileBytes = 16 << 20;

bool is_source(const std::filesystem::path& file) {
  std::error_code error;
  return llvm::is_contained({".cc", ".cpp", ".cxx", ".h", ".hpp", ".mlir", ".py"},
                            file.extension()) &&
         std::filesystem::file_size(file, error) <= kMaxFileBytes;
}

}  // namespace

std::string SourceFiles::line(const std::string& file, size_t number) {
  const auto [entry, is_new] = lines_.try_emplace(file);
  if (is_new && is_source(file)) entry->second = absl::StrSplit(read_text(file).value_or(""), '\n');
  if (number < 1 || number > entry->second.size()) return "";
  return llvm::StringRef(entry->second[number - 1]).trim().take_front(kMaxLineBytes).str();
}

}  // namespace weft
