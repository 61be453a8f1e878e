// Programs for the simulated GPU that are built by hand, with kernels written in C++.

#pragma once

#include <gmock/gmock.h>

#include <atomic>
#include <numeric>

#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/gpu/sim/simulator.h"

namespace weft::gpu {

template <typename T>
T& checked(void* base, int64_t index) {
  void* address = reinterpret_cast<void*>(reinterpret_cast<intptr_t>(base) + index * sizeof(T));
  return *static_cast<T*>(sim::access(address, sizeof(T), sizeof(T), /*writes=*/0));
}

// An element of a kernel's slot.
template <typename T = int32_t>
T& at(const void* slots, int slot, int64_t index = 0) {
  return checked<T>(static_cast<void* const*>(slots)[slot], index);
}

inline Array ints(const std::vector<int32_t>& values) {
  return Array::copy_of({i32, {std::ssize(values)}}, values.data()).value();
}

inline std::vector<int32_t> values_of(const Array& array) {
  const std::span<int32_t> elements = array.elements<int32_t>();
  return {elements.begin(), elements.end()};
}

inline Step::Call message(const char* name, const std::string& format,
                          std::vector<ArrayType> types) {
  return {name, {{"format", format}}, std::move(types), /*has_effect=*/true};
}

class ProgramBuilder {
 public:
  // These return the number of a buffer.
  int argument(ArrayType type) {
    program.signature.arguments.push_back({type});
    return add(Buffer::Space::argument, program.signature.arguments.size() - 1, type.byte_size());
  }
  int donated(ArrayType type) {
    const int buffer = argument(type);
    program.signature.arguments.back().overwritten = true;
    program.signature.results.push_back({type, program.buffers[buffer].position});
    return buffer;
  }
  int result(ArrayType type) {
    program.signature.results.push_back({type});
    return add(Buffer::Space::result, program.signature.results.size() - 1, type.byte_size());
  }
  int constant(Array array) {
    program.constants.push_back(array);
    return add(Buffer::Space::constant, program.constants.size() - 1, array.type().byte_size());
  }
  int temporary(int64_t bytes) {
    const int64_t offset = program.arena_bytes;
    program.arena_bytes += round_up(bytes, kAlignment);
    return add(Buffer::Space::arena, offset, bytes);
  }

  Step step(Step::Action action, const std::vector<int>& reads,
            const std::vector<int>& writes = {}) {
    Step step{std::move(action), int(program.slots.size()), int(reads.size()), int(writes.size())};
    for (const auto* list : {&reads, &writes}) {
      program.slots.insert(program.slots.end(), list->begin(), list->end());
    }
    return step;
  }
  Step copy(int from, int to) { return step(Step::Copy(), {from}, {to}); }
  Step kernel(sim::Kernel* code, const std::vector<int>& reads, const std::vector<int>& writes,
              int threads = 1, int blocks = 1, int shared_bytes = 0) {
    const std::string symbol = define(code);
    Step kernel = step(Step::Kernel{symbol, blocks, {}, threads, shared_bytes}, reads, writes);
    kernel.info.name = symbol;
    return kernel;
  }
  Step loop(int predicate, std::vector<Step> condition, std::vector<Step> body, int trips = -1) {
    const auto steer = [](const void* s) { sim::set_conditional(handle(s), at<bool>(s, 0)); };
    Step loop = step(Step::Loop{define(steer), trips}, {predicate});
    loop.bodies = {std::move(condition), std::move(body)};
    return loop;
  }
  Step either(int index, std::vector<Step> first, std::vector<Step> second) {
    const auto steer = [](const void* s) { sim::set_conditional(handle(s), at(s, 0) != 0); };
    Step conditional = step(Step::Conditional{define(steer)}, {index});
    conditional.bodies = {std::move(first), std::move(second)};
    return conditional;
  }

  absl::StatusOr<std::shared_ptr<Executable>> try_load(std::vector<Step> steps,
                                                       Options options = {}, int ordinal = 0) {
    program.steps = std::move(steps);
    options.runtime = "gpu-sim";
    return Client::of_process().load(program, options, ordinal);
  }
  std::shared_ptr<Executable> load(std::vector<Step> steps, Options options = {}, int ordinal = 0) {
    return value_or_throw(try_load(std::move(steps), std::move(options), ordinal));
  }

  Program program{.objects = {sim::kDefinedKernels}};

 private:
  static uint64_t handle(const void* slots) { return static_cast<const uint64_t*>(slots)[1]; }
  static std::string define(sim::Kernel* code) {
    static std::atomic<int> count = 0;
    const std::string name = absl::StrCat("kernel", count++);
    sim::define_kernel(name, code);
    return name;
  }
  int add(Buffer::Space space, int64_t position, int64_t bytes) {
    program.buffers.push_back({space, position, bytes});
    return program.buffers.size() - 1;
  }
};

inline std::vector<Array> call(const Executable& executable, std::vector<Array> arguments) {
  return value_or_throw(executable.call(arguments));
}

// The error of a call, or else of reading its first result.
inline std::string error_of(const Executable& executable, std::vector<Array> arguments = {}) {
  const absl::StatusOr<std::vector<Array>> results = executable.call(arguments);
  const std::string message((results.ok() ? results->at(0).fetch() : results.status()).message());
  sim::forget_fault();
  return message;
}

template <typename Action>
sim::Counters count(Action action) {
  const sim::Counters before = sim::counters();
  action();
  return sim::counters() - before;
}

}  // namespace weft::gpu
