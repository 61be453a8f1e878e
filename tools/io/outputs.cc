#include "tools/io/outputs.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <optional>
#include <set>

#include "absl/strings/str_split.h"

#include "weft/runtime/base/status.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Where writing to `path` would land, even through a link to a file that is not there yet.
fs::path resolved(fs::path path) {
  constexpr int kMaxLinks = 40;  // As in Linux.
  std::error_code error;
  path = fs::absolute(path, error);
  for (int links = 0; links < kMaxLinks && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path, error);
  }
  const fs::path canonical = fs::weakly_canonical(path, error);
  return error ? path : canonical;
}

bool is_same_file(const fs::path& a, const fs::path& b) {
  std::error_code absent;
  return fs::equivalent(a, b, absent) || resolved(a) == resolved(b);
}

// Writing to a device or a pipe destroys nothing.
bool is_harmless(const Output& output) {
  std::error_code absent;
  return output.path.empty() || fs::is_other(output.path, absent);
}

bool is_earlier_output(const Output& output) {
  std::string start(256, '\0');
  std::ifstream(output.path, std::ios::binary).read(start.data(), std::ssize(start));
  return !output.signature.empty() && start.find(output.signature) != std::string::npos;
}

// The name that `file` has under `folder`, whose entries may be links to anywhere.
std::optional<fs::path> find_under(const fs::path& folder, const fs::path& file) {
  constexpr auto kOptions = fs::directory_options::follow_directory_symlink |
                            fs::directory_options::skip_permission_denied;
  std::set<fs::path> visited = {resolved(folder)};
  std::error_code error, broken_link;
  for (fs::recursive_directory_iterator entry(folder, kOptions, error), end; !error && entry != end;
       entry.increment(error)) {
    if (entry->is_directory(broken_link)) {
      if (!visited.insert(resolved(*entry)).second) entry.disable_recursion_pending();
    } else if (fs::equivalent(*entry, file, broken_link)) {
      return entry->path();
    }
  }
  return std::nullopt;
}

std::optional<fs::path> overwritten_part(const std::string& input, const Output& output) {
  if (input.empty()) return std::nullopt;
  std::error_code absent;
  if (!fs::is_directory(input, absent)) {
    return is_same_file(input, output.path) ? std::optional(input) : std::nullopt;
  }
  if (!fs::exists(output.path, absent) || is_earlier_output(output)) return std::nullopt;
  return find_under(input, output.path);
}

}  // namespace

absl::Status validate_outputs(std::vector<Output> outputs, std::vector<std::string> inputs,
                              const Options& options) {
  for (const absl::string_view plugin : absl::StrSplit(options.plugin, ',')) {
    inputs.emplace_back(plugin);
  }
  std::erase_if(outputs, is_harmless);
  for (auto output = outputs.begin(); output != outputs.end(); ++output) {
    for (const std::string& input : inputs) {
      if (const std::optional<fs::path> victim = overwritten_part(input, *output)) {
        return invalid(output->flag, "=", output->path, " would overwrite the input ",
                       victim->string());
      }
    }
    for (auto earlier = outputs.begin(); earlier != output; ++earlier) {
      if (!is_same_file(earlier->path, output->path)) continue;
      return invalid(output->flag, "=", output->path, " would overwrite the output ",
                     earlier->path);
    }
  }
  return absl::OkStatus();
}

bool is_inside(const std::string& path, const std::string& folder) {
  return resolved(path).string().starts_with((resolved(folder) / "").string());
}

}  // namespace weft
