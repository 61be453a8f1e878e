#include "tools/train/task.h"

#include <algorithm>
#include <cstdio>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

#include "tools/train/lora.h"
#include "tools/train/ranks.h"
#include "weft/models/internal/description.h"
#include "weft/models/internal/hub.h"
#include "weft/models/internal/support.h"

namespace weft::train {
namespace {

using models::ImageModel;
using models::LlamaModel;
using models::TextModel;
using models::Tokenizer;

constexpr int64_t kSyntheticBatches = 4;
constexpr char kGpt2Name[] = "openai-community/gpt2";

// A size of 0 follows the data.
struct Preset {
  const char* name;
  bool is_text;
  int64_t layers, width, heads;
  int64_t vocabulary, context, image_size, patch;
  int64_t batch, steps;
  double learning_rate;
};

// clang-format off
constexpr Preset kPresets[] = {
  // name      text  layers width heads  vocabulary context image patch  batch steps rate
  {"gpt-tiny", true,  4,    128,  4,     0,         0,      0,    0,     16,   1000, 3e-3},
  {"gpt2",     true,  12,   768,  12,    50257,     1024,   0,    0,     4,    1000, 3e-4},
  {"vit-tiny", false, 4,    64,   4,     0,         0,      0,    0,     128,  2000, 3e-3},
  {"vit-s",    false, 6,    256,  16,    0,         0,      256,  32,    8,    1000, 3e-4},
  {"vit-m",    false, 12,   256,  16,    0,         0,      256,  32,    8,    1000, 3e-4},
  {"vit-l",    false, 12,   768,  16,    0,         0,      256,  32,    8,    1000, 1e-4},
};
// clang-format on

const Preset& find_preset(const std::string& name) {
  std::vector<std::string> names;
  for (const Preset& preset : kPresets) {
    if (preset.name == name) return preset;
    names.emplace_back(preset.name);
  }
  if (name.empty()) fail("give --model (", absl::StrJoin(names, ", "), "), --weights or --resume");
  fail("unknown model '", name, "'", suggestion(name, names), "\nThe models are ",
       absl::StrJoin(names, ", "), ". For a pretrained one, use --weights.");
}

Recipe defaults_for(const Preset* preset, const Settings& settings, bool is_text) {
  const int64_t eval_examples = is_text ? 32 : 10'000;
  if (preset == nullptr) {  // Fine-tuning.
    const double rate = settings.start.lora == kUnset ? 5e-5 : 3e-4;
    return {.batch = 4, .steps = 100, .learning_rate = rate, .eval_examples = eval_examples};
  }
  return {.batch = preset->batch,
          .steps = preset->steps,
          .learning_rate = preset->learning_rate,
          .eval_examples = eval_examples};
}

int64_t chosen_or(int64_t chosen, int64_t otherwise) {
  return chosen == kUnset ? otherwise : chosen;
}

nn::TransformerConfig transformer_of(const Preset& preset, const Settings& settings) {
  const int64_t width = chosen_or(settings.start.width, preset.width);
  if (width < 1 || width > 1 << 22) fail("--width must be from 1 to 2^22, not ", width);
  return {.layers = chosen_or(settings.start.layers, preset.layers),
          .width = width,
          .heads = chosen_or(settings.start.heads, preset.heads),
          .hidden = 4 * width,
          .activation = preset.is_text ? nn::Gelu::tanh : nn::Gelu::exact,
          .scan = settings.scan};
}

// Refuses at once what would run out of memory after minutes of set-up.
template <typename Params>
void check_fits(const Settings& settings, const Params& shapes) {
  if (settings.start.lora != kUnset) return;  // The weights are most of it, and are loaded.
  double count = 0;
  for (const Tensor& shape : leaves(shapes)) {
    double elements = 1;
    for (int64_t size : shape.data<int64_t>()) elements *= size;
    count += elements;
  }
  constexpr int kCopies = 4;  // The weights, their gradient, and AdamW's two moments.
  require_memory(kCopies * sizeof(float) * count,
                 absl::StrCat("training a model of ", count, " parameters"));
}

template <typename Model, typename Forward>
Task task_of(const Settings& settings, Model model, Dataset data, Forward forward) {
  Task task{.description = describe(model),
            .data = std::move(data),
            .is_text = !std::is_same_v<Model, ImageModel>};
  // The leaves move out: a second handle would keep the step from updating them in place.
  for_each_leaf(model.params, [&](const std::string& name, Tensor& leaf) {
    task.weights[name] = std::exchange(leaf, Tensor());
  });
  task.forward = [config = model.config, layout = model.params, forward](
                     const Weights& weights, const Tensor& inputs, const auto& options) {
    auto params = layout;
    assign(params, weights);
    return forward(config, params, inputs, options);
  };
  if (settings.start.lora != kUnset)
    add_adapters(task, settings.start.lora, settings.recipe.seed,
                 !std::is_same_v<Model, LlamaModel>);
  return task;
}

Tokenizer choose_tokenizer(const Preset& preset, const Settings& settings) {
  const std::string& name = settings.start.tokenizer;
  if (name == "bytes") return {};
  if (name.empty() && (preset.vocabulary == 0 || settings.recipe.data == "synthetic")) return {};
  std::optional<Tokenizer> tokenizer = name.empty() ? std::nullopt : Tokenizer::from_folder(name);
  if (const auto cached = models::find_in_hub_cache(name.empty() ? kGpt2Name : name)) {
    if (!tokenizer) tokenizer = Tokenizer::from_folder(*cached);
  }
  if (tokenizer) return *tokenizer;
  const std::string remedy = models::download_command(kGpt2Name);
  if (!name.empty()) {
    fail("--tokenizer=", name, " is no folder or cached model with tokenizer.json or vocab.json",
         "\nTo download GPT-2's:\n  ", remedy);
  }
  if (!is_first_rank()) return {};
  std::fprintf(stderr, "GPT-2's tokenizer is not here, so each byte is a token. To get it:\n  %s\n",
               remedy.c_str());
  return {};
}

// Reads the tokens, unless they are synthetic, and completes the recipe.
TokenData read_text_data(Settings& settings, const Preset* preset, const Tokenizer& tokenizer,
                         int64_t context) {
  Recipe& recipe = settings.recipe;
  TokenData tokens = recipe.data == "synthetic"
                         ? TokenData()
                         : read_tokens(recipe.data, tokenizer, recipe.encoding);
  Recipe defaults = defaults_for(preset, settings, /*is_text=*/true);
  defaults.seq = tokens.row > 1 ? tokens.row - 1 : std::min<int64_t>(64, context);
  complete(recipe, defaults);
  return tokens;
}

Dataset text_examples(const Settings& settings, TokenData tokens, int64_t context,
                      int64_t vocabulary) {
  const Recipe& recipe = settings.recipe;
  if (recipe.seq > context)
    fail("--seq=", recipe.seq, " is longer than the model's context of ", context);
  require_memory(1.0 * sizeof(float) * recipe.batch * recipe.seq * (settings.prefetch + 4),
                 "a batch");
  if (recipe.data == "synthetic")
    tokens = random_tokens(kSyntheticBatches * recipe.batch, recipe.seq, vocabulary, recipe.seed);
  return text_dataset(std::move(tokens), recipe.seq, vocabulary, recipe.order == "shuffled");
}

// Weights that stay as they are may also stay narrow.
models::LoadOptions load_options(const Settings& settings) {
  return {.dtype = settings.start.lora == kUnset ? std::optional(f32) : std::nullopt};
}

// Exactly one of `preset` and `source` is given.
Task prepare_gpt(Settings& settings, const Preset* preset, const std::string& source) {
  const Recipe& recipe = settings.recipe;
  TextModel model = preset ? TextModel{.tokenizer = choose_tokenizer(*preset, settings)}
                           : models::load_text_model(source, load_options(settings));
  models::GptConfig& config = model.config;
  TokenData tokens = read_text_data(settings, preset, model.tokenizer, config.context);
  if (preset) {
    // Tokens from an array may come from a tokenizer that weft has not been given.
    const int64_t used = tokens.train.empty() ? 0 : std::ranges::max(tokens.train) + int64_t{1};
    config = {.vocabulary = std::max({preset->vocabulary, model.tokenizer.size(), used}),
              .context = preset->context ? preset->context : recipe.seq,
              .transformer = transformer_of(*preset, settings)};
  }
  check_fits(settings, init_gpt(models::shape_only, config));
  Dataset data = text_examples(settings, std::move(tokens), config.context, config.vocabulary);
  if (preset) model.params = init_gpt(nn::random_initializer(recipe.seed), config);
  if (settings.scan)
    model.params.transformer = with_scan(std::move(model.params.transformer), true);
  return task_of(settings, std::move(model), std::move(data),
                 [](const auto&... arguments) { return models::gpt(arguments...); });
}

Task prepare_llama(Settings& settings, const std::string& source) {
  if (settings.scan) fail("--scan is for GPT-2 and ViT: a Llama's layers run apart");
  LlamaModel model = models::load_llama_model(source, load_options(settings));
  const models::LlamaConfig& config = model.config;
  TokenData tokens = read_text_data(settings, nullptr, model.tokenizer, config.context);
  check_fits(settings, init_llama(models::shape_only, config));
  Dataset data = text_examples(settings, std::move(tokens), config.context, config.vocabulary);
  return task_of(settings, std::move(model), std::move(data),
                 [](const auto&... arguments) { return models::llama(arguments...); });
}

models::VitConfig vit_config_of(const Preset& preset, const Settings& settings,
                                const Shape& native) {
  models::VitConfig config{.image_size = preset.image_size,
                           .patch_size = preset.patch,
                           .transformer = transformer_of(preset, settings)};
  if (preset.image_size == 0) {
    // Small, square images stay as they are, and are cut into a grid of 4 x 4 patches.
    const bool fits =
        !native.empty() && native[1] == native[2] && native[1] <= 64 && native[1] % 4 == 0;
    config.image_size = chosen_or(settings.start.image_size, fits ? native[1] : 32);
    config.patch_size = std::max<int64_t>(config.image_size / 4, 1);
    config.channels = native.empty() ? 3 : native[0];
    config.classes = 10;
  }
  config.image_size = chosen_or(settings.start.image_size, config.image_size);
  config.patch_size = chosen_or(settings.start.patch, config.patch_size);
  return config;
}

// Gives the model the data's classes. Returns whether they differ from those that it had.
bool adopt_classes(ImageModel& model, const ImageData& data, const std::string& given,
                   bool is_new) {
  std::vector<std::string> names = data.names;
  if (!given.empty()) {
    names = absl::StrSplit(given, ',');
    if (names.size() != data.classes) {
      fail("--labels has ", names.size(), " names, and the data has ", data.classes, " classes");
    }
  }
  // A checkpoint has spelled any name that is not UTF-8 in its own way.
  const ImageModel adopted{.config = {.classes = data.classes}, .labels = names};
  const bool same = names.empty()
                        ? data.classes == model.config.classes
                        : models::image_model_of(describe(adopted)).labels == model.labels;
  if (same && !is_new) return false;
  model.config.classes = data.classes;
  model.labels = names;
  return true;
}

Task prepare_images(Settings& settings, const Preset* preset, const std::string& source) {
  Recipe& recipe = settings.recipe;
  complete(recipe, defaults_for(preset, settings, /*is_text=*/false));
  const bool synthetic = recipe.data == "synthetic";
  ImageData images = synthetic ? ImageData() : read_images(recipe.data);
  ImageModel model = preset ? ImageModel{.config = vit_config_of(*preset, settings, images.shape)}
                            : models::load_image_model(source);
  const models::VitConfig& config = model.config;
  const bool new_classes =
      !synthetic && adopt_classes(model, images, settings.start.labels, preset != nullptr);
  check_fits(settings, init_vit(models::shape_only, config));
  const int64_t size = config.image_size;
  require_memory(1.0 * recipe.batch * config.channels * size * size * (settings.prefetch + 3),
                 "a batch");
  if (synthetic) {
    images = random_images(kSyntheticBatches * recipe.batch, config.channels, size, config.classes,
                           recipe.seed);
  }

  const nn::Initializer init = nn::random_initializer(recipe.seed);
  if (preset) {
    model.params = init_vit(init, config);
  } else if (new_classes) {
    if (is_first_rank())
      std::fprintf(stderr,
                   "the data's classes are not the model's, so its last layer starts anew\n");
    model.params.head = nn::init_linear(init, config.transformer.width, config.classes, 0);
  }
  if (settings.scan)
    model.params.transformer = with_scan(std::move(model.params.transformer), true);
  Dataset data = image_dataset(std::move(images), config.channels, size, model.preprocessing);
  return task_of(settings, std::move(model), std::move(data),
                 [](const auto&... arguments) { return models::vit(arguments...); });
}

void check_shape_is_left_alone(const ModelSettings& start) {
  if (std::max({start.layers, start.width, start.heads, start.image_size, start.patch}) != kUnset ||
      !start.tokenizer.empty()) {
    fail("--weights fixes the model's sizes and tokenizer: leave out the flags that change them");
  }
}

}  // namespace

Task prepare_task(Settings& settings, const std::optional<std::string>& resumed_checkpoint) {
  const ModelSettings& start = settings.start;
  const bool is_new = !resumed_checkpoint && start.weights.empty();
  const Preset* preset = is_new || !start.model.empty() ? &find_preset(start.model) : nullptr;
  if (settings.recipe.data.empty()) fail("give --data=PATH, or --data=synthetic");
  if (settings.recipe.data == "synthetic" && settings.recipe.order.empty()) {
    settings.recipe.order = "sequential";
  }
  if (is_new && start.lora != kUnset) fail("--lora adapts a trained model: give --weights");
  if (is_new) return (preset->is_text ? prepare_gpt : prepare_images)(settings, preset, "");

  if (!resumed_checkpoint) check_shape_is_left_alone(start);
  const std::string source =
      resumed_checkpoint ? *resumed_checkpoint : models::find_model(start.weights);
  const models::ModelKind kind = models::kind_of_model(source);
  const bool is_text = kind != models::ModelKind::vit;
  if (preset && preset->is_text != is_text) {
    fail("--model=", start.model, " does not match ", source, ", which holds ",
         is_text ? "a text" : "an image", " model");
  }
  if (kind == models::ModelKind::llama) return prepare_llama(settings, source);
  return (is_text ? prepare_gpt : prepare_images)(settings, nullptr, source);
}

}  // namespace weft::train
