// ZeRO stage 1 (Rajbhandari et al., 2020). Each rank keeps AdamW's moments for one share of every
// tensor: its elements in row-major order, padded with zeros, and cut equally.

#pragma once

#include "tools/train/checkpoint.h"

namespace weft::train {

Weights own_shares(Weights whole);

// Sums each share of the ranks' gradients on its owner, updates it there, and gathers the new
// weights. That sends the bytes that one all_reduce would.
State update_in_shares(optim::AdamWOptions options, State state, const Weights& own_gradient);

// The state as a checkpoint holds it. Only the first rank keeps the moments.
State with_whole_moments(State state);

}  // namespace weft::train
