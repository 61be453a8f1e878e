// Capture, and graphs with conditional nodes. A graph is a chain: a node that does not follow the
// last one would race with it on a GPU, and is refused. A stream that forks from the capture adds a
// second chain, whose nodes run as late as they may, so that a missing join shows.

#include <algorithm>
#include <atomic>
#include <optional>

#include "weft/runtime/gpu/sim/state.h"

namespace weft::gpu {

struct cuda::GraphNode {
  sim::Work work;
  bool is_on_side = false;
  int64_t joins = 0;  // It waits for so many nodes of the side chain, and does nothing else.
  // Of a conditional node.
  ConditionalHandle handle = 0;
  ConditionalType type = {};
  std::vector<std::unique_ptr<Graph>> bodies;
  std::vector<Graph*> body_pointers;
};

struct cuda::Graph {
  GraphNode* last() const { return nodes.empty() ? nullptr : nodes.back().get(); }

  Context* context;
  bool is_body = false;
  bool is_being_captured = false;
  bool is_instantiated = false;
  std::vector<std::shared_ptr<GraphNode>> nodes;
  std::vector<ConditionalHandle> unused_handles;
  uint64_t capture_id = 0;
  int64_t side_nodes = 0, joined_nodes = 0;
};

struct cuda::GraphExec {
  Context* context;
  std::vector<std::shared_ptr<GraphNode>> nodes;
  std::vector<ConditionalHandle> handles;
};

namespace sim {
namespace {

using Nodes = std::vector<std::shared_ptr<cuda::GraphNode>>;
// A handle has no value at the start of a launch.
using Conditions = std::map<cuda::ConditionalHandle, std::optional<uint32_t>>;

thread_local Conditions* running_conditions = nullptr;

Result run(const Nodes& nodes);

Result run_conditional(const cuda::GraphNode& node) {
  const std::optional<uint32_t>& value = running_conditions->at(node.handle);
  if (!value) return refuse(Result::launch_failed, "no kernel set a conditional node's handle");
  if (node.type == cuda::ConditionalType::switch_case) {
    return *value < node.bodies.size() ? run(node.bodies[*value]->nodes) : Result::success;
  }
  Result result = Result::success;
  while (*value != 0 && result == Result::success) result = run(node.bodies[0]->nodes);
  return result;
}

Result run(const Nodes& nodes) {
  std::vector<const cuda::GraphNode*> side;
  int64_t joined = 0;
  Result result = Result::success;
  for (const auto& node : nodes) {
    if (node->is_on_side) {
      side.push_back(node.get());
    } else if (node->joins > 0) {
      while (joined < node->joins && result == Result::success) result = side[joined++]->work();
    } else {
      result = node->work ? node->work() : run_conditional(*node);
    }
    if (result != Result::success) break;
  }
  return result;
}

Result append(cuda::Graph& graph, const cuda::GraphNode* after, cuda::GraphNode node) {
  if (after != graph.last()) {
    return refuse(Result::invalid_value, "a node of a graph does not follow the one before it");
  }
  graph.nodes.push_back(std::make_shared<cuda::GraphNode>(std::move(node)));
  return Result::success;
}

// Checks a graph and its bodies, and lists their handles.
Result inspect(const cuda::Graph& graph, std::vector<cuda::ConditionalHandle>& handles) {
  if (graph.is_being_captured) return refuse(Result::illegal_state, "a capture has not ended");
  if (!graph.unused_handles.empty()) {
    return refuse(Result::invalid_value, "a conditional handle has no node");
  }
  if (graph.is_body && graph.nodes.empty()) {
    return refuse(Result::invalid_value, "the body of a conditional node is empty");
  }
  for (const auto& node : graph.nodes) {
    if (!node->bodies.empty()) handles.push_back(node->handle);
    for (const auto& body : node->bodies) {
      if (const Result result = inspect(*body, handles); result != Result::success) return result;
    }
  }
  return Result::success;
}

Result begin(cuda::Stream* stream, cuda::Graph* graph, cuda::GraphNode* after) {
  return on_stream(stream, [&](cuda::Context& context) {
    if (stream->capture != nullptr) {
      return refuse(Result::illegal_state, "the stream is capturing already");
    }
    stream->capture = graph != nullptr ? graph : new cuda::Graph{&context};
    static std::atomic<uint64_t> last_id = 0;
    stream->capture->capture_id = ++last_id;
    stream->capture->is_being_captured = true;
    stream->is_capture_spoiled = false;
    stream->last_captured = after;
    return Result::success;
  });
}

Result not_capturing() { return refuse(Result::illegal_state, "the stream is not capturing"); }
Result spoiled() {
  return refuse(Result::capture_invalidated, "an earlier call spoiled the capture");
}

cuda::Stream& origin_of(cuda::Stream& stream) {
  return stream.forked_from != nullptr ? *stream.forked_from : stream;
}

Result capture_node(cuda::Stream& origin, cuda::GraphNode node) {
  if (origin.is_capture_spoiled) return spoiled();
  origin.capture->side_nodes += node.is_on_side;
  const Result result = append(*origin.capture, origin.last_captured, std::move(node));
  if (result == Result::success) origin.last_captured = origin.capture->last();
  return result;
}

}  // namespace

Result capture(cuda::Stream& stream, Work work) {
  return capture_node(origin_of(stream), {std::move(work), stream.forked_from != nullptr});
}

bool is_capturing_a_body(const cuda::Stream& stream) {
  return stream.capture != nullptr && stream.capture->is_body;
}

CaptureMark mark_capture(cuda::Stream& stream) {
  return {&origin_of(stream), stream.capture->capture_id,
          stream.forked_from != nullptr ? stream.capture->side_nodes : 0};
}

Result follow_in_capture(cuda::Stream& stream, const CaptureMark& mark) {
  cuda::Graph* const graph = mark.stream != nullptr ? mark.stream->capture : nullptr;
  if (graph == nullptr || graph->capture_id != mark.capture ||
      (stream.capture != nullptr && stream.capture != graph)) {
    return refuse(Result::capture_isolation, "a wait crosses the edge of a capture");
  }
  if (&stream != mark.stream) {
    stream.capture = graph;
    stream.forked_from = mark.stream;
  } else if (mark.side_nodes > graph->joined_nodes) {
    graph->joined_nodes = mark.side_nodes;
    return capture_node(stream, {.joins = mark.side_nodes});
  }
  return Result::success;
}

Result spoil_capture(cuda::Stream& stream, const char* what) {
  origin_of(stream).is_capture_spoiled = true;
  return refuse(Result::capture_unsupported, absl::StrCat(what, " cannot be captured"));
}

bool store_conditional(cuda::ConditionalHandle handle, uint32_t value) {
  if (running_conditions == nullptr || !running_conditions->contains(handle)) return false;
  running_conditions->at(handle) = value;
  return true;
}

Result api::begin_capture(Stream* stream, CaptureMode) { return begin(stream, nullptr, nullptr); }

Result api::begin_capture_to_graph(Stream* stream, Graph* graph, GraphNode* const* dependencies,
                                   const GraphEdge*, size_t count, CaptureMode) {
  return begin(stream, graph, count > 0 ? dependencies[count - 1] : nullptr);
}

// It works after a fault too, so that the stream is not left capturing.
Result api::end_capture(Stream* stream, Graph** graph) {
  const std::lock_guard lock(stream->context->mutex);
  if (stream->capture == nullptr || stream->forked_from != nullptr) return not_capturing();
  for (Stream* other : stream->context->streams) {
    if (other->forked_from != stream) continue;
    other->capture = nullptr;
    other->forked_from = nullptr;
  }
  *graph = std::exchange(stream->capture, nullptr);
  (*graph)->is_being_captured = false;
  const bool is_joined = (*graph)->joined_nodes == (*graph)->side_nodes;
  if (!stream->is_capture_spoiled && is_joined) return Result::success;
  if (Graph* lost = std::exchange(*graph, nullptr); !lost->is_body) delete lost;
  return is_joined ? spoiled() : refuse(Result::capture_unjoined, "a fork was not joined");
}

Result api::get_capture_info(Stream* stream, CaptureStatus* status, uint64_t*, Graph** graph,
                             GraphNode* const** dependencies, const GraphEdge** edges,
                             size_t* count) {
  return on_stream(stream, [&](Context&) {
    *status = stream->capture == nullptr   ? CaptureStatus::none
              : stream->is_capture_spoiled ? CaptureStatus::invalidated
                                           : CaptureStatus::active;
    *graph = stream->capture;
    *dependencies = &stream->last_captured;
    *edges = nullptr;
    *count = stream->last_captured != nullptr;
    return Result::success;
  });
}

Result api::update_capture_dependencies(Stream* stream, GraphNode** dependencies, const GraphEdge*,
                                        size_t count, unsigned) {
  return on_stream(stream, [&](Context&) {
    if (stream->capture == nullptr) return not_capturing();
    stream->last_captured = count > 0 ? dependencies[count - 1] : nullptr;
    return Result::success;
  });
}

Result api::conditional_handle_create(ConditionalHandle* handle, Graph* graph, Context* context,
                                      unsigned, unsigned flags) {
  static std::atomic<ConditionalHandle> last_handle = 0;
  if (!context->limits.has_conditional_nodes || flags != 0) {
    return refuse(Result::not_supported, "the device has no such conditional nodes");
  }
  if (context != graph->context) return refuse(Result::invalid_value, "the context is another");
  *handle = graph->unused_handles.emplace_back(++last_handle);
  return Result::success;
}

Result api::graph_add_node(GraphNode** added, Graph* graph, GraphNode* const* dependencies,
                           const GraphEdge*, size_t count, NodeParameters* parameters) {
  const bool is_loop = parameters->conditional_type == ConditionalType::while_loop;
  if (parameters->type != NodeType::conditional || parameters->context != graph->context ||
      parameters->body_count == 0 || (is_loop && parameters->body_count != 1)) {
    return refuse(Result::invalid_value, "a conditional node has the wrong context or size");
  }
  if (std::erase(graph->unused_handles, parameters->handle) == 0) {
    return refuse(Result::invalid_value, "the handle is another graph's, or another node's");
  }
  GraphNode node{.handle = parameters->handle, .type = parameters->conditional_type};
  for (unsigned i = 0; i < parameters->body_count; ++i) {
    node.bodies.push_back(std::make_unique<Graph>(graph->context, /*is_body=*/true));
    node.body_pointers.push_back(node.bodies.back().get());
  }
  const Result result =
      append(*graph, count > 0 ? dependencies[count - 1] : nullptr, std::move(node));
  if (result != Result::success) return result;
  *added = graph->last();
  parameters->bodies = (*added)->body_pointers.data();
  return Result::success;
}

Result api::graph_instantiate(GraphExec** exec, Graph* graph, unsigned long long) {
  return in_context([&](Context& context) {
    if (graph->is_body) return refuse(Result::not_supported, "a body is no graph by itself");
    if (const Result result = require_no_waiting_peer(context, "instantiating a graph");
        result != Result::success)
      return result;
    std::vector<ConditionalHandle> handles;
    if (const Result result = inspect(*graph, handles); result != Result::success) return result;
    if (std::exchange(graph->is_instantiated, true) && !handles.empty()) {
      return refuse(Result::not_supported, "a graph with conditional nodes has one instance");
    }
    *exec = new GraphExec{graph->context, graph->nodes, std::move(handles)};
    ++context.counters.graphs_built;
    return Result::success;
  });
}

Result api::graph_launch(GraphExec* exec, Stream* stream) {
  return on_stream(stream, [&](Context& context) {
    if (stream->capture != nullptr) return spoil_capture(*stream, "a graph's launch");
    if (exec->context != &context) return refuse(Result::invalid_value, "the graph is another's");
    const auto launch = [graph = *exec] {
      Conditions conditions;
      for (const ConditionalHandle handle : graph.handles) conditions[handle];
      running_conditions = &conditions;
      const Result result = run(graph.nodes);
      running_conditions = nullptr;
      return result;
    };
    return submit(*stream, launch, &Counters::graph_launches);
  });
}

Result api::graph_exec_destroy(GraphExec* exec) {
  delete exec;
  return Result::success;
}

Result api::graph_destroy(Graph* graph) {
  if (graph->is_body) return refuse(Result::invalid_value, "a body belongs to its node");
  delete graph;
  return Result::success;
}

}  // namespace sim
}  // namespace weft::gpu
