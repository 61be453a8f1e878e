// Fine-tuning through adapters of low rank, on the matrices of the blocks.

#pragma once

#include "tools/train/task.h"
#include "weft/models/internal/adapters.h"
#include "weft/models/llama.h"

namespace weft::train {

// Freezes the task's weights, but for a classifier's last layer, and adds adapters that start by
// changing nothing.
void add_adapters(Task& task, int64_t rank, uint64_t seed, bool has_inputs_first);

// Sets the parameters from `weights`, which may have adapters.
template <typename Params>
void assign(Params& params, const Weights& weights) {
  for_each_leaf(
      params, [&](const std::string& name, Tensor& leaf) { leaf = models::merged(weights, name); });
}
// These layers keep theirs apart, which spares the gradients of the whole matrices.
void assign(models::LlamaParams& params, const Weights& weights);

}  // namespace weft::train
