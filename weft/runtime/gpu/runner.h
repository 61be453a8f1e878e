// Takes one call's steps: as graphs where it can, and one by one where the host is needed.

#pragma once

#include <map>

#include "weft/runtime/gpu/graph.h"
#include "weft/runtime/gpu/step_timer.h"

namespace weft::gpu {

// One set of addresses for a program's buffers, and the graphs that were recorded for it.
struct Binding {
  // A run of commands that do not need the host.
  struct Segment {
    bool has_run = false;
    std::optional<absl::StatusOr<Graph>> graph;
  };

  Addresses addresses;
  std::map<int, Segment> segments;  // By the number of their first command.
  bool has_run = false;
  int64_t graphs_since = 0;  // For Clique::begin_call.
};

// Whether replaying these commands, or some of them, would beat launching them.
bool is_worth_a_graph(std::span<const Command> commands);

// Instantiating a graph, or loading a kernel, may wait for every GPU of the process, and so for
// ever if another rank has launched a collective. A program with collectives therefore does both
// before its ranks meet, and records nothing later. The first gives whether it recorded anything.
absl::StatusOr<bool> record_ahead(Gpu& gpu, std::span<const Command> commands, Binding& binding);
void load_library_kernels(Gpu& gpu, std::span<const Command> commands, const Addresses& addresses);

// These need the GPU's turn. They wait only for what the host has to see.
absl::Status run_with_graphs(Gpu& gpu, std::span<const Command> commands, Binding& binding);
absl::Status run_step_by_step(Gpu& gpu, std::span<const Command> commands, Binding& binding,
                              StepTimer* timer = nullptr);

}  // namespace weft::gpu
