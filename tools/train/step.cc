#include "weft/tools/train/step.h"

#include <algorithm>

#include "weft/core/core.h"
#include "weft/models/loader.h"

namespace weft::train {
namespace {

// The cosine ends at this share of the peak rate.
constexpr double kFinalRate = 0.1;

optim::AdamW optimizer_of(const Recipe& recipe) {
  const double peak = recipe.learning_rate;
  const int64_t decay_steps = std::max<int64_t>(recipe.steps - recipe.warmup, 1);
  const optim::Schedule later = recipe.schedule == "cosine"
                                    ? optim::cosine_decay(peak, decay_steps, kFinalRate * peak)
                                    : peak;
  return optim::AdamW({.learning_rate = optim::warmup(recipe.warmup, later),
                       .weight_decay = recipe.weight_decay,
                       .decay_mask = nn::is_weight,
                       .clip_norm = recipe.clip});
}

DType compute_dtype(const Recipe& recipe) { return recipe.dtype == "bf16" ? bf16 : f32; }

std::pair<Tensor, Weights> loss_and_gradient(const Task& task, const Recipe& recipe,
                                             const State& state, const Batch& batch) {
  // One part's share of the whole batch's loss.
  const auto loss = [&](const Weights& weights, const Batch& part, const Tensor& index) {
    nn::ForwardOptions options{.compute_dtype = compute_dtype(recipe), .dropout = recipe.dropout};
    if (recipe.dropout != 0) {
      options.key = random::fold_in(random::key(recipe.seed), state.optimizer.step);
      options.key = random::fold_in(options.key, index);
    }
    const Tensor logits = task.logits(weights, part.inputs, options);
    const Scope scope("loss");
    return sum(nn::cross_entropy(logits, part.labels)) * (1.0 / batch.labels.size());
  };
  if (recipe.accumulate == 1) return value_and_grad(loss)(state.params, batch, Tensor(0));

  const auto split_up = [&](const Tensor& x) {
    Shape shape = x.shape();
    shape[0] /= recipe.accumulate;
    shape.insert(shape.begin(), recipe.accumulate);
    return reshape(x, shape);
  };
  using Totals = std::pair<Tensor, Weights>;
  const auto add_part = [&](const Totals& totals, const std::pair<Batch, Tensor>& part) {
    const Totals more = value_and_grad(loss)(state.params, part.first, part.second);
    return std::pair(tree_map(std::plus(), totals, more), None());
  };
  const Totals zero{zeros({}),
                    tree_map([](const Tensor& x) { return zeros_like(x); }, state.params)};
  return scan(add_part, zero, std::pair(tree_map(split_up, batch), arange(recipe.accumulate)))
      .first;
}

}  // namespace

Step make_step(const Task& task, const Recipe& recipe) {
  return jit(std::function([&task, recipe](State state, Batch batch) {
    const auto [loss, gradient] = loss_and_gradient(task, recipe, state, batch);
    std::tie(state.params, state.optimizer) =
        optimizer_of(recipe).update(state.params, gradient, state.optimizer);
    return std::pair(state, loss);
  }));
}

Evaluate make_evaluate(const Task& task, const Recipe& recipe) {
  // {loss, accuracy} for each example, so that the last batch's padding can be left out.
  const auto score = jit([&task, dtype = compute_dtype(recipe)](Weights weights, Batch batch) {
    const Tensor logits = task.logits(weights, batch.inputs, {.compute_dtype = dtype});
    const auto per_example = [](const Tensor& x) { return mean(reshape(x, {x.dim(0), -1}), 1); };
    return std::pair(per_example(nn::cross_entropy(logits, batch.labels)),
                     per_example(astype(argmax(logits, -1) == batch.labels, f32)));
  });
  const Examples& examples = task.data.held_out;
  const int64_t count = std::min(examples.size, recipe.eval_examples);
  const int64_t size = std::min(count, recipe.batch / recipe.accumulate);

  return [=, &examples](const Weights& weights, const std::function<bool()>& should_stop) {
    Loader batches(
        [&](int64_t number) {
          std::vector<int64_t> indices;
          for (int64_t i = number * size; i < (number + 1) * size; ++i) {
            indices.push_back(i % count * examples.size / count);
          }
          return examples.gather(indices);
        },
        {.stop = count == 0 ? 0 : (count + size - 1) / size});

    Scores scores;
    for (auto batch = batches.next(); batch && !should_stop(); batch = batches.next()) {
      const auto [losses, accuracies] = score(weights, *batch);
      for (int64_t i = 0; i < size && scores.examples < count; ++i) {
        ++scores.examples;
        scores.loss += (losses.data<float>()[i] - scores.loss) / scores.examples;
        scores.accuracy += (accuracies.data<float>()[i] - scores.accuracy) / scores.examples;
      }
    }
    return scores;
  };
}

}  // namespace weft::train
