#include "weft/models/generate.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <iostream>

#include "absl/strings/str_format.h"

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

// Starting LLVM and MLIR pages in 100 MB of their code, most of which is never run again.
void release_library_pages() {
  const auto release = [](dl_phdr_info* library, size_t, void*) {
    for (const auto& segment : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
      if (segment.p_type != PT_LOAD || (segment.p_flags & PF_W) != 0) continue;
      const uintptr_t start = library->dlpi_addr + segment.p_vaddr;
      madvise(reinterpret_cast<void*>(start - start % getpagesize()), segment.p_memsz,
              MADV_DONTNEED);
    }
    return 0;
  };
  dl_iterate_phdr(release, nullptr);
}

// Without a prompt, start where a document or a line would.
template <typename Model>
int32_t first_token(const Model& model) {
  // Small models often keep GPT-2's own id in their config.
  const std::optional<int32_t> bos = model.generation.bos_token;
  if (bos && *bos < model.config.vocabulary) return *bos;
  return model.tokenizer.end_of_text().value_or(model.tokenizer.encode("\n").back());
}

std::optional<DType> dtype_named(const std::string& name) {
  const std::map<std::string, DType> dtypes = {{"f32", f32}, {"bf16", bf16}, {"int8", i8}};
  if (name.empty()) return std::nullopt;
  if (!dtypes.contains(name)) throw Error("--dtype takes f32, bf16 or int8, not '" + name + "'");
  return dtypes.at(name);
}

template <typename Tree>
int64_t bytes_in(const Tree& tree) {
  int64_t bytes = 0;
  for (const Tensor& leaf : leaves(tree)) bytes += leaf.size() * size_of(leaf.dtype());
  return bytes;
}

// What is kept of one prompt and its continuation.
struct Transcript {
  PrintableText printable;
  std::string unprinted;
  std::vector<float> logits;
};

class GenerateCommand : public Command {
 public:
  std::vector<Flag> flags() override {
    return {
        {"weights", &weights_, "a checkpoint, a Hugging Face folder, or a model in its cache"},
        {"dtype", &dtype_, "of the weights: f32, bf16 or int8; by default as they are stored"},
        {"prompt", &prompts_, "the text to continue; give the flag again for a batch"},
        {"tokens", &sampling_.tokens, "at most this many new tokens"},
        {"temperature", &sampling_.temperature, "0 always takes the likeliest token"},
        {"top_k", &sampling_.top_k, "draw from this many of the likeliest tokens; 0 is all"},
        {"top_p", &top_p_, "draw from the fewest tokens that together are this likely"},
        {"min_p", &min_p_, "leave out tokens that are less likely than this share of the best"},
        {"repetition_penalty", &repetition_penalty_,
         "above 1, the text's own tokens become less likely"},
        {"seed", &seed_, "of the draws"},
        {"logits", &logits_path_, "safetensors file for the logits of each new token"},
        {"json", &json_, "end with a line of JSON"},
    };
  }

  absl::Status run(std::span<const std::string> /*operands*/, const Options& options) override {
    set_default_options(options);
    release_library_pages();
    WEFT_ASSIGN_OR_RETURN(device_, Client::of_process().describe_device(options));
    const models::LoadOptions load{.dtype = dtype_named(dtype_), .map = true};
    WEFT_RETURN_IF_ERROR(
        validate_outputs({logits_output(logits_path_)}, {models::find_model(weights_)}, options));
    if (prompts_.empty()) prompts_ = {""};
    std::visit([&](const auto& model) { run_on(model); },
               models::load_any_text_model(weights_, load));
    return absl::OkStatus();
  }

 private:
  template <typename Model>
  void run_on(const Model& model) {
    malloc_trim(0);  // Reading the tokenizer took far more than it keeps.
    models::Prompts prompts;
    std::vector<Transcript> transcripts(prompts_.size());
    for (size_t i = 0; i < prompts_.size(); ++i) {
      prompts.push_back(model.tokenizer.encode(prompts_[i]));
      if (prompts[i].empty()) prompts[i] = {first_token(model)};
      models::check_prompt(model.config, prompts[i]);  // Before any of it is printed.
      transcripts[i].unprinted = transcripts[i].printable.add(prompts_[i]);
    }
    adopt_defaults(model.generation, std::ranges::max(prompts, {}, std::ranges::size).size());

    // The first text is printed as it comes, and the others after it.
    std::cout << std::exchange(transcripts[0].unprinted, "") << std::flush;
    sampling_.on_batch_token = [&](size_t i, int32_t token, std::span<const float> scores) {
      if (!first_token_seconds_) first_token_seconds_ = watch_.seconds();
      auto& [printable, unprinted, logits] = transcripts[i];
      if (!logits_path_.empty()) logits.insert(logits.end(), scores.begin(), scores.end());
      if (!model.is_eos(token)) unprinted += printable.add(model.tokenizer.decode({&token, 1}));
      if (i == 0) std::cout << std::exchange(unprinted, "") << std::flush;
    };
    const std::vector<models::Generation> generations = generate_batch(model, prompts, sampling_);
    for (size_t i = 0; i < transcripts.size(); ++i) {
      std::cout << (i > 0 ? "\n" : "") << transcripts[i].unprinted
                << transcripts[i].printable.finish() << '\n';
    }
    if (!logits_path_.empty()) save_logits(transcripts, generations);
    report(prompts, generations, bytes_in(model.params) + bytes_in(model.scales));
  }

  // The model's settings replace the flags' defaults, but not the flags that were given.
  void adopt_defaults(const models::GenerationConfig& config, int64_t prompt_size) {
    if (config.max_length)
      sampling_.tokens = std::max<int64_t>(*config.max_length - prompt_size, 1);
    sampling_.tokens = config.max_new_tokens.value_or(sampling_.tokens);
    sampling_.temperature = config.temperature.value_or(sampling_.temperature);
    sampling_.top_k = config.top_k.value_or(sampling_.top_k);
    top_p_ = config.top_p.value_or(top_p_);
    min_p_ = config.min_p.value_or(min_p_);
    repetition_penalty_ = config.repetition_penalty.value_or(repetition_penalty_);
    Options ignored;
    std::vector<Flag> all = flags();
    std::ranges::copy(option_flags(ignored), std::back_inserter(all));
    prompts_.clear();
    value_or_throw(parse_flags(all, words));
    sampling_.top_p = top_p_;
    sampling_.min_p = min_p_;
    sampling_.repetition_penalty = repetition_penalty_;
    sampling_.seed = seed_;
  }

  void save_logits(const std::vector<Transcript>& transcripts,
                   const std::vector<models::Generation>& generations) const {
    std::map<std::string, Tensor> tensors;
    for (size_t i = 0; i < transcripts.size(); ++i) {
      const std::vector<float>& logits = transcripts[i].logits;
      const int64_t rows = generations[i].tokens.size();
      tensors[i == 0 ? "logits" : absl::StrCat("logits.", i)] =
          tensor(logits, {rows, rows == 0 ? 0 : std::ssize(logits) / rows});
    }
    save(logits_path_, tensors);
  }

  void report(const models::Prompts& prompts, const std::vector<models::Generation>& generations,
              int64_t weight_bytes) const {
    const models::Generation& all = generations[0];
    int64_t read = 0;
    models::Prompts made;
    for (size_t i = 0; i < prompts.size(); ++i) {
      read += std::ssize(prompts[i]);
      made.push_back(generations[i].tokens);
    }
    const double reading = read / all.prompt_seconds,
                 writing = all.later_tokens / all.later_seconds;
    if (first_token_seconds_) {
      std::cout.flush();
      std::cerr << absl::StrFormat("prompt: %.0f tokens/s", reading)
                << (all.later_tokens > 0 ? absl::StrFormat("; generation: %.1f tokens/s", writing)
                                         : "")
                << '\n';
    }
    if (!json_) return;
    const auto one_or_all = [](const models::Prompts& lists) {
      return lists.size() == 1 ? Json(lists[0]) : Json(lists);
    };
    // A rate of nothing is not finite, and so is written as null.
    Json line{{"prompt_tokens", one_or_all(prompts)},
              {"tokens", one_or_all(made)},
              {"compilations", all.report.compilations},
              {"compile_ms", 1e3 * (all.report.trace_seconds + all.report.compile_seconds)},
              {"first_token_ms", 1e3 * first_token_seconds_.value_or(NAN)},
              {"token_ms", 1e3 / writing},
              {"prompt_tokens_per_second", reading},
              {"tokens_per_second", writing},
              {"weight_bytes", weight_bytes}};
    if (!device_.empty()) line["device"] = device_;
    std::cout << line.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
  }

  std::string weights_ = "openai-community/gpt2";
  std::string dtype_;
  std::vector<std::string> prompts_;
  models::GenerateOptions sampling_{.temperature = 0.8, .top_k = 40};
  double top_p_ = 1, min_p_ = 0, repetition_penalty_ = 1;
  int64_t seed_ = 0;
  std::string logits_path_;
  bool json_ = false;

  std::string device_;
  const train::Stopwatch watch_;
  std::optional<double> first_token_seconds_;
};

}  // namespace

std::unique_ptr<Command> make_generate_command() { return std::make_unique<GenerateCommand>(); }

}  // namespace weft
