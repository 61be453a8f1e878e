// The folder that a run saves to. It is that run's alone, by a lock that ends with the process.

#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

namespace weft::train {

// The path of a folder's checkpoint.
std::string checkpoint_in(const std::string& folder);

// A process has one at a time.
class CheckpointFolder {
 public:
  // Makes the folder if need be; without a name, a new one in the current folder. Fails if it
  // cannot be written or another run has it, but waits for a run that has been told to stop.
  explicit CheckpointFolder(const std::string& path);
  CheckpointFolder(const CheckpointFolder&) = delete;
  // Removes the folders that it made, if they are still empty.
  ~CheckpointFolder();

  const std::string& path() const { return path_; }

  // Calls `write` with the checkpoint's path. A lock does not reach other machines, nor survive the
  // removal of its folder, so another run may have saved here: then this one moves to a new folder.
  void save(absl::FunctionRef<void(const std::string& file)> write);

  // Tells other runs that the folder will soon be free. It is safe in a signal handler.
  static void announce_release();

 private:
  // Returns false if another run has the folder.
  bool claim(const std::string& path);
  void claim_new();

  std::string path_;
  std::vector<std::filesystem::path> made_;                 // The innermost first.
  std::optional<std::filesystem::file_time_type> written_;  // When this run's checkpoint was.
};

}  // namespace weft::train
