// SIGINT, SIGTERM and SIGHUP, which ask a run to end its step, save and stop.

#pragma once

#include <string>

namespace weft::train {

// A second signal of one kind ends the program at once, except behind a stand-in, where one signal
// may arrive twice. There, the first SIGTERM prints `notice`: mpirun may not show anything later.
void catch_stop_signals(const std::string& notice);

// The latest that was caught, or 0.
int stop_signal();

}  // namespace weft::train
