#include "tools/train/lora.h"

#include <cmath>

#include "weft/models/internal/support.h"

namespace weft::train {

void add_adapters(Task& task, int64_t rank, uint64_t seed, bool has_inputs_first) {
  const nn::Initializer init = nn::random_initializer(seed);
  task.frozen = std::exchange(task.weights, {});
  for (const char* name : {"head.w", "head.b"}) task.weights.insert(task.frozen.extract(name));
  for (const auto& [name, matrix] : task.frozen) {
    if (!name.ends_with(".w") || name == "patches.w") continue;
    const int64_t most = std::max(matrix.dim(-2), matrix.dim(-1));
    if (rank < 1 || rank > most)
      fail("--lora must be from 1 to ", most, " for this model, not ", rank);
    Shape tall = matrix.shape(), wide = tall;
    tall.back() = wide[wide.size() - 2] = rank;
    const double stddev = 1 / std::sqrt(matrix.dim(has_inputs_first ? -2 : -1));
    const auto [left, right] = models::adapter_names(name);
    task.weights[left] = init(tall, 0, has_inputs_first ? stddev : 0);
    task.weights[right] = init(wide, 0, has_inputs_first ? 0 : stddev);
  }
}

void assign(models::LlamaParams& params, const Weights& weights) {
  if (weights.contains(models::adapter_names("blocks.0.query.w").first)) {
    for (models::LlamaBlock& block : params.blocks) {
      for (nn::Projection* layer : {&block.query, &block.key, &block.value, &block.out, &block.gate,
                                    &block.up, &block.down})
        layer->adapter = nn::Adapter();
    }
  }
  for_each_leaf(params, [&](const std::string& name, Tensor& leaf) { leaf = weights.at(name); });
}

}  // namespace weft::train
