// What the processes of one mpirun settle between steps. Without mpirun there is one, and these
// cost nothing. Every rank must make the same calls in the same order.

#pragma once

#include <string>
#include <vector>

namespace weft::train {

// The one that writes progress, logs and checkpoints.
bool is_first_rank();

// Fails on all ranks, naming the first fact in which one differs. A fact reads "--batch=8".
void require_agreement(const std::vector<std::string>& facts);

std::vector<double> sum_over_ranks(std::vector<double> numbers, const char* purpose);

// What keeps a rank from going on, if anything does.
struct Trouble {
  int signal = 0;
  std::string error;
};

// The first signal and the first error that any rank has, so that all stop after the same step.
Trouble share_trouble(Trouble own);

// In collectives, so far.
double seconds_waited_for_ranks();

}  // namespace weft::train
