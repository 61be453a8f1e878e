// What `weft train` is told. A setting comes from the command line, or else from the checkpoint
// that is resumed, or else from the model's preset.

#pragma once

#include <string>
#include <vector>

#include "weft/core/save.h"
#include "weft/runtime/base/flags.h"

namespace weft::train {

// No flag takes a negative number. An unset string is empty.
inline constexpr int kUnset = -1;

// Which model to start from. A resumed run cannot change these.
struct ModelSettings {
  std::string model;
  std::string weights;
  std::string tokenizer;
  std::string labels;
  int64_t layers = kUnset;
  int64_t width = kUnset;
  int64_t heads = kUnset;
  int64_t image_size = kUnset;
  int64_t patch = kUnset;
  int64_t lora = kUnset;
};

// How to train it.
struct Recipe {
  std::string data;
  std::string encoding;
  int64_t batch = kUnset;
  int64_t seq = kUnset;
  int64_t steps = kUnset;
  int64_t accumulate = kUnset;
  double learning_rate = kUnset;
  std::string schedule;
  int64_t warmup = kUnset;
  double weight_decay = kUnset;
  double clip = kUnset;
  double dropout = kUnset;
  std::string dtype;
  std::string order;
  int64_t seed = kUnset;
  int64_t eval_examples = kUnset;
};

struct Settings {
  ModelSettings start;
  Recipe recipe;

  // These belong to one invocation, and are not stored.
  bool scan = false;
  bool shard_optimizer = false;
  std::string checkpoint;
  bool resume = false;
  int64_t save_every = kUnset;
  int64_t eval_every = 0;
  int64_t stop_at = kUnset;
  int prefetch = 2;
  std::string log;
  bool json = false;
};

std::vector<Flag> train_flags(Settings& settings);

// Whether the run writes a checkpoint. Without --checkpoint, it has to train on real data.
bool saves(const Settings& settings);

// Those that all ranks must share, as words like --batch=8.
std::vector<std::string> shared_words(Settings settings, Options options);

// Fills what is unset from `defaults`, and then from the defaults that all models share, and checks
// the result.
void complete(Recipe& recipe, Recipe defaults);

// To and from a checkpoint's metadata.
void store_settings(Settings settings, Metadata& metadata);
void restore_settings(Settings& settings, const Metadata& metadata);

}  // namespace weft::train
