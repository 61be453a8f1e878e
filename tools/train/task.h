// A model and its data, in the one form that the training loop needs for text and for images.

#pragma once

#include "tools/train/dataset.h"
#include "tools/train/settings.h"
#include "weft/models/transformer.h"

namespace weft::train {

// Parameters by their dotted names.
using Weights = std::map<std::string, Tensor>;

struct Task {
  using Forward =
      std::function<Tensor(const Weights&, const Tensor& inputs, const nn::ForwardOptions&)>;

  Tensor logits(Weights trained, const Tensor& inputs, const nn::ForwardOptions& options) const {
    trained.insert(frozen.begin(), frozen.end());
    return forward(trained, inputs, options);
  }

  Weights weights;
  Weights frozen;  // Those that training leaves alone.
  Forward forward;
  Metadata description;  // Of the model, for its checkpoints.
  Dataset data;
  bool is_text = false;
};

// Makes or loads the model, reads the data, and completes the settings. A resumed run takes its
// model from `resumed_checkpoint`.
Task prepare_task(Settings& settings, const std::optional<std::string>& resumed_checkpoint);

}  // namespace weft::train
