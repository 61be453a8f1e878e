// Continues a text, token by token, with a key/value cache that is updated in place.

#pragma once

#include "weft/core/jit.h"
#include "weft/models/pretrained.h"

namespace weft::models {

struct GenerateOptions {
  int64_t tokens = 64;     // At most: an eos token of the model also stops it.
  double temperature = 1;  // 0 always takes the likeliest token.
  int64_t top_k = 0;       // Draws from this many of the likeliest. 0 is all.
  uint64_t seed = 0;
  // Called with each token as soon as it is chosen, and with the logits that it was chosen from.
  std::function<void(int32_t token, std::span<const float> logits)> on_token = {};
};

struct Generation {
  std::vector<int32_t> tokens;  // Without the prompt.
  JitReport report;             // At most two programs: one for the prompt, one for a token.
};

// Fails if the prompt is empty, is longer than the model's context, or has a token that it lacks.
void check_prompt(const GptConfig& config, std::span<const int32_t> prompt);

// Checks the prompt. When the new tokens outgrow the model's context, it goes on from the later
// half of that context.
Generation generate(const TextModel& model, std::span<const int32_t> prompt,
                    const GenerateOptions& options = {});

}  // namespace weft::models
