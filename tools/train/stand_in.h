// When it is interrupted, mpirun sends each rank SIGTERM, and a second later SIGKILL. That is too
// soon to end a step and save. So the process that mpirun started only stands in for the rank: it
// passes signals on to a child, which does the work and can outlive it.

#pragma once

namespace weft::train {

// Under mpirun it returns only in the child, and the stand-in ends as the child does. Call it
// before there are other threads, and before the ranks join.
void fork_from_stand_in();

bool has_stand_in();

// The child dies with its stand-in, unless every rank is alive and has called this. It is safe in a
// signal handler.
void outlive_stand_in();

// SIGSTOP cannot be passed on, so the child has to look.
void wait_while_stand_in_is_stopped();

}  // namespace weft::train
