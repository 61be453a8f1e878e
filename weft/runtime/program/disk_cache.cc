#include "weft/runtime/program/disk_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "weft/runtime/program/program_file.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Eviction removes only files that end so, since the folder may be one that holds others.
constexpr char kExtension[] = ".weft-cache";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// An entry is code that will run, so nobody else may have written it.
bool is_own_file(const std::string& path) {
  struct stat facts{};
  return lstat(path.c_str(), &facts) == 0 && S_ISREG(facts.st_mode) && facts.st_uid == geteuid() &&
         (facts.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

std::string DiskCache::folder_for(const Options& options) {
  if (!options.cache_dir.empty()) return options.cache_dir;
  if (std::string folder = variable("WEFT_CACHE_DIR"); !folder.empty()) return folder;
  if (const std::string root = variable("XDG_CACHE_HOME"); root.starts_with('/')) {
    return root + "/weft";
  }
  const std::string home = variable("HOME");
  return home.empty() ? "" : home + "/.cache/weft";
}

std::string DiskCache::path_of(const std::string& key) const {
  return folder_ + "/" + key + kExtension;
}

std::optional<Program> DiskCache::find(const std::string& key) const {
  const std::string path = path_of(key);
  if (!is_own_file(path)) return std::nullopt;
  absl::StatusOr<StoredFile> stored = read_program_file(path);
  if (!stored.ok() || stored->entries[0].name != key) return std::nullopt;
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return std::move(stored->entries[0].program);
}

void DiskCache::insert(const std::string& key, const Program& program) const {
  // One program with huge constants should not push out all the others.
  int64_t constant_bytes = 0;
  for (const Array& constant : program.constants) constant_bytes += constant.type().byte_size();
  if (constant_bytes > max_bytes_ / 4) return;

  const std::string path = path_of(key);
  std::error_code ignored;
  if (fs::create_directories(folder_, ignored)) chmod(folder_.c_str(), S_IRWXU);
  if (!is_own_file(path) && unlink(path.c_str()) != 0 && errno != ENOENT) return;
  if (!write_program_file(path, {.entries = {{.name = key, .program = program}}}).ok()) return;
  chmod(path.c_str(), S_IRUSR | S_IWUSR);
  evict();
}

void DiskCache::evict() const {
  struct Entry {
    fs::file_time_type used;
    int64_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code error, gone;
  for (fs::directory_iterator file(folder_, error), end; !error && file != end;
       file.increment(error)) {
    if (file->path().extension() != kExtension) continue;
    const int64_t bytes = file->file_size(gone);
    if (!gone) entries.push_back({file->last_write_time(gone), bytes, file->path()});
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  int64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > max_bytes_) fs::remove(entry.path, gone);
  }
}

}  // namespace weft
