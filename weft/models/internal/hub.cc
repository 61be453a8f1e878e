#include "weft/models/internal/hub.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"

#include "weft/models/internal/support.h"
#include "weft/runtime/io/file.h"

namespace weft::models {
namespace {

namespace fs = std::filesystem;

// Where huggingface_hub looks, in its order.
fs::path cache_folder() {
  constexpr std::pair<const char*, const char*> kPlaces[] = {
      {"HF_HUB_CACHE", ""},
      {"HUGGINGFACE_HUB_CACHE", ""},
      {"HF_HOME", "/hub"},
      {"XDG_CACHE_HOME", "/huggingface/hub"}};
  const std::string home = std::getenv("HOME") ? std::getenv("HOME") : "";
  for (const auto& [variable, rest] : kPlaces) {
    const char* value = std::getenv(variable);
    if (value == nullptr || *value == '\0') continue;
    return (*value == '~' ? home + (value + 1) : value) + rest;
  }
  return home + "/.cache/huggingface/hub";
}

// Only such a name is safe inside the cache's path, and inside a command for the user to paste.
bool is_hub_name(const std::string& name) {
  const auto allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("-_./").find(c) != std::string_view::npos;
  };
  return !name.empty() && absl::ascii_isalnum(name.front()) && absl::ascii_isalnum(name.back()) &&
         std::ranges::all_of(name, allowed) && std::ranges::count(name, '/') <= 1 &&
         name.find("..") == std::string::npos && !name.ends_with(".safetensors");
}

bool exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

std::optional<std::string> main_snapshot(const fs::path& repository) {
  const absl::StatusOr<std::string> revision = read_text(repository / "refs/main");
  if (!revision.ok()) return std::nullopt;
  const std::string folder =
      repository / "snapshots" / std::string(absl::StripAsciiWhitespace(*revision));
  return exists(folder) ? std::optional(folder) : std::nullopt;
}

bool has_weights(const std::string& folder) {
  return exists(folder + "/config.json") && (exists(folder + "/model.safetensors") ||
                                             exists(folder + "/model.safetensors.index.json"));
}

}  // namespace

std::optional<std::string> find_in_hub_cache(const std::string& name) {
  if (!is_hub_name(name)) return std::nullopt;
  const std::string suffix = "--" + absl::StrReplaceAll(name, {{"/", "--"}});
  const fs::path cache = cache_folder();
  if (auto folder = main_snapshot(cache / ("models" + suffix))) return folder;
  std::vector<fs::path> owners;
  std::error_code error;
  for (fs::directory_iterator it(cache, error), end; !error && it != end; it.increment(error)) {
    const std::string entry = it->path().filename();
    if (entry.starts_with("models--") && entry.ends_with(suffix)) owners.push_back(it->path());
  }
  return owners.size() == 1 ? main_snapshot(owners[0]) : std::nullopt;
}

std::string find_model(const std::string& name) {
  if (std::error_code ignored; fs::is_directory(name, ignored)) {
    if (std::string file = fs::path(name) / kCheckpointName; exists(file)) return file;
    if (has_weights(name)) return name;
    fail(name, " holds no model: it needs ", kCheckpointName,
         ", or config.json and model.safetensors");
  }
  if (exists(name)) {
    const std::string folder = fs::absolute(name).parent_path();
    return fs::path(name).filename() == "model.safetensors" && has_weights(folder) ? folder : name;
  }
  if (!is_hub_name(name)) fail("cannot read ", name, ": No such file or directory");
  if (auto folder = find_in_hub_cache(name); folder && has_weights(*folder)) return *folder;
  fail("the model ", name, " is not a path here, and not in the Hugging Face cache (",
       cache_folder().string(), ")\nTo download it:\n  ", download_command(name));
}

std::string download_command(const std::string& name) {
  return "pipx run --spec huggingface_hub hf download " + name +
         " --include '*.safetensors' --include '*.json' --include merges.txt --exclude '*/*'";
}

}  // namespace weft::models
