#include "tools/train/step.h"

#include <algorithm>

#include "tools/train/ranks.h"
#include "tools/train/sharded_optimizer.h"
#include "weft/core/core.h"
#include "weft/models/internal/adapters.h"
#include "weft/models/loader.h"

namespace weft::train {
namespace {

// The cosine ends at this share of the peak rate.
constexpr double kFinalRate = 0.1;

optim::AdamWOptions optimizer_of(const Recipe& recipe) {
  const double peak = recipe.learning_rate;
  const int64_t decay_steps = std::max<int64_t>(recipe.steps - recipe.warmup, 1);
  const optim::Schedule later = recipe.schedule == "cosine"
                                    ? optim::cosine_decay(peak, decay_steps, kFinalRate * peak)
                                    : peak;
  return {.learning_rate = optim::warmup(recipe.warmup, later),
          .weight_decay = recipe.weight_decay,
          .decay_mask =
              [](const std::string& name, const Tensor& parameter) {
                return models::is_adapter(name) || nn::is_weight(name, parameter);
              },
          .clip_norm = recipe.clip};
}

DType compute_dtype(const Recipe& recipe) { return recipe.dtype == "bf16" ? bf16 : f32; }

std::pair<Tensor, Weights> loss_and_gradient(const Task& task, const Recipe& recipe,
                                             const State& state, const Batch& batch) {
  const int64_t labels = batch.labels.size() / batch.labels.dim(0) * recipe.batch;
  // One part's share of the whole batch's loss.
  const auto loss = [&](const Weights& weights, Batch part, Tensor index) {
    // Parts are numbered through all the ranks, as one rank with that many more would number them.
    if (process_count() > 1) index = axis_index() * recipe.accumulate + index;
    if (default_options().devices > 1) part = {shard(part.inputs), shard(part.labels)};
    nn::ForwardOptions options{.compute_dtype = compute_dtype(recipe), .dropout = recipe.dropout};
    if (recipe.dropout != 0) {
      options.key = random::fold_in(random::key(recipe.seed), state.optimizer.step);
      options.key = random::fold_in(options.key, index);
    }
    const Tensor logits = task.logits(weights, part.inputs, options);
    const Scope scope("loss");
    Tensor losses = nn::cross_entropy(logits, part.labels);
    if (examples_per_rank(recipe) * process_count() > recipe.batch) {
      losses = where(index * losses.dim(0) + iota(losses.shape(), 0) < recipe.batch, losses, 0);
    }
    return sum(losses) * (1.0 / labels);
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

int64_t examples_per_rank(const Recipe& recipe) {
  const int64_t parts = recipe.accumulate * process_count();
  return (recipe.batch + parts - 1) / parts * recipe.accumulate;
}

Step make_step(const Task& task, const Recipe& recipe, bool shard_optimizer) {
  return jit(std::function([&task, recipe, shard_optimizer](State state, Batch batch) {
    const auto [loss, gradient] = loss_and_gradient(task, recipe, state, batch);
    if (shard_optimizer) {
      state = update_in_shares(optimizer_of(recipe), state, gradient);
    } else {
      std::tie(state.params, state.optimizer) =
          optim::AdamW(optimizer_of(recipe)).update(state.params, psum(gradient), state.optimizer);
    }
    return std::pair(state, psum(loss));
  }));
}

Probe make_probe(const Task& task, const Recipe& recipe) {
  return jit(std::function([&task, dtype = compute_dtype(recipe)](Weights weights, Batch batch) {
    const Tensor logits =
        task.logits(weights, slice(batch.inputs, 0, 0, 1), {.compute_dtype = dtype});
    return mean(nn::cross_entropy(logits, slice(batch.labels, 0, 0, 1)));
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
  const int64_t total = std::min(examples.size, recipe.eval_examples);
  const int64_t first = total * process_index() / process_count();
  const int64_t count = total * (process_index() + 1) / process_count() - first;
  const int64_t size = std::min(count, examples_per_rank(recipe) / recipe.accumulate);

  return [=, &examples](const Weights& weights, const std::function<bool()>& should_stop) {
    Loader batches(
        [&](int64_t number) {
          std::vector<int64_t> indices;
          for (int64_t i = number * size; i < (number + 1) * size; ++i) {
            indices.push_back((first + i % count) * examples.size / total);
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

Scores scores_of_all_ranks(const Scores& own) {
  if (process_count() == 1) return own;
  const double seen = own.examples;
  const std::vector<double> sums =
      sum_over_ranks({own.loss * seen, own.accuracy * seen, seen}, "scores");
  if (sums[2] == 0) return {};
  return {sums[0] / sums[2], sums[1] / sums[2], static_cast<int64_t>(sums[2])};
}

}  // namespace weft::train
