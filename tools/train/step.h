// The two programs that training compiles.

#ifndef WEFT_TOOLS_TRAIN_STEP_H_
#define WEFT_TOOLS_TRAIN_STEP_H_

#include "weft/core/jit.h"
#include "weft/tools/train/checkpoint.h"

namespace weft::train {

// Forward, backward and update in one program: {the next state, the loss before the update}.
using Step = Jit<std::function<std::pair<State, Tensor>(State, Batch)>>;
Step make_step(const Task& task, const Recipe& recipe);

struct Scores {
  double loss = 0;
  double accuracy = 0;
  int64_t examples = 0;
};

// Scores weights on held-out examples that are spread evenly over all of them. It gives up, with
// the examples that it has seen, as soon as `should_stop` says so.
using Evaluate = std::function<Scores(const Weights&, const std::function<bool()>& should_stop)>;
Evaluate make_evaluate(const Task& task, const Recipe& recipe);

}  // namespace weft::train

#endif  // WEFT_TOOLS_TRAIN_STEP_H_
