#include "weft/models/generate.h"

#include <bit>
#include <chrono>

#include "weft/models/internal/sampler.h"
#include "weft/models/internal/support.h"

namespace weft::models {
namespace {

// Sizes are few, and powers of two, so that the cache on disk soon has the programs for all.
constexpr int64_t kSmallChunk = 32, kLargeChunk = 256, kSmallestCache = 512;
// The first cache has room for this many new tokens. Most texts end sooner, whatever was allowed.
constexpr int64_t kMostTokensExpected = 2048;

int64_t power_of_two_from(int64_t n) { return std::bit_ceil<uint64_t>(n); }

// Prompts are fed in padded chunks. Each takes its tokens' time, and that of reading the weights.
int64_t choose_chunk(int64_t longest, int64_t batch, int64_t context) {
  constexpr int64_t kTokensPerReading = 24;
  const auto cost = [&](int64_t chunk) {
    return round_up(longest, chunk) / chunk * (chunk * batch + kTokensPerReading);
  };
  const int64_t large = std::max(kLargeChunk / power_of_two_from(batch), kSmallChunk);
  return std::min<int64_t>(cost(large) < cost(kSmallChunk) ? large : kSmallChunk,
                           std::bit_floor<uint64_t>(context));
}

void check_prompt(int64_t context, int64_t vocabulary, std::span<const int32_t> prompt) {
  if (prompt.empty()) fail("generate: the prompt needs at least one token");
  if (std::ssize(prompt) > context) {
    fail("generate: the prompt has ", prompt.size(), " tokens, and the model's context holds ",
         context);
  }
  for (int32_t token : prompt) {
    if (token >= 0 && token < vocabulary) continue;
    fail("generate: token ", token, " is outside the model's vocabulary of ", vocabulary);
  }
}

// Each text's next tokens, where they go in the cache, and which of them is the last.
struct Feed {
  Tensor tokens, position, last;
  WEFT_FIELDS(tokens, position, last);
};

// All that generation needs of a model.
struct Decoder {
  int64_t context;
  int64_t
      known_tokens;  // A model may have more rows in its embedding than its tokenizer has tokens.
  std::function<nn::KeyValueCache(int64_t capacity)> make_cache;
  std::function<Tensor(nn::KeyValueCache&, const Feed&)> logits;
  std::function<bool(int32_t)> is_eos;
};

struct Text {
  int64_t waiting() const { return is_done ? 0 : std::ssize(tokens) - start - cached; }

  std::vector<int32_t> tokens;
  int64_t prompt_size;
  int64_t start = 0, cached = 0;  // The window of the tokens that the cache holds.
  bool is_done = false;
};

class Generator {
 public:
  Generator(const Decoder& decoder, const Prompts& prompts, const GenerateOptions& options,
            const Sampler& sampler)
      : decoder_(decoder), options_(options), sampler_(sampler) {
    int64_t longest = 0;
    for (const std::vector<int32_t>& prompt : prompts) {
      texts_.push_back(
          {.tokens = prompt, .prompt_size = std::ssize(prompt), .is_done = options.tokens <= 0});
      longest = std::max(longest, std::ssize(prompt));
    }
    chunk_ = choose_chunk(longest, std::ssize(prompts), decoder.context);
    const int64_t expected = longest + std::clamp<int64_t>(options.tokens, 0, kMostTokensExpected);
    capacity_ = power_of_two_from(std::min(std::max(expected, kSmallestCache), decoder.context));
    cache_ = decoder.make_cache(capacity_);
  }

  std::vector<Generation> run() {
    Generation shared;
    while (!std::ranges::all_of(texts_, &Text::is_done)) {
      const bool reads_prompts = std::ranges::any_of(
          texts_, [](const Text& text) { return std::ssize(text.tokens) == text.prompt_size; });
      const double before = seconds_without_compiling();
      const std::vector<size_t> chosen = step();
      (reads_prompts ? shared.prompt_seconds : shared.later_seconds) +=
          seconds_without_compiling() - before;
      if (!reads_prompts) shared.later_tokens += std::ssize(chosen);
      for (const size_t i : chosen) {
        if (options_.on_token) options_.on_token(texts_[i].tokens.back(), logits_of(i));
        if (options_.on_batch_token)
          options_.on_batch_token(i, texts_[i].tokens.back(), logits_of(i));
      }
    }
    shared.report = extend_.report();
    std::vector<Generation> generations(texts_.size(), shared);
    for (size_t i = 0; const Text& text : texts_)
      generations[i++].tokens.assign(text.tokens.begin() + text.prompt_size, text.tokens.end());
    return generations;
  }

 private:
  using Extend = std::function<std::pair<nn::KeyValueCache, Tensor>(nn::KeyValueCache, Feed)>;

  double seconds_without_compiling() const {
    const JitReport report = extend_.report();
    const std::chrono::duration<double> now = std::chrono::steady_clock::now().time_since_epoch();
    return now.count() - report.trace_seconds - report.compile_seconds;
  }

  std::span<const float> logits_of(size_t text) const {
    return logits_.data<float>().subspan(text * logits_.dim(1),
                                         std::min(logits_.dim(1), decoder_.known_tokens));
  }

  // One call of the model. Gives the texts that it has added a token to.
  std::vector<size_t> step() {
    const Feed feed = take_waiting_tokens();
    if (std::ranges::any_of(texts_, [&](const Text& text) { return text.cached > capacity_; })) {
      cache_ =
          tree_map([](const Tensor& x) { return pad(x, {{0, 0}, {0, x.dim(1)}, {0, 0}, {0, 0}}); },
                   std::move(cache_));
      capacity_ *= 2;
    }
    std::tie(cache_, logits_) = extend_(std::move(cache_), feed);
    std::vector<size_t> chosen;
    for (size_t i = 0; i < texts_.size(); ++i) {
      if (texts_[i].is_done || texts_[i].waiting() > 0) continue;
      add_token(i);
      chosen.push_back(i);
    }
    return chosen;
  }

  Feed take_waiting_tokens() {
    const int64_t width =
        std::ranges::any_of(texts_, [](const Text& text) { return text.waiting() > 1; }) ? chunk_
                                                                                         : 1;
    std::vector<int32_t> tokens(texts_.size() * width), positions, lasts;
    for (Text& text : texts_) {
      const int64_t count = std::min(text.waiting(), width);
      std::copy_n(text.tokens.begin() + text.start + text.cached, count,
                  tokens.begin() + std::ssize(lasts) * width);
      positions.push_back(text.is_done ? 0 : text.cached);
      lasts.push_back(std::max<int64_t>(count - 1, 0));
      text.cached += count;
    }
    const Shape each = texts_.size() == 1 ? Shape() : Shape{std::ssize(texts_)};
    return {tensor(tokens, {std::ssize(texts_), width}), tensor(positions, each),
            tensor(lasts, each)};
  }

  void add_token(size_t i) {
    Text& text = texts_[i];
    const int64_t made = std::ssize(text.tokens) - text.prompt_size;
    const uint64_t bits = random_bits(options_.seed, (uint64_t{i} << 32) + made);
    text.tokens.push_back(sampler_.choose(logits_of(i), text.tokens, bits));
    text.is_done = made + 1 == options_.tokens || decoder_.is_eos(text.tokens.back());
    if (text.cached < decoder_.context) return;
    text.start = std::ssize(text.tokens) - (decoder_.context + 1) / 2;
    text.cached = 0;
  }

  const Decoder& decoder_;
  const GenerateOptions& options_;
  const Sampler& sampler_;
  const Jit<Extend> extend_ = jit(Extend([this](nn::KeyValueCache cache, const Feed& feed) {
    const Tensor logits = decoder_.logits(cache, feed);
    return std::pair(std::move(cache), logits);
  }));
  std::vector<Text> texts_;
  int64_t chunk_, capacity_;
  nn::KeyValueCache cache_;
  Tensor logits_;
};

// `layers` is the config that init_cache takes.
template <typename Model, typename Layers, typename Forward>
std::vector<Generation> generate_with(const Model& model, const Layers& layers, Forward forward,
                                      const Prompts& prompts, const GenerateOptions& options) {
  for (const std::vector<int32_t>& prompt : prompts) models::check_prompt(model.config, prompt);
  const Sampler sampler(options, model.generation);
  if (prompts.empty()) return {};
  // Keys can be large and yet differ little, so they need f16's digits more than bf16's range.
  const DType cache_dtype = size_of(model.params.tokens.table.dtype()) >= 4 ? f32 : f16;
  const Decoder decoder{.context = model.config.context,
                        .known_tokens = model.tokenizer.size(),
                        .make_cache =
                            [&](int64_t capacity) {
                              return init_cache(layers, prompts.size(), capacity, cache_dtype);
                            },
                        .logits =
                            [&](nn::KeyValueCache& cache, const Feed& feed) {
                              return forward(model.config, model.float_params(), feed.tokens, cache,
                                             feed.position, feed.last);
                            },
                        .is_eos = [&](int32_t token) { return model.is_eos(token); }};
  return Generator(decoder, prompts, options, sampler).run();
}

}  // namespace

void check_prompt(const GptConfig& config, std::span<const int32_t> prompt) {
  check_prompt(config.context, config.vocabulary, prompt);
}

void check_prompt(const LlamaConfig& config, std::span<const int32_t> prompt) {
  check_prompt(config.context, config.vocabulary, prompt);
}

std::vector<Generation> generate_batch(const TextModel& model, const Prompts& prompts,
                                       const GenerateOptions& options) {
  TextModel apart = model;
  apart.params.transformer = nn::with_scan(model.params.transformer, false);
  return generate_with(
      apart, model.config.transformer, [](auto&&... arguments) { return gpt(arguments...); },
      prompts, options);
}

std::vector<Generation> generate_batch(const LlamaModel& model, const Prompts& prompts,
                                       const GenerateOptions& options) {
  return generate_with(
      model, model.config, [](auto&&... arguments) { return llama(arguments...); }, prompts,
      options);
}

Generation generate(const TextModel& model, std::span<const int32_t> prompt,
                    const GenerateOptions& options) {
  return generate_batch(model, {std::vector(prompt.begin(), prompt.end())}, options)[0];
}

Generation generate(const LlamaModel& model, std::span<const int32_t> prompt,
                    const GenerateOptions& options) {
  return generate_batch(model, {std::vector(prompt.begin(), prompt.end())}, options)[0];
}

}  // namespace weft::models
