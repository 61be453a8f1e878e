#include "weft/models/internal/sampler.h"

#include <cmath>
#include <numeric>
#include <queue>

#include "absl/strings/str_join.h"

#include "weft/models/internal/support.h"

namespace weft::models {
namespace {

struct Candidate {
  int32_t token;
  double weight;
};

// Few logits enter the heap, so this is little more than one comparison for each.
std::vector<float> largest_first(std::span<const float> logits, size_t count) {
  std::priority_queue<float, std::vector<float>, std::greater<>> largest;
  float bar = -INFINITY;
  bool has_nan = false;
  for (const float logit : logits) {
    if (logit <= bar) [[likely]]
      continue;
    has_nan = std::isnan(logit);
    if (has_nan) break;
    largest.push(logit);
    if (largest.size() > count) largest.pop();
    if (largest.size() == count) bar = largest.top();
  }
  std::vector<float> ranked(largest.size());
  for (; !largest.empty(); largest.pop()) ranked[largest.size() - 1] = largest.top();
  if (has_nan || ranked.empty() || std::isinf(ranked[0]))
    fail("the model's logits are not finite: its weights are damaged, or its training diverged");
  return ranked;
}

double total_of(const std::vector<Candidate>& candidates) {
  return std::accumulate(candidates.begin(), candidates.end(), 0.0,
                         [](double sum, const Candidate& next) { return sum + next.weight; });
}

// The fewest that have this share of the weight.
void keep_nucleus(std::vector<Candidate>& candidates, double share) {
  const double total = total_of(candidates);
  // Lighter ones cannot make up the rest even together, and need no sorting.
  const double least = std::min((1 - share) * total / candidates.size(), 1.0);
  std::erase_if(candidates, [&](const Candidate& c) { return c.weight < least; });
  std::ranges::sort(candidates, {},
                    [](const Candidate& c) { return std::pair(-c.weight, c.token); });
  size_t kept = 1;
  for (double sum = candidates[0].weight; kept < candidates.size() && sum < share * total; ++kept)
    sum += candidates[kept].weight;
  candidates.resize(kept);
}

}  // namespace

Sampler::Sampler(const GenerateOptions& options, const GenerationConfig& config)
    : temperature_(options.temperature),
      top_k_(options.top_k),
      top_p_(options.top_p.value_or(config.top_p.value_or(1))),
      min_p_(options.min_p.value_or(config.min_p.value_or(0))),
      repetition_penalty_(
          options.repetition_penalty.value_or(config.repetition_penalty.value_or(1))) {
  if (!(temperature_ >= 0)) fail("generate: the temperature must be 0 or more");
  if (!(top_p_ >= 0 && top_p_ <= 1)) fail("generate: top_p must be from 0 to 1, not ", top_p_);
  if (!(min_p_ >= 0 && min_p_ <= 1)) fail("generate: min_p must be from 0 to 1, not ", min_p_);
  if (!(repetition_penalty_ > 0)) fail("generate: the repetition_penalty must be positive");
  std::vector<std::string> settings = config.unimplemented;
  if (temperature_ != 0)
    std::ranges::copy(config.unimplemented_sampling, std::back_inserter(settings));
  if (settings.empty()) return;
  fail("generate: weft does not implement ", absl::StrJoin(settings, ", "),
       ", which the model's generation_config.json or config.json sets");
}

int32_t Sampler::choose(std::span<const float> logits, std::span<const int32_t> text,
                        uint64_t bits) const {
  if (repetition_penalty_ == 1) return draw(logits, bits);
  std::vector<float> penalised(logits.begin(), logits.end());
  for (const int32_t token : text) {
    if (token >= std::ssize(logits)) continue;
    const float logit = logits[token];
    penalised[token] = logit < 0 ? logit * repetition_penalty_ : logit / repetition_penalty_;
  }
  return draw(penalised, bits);
}

int32_t Sampler::draw(std::span<const float> logits, uint64_t bits) const {
  const bool cuts = temperature_ != 0 && top_k_ > 0 && top_k_ < std::ssize(logits);
  const std::vector<float> ranked = largest_first(logits, cuts ? top_k_ : 1);
  if (temperature_ == 0) return std::ranges::find(logits, ranked[0]) - logits.begin();

  const float least = cuts ? ranked.back() : std::numeric_limits<float>::lowest();
  std::vector<Candidate> candidates;
  for (int32_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] >= least)
      candidates.push_back({token, std::exp((logits[token] - ranked[0]) / temperature_)});
  }
  if (top_p_ < 1) keep_nucleus(candidates, top_p_);
  std::erase_if(candidates, [&](const Candidate& c) { return c.weight < min_p_; });
  double rest = std::ldexp(bits >> 11, -53) * total_of(candidates);
  for (const auto& [token, weight] : candidates) {
    rest -= weight;
    if (rest < 0) return token;
  }
  return candidates.back().token;
}

}  // namespace weft::models
