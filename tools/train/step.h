// The programs that training compiles.

#pragma once

#include "tools/train/checkpoint.h"
#include "weft/core/jit.h"

namespace weft::train {

// The examples of a batch that each rank takes, in the order of the ranks. Any past the end of the
// batch are there to fill the shapes, and count for nothing.
int64_t examples_per_rank(const Recipe& recipe);

// Forward, backward and update in one program, from this rank's examples: {the next state, the
// whole batch's loss before the update}.
using Step = Jit<std::function<std::pair<State, Tensor>(State, Batch)>>;
Step make_step(const Task& task, const Recipe& recipe, bool shard_optimizer);

// The loss of a batch's first example. Weights can be finite and yet too large to give one.
using Probe = Jit<std::function<Tensor(Weights, Batch)>>;
Probe make_probe(const Task& task, const Recipe& recipe);

struct Scores {
  double loss = 0;
  double accuracy = 0;
  int64_t examples = 0;
};

// Scores weights on held-out examples that are spread evenly over all of them: this rank's part of
// those. It gives up, with the examples that it has seen, as soon as `should_stop` says so.
using Evaluate = std::function<Scores(const Weights&, const std::function<bool()>& should_stop)>;
Evaluate make_evaluate(const Task& task, const Recipe& recipe);
Scores scores_of_all_ranks(const Scores& own);

}  // namespace weft::train
