#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "weft/runtime/options.h"
#include "weft/runtime/program/program.h"

namespace weft {

// A folder of programs, a file for each key. Any number of processes may share one. Whatever goes
// wrong with it costs a compilation, and is no error.
class DiskCache {
 public:
  explicit DiskCache(std::string folder, int64_t max_bytes = int64_t{1} << 30)
      : folder_(std::move(folder)), max_bytes_(max_bytes) {}

  // The folder that the options or the environment name. Empty if the user has no home.
  static std::string folder_for(const Options& options);

  // A key is fit to be a file's name.
  std::optional<Program> find(const std::string& key) const;
  // Then removes the entries that were used longest ago, until the rest fit.
  void insert(const std::string& key, const Program& program) const;

 private:
  std::string path_of(const std::string& key) const;
  void evict() const;

  std::string folder_;
  int64_t max_bytes_;
};

}  // namespace weft
