// The training loop: batches, steps, progress, evaluation, checkpoints and Ctrl-C.

#pragma once

#include "tools/train/step.h"

namespace weft::train {

struct Outcome {
  int64_t parameters = 0;
  int64_t step = 0;  // Reached, counting those before a resume.
  double compile_seconds = 0;
  ProgramStats program;
  std::vector<double> losses;  // Of each step of this run, as is the next.
  std::vector<double> step_seconds;
  double waiting_seconds = 0;  // For data, in all.
  double ranks_seconds = 0;    // Waiting in collectives during the steps, in all.
  Scores held_out;
  std::string saved;  // The checkpoint's path, if one was written.
  int signal = 0;     // That stopped the run early.
};

Outcome run_training(Settings& settings);

}  // namespace weft::train
