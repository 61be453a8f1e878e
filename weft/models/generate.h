// Continues texts, token by token, with a key/value cache that is updated in place.

#pragma once

#include "weft/core/jit.h"
#include "weft/models/pretrained.h"

namespace weft::models {

struct GenerateOptions {
  int64_t tokens = 64;     // At most: an eos token of the model also stops it.
  double temperature = 1;  // 0 always takes the likeliest token.
  int64_t top_k = 0;       // Draws from this many of the likeliest. 0 is all.
  // These three are as in transformers, and by default the model's own.
  std::optional<double> top_p = {};  // Draws from the fewest that together are this likely.
  std::optional<double> min_p = {};  // Of the likeliest one's probability, that a token must have.
  std::optional<double> repetition_penalty = {};  // On the logits of the text's own tokens.
  uint64_t seed = 0;
  // Called with each token as soon as it is chosen, and with the logits that it was chosen from.
  std::function<void(int32_t token, std::span<const float> logits)> on_token = {};
  // The same, with the index of its prompt.
  std::function<void(size_t prompt, int32_t token, std::span<const float> logits)> on_batch_token =
      {};
};

struct Generation {
  std::vector<int32_t> tokens;  // Without the prompt.
  // The rest is of the whole batch. There is one program for prompts and one for single tokens,
  // unless a long text outgrows the first cache.
  JitReport report;
  // Without compiling: until every prompt had its first token, and for the `later_tokens` after
  // that.
  double prompt_seconds = 0, later_seconds = 0;
  int64_t later_tokens = 0;
};

// Fails if the prompt is empty, is longer than the model's context, or has a token that it lacks.
void check_prompt(const GptConfig& config, std::span<const int32_t> prompt);
void check_prompt(const LlamaConfig& config, std::span<const int32_t> prompt);

// Checks the prompts, and continues them all at once. It computes in f32, and its cache is f32 if
// the weights are, or else f16. When a text outgrows the model's context, it goes on from the later
// half of that context.
using Prompts = std::vector<std::vector<int32_t>>;
std::vector<Generation> generate_batch(const TextModel& model, const Prompts& prompts,
                                       const GenerateOptions& options = {});
std::vector<Generation> generate_batch(const LlamaModel& model, const Prompts& prompts,
                                       const GenerateOptions& options = {});

Generation generate(const TextModel& model, std::span<const int32_t> prompt,
                    const GenerateOptions& options = {});
Generation generate(const LlamaModel& model, std::span<const int32_t> prompt,
                    const GenerateOptions& options = {});

}  // namespace weft::models
