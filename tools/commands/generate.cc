#include "weft/models/generate.h"

#include <algorithm>
#include <iostream>

#include "tools/commands/command.h"
#include "tools/io/outputs.h"
#include "tools/io/printable_text.h"
#include "tools/train/progress.h"
#include "weft/models/internal/hub.h"
#include "weft/models/internal/json.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/client/client.h"

namespace weft {
namespace {

// Without a prompt, start where a document or a line would.
int32_t first_token(const models::TextModel& model) {
  // Small models often keep GPT-2's own id in their config.
  const std::optional<int32_t> bos = model.generation.bos_token;
  if (bos && *bos < model.config.vocabulary) return *bos;
  return model.tokenizer.end_of_text().value_or(model.tokenizer.encode("\n").back());
}

class GenerateCommand : public Command {
 public:
  std::vector<Flag> flags() override {
    return {
        {"weights", &weights_, "a checkpoint, a Hugging Face folder, or a model in its cache"},
        {"prompt", &prompt_, "the text to continue"},
        {"tokens", &sampling_.tokens, "at most this many new tokens"},
        {"temperature", &sampling_.temperature, "0 always takes the likeliest token"},
        {"top_k", &sampling_.top_k, "draw from this many of the likeliest tokens; 0 is all"},
        {"seed", &seed_, "of the draws"},
        {"logits", &logits_path_, "safetensors file for the logits of each new token"},
        {"json", &json_, "end with a line of JSON"},
    };
  }

  absl::Status run(std::span<const std::string> /*operands*/, const Options& options) override {
    set_default_options(options);
    WEFT_ASSIGN_OR_RETURN(const std::string device, Client::of_process().describe_device(options));
    WEFT_RETURN_IF_ERROR(
        validate_outputs({logits_output(logits_path_)}, {models::find_model(weights_)}, options));
    const models::TextModel model = models::load_text_model(weights_);
    const models::Tokenizer& tokenizer = model.tokenizer;
    std::vector<int32_t> prompt = tokenizer.encode(prompt_);
    if (prompt.empty()) prompt = {first_token(model)};
    adopt_defaults(model.generation, prompt.size());
    models::check_prompt(model.config, prompt);  // Before any of it is printed.

    PrintableText text;
    std::vector<float> logits;
    std::vector<double> times;
    const train::Stopwatch watch;
    std::cout << text.add(prompt_) << std::flush;
    sampling_.seed = seed_;
    sampling_.on_token = [&](int32_t token, std::span<const float> scores) {
      times.push_back(watch.seconds());
      if (!logits_path_.empty()) logits.insert(logits.end(), scores.begin(), scores.end());
      if (model.is_eos(token)) return;
      std::cout << text.add(tokenizer.decode({&token, 1})) << std::flush;
    };
    const models::Generation generation = generate(model, prompt, sampling_);
    std::cout << text.finish() << '\n';

    if (!logits_path_.empty()) {
      const int64_t rows = generation.tokens.size();
      const Tensor all = tensor(logits, {rows, rows == 0 ? 0 : std::ssize(logits) / rows});
      save(logits_path_, std::map<std::string, Tensor>{{"logits", all}});
    }
    if (!json_) return absl::OkStatus();
    const JitReport& report = generation.report;
    // The first two tokens may each wait for a compilation.
    const int64_t steady = std::ssize(times) - 2;
    Json line{{"prompt_tokens", prompt},
              {"tokens", generation.tokens},
              {"compilations", report.compilations},
              {"compile_ms", 1e3 * (report.trace_seconds + report.compile_seconds)},
              {"token_ms", steady > 0 ? Json(1e3 * (times.back() - times[1]) / steady) : Json()}};
    if (!device.empty()) line["device"] = device;
    std::cout << line.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
    return absl::OkStatus();
  }

 private:
  // The model's settings replace the flags' defaults, but not the flags that were given.
  void adopt_defaults(const models::GenerationConfig& config, int64_t prompt_size) {
    if (config.max_length)
      sampling_.tokens = std::max<int64_t>(*config.max_length - prompt_size, 1);
    sampling_.tokens = config.max_new_tokens.value_or(sampling_.tokens);
    sampling_.temperature = config.temperature.value_or(sampling_.temperature);
    sampling_.top_k = config.top_k.value_or(sampling_.top_k);
    Options ignored;
    std::vector<Flag> all = flags();
    std::ranges::copy(option_flags(ignored), std::back_inserter(all));
    value_or_throw(parse_flags(all, words));
  }

  std::string weights_ = "openai-community/gpt2";
  std::string prompt_;
  models::GenerateOptions sampling_{.temperature = 0.8, .top_k = 40};
  int64_t seed_ = 0;
  std::string logits_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_generate_command() { return std::make_unique<GenerateCommand>(); }

}  // namespace weft
