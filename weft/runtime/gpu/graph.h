// Commands as a CUDA graph, in which loops and conditionals are conditional nodes.

#pragma once

#include "weft/runtime/gpu/commands.h"

namespace weft::gpu {

// It may be destroyed, in the GPU's turn, while a launch of it is still queued.
struct Graph {
  cuda::Owned<cuda::Graph> recording;  // It owns the conditional nodes' handles.
  cuda::Owned<cuda::GraphExec> executable;
};

// None of the commands may need the host. Nothing runs.
absl::StatusOr<Graph> record_graph(Gpu& gpu, std::span<const Command> commands,
                                   const Addresses& addresses);

}  // namespace weft::gpu
