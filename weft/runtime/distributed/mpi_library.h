// Open MPI's functions and objects, found when it is loaded.

#pragma once

#define OMPI_SKIP_MPICXX
#include <mpi.h>

#include <map>

#include "weft/runtime/distributed/transport.h"

namespace weft {

// clang-format off
#define WEFT_MPI_FUNCTIONS(X)                                                                   \
  X(Comm_dup) X(Comm_rank) X(Comm_set_errhandler) X(Comm_size) X(Error_string) X(Finalize)      \
  X(Finalized) X(Iallgather) X(Iallreduce) X(Ibcast) X(Init_thread) X(Initialized) X(Irecv)     \
  X(Ireduce_scatter_block) X(Isend) X(Op_create) X(Query_thread) X(Testall) X(Testsome)
// clang-format on

struct Mpi {
  // Waits for every other rank.
  static absl::StatusOr<Mpi> start();

  absl::Status check(int code) const;
  // Starts MPI's own collective on one of the operation's tensors.
  absl::Status post(const CollectiveCall& operation, size_t tensor,
                    std::vector<MPI_Request>& requests) const;

#define WEFT_DECLARE(name) decltype(&MPI_##name) name = nullptr;
  WEFT_MPI_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
  MPI_Comm world = nullptr;  // weft's own copy.
  int rank = 0, size = 0;
  bool is_ours = false;  // Whether weft initialised it, rather than the program.
  std::map<DType, MPI_Datatype> types;
  MPI_Op sum = nullptr, sum_of_bytes = nullptr, min = nullptr, max = nullptr;
};

}  // namespace weft
