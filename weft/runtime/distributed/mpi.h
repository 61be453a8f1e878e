// Ranks as processes that mpirun started. Open MPI is loaded only by those, when they first ask.

#pragma once

#include "absl/status/statusor.h"

namespace weft {

class Communicator;

// The first call waits for every other rank to make its own, for up to `timeout_seconds`. Without
// mpirun there is one rank.
absl::StatusOr<Communicator*> communicator_of_process(int timeout_seconds);

// Whether every other rank calls this too, within `seconds`. A process may ask once, on any thread,
// even while another of its threads is in a collective.
bool roll_call(int seconds);

// For a handler of SIGTERM, in which it is safe: one of several ranks says what the signal means.
void announce_termination();

}  // namespace weft
