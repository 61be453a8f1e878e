// The insides of a simulated device: what the tables' handles point to.

#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"

#include "weft/runtime/base/fork.h"
#include "weft/runtime/gpu/sim/simulator.h"

namespace weft::gpu {

namespace sim {
using cuda::Address;
using cuda::Result;
// What a stream or a graph does later. A failure is a fault of the device.
using Work = std::function<Result()>;
}  // namespace sim

struct cuda::Context {
  int ordinal = 0;
  RecursiveMutex mutex;  // Held in every call, and while its work runs.
  sim::Counters counters;
  sim::Limits limits;
  int64_t bytes_in_use = 0;
  std::map<const std::byte*, size_t> pinned;  // The size of each block.
  std::vector<Stream*> streams;
  // They would wait for ever for work that nobody here waits for, so it runs when the host leaves.
  bool has_peers = false;
  Result fault = Result::success;
  std::string fault_text;
};

struct cuda::Stream {
  Context* context;
  std::deque<sim::Work> queue;
  uint64_t finished = 0;  // How much work has left the queue.

  Graph* capture = nullptr;
  bool is_capture_spoiled = false;
  GraphNode* last_captured = nullptr;
  Stream* forked_from = nullptr;  // If an event drew it into another stream's capture.
};

namespace sim {

// Returns `result`, whose text on this thread is then the given one.
Result refuse(Result result, std::string why);
const std::string& last_refusal();

// Runs the body of a call, if this thread has a current context and its device has not faulted.
Result in_context(absl::FunctionRef<Result(cuda::Context&)> body);
// Also checks that the stream is that context's.
Result on_stream(cuda::Stream* stream, absl::FunctionRef<Result(cuda::Context&)> body);

// Queues the work and counts it, or captures it.
Result submit(cuda::Stream& stream, Work work, int64_t Counters::* counter);
Result capture(cuda::Stream& stream, Work work);
bool is_capturing_a_body(const cuda::Stream& stream);

// A place in a capture, which an event marks.
struct CaptureMark {
  cuda::Stream* stream = nullptr;
  uint64_t capture = 0;
  int64_t side_nodes = 0;
};
CaptureMark mark_capture(cuda::Stream& stream);
// Forks the stream from the marked capture, or joins a fork to it.
Result follow_in_capture(cuda::Stream& stream, const CaptureMark& mark);

// Ends a capture in failure, for a call that a graph cannot hold.
Result spoil_capture(cuda::Stream& stream, const char* what);

// For what may wait for every GPU of the process. It would deadlock if another rank's kernel were
// already spinning in a collective that this rank has yet to launch.
Result require_no_waiting_peer(const cuda::Context& context, const char* doing);

// False if the graph that this thread runs has no such handle.
bool store_conditional(cuda::ConditionalHandle handle, uint32_t value);

// The simulator's entry for each call in the driver's table.
namespace api {
using namespace cuda;  // NOLINT(google-build-namespaces): the table's types are unqualified.
#define WEFT_DECLARE(member, name, version, ...) Result member(__VA_ARGS__);
WEFT_DRIVER_CALLS(WEFT_DECLARE)
#undef WEFT_DECLARE
}  // namespace api

}  // namespace sim
}  // namespace weft::gpu
