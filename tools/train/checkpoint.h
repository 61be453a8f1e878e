// A training run in one safetensors file: the model as load_text_model or load_image_model reads
// it, AdamW's state, the position in the data, and the settings.

#pragma once

#include "tools/train/task.h"
#include "weft/optim/optimizers.h"

namespace weft::train {

struct State {
  Weights params;
  optim::AdamWState<Weights> optimizer;
  WEFT_FIELDS(params, optimizer);
};

struct Position {
  int64_t step = 0;
  int64_t examples = 0;  // Taken from the data so far.
};

// Checks, before any work is done, that nothing in the folder would be lost. For a resumed run it
// restores the settings, and returns the checkpoint's path.
std::optional<std::string> find_checkpoint(Settings& settings);

// The checkpoint's name for the first tensor that holds a NaN or an infinity.
std::optional<std::string> first_non_finite(const State& state);

void write_checkpoint(const std::string& path, const Task& task, const Settings& settings,
                      const State& state, Position position);

// Restores the parameters that `state` and the task have already, and the optimizer's state.
Position resume(const std::string& path, Task& task, State& state);

}  // namespace weft::train
