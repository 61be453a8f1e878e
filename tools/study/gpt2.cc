// A slow GPT-2 step was blamed on the loader, then on the optimizer, then on the model's code.
// Time each, and then change the model's code one way at a time.

#include <thread>

#include "absl/strings/str_cat.h"

#include "tools/study/studies.h"
#include "weft/core/core.h"
#include "weft/models/gpt.h"
#include "weft/models/loader.h"
#include "weft/optim/optimizers.h"

namespace weft::study {
namespace {

using models::GptConfig;
using models::GptParams;
using Logits = std::function<Tensor(const GptParams&, const Tensor& tokens)>;

Tensor loss_of(const Logits& logits, const GptParams& params, const Tensor& tokens) {
  return mean(nn::cross_entropy(logits(params, slice(tokens, 1, 0, -1)), slice(tokens, 1, 1)));
}

// models::gpt as it is often written: with any mask, and perhaps a matmul each for Q, K and V.
Tensor gpt_by_hand(const GptConfig& config, const GptParams& params, const Tensor& tokens,
                   const Tensor& mask, bool fuse_qkv) {
  Tensor x = nn::embed(params.tokens, tokens) + slice(params.positions.table, 0, 0, tokens.dim(1));
  for (const nn::Block& block : params.transformer.blocks) {
    const Tensor normed = nn::layer_norm(block.attention_norm, x);
    std::vector<Tensor> qkv;
    if (fuse_qkv) qkv = split(nn::linear(block.qkv, normed), 3, -1);
    while (qkv.size() < 3) {
      const auto part = [&](const Tensor& whole) { return split(whole, 3, -1)[qkv.size()]; };
      qkv.push_back(nn::linear(tree_map(part, block.qkv), normed));
    }
    for (Tensor& part : qkv)
      part = reshape(part, {x.dim(0), x.dim(1), config.transformer.heads, -1});
    x += nn::linear(block.out, reshape(nn::attention(qkv[0], qkv[1], qkv[2], mask), x.shape()));
    const Tensor hidden = nn::linear(block.up, nn::layer_norm(block.mlp_norm, x));
    x += nn::linear(block.down, nn::gelu(hidden, config.transformer.activation));
  }
  return einsum("btw,vw->btv", nn::layer_norm(params.norm, x), params.tokens.table);
}

void time_phases(Study& study, const Logits& logits, const GptParams& start, const Tensor& tokens) {
  using State = std::pair<GptParams, optim::AdamWState<GptParams>>;
  const optim::AdamW adamw;
  const auto step = jit([&](State state, const Tensor& batch) {
    const GptParams grads = grad<1>(&loss_of)(logits, state.first, batch);
    return adamw.update(std::move(state.first), grads, std::move(state.second));
  });
  // The loader stands for a slow disk. It must be quicker than a step, or it would get ahead while
  // the other variant runs, which flatters prefetching.
  const double seconds = [&] {
    State state = step(State(start, adamw.init(start)), tokens);
    return seconds_of([&] { (void)step(std::move(state), tokens); });
  }();
  const std::chrono::milliseconds latency(std::min<int64_t>(100, 1e3 * seconds / 2));
  const auto load = [&](int64_t) {
    std::this_thread::sleep_for(latency);
    return tokens;
  };
  const auto training = [&](std::string name, int prefetch) {
    auto loader = std::make_shared<Loader<Tensor>>(load, LoaderOptions{.prefetch = prefetch});
    auto state = std::make_shared<State>(start, adamw.init(start));
    return Variant{std::move(name), [=] {
                     *state = step(std::move(*state), *loader->next());
                     return leaves(state->first.norm);
                   }};
  };
  const std::vector<Variant> variants = {training("prefetch", 2), training("no prefetch", 0)};
  const Table& loading = study.compare(
      {absl::StrCat("A training step, with a loader that sleeps ", latency.count(), " ms a batch")},
      variants);

  Table phases{"The parts of a step without prefetch",
               "ms",
               {{"forward pass"}, {"backward pass"}, {"optimizer"}, {"loader"}, {"host"}}};
  for (int round = 0; round < Study::kFewestRounds; ++round) {
    const Profile profile;
    variants[1].call();
    const ProfileTimes t = profile.times();
    auto row = phases.rows.begin();
    for (const double part :
         {t.forward, t.backward, t.optimizer, t.waiting_for_data, t.dispatch + t.between_kernels}) {
      row++->samples.push_back(1e3 * part);
    }
  }
  double total = 0;
  for (const Row& row : phases.rows) total += row.median();
  std::string shares;
  for (const Row& row : phases.rows) {
    absl::StrAppend(&shares, shares.empty() ? "" : ", ", row.name, " ",
                    format_number(100 * row.median() / total), "%");
  }
  study.conclude(absl::StrCat("Most of a step goes to the ",
                              std::ranges::max(phases.rows, {}, &Row::median).name, ": ", shares,
                              ". With prefetch, a step ",
                              Ratio(loading["prefetch"], loading["no prefetch"]).verdict(), "."));
  study.add(phases);
}

void conclude_each(Study& study, const Table& table) {
  for (const Row& row : std::span(table.rows).subspan(1)) {
    study.conclude(absl::StrCat("The gradient with ", row.name, " ",
                                Ratio(row, table.rows[0]).verdict(), "."));
  }
}

}  // namespace

void gpt2(Study& study, int64_t size) {
  const int64_t depth = std::max<int64_t>(1, size / 64), length = std::min<int64_t>(size, 256);
  GptConfig config{.vocabulary = 50257 * size / 768};
  config.transformer.layers = depth;
  config.transformer.heads = size / (size % 64 == 0 ? 64 : 16);
  config.transformer.width = size;
  config.transformer.hidden = 4 * size;
  study.describe("model", absl::StrCat(depth, " layers, a vocabulary of ", config.vocabulary,
                                       ", batches of 2 x ", length, " tokens"));
  const GptParams params = models::init_gpt(nn::random_initializer(0), config);
  const Tensor tokens = random::randint(random::key(0), {2, length + 1}, 0, config.vocabulary);
  const Logits plain = [&](const GptParams& p, const Tensor& x) {
    return models::gpt(config, p, x);
  };
  time_phases(study, plain, params, tokens);

  // All gradients are computed. That of the token embedding depends on every layer, and is
  // compared.
  const auto gradient = [&](std::string name, const std::string& flags, const Logits& logits,
                            const GptParams& weights) {
    const auto f =
        jit([=](const GptParams& p) { return value_and_grad<1>(&loss_of)(logits, p, tokens); },
            study.options(flags));
    return Variant{std::move(name), [=] {
                     const auto [loss, grads] = f(weights);
                     return std::vector{loss, grads.tokens.table};
                   }};
  };
  const Tensor stored_mask = nn::causal_mask(length, length);
  const Logits mask_as_data = [&](const GptParams& p, const Tensor& x) {
    return gpt_by_hand(config, p, x, stored_mask, /*fuse_qkv=*/true);
  };
  const Logits three_matmuls = [&](const GptParams& p, const Tensor& x) {
    return gpt_by_hand(config, p, x, nn::causal_mask(length, length), /*fuse_qkv=*/false);
  };
  GptParams stacked = params;
  stacked.transformer = nn::with_scan(params.transformer, true);
  const Variant baseline = gradient("the defaults", "", plain, params);
  conclude_each(study,
                study.compare({.title = "The forward and backward passes", .tolerance = 1e-3},
                              {baseline, gradient("no fusion", "--nofusion", plain, params),
                               gradient("unfused attention", "--disable=tiles", plain, params),
                               gradient("a matmul each for Q, K and V", "", three_matmuls, params),
                               gradient("masked tiles computed", "--disable=causal", plain, params),
                               gradient("the mask as data", "", mask_as_data, params),
                               gradient("scanned layers", "", plain, stacked)}));
  conclude_each(
      study,
      study.compare({.title = "The same, by matmul precision", .tolerance = 0.05},
                    {baseline, gradient("tf32 operands", "--matmul_precision=tf32", plain, params),
                     gradient("bf16 operands", "--matmul_precision=bf16", plain, params)}));
}

}  // namespace weft::study
