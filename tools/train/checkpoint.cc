#include "tools/train/checkpoint.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/numbers.h"

#include "tools/train/checkpoint_folder.h"
#include "weft/models/internal/description.h"
#include "weft/models/internal/support.h"

namespace weft::train {
namespace {

namespace fs = std::filesystem;

constexpr char kPositionKey[] = "data.position";
constexpr char kFingerprintKey[] = "data.fingerprint";

}  // namespace

std::optional<std::string> find_checkpoint(Settings& settings) {
  if (settings.checkpoint.empty()) {
    if (settings.resume) fail("--resume needs --checkpoint=FOLDER");
    if (settings.recipe.data == "synthetic" &&
        (settings.stop_at != kUnset || settings.save_every != kUnset)) {
      fail("on synthetic data, --stop_at and --save_every need --checkpoint=FOLDER");
    }
    return std::nullopt;
  }
  const std::string path = checkpoint_in(settings.checkpoint);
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

std::optional<std::string> first_non_finite(const State& state) {
  std::optional<std::string> found;
  for_each_leaf(state, [&](const std::string& name, const Tensor& leaf) {
    if (found || leaf.dtype() != f32) return;
    if (!std::ranges::all_of(leaf.data<float>(), [](float x) { return std::isfinite(x); })) {
      found = name;
    }
  });
  return found;
}

void write_checkpoint(const std::string& path, const Task& task, const Settings& settings,
                      const State& state, Position position) {
  Metadata metadata = task.description;
  store_settings(settings, metadata);
  metadata[kPositionKey] = std::to_string(position.examples);
  metadata[kFingerprintKey] = std::to_string(task.data.fingerprint);
  State whole = state;
  whole.params.insert(task.frozen.begin(), task.frozen.end());
  save(path, whole, metadata);
}

Position resume(const std::string& path, Task& task, State& state) {
  Metadata metadata = load_metadata(path);
  if (metadata[kFingerprintKey] != std::to_string(task.data.fingerprint)) {
    fail("the data is not what ", path,
         " was trained on\nTo train that model on other data, start "
         "from it with --weights.");
  }
  // Until they are loaded, the parameters stand for the moments, whose shapes are theirs.
  state.optimizer = {tensor<int32_t>({0}, {}), state.params, state.params};
  // The model was loaded with its adapters added, and is needed without.
  for (auto& [name, weight] : task.frozen) state.params[name] = weight = Tensor();
  load(path, state);
  for (auto& [name, weight] : task.frozen) weight = std::move(state.params.extract(name).mapped());
  Position position{.step = state.optimizer.step.item<int64_t>()};
  if (!absl::SimpleAtoi(metadata[kPositionKey], &position.examples) || position.step < 0 ||
      position.examples < 0 || position.examples > INT64_MAX / 4) {
    fail(path, " is damaged: its step or its position in the data is out of range");
  }
  return position;
}

}  // namespace weft::train
