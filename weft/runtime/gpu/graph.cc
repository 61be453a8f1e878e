// Graphs are captured from streams, since cuBLASLt has no other way into one.

#include "weft/runtime/gpu/graph.h"

#include "absl/functional/function_ref.h"

#include "weft/runtime/base/status.h"

namespace weft::gpu {
namespace {

// In the stricter modes, what other threads of the process ask of CUDA could spoil the capture.
constexpr cuda::CaptureMode kMode = cuda::CaptureMode::relaxed;

// Records into one graph: the whole, or the body of a conditional node.
class Recorder {
 public:
  Recorder(Gpu& gpu, const Addresses& addresses, cuda::Stream* stream, size_t depth)
      : gpu_(gpu),
        driver_(gpu.driver()),
        addresses_(addresses),
        stream_(stream),
        depth_(depth),
        overlap_(addresses.clique, stream) {}

  absl::Status check(cuda::Result result) const {
    return driver_.check(result, "recording a graph");
  }

  absl::Status record(std::span<const Command> commands) const {
    for (const Command& command : commands) {
      WEFT_RETURN_IF_ERROR(command.bodies.empty()
                               ? enqueue(gpu_, command, addresses_, stream_, overlap_)
                           : command.step->as<Step::Loop>() ? record_loop(command)
                                                            : record_conditional(command));
    }
    return absl::OkStatus();
  }

  absl::Status join_collectives() const { return overlap_.await(); }

 private:
  struct Position {
    cuda::Graph* graph = nullptr;
    cuda::GraphNode* const* last_nodes = nullptr;
    size_t count = 0;
  };

  // condition; steer; while { body; condition; steer }
  absl::Status record_loop(const Command& loop) const {
    if (loop.is_unrolled) {
      for (int64_t trip = 0; trip < loop.step->as<Step::Loop>()->trips; ++trip) {
        WEFT_RETURN_IF_ERROR(record(loop.bodies[1]));
      }
      return absl::OkStatus();
    }
    WEFT_ASSIGN_OR_RETURN(const cuda::ConditionalHandle handle, create_handle());
    WEFT_RETURN_IF_ERROR(record(loop.bodies[0]));
    WEFT_RETURN_IF_ERROR(steer(loop, handle));
    WEFT_ASSIGN_OR_RETURN(const auto bodies,
                          add_node(cuda::ConditionalType::while_loop, handle, 1));
    return record_body(bodies[0], [&](const Recorder& inner) {
      WEFT_RETURN_IF_ERROR(inner.record(loop.bodies[1]));
      WEFT_RETURN_IF_ERROR(inner.record(loop.bodies[0]));
      return inner.steer(loop, handle);
    });
  }

  absl::Status record_conditional(const Command& conditional) const {
    const size_t count = conditional.bodies.size();
    WEFT_ASSIGN_OR_RETURN(const cuda::ConditionalHandle handle, create_handle());
    WEFT_RETURN_IF_ERROR(steer(conditional, handle));
    WEFT_ASSIGN_OR_RETURN(const auto bodies,
                          add_node(cuda::ConditionalType::switch_case, handle, count));
    for (size_t i = 0; i < count; ++i) {
      const std::vector<Command>& branch = conditional.bodies[i];
      WEFT_RETURN_IF_ERROR(record_body(bodies[i], [&](const Recorder& inner) {
        // CUDA does not promise that a body may be empty, and steering once more does no harm.
        return count_nodes(branch) > 0 ? inner.record(branch) : inner.steer(conditional, handle);
      }));
    }
    return absl::OkStatus();
  }

  absl::Status steer(const Command& command, cuda::ConditionalHandle handle) const {
    return enqueue_steering(gpu_, command, addresses_, handle, stream_);
  }

  absl::StatusOr<Position> position() const {
    Position position;
    cuda::CaptureStatus status;
    const cuda::GraphEdge* edges = nullptr;  // The driver may refuse a query that omits them.
    WEFT_RETURN_IF_ERROR(
        check(driver_.get_capture_info(stream_, &status, nullptr, &position.graph,
                                       &position.last_nodes, &edges, &position.count)));
    if (status != cuda::CaptureStatus::active) return check(cuda::Result::capture_invalidated);
    return position;
  }

  absl::StatusOr<cuda::ConditionalHandle> create_handle() const {
    WEFT_ASSIGN_OR_RETURN(const Position here, position());
    cuda::ConditionalHandle handle = 0;
    WEFT_RETURN_IF_ERROR(
        check(driver_.conditional_handle_create(&handle, here.graph, gpu_.context(), 0, 0)));
    return handle;
  }

  // Splices the node into the capture, and returns its empty bodies.
  absl::StatusOr<std::vector<cuda::Graph*>> add_node(cuda::ConditionalType type,
                                                     cuda::ConditionalHandle handle,
                                                     unsigned body_count) const {
    WEFT_ASSIGN_OR_RETURN(const Position here, position());
    cuda::NodeParameters parameters{.handle = handle,
                                    .conditional_type = type,
                                    .body_count = body_count,
                                    .context = gpu_.context()};
    cuda::GraphNode* node = nullptr;
    WEFT_RETURN_IF_ERROR(check(driver_.graph_add_node(&node, here.graph, here.last_nodes, nullptr,
                                                      here.count, &parameters)));
    WEFT_RETURN_IF_ERROR(check(driver_.update_capture_dependencies(stream_, &node, nullptr, 1,
                                                                   cuda::kSetCaptureDependencies)));
    return std::vector(parameters.bodies, parameters.bodies + body_count);
  }

  absl::Status record_body(cuda::Graph* body,
                           absl::FunctionRef<absl::Status(const Recorder&)> fill) const {
    WEFT_ASSIGN_OR_RETURN(cuda::Stream* const stream, gpu_.capture_stream(depth_ + 1));
    WEFT_RETURN_IF_ERROR(
        check(driver_.begin_capture_to_graph(stream, body, nullptr, nullptr, 0, kMode)));
    absl::Status status = fill(Recorder(gpu_, addresses_, stream, depth_ + 1));
    status.Update(check(driver_.end_capture(stream, &body)));
    return status;
  }

  Gpu& gpu_;
  const cuda::Driver& driver_;
  const Addresses& addresses_;
  cuda::Stream* stream_;
  size_t depth_;
  mutable Overlap overlap_;
};

}  // namespace

absl::StatusOr<Graph> record_graph(Gpu& gpu, std::span<const Command> commands,
                                   const Addresses& addresses) {
  const cuda::Driver& driver = gpu.driver();
  WEFT_ASSIGN_OR_RETURN(cuda::Stream* const stream, gpu.capture_stream(0));
  const Recorder recorder(gpu, addresses, stream, 0);
  WEFT_RETURN_IF_ERROR(recorder.check(driver.begin_capture(stream, kMode)));
  absl::Status status = recorder.record(commands);
  status.Update(recorder.join_collectives());
  cuda::Graph* recording = nullptr;
  status.Update(recorder.check(driver.end_capture(stream, &recording)));
  Graph graph{.recording = {recording, driver.graph_destroy}};
  WEFT_RETURN_IF_ERROR(status);
  cuda::GraphExec* executable = nullptr;
  WEFT_RETURN_IF_ERROR(recorder.check(driver.graph_instantiate(&executable, recording, 0)));
  graph.executable = {executable, driver.graph_exec_destroy};
  return graph;
}

}  // namespace weft::gpu
