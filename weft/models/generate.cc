#include "weft/models/generate.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/str_join.h"

#include "weft/core/ops.h"
#include "weft/models/internal/support.h"

namespace weft::models {
namespace {

// A prompt is fed in padded chunks of one size, so that its length never causes a compilation. A
// chunk of this size still takes little longer than reading the weights does.
constexpr int64_t kPromptChunk = 32;

int32_t sample(std::span<const float> logits, const GenerateOptions& options, uint64_t bits) {
  const auto best = std::ranges::max_element(logits);
  if (!std::isfinite(*best) || std::ranges::any_of(logits, [](float x) { return x != x; })) {
    fail("the model's logits are not finite: its weights are damaged, or its training diverged");
  }
  if (options.temperature == 0) return best - logits.begin();

  float least = -INFINITY;
  if (options.top_k > 0 && options.top_k < logits.size()) {
    std::vector<float> ranked(logits.begin(), logits.end());
    std::ranges::nth_element(ranked, ranked.begin() + options.top_k - 1, std::greater());
    least = ranked[options.top_k - 1];
  }
  std::vector<double> cumulative;
  double total = 0;
  for (float logit : logits) {
    if (logit >= least) total += std::exp((logit - *best) / options.temperature);
    cumulative.push_back(total);
  }
  const double uniform = std::ldexp(bits >> 11, -53);
  return std::ranges::upper_bound(cumulative, uniform * total) - cumulative.begin();
}

void check_is_implemented(const GenerationConfig& config, const GenerateOptions& options) {
  std::vector<std::string> settings = config.unimplemented;
  if (options.temperature != 0) {
    std::ranges::copy(config.unimplemented_sampling, std::back_inserter(settings));
  }
  if (settings.empty()) return;
  fail("generate: weft does not implement ", absl::StrJoin(settings, ", "),
       ", which the model's generation_config.json or config.json sets");
}

Tensor index(int64_t value) { return tensor({static_cast<int32_t>(value)}, {}); }

}  // namespace

void check_prompt(const GptConfig& config, std::span<const int32_t> prompt) {
  if (prompt.empty()) fail("generate: the prompt needs at least one token");
  if (std::ssize(prompt) > config.context) {
    fail("generate: the prompt has ", prompt.size(), " tokens, and the model's context holds ",
         config.context);
  }
  for (int32_t token : prompt) {
    if (token >= 0 && token < config.vocabulary) continue;
    fail("generate: token ", token, " is outside the model's vocabulary of ", config.vocabulary);
  }
}

Generation generate(const TextModel& model, std::span<const int32_t> prompt,
                    const GenerateOptions& options) {
  const GptConfig& config = model.config;
  check_prompt(config, prompt);
  if (!(options.temperature >= 0)) fail("generate: the temperature must be 0 or more");
  check_is_implemented(model.generation, options);
  GptParams params = model.params;
  params.transformer = nn::with_scan(params.transformer, false);
  const auto extend = jit([&](nn::KeyValueCache cache, Tensor tokens, Tensor at, Tensor last) {
    const Tensor logits = astype(gpt(config, params, tokens, cache, at, last), f32);
    return std::pair(std::move(cache), logits);
  });

  // Every step reads the whole cache, so it is no larger than this text needs.
  const int64_t needed =
      std::ssize(prompt) + std::clamp<int64_t>(options.tokens, 0, config.context);
  const int64_t capacity = std::min(config.context, (needed / kPromptChunk + 1) * kPromptChunk);
  const int64_t chunk = std::min(kPromptChunk, capacity);
  nn::KeyValueCache cache =
      nn::init_cache(config.transformer, 1, capacity, params.tokens.table.dtype());

  std::vector<int32_t> text(prompt.begin(), prompt.end());
  int64_t start = 0;  // Of the cached window.
  int64_t cached = 0;
  Generation generation;
  while (std::ssize(generation.tokens) < options.tokens) {
    if (std::ssize(text) - start > capacity) {
      start = std::ssize(text) - (capacity + 1) / 2;
      cached = 0;
    }
    Tensor logits;
    while (const int64_t waiting = std::ssize(text) - start - cached) {
      std::vector<int32_t> piece(waiting > 1 && cached + chunk <= capacity ? chunk : 1);
      const int64_t count = std::min(waiting, std::ssize(piece));
      std::copy_n(text.begin() + start + cached, count, piece.begin());
      // NOLINTNEXTLINE(bugprone-use-after-move): std::tie assigns to what was moved.
      std::tie(cache, logits) = extend(std::move(cache), tensor(piece, {1, std::ssize(piece)}),
                                       index(cached), index(count - 1));
      cached += count;
    }

    // A model may have more rows in its embedding than its tokenizer has tokens.
    const auto scores = logits.data<float>().first(std::min(logits.size(), model.tokenizer.size()));
    const int32_t token =
        sample(scores, options, random_bits(options.seed, generation.tokens.size()));
    text.push_back(token);
    generation.tokens.push_back(token);
    if (options.on_token) options.on_token(token, scores);
    if (model.is_eos(token)) break;
  }
  generation.report = extend.report();
  return generation;
}

}  // namespace weft::models
