#include "tools/train/log.h"

#include <charconv>
#include <cstring>
#include <filesystem>

#include "absl/strings/str_format.h"

#include "tools/io/outputs.h"
#include "tools/train/checkpoint_folder.h"
#include "weft/core/jit.h"
#include "weft/models/internal/hub.h"
#include "weft/models/internal/support.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft::train {
namespace {

namespace fs = std::filesystem;

constexpr char kHeader[] = "step,loss,step_ms";

std::vector<std::string> inputs_of(const Settings& settings) {
  const ModelSettings& start = settings.start;
  std::vector<std::string> inputs;
  if (settings.recipe.data != "synthetic") inputs.push_back(settings.recipe.data);
  if (!settings.checkpoint.empty()) inputs.push_back(checkpoint_in(settings.checkpoint));
  if (start.tokenizer != "bytes") {
    inputs.push_back(start.tokenizer);
    const std::string name = start.tokenizer.empty() ? "openai-community/gpt2" : start.tokenizer;
    inputs.push_back(models::find_in_hub_cache(name).value_or(""));
  }
  try {
    if (!start.weights.empty()) inputs.push_back(models::find_model(start.weights));
  } catch (const Error&) {
    if (!settings.resume) throw;  // A resumed run does not need the weights that it began from.
  }
  return inputs;
}

// Leaves out the last rows if they are of later steps, or were cut short within their step.
std::string_view rows_up_to(int64_t last_step, std::string_view log) {
  while (log.size() > 1) {
    const size_t start = log.rfind('\n', log.size() - 2) + 1;
    int64_t step = 0;
    const char* const end = log.data() + log.size();
    const char* const rest = std::from_chars(log.data() + start, end, step).ptr;
    if (step <= last_step && rest != end) break;
    log = log.substr(0, start);
  }
  return log;
}

}  // namespace

Log::Log(const Settings& settings, bool data_is_text, std::optional<int64_t> resumed_step)
    : path_(settings.log) {
  throw_if_error(
      validate_outputs({{"--log", path_, kHeader}}, inputs_of(settings), default_options()));
  const std::string& data = settings.recipe.data;
  if (data_is_text && data != "synthetic" && is_inside(path_, data)) {
    fail("--log=", path_, " is inside --data=", data, ", and would become text to train on");
  }
  std::error_code error;  // Opening the file gives the cause.
  if (!settings.checkpoint.empty() && is_inside(path_, settings.checkpoint)) {
    fs::create_directories(fs::path(path_).parent_path(), error);
  }

  std::string kept;
  if (resumed_step && fs::is_regular_file(path_, error)) {
    kept = rows_up_to(*resumed_step, value_or_throw(read_file(path_)));
    fs::resize_file(path_, kept.size(), error);
  }
  file_.open(path_, resumed_step ? std::ios::app : std::ios::out);
  if (kept.empty()) write(kHeader);
  if (!kept.ends_with('\n')) write("\n");
}

void Log::add(int64_t step, double loss, double seconds) {
  write(absl::StrFormat("%d,%.9g,%.3f\n", step, loss, 1e3 * seconds));
}

void Log::write(const std::string& text) {
  if (!(file_ << text << std::flush)) fail("cannot write ", path_, ": ", std::strerror(errno));
}

}  // namespace weft::train
