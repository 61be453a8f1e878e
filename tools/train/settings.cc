#include "tools/train/settings.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"

#include "weft/models/internal/support.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/client/client.h"

namespace weft::train {
namespace {

constexpr char kKeyPrefix[] = "training.";

std::vector<Flag> flags_of(ModelSettings& s) {
  return {
      {"model", &s.model, "gpt-tiny, gpt2, vit-tiny, vit-s, vit-m or vit-l, with random weights"},
      {"weights", &s.weights, "fine-tune this checkpoint, Hugging Face folder or cached model"},
      {"tokenizer", &s.tokenizer, "bytes, or a folder or cached model that has a BPE tokenizer"},
      {"labels", &s.labels, "names for the classes of numbered labels, with commas between"},
      {"layers", &s.layers, "change the model's number of layers"},
      {"width", &s.width, "change the model's width"},
      {"heads", &s.heads, "change the model's number of heads"},
      {"image_size", &s.image_size, "change the side of the model's images"},
      {"patch", &s.patch, "change the side of the model's patches"},
      {"lora", &s.lora, "leave --weights as they are, and train adapters of this rank beside them"},
  };
}

std::vector<Flag> flags_of(Recipe& s) {
  return {
      {"data", &s.data, "a text, a folder of texts or images, a .safetensors file, or synthetic"},
      {"encoding", &s.encoding,
       "of texts with no byte-order mark, such as windows-1251; by default UTF-8"},
      {"batch", &s.batch, "examples in each step, on all ranks together"},
      {"seq", &s.seq, "tokens in each example"},
      {"steps", &s.steps, "steps in all; 0 only evaluates"},
      {"accumulate", &s.accumulate, "split each batch into this many parts, to save memory"},
      {"learning_rate", &s.learning_rate, "AdamW's peak rate"},
      {"schedule", &s.schedule, "after the warm-up: cosine (the default) or constant"},
      {"warmup", &s.warmup, "steps over which the rate rises; by default 5% of them"},
      {"weight_decay", &s.weight_decay, "of matrices and embeddings; by default 0.1"},
      {"clip", &s.clip, "bound on the gradient's global norm; by default 0, which is none"},
      {"dropout", &s.dropout, "share of activations to drop; by default 0"},
      {"dtype", &s.dtype, "compute in f32 (the default) or bf16; the weights stay f32"},
      {"order", &s.order, "of the examples: shuffled (the default) or sequential"},
      {"seed", &s.seed, "of the weights, the order and dropout; by default 0"},
      {"eval_examples", &s.eval_examples, "evaluate on at most this many held-out examples"},
  };
}

// Empty if the flag is unset. Unlike Flag::value, it keeps every bit of a double.
std::string exact_value(const Flag& flag) {
  if (std::holds_alternative<std::string*>(flag.target)) return flag.value();
  if (flag.value().starts_with('-')) return "";
  double* const* real = std::get_if<double*>(&flag.target);
  char digits[32];
  return real ? std::string(digits, std::to_chars(digits, std::end(digits), **real).ptr)
              : flag.value();
}

void set_if_unset(const Flag& flag, const std::string& value) {
  if (!exact_value(flag).empty() || value.empty()) return;
  const std::string word = absl::StrCat("--", flag.name, "=", value);
  value_or_throw(parse_flags({&flag, 1}, {&word, 1}));
}

void fill_unset(Recipe& recipe, Recipe defaults) {
  const std::vector<Flag> values = flags_of(defaults);
  for (size_t i = 0; const Flag& flag : flags_of(recipe)) {
    set_if_unset(flag, exact_value(values[i++]));
  }
}

void check_choice(const char* name, const std::string& value, std::vector<std::string> choices) {
  if (std::ranges::count(choices, value) > 0) return;
  fail("--", name, " takes ", absl::StrJoin(choices, " or "), ", not '", value, "'");
}

void check_count(const char* name, int64_t value, int64_t least) {
  if (value >= least && value <= INT32_MAX) return;
  fail("--", name, " must be from ", least, " to ", INT32_MAX, ", not ", value);
}

}  // namespace

std::vector<Flag> train_flags(Settings& s) {
  std::vector<Flag> flags = flags_of(s.start);
  std::ranges::move(flags_of(s.recipe), std::back_inserter(flags));
  flags.insert(
      flags.end(),
      {{"scan", &s.scan, "run the layers as one loop, which compiles sooner"},
       {"shard_optimizer", &s.shard_optimizer, "split AdamW's state between the ranks of mpirun"},
       {"checkpoint", &s.checkpoint,
        "folder to save the run in; by default a new one, unless the data is synthetic"},
       {"resume", &s.resume, "continue from that checkpoint, with its settings"},
       {"save_every", &s.save_every, "steps between checkpoints; by default ten minutes' worth"},
       {"eval_every", &s.eval_every, "steps between evaluations; 0 is only at the end"},
       {"stop_at", &s.stop_at, "save and stop after this step, to resume later"},
       {"prefetch", &s.prefetch, "batches that are loaded ahead of the step"},
       {"log", &s.log, "CSV file for the loss and time of every step"},
       {"json", &s.json, "end with a line of JSON"}});
  return flags;
}

bool saves(const Settings& settings) {
  return !settings.checkpoint.empty() ||
         (settings.recipe.data != "synthetic" && settings.recipe.steps != 0);
}

std::vector<std::string> shared_words(Settings settings, Options options) {
  std::vector<std::string> words;
  const auto add = [&](const Flag& flag) {
    words.push_back(absl::StrCat("--", flag.name, "=", exact_value(flag)));
  };
  // The data is compared by its fingerprint, wherever each machine keeps it.
  constexpr std::string_view kOwn[] = {"data", "prefetch", "log", "json"};
  for (const Flag& flag : train_flags(settings)) {
    if (std::ranges::count(kOwn, flag.name) == 0) add(flag);
  }
  for (const Flag& flag : option_flags(options)) {
    if (shapes_code(flag.name)) add(flag);
  }
  return words;
}

void complete(Recipe& recipe, Recipe defaults) {
  fill_unset(recipe, std::move(defaults));
  fill_unset(recipe, {.seq = 64,
                      .accumulate = 1,
                      .schedule = "cosine",
                      .warmup = recipe.steps / 20,
                      .weight_decay = 0.1,
                      .clip = 0,
                      .dropout = 0,
                      .dtype = "f32",
                      .order = "shuffled",
                      .seed = 0});
  check_count("batch", recipe.batch, 1);
  check_count("seq", recipe.seq, 1);
  check_count("steps", recipe.steps, 0);
  check_count("warmup", recipe.warmup, 0);
  check_count("accumulate", recipe.accumulate, 1);
  if (recipe.batch % recipe.accumulate != 0) {
    fail("--batch=", recipe.batch, " cannot be split into --accumulate=", recipe.accumulate,
         " equal parts");
  }
  if (recipe.dropout >= 1) fail("--dropout must be below 1, not ", recipe.dropout);
  check_choice("schedule", recipe.schedule, {"cosine", "constant"});
  check_choice("dtype", recipe.dtype, {"f32", "bf16"});
  check_choice("order", recipe.order, {"shuffled", "sequential"});
}

void store_settings(Settings settings, Metadata& metadata) {
  std::string& data = settings.recipe.data;
  if (data != "synthetic") data = std::filesystem::absolute(data);
  for (const auto& flags : {flags_of(settings.start), flags_of(settings.recipe)}) {
    for (const Flag& flag : flags) {
      // Metadata must be UTF-8, and a path need not be.
      const std::string value = absl::CEscape(exact_value(flag));
      if (!value.empty()) metadata[kKeyPrefix + flag.name] = value;
    }
  }
}

void restore_settings(Settings& settings, const Metadata& metadata) {
  const auto stored = [&](const Flag& flag) {
    const auto entry = metadata.find(kKeyPrefix + flag.name);
    std::string value;
    if (entry != metadata.end() && !absl::CUnescape(entry->second, &value)) {
      fail("the stored --", flag.name, " is damaged");
    }
    return value;
  };
  for (const Flag& flag : flags_of(settings.start)) {
    set_if_unset(flag, stored(flag));
    if (exact_value(flag) == stored(flag)) continue;
    fail("--", flag.name, "=", flag.value(), " does not match the checkpoint, which was made ",
         stored(flag).empty() ? "without it" : "with " + stored(flag));
  }
  for (const Flag& flag : flags_of(settings.recipe)) set_if_unset(flag, stored(flag));
}

}  // namespace weft::train
