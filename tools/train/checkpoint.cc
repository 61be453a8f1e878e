#include "weft/tools/train/checkpoint.h"

#include <unistd.h>

#include <cstring>

#include "absl/strings/numbers.h"

#include "weft/models/internal/description.h"
#include "weft/models/internal/hub.h"
#include "weft/models/internal/support.h"

namespace weft::train {
namespace {

namespace fs = std::filesystem;

constexpr char kPositionKey[] = "data.position";
constexpr char kFingerprintKey[] = "data.fingerprint";

std::string file_in(const std::string& folder) {
  return fs::path(folder) / models::kCheckpointName;
}

// The folder itself need not exist yet, so that a run which is refused leaves nothing behind.
void check_writable(const std::string& folder) {
  std::error_code ignored;
  fs::path nearest = fs::absolute(folder);
  while (!fs::exists(nearest, ignored) && nearest.has_relative_path())
    nearest = nearest.parent_path();
  const bool is_folder = fs::is_directory(nearest, ignored);
  if (is_folder && access(nearest.c_str(), W_OK | X_OK) == 0) return;
  fail("cannot write a checkpoint in ", folder, ": ", std::strerror(is_folder ? errno : ENOTDIR));
}

}  // namespace

std::optional<std::string> open_checkpoint_folder(Settings& settings) {
  const std::string& folder = settings.checkpoint;
  if (folder.empty()) {
    if (settings.resume || settings.stop_at != kUnset || settings.save_every != kUnset) {
      fail("--resume, --stop_at and --save_every need --checkpoint=FOLDER");
    }
    return std::nullopt;
  }
  check_writable(folder);
  const std::string path = file_in(folder);
  if (!settings.resume) {
    if (!fs::exists(path)) return std::nullopt;
    fail(path, " exists already: add --resume to continue it, or choose another --checkpoint");
  }
  const Metadata metadata = models::read_description(path);
  if (!metadata.contains(kPositionKey)) {
    fail(path, " holds a model but no training state: start from it with --weights");
  }
  blaming(path, [&] { restore_settings(settings, metadata); });
  settings.scan = false;  // The optimizer's state has the layout that the checkpoint's model has.
  return path;
}

std::string write_checkpoint(const std::string& folder, const Task& task, const Settings& settings,
                             const State& state, Position position) {
  if (std::error_code error; !fs::create_directories(folder, error) && error) {
    fail("cannot make the folder ", folder, ": ", error.message());
  }
  Metadata metadata = task.description;
  store_settings(settings, metadata);
  metadata[kPositionKey] = std::to_string(position.examples);
  metadata[kFingerprintKey] = std::to_string(task.data.fingerprint);
  save(file_in(folder), state, metadata);
  return file_in(folder);
}

Position resume(const std::string& path, const Task& task, State& state) {
  Metadata metadata = load_metadata(path);
  if (metadata[kFingerprintKey] != std::to_string(task.data.fingerprint)) {
    fail("the data is not what ", path,
         " was trained on\nTo train that model on other data, start "
         "from it with --weights.");
  }
  // Until they are loaded, the parameters stand for the moments, whose shapes are theirs.
  state.optimizer = {tensor<int32_t>({0}, {}), state.params, state.params};
  load(path, state);
  Position position{.step = state.optimizer.step.item<int64_t>()};
  if (!absl::SimpleAtoi(metadata[kPositionKey], &position.examples) || position.step < 0 ||
      position.examples < 0 || position.examples > INT64_MAX / 4) {
    fail(path, " is damaged: its step or its position in the data is out of range");
  }
  return position;
}

std::string unused_folder() {
  for (int number = 1;; ++number) {
    const std::string name = absl::StrCat("weft-checkpoint-", number);
    if (std::error_code ignored; !fs::exists(name, ignored)) return name;
  }
}

}  // namespace weft::train
