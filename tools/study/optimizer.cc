// A 5.8M-parameter ViT spent 0.2 s a step in AdamW, because the host traced every op of every
// tensor again at each step. How much of such a cost is the host's, and how much the kernels'?

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

#include "tools/study/studies.h"
#include "weft/core/core.h"
#include "weft/models/vit.h"
#include "weft/optim/optimizers.h"

namespace weft::study {
namespace {

using models::VitConfig;
using Params = std::vector<Tensor>;
using State = std::pair<Params, optim::AdamWState<Params>>;
using Update = std::function<State(State, const Params& grads)>;

VitConfig vit_config(int64_t size, int64_t layers, int64_t width) {
  return {.image_size = size,
          .patch_size = size / 8,
          .classes = 1000,
          .transformer = {.layers = layers, .width = width, .heads = 16, .hidden = 4 * width}};
}

State update(State state, const Params& grads) {
  return optim::AdamW({.weight_decay = 0.1})
      .update(std::move(state.first), grads, std::move(state.second));
}

// Each variant carries a state of its own from step to step. Any values will do as gradients.
Variant stepping(std::string name, const Update& step, const Params& params) {
  auto state = std::make_shared<State>(params, optim::AdamW().init(params));
  return {std::move(name), [=] {
            *state = step(std::move(*state), /*grads=*/params);
            return state->first;
          }};
}

void compare_fusion(Study& study, const Params& params) {
  std::vector<Variant> variants;
  std::vector<int64_t> launches;
  for (const auto& [name, flags] : {std::pair("fused across tensors", ""),
                                    std::pair("fused per tensor", "--disable=horizontal"),
                                    std::pair("unfused", "--nofusion")}) {
    const auto step = jit(&update, study.options(flags));
    step.compile(State(params, optim::AdamW().init(params)), params);
    launches.push_back(step.report().program.kernels);
    variants.push_back(stepping(name, step, params));
  }
  const Table& t = study.compare({"AdamW on the first ViT, traced once"}, variants);
  for (const size_t i : {1, 2}) {
    study.conclude(absl::StrCat("The update ", t.rows[i].name, " launches ", launches[i],
                                " kernels against ", launches[0], ", and ",
                                Ratio(t.rows[i], t.rows[0]).verdict(), "."));
  }
}

Params parameters_of(const VitConfig& config) {
  return leaves(models::init_vit(nn::random_initializer(0), config));
}

const Table& compare_tracing(Study& study, const Params& params) {
  // A new jit at each step traces again, and then finds its graph in the cache.
  const Update retraced = [options = study.options("--cache")](State state, const Params& grads) {
    return jit(&update, options)(std::move(state), grads);
  };
  const std::vector<Variant> variants = {stepping("traced once", jit(&update), params),
                                         stepping("retraced every step", retraced, params),
                                         stepping("op by op", update, params)};
  int64_t count = 0;
  for (const Tensor& leaf : params) count += leaf.size();
  const std::string model =
      absl::StrCat(format_number(count / 1e6), "M parameters in ", params.size(), " tensors");
  const Table& t = study.compare({"AdamW on " + model}, variants);

  const std::string text =
      jit(&update).stablehlo(State(params, optim::AdamW().init(params)), params);
  const int64_t ops = std::vector<std::string>(absl::StrSplit(text, "stablehlo.")).size() - 1;
  const double extra_ms = t["retraced every step"].median() - t["traced once"].median();
  study.conclude(absl::StrCat(
      "On ", model, ", the update takes ", format_number(t["traced once"].median()),
      " ms when traced once. Op by op it ", Ratio(t["op by op"], t["traced once"]).verdict(),
      ". Retraced every step it ", Ratio(t["retraced every step"], t["traced once"]).verdict(),
      ": ", format_number(1e3 * extra_ms / ops), " us for each of ", ops, " traced ops."));
  return t;
}

// The time of the forward and backward passes.
Row time_gradient(const VitConfig& config, int64_t batch) {
  const auto params = models::init_vit(nn::random_initializer(0), config);
  const Tensor images =
      random::normal(random::key(0), {batch, 3, config.image_size, config.image_size});
  const Tensor labels = arange(batch);
  const auto gradient = jit(grad([&](const models::VitParams& p) {
    return mean(nn::cross_entropy(models::vit(config, p, images), labels));
  }));
  (void)gradient(params);
  Row row{absl::StrCat("batch ", batch)};
  for (int round = 0; round < Study::kFewestRounds; ++round) {
    row.samples.push_back(1e3 * seconds_of([&] { (void)gradient(params); }));
  }
  return row;
}

}  // namespace

void optimizer(Study& study, int64_t size) {
  const int64_t layers = std::max<int64_t>(1, 6 * size / 256);
  const VitConfig small = vit_config(size, layers, size);
  const Table& t = compare_tracing(study, parameters_of(small));
  compare_fusion(study, parameters_of(small));
  compare_tracing(study, parameters_of(vit_config(size, 2 * layers, size)));
  compare_tracing(study, parameters_of(vit_config(size, layers, 2 * size)));

  Table gradients{"The first ViT's forward and backward passes", "ms"};
  std::string shares;
  for (const int64_t batch : {1, 8, 32}) {
    const double ms = gradients.rows.emplace_back(time_gradient(small, batch)).median();
    const auto share = [&](const char* way) {
      return format_number(100 * t[way].median() / (t[way].median() + ms)) + "%";
    };
    absl::StrAppend(&shares, " At batch ", batch, " it is ", share("retraced every step"),
                    " of a step when retraced, and ", share("traced once"), " when traced once.");
  }
  study.add(gradients);
  study.conclude("The update never sees the batch, so its share follows the gradient's time." +
                 shares);
  const double host = t["retraced every step"].median() - t["traced once"].median();
  study.conclude(absl::StrCat("On this machine, a retraced update of the first ViT spends more in ",
                              host > t["traced once"].median()
                                  ? "the host's tracing than in its kernels."
                                  : "its kernels than in the host's tracing."));
}

}  // namespace weft::study
