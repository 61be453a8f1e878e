// What a back end hands to the runtime: code, a plan for memory, and the steps to take.
// Plain data, so that the compiler and the runtime meet nowhere else.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"

#include "weft/runtime/profiler/kernel_info.h"
#include "weft/runtime/program/collective.h"
#include "weft/runtime/program/executable.h"

namespace weft {

struct Buffer {
  enum class Space : uint8_t { argument, result, constant, arena };

  Space space;
  int64_t position;  // The offset in the arena, or else an index.
  int64_t bytes;
};

// Each step finds the addresses of its buffers side by side in one table of slots, which is filled
// before the call. So a launch passes one pointer, and builds nothing.
struct Step {
  // Generated code. Slots: operands, then results.
  struct Kernel {
    struct Tasks {
      int64_t first, count;
    };

    bool is_serial() const { return tasks == 1 && tasks_by_threads.empty(); }

    std::string symbol;
    int64_t tasks = 1;  // Threads share them. On a GPU, they are blocks.
    // If the best way to cut the work depends on the threads: the tasks to run instead with one
    // thread, with two, and so on. The last serves any greater number.
    std::vector<Tasks> tasks_by_threads;
    int64_t block_threads = 0, shared_bytes = 0;  // On a GPU.
  };

  // Slots: source, destination.
  struct Copy {};

  // Slot: the predicate. Bodies: condition, body.
  struct Loop {
    std::string steering_kernel;  // On a GPU: it tells the graph's node what to do next.
    int64_t trips = -1;           // If they are known.
  };

  // Slot: the i32 index. Bodies: one for each branch.
  struct Conditional {
    std::string steering_kernel;
  };

  // Code from the registry in runtime/calls. Slots: operands, then results.
  struct Call {
    using Attribute = std::variant<int64_t, std::string>;

    // These format their operands by the attribute "format". The first operand of a check is a
    // predicate instead: if it is false, the program's call fails with that text.
    static constexpr char kPrint[] = "weft.print", kCheck[] = "weft.check";

    template <typename T>
    absl::StatusOr<T> attribute(const std::string& key) const {
      const auto found = attributes.find(key);
      if (const T* value = found == attributes.end() ? nullptr : std::get_if<T>(&found->second)) {
        return *value;
      }
      return absl::InvalidArgumentError("the call of " + name + " lacks its attribute " + key);
    }

    std::string name;
    std::map<std::string, Attribute> attributes;
    std::vector<ArrayType> types;  // Of its slots, if it runs on the host.
    bool has_effect = false;       // It keeps its place among such calls, and may end the program.
  };

  // Slots: tensors of `types`, then a result for each.
  struct Communicate {
    Collective collective;
    std::vector<ArrayType> types;
  };

  // Slots: all that earlier collectives, which overlap, read and write.
  struct Await {
    int in_flight = 0;  // How many of the latest may be unfinished.
  };

  // Files store the place of each kind here.
  using Action = std::variant<Kernel, Copy, Loop, Conditional, Call, Communicate, Await>;

  // Null if it is of another kind.
  template <typename Kind>
  const Kind* as() const {
    return std::get_if<Kind>(&action);
  }
  template <typename Kind>
  Kind* as() {
    return std::get_if<Kind>(&action);
  }
  int slot_count() const { return read_slots + written_slots; }

  Action action = Copy();
  int first_slot = 0;
  int read_slots = 0;
  int written_slots = 0;
  std::vector<std::vector<Step>> bodies;
  KernelInfo info;
};

// Visits the steps in the order of their numbers: each comes before its bodies.
void for_each_step(std::span<const Step> steps, absl::FunctionRef<void(const Step&)> visit);
// Whether there is a collective or an await among these, at any depth.
bool communicates(std::span<const Step> steps);

struct Program {
  // Whether its tables and steps refer only to what exists, and each step has what its kind needs.
  bool is_well_formed() const;
  std::vector<KernelInfo> step_infos() const;

  Signature signature;
  ProgramStats stats;
  std::vector<Buffer> buffers;
  std::vector<int> slots;  // A buffer for each.
  std::vector<Array> constants;
  int64_t arena_bytes = 0;
  int64_t scratch_bytes = 0;  // For each thread.
  std::vector<std::string> objects;
  std::vector<Step> steps;
  // If set, this function takes the steps, and only those that it hands back are interpreted.
  std::string entry;
  Partition partition;
  std::string target;                 // The processor that the code was tuned for.
  std::vector<std::string> features;  // Those of cpu_features.h that the code may use.
};

// An executable that was loaded from a Program, and keeps it.
class LoadedProgram : public LocalExecutable {
 public:
  explicit LoadedProgram(Program program, Device* device = nullptr)
      : LocalExecutable(program.signature, program.stats, device), program_(std::move(program)) {}

  const Program& program() const { return program_; }

 private:
  const Program program_;
};

}  // namespace weft
