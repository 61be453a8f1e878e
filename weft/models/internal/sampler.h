// Chooses a token from its logits, as transformers does.

#pragma once

#include "weft/models/generate.h"

namespace weft::models {

class Sampler {
 public:
  // Refuses options that are out of range, and a model's settings that weft does not implement.
  Sampler(const GenerateOptions& options, const GenerationConfig& config);

  // `text` is all that has gone before, and `bits` are random.
  int32_t choose(std::span<const float> logits, std::span<const int32_t> text, uint64_t bits) const;

 private:
  int32_t draw(std::span<const float> logits, uint64_t bits) const;

  const double temperature_;
  const int64_t top_k_;
  const double top_p_, min_p_, repetition_penalty_;
};

}  // namespace weft::models
