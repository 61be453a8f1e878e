// A program's steps, checked and joined to their kernels and handlers on one GPU.

#pragma once

#include <optional>
#include <span>
#include <vector>

#include "weft/runtime/calls/registry.h"
#include "weft/runtime/gpu/clique.h"
#include "weft/runtime/gpu/gpu.h"
#include "weft/runtime/program/program.h"

namespace weft::gpu {

struct Command {
  const Step* step;
  int number;                        // Steps are numbered in order, each before its bodies.
  cuda::Function* kernel = nullptr;  // Of a loop or a conditional: the one that steers its node.
  Handler handler;                   // Of a call.
  int64_t bytes = 0;                 // Of a copy.
  std::vector<std::vector<Command>> bodies;

  bool has_effects = false;   // It prints or checks, or something in its bodies does.
  bool needs_host = false;    // So no graph can hold it.
  bool communicates = false;  // No conditional node can hold that: NCCL adds events to a graph.
  bool is_unrolled = false;   // A counted loop whose graph repeats its body.
  int64_t nodes = 1;          // In a graph.
  int64_t collectives = 0;    // Among those.
};

int64_t count_nodes(std::span<const Command> commands);

// Made and destroyed in the GPU's turn. The program must outlive it.
struct CommandTree {
  std::vector<cuda::Owned<cuda::Module>> modules;
  std::vector<Command> commands;
  int step_count = 0;
  int64_t workspace_bytes = 0;  // The scratch memory of its calls.
  // One of its collectives, if there are any; device_index only if there is no other.
  std::optional<Collective> collective;
};

// Without `device_loops`, the host drives every loop and conditional.
absl::StatusOr<CommandTree> create_commands(Gpu& gpu, const Program& program, bool device_loops);

// Where a call's buffers are.
struct Addresses {
  std::span<const cuda::Address> of(const Step& step) const {
    return std::span(slots).subspan(step.first_slot, step.slot_count());
  }

  std::vector<cuda::Address> slots;
  cuda::Address workspace = 0;
  const Clique* clique = nullptr;  // If it has collectives.
};

// Queues a kernel, a copy, a library's call, a collective or an await. `overlap` is the stream's.
absl::Status enqueue(const Gpu& gpu, const Command& command, const Addresses& addresses,
                     cuda::Stream* stream, Overlap& overlap);
// Queues the kernel that tells the node of a loop or a conditional what to do next.
absl::Status enqueue_steering(const Gpu& gpu, const Command& command, const Addresses& addresses,
                              cuda::ConditionalHandle handle, cuda::Stream* stream);

}  // namespace weft::gpu
