// Contexts, streams and events.

#include <array>
#include <chrono>
#include <cstdio>
#include <optional>

#include "weft/runtime/base/float_mode.h"
#include "weft/runtime/gpu/libraries.h"
#include "weft/runtime/gpu/sim/state.h"

namespace weft::gpu {

struct cuda::Event {
  using Time = std::chrono::steady_clock::time_point;

  bool has_happened() const { return stream == nullptr || stream->finished >= position; }

  bool is_timed;
  Stream* stream = nullptr;  // Where it was last recorded,
  uint64_t position = 0;     // and after how much work.
  std::shared_ptr<Time> time;
  sim::CaptureMark mark;  // Or else where in a capture.
};

namespace sim {
namespace {

// A real stream also makes the host stall when it is about this far ahead.
constexpr size_t kMaxQueuedWork = 1024;

thread_local std::string refusal;
// Plain data, since arrays and executables may be destroyed after this thread's variables.
thread_local std::array<cuda::Context*, 64> context_stack;
thread_local size_t context_depth = 0;

cuda::Context& context_of(int ordinal) {
  static auto* contexts = [] {
    auto* all = new cuda::Context[kDeviceCount];
    for (int i = 0; i < kDeviceCount; ++i) all[i].ordinal = i;
    return all;
  }();
  return contexts[ordinal];
}

Result check_ordinal(int ordinal) {
  if (ordinal >= 0 && ordinal < kDeviceCount) return Result::success;
  return refuse(Result::invalid_device, "there is no such device");
}

Result run_until(cuda::Stream& stream, uint64_t position) {
  const ScopedFloatMode float_mode;
  cuda::Context& context = *stream.context;
  for (; stream.finished < position; ++stream.finished, stream.queue.pop_front()) {
    if (context.fault != Result::success) continue;
    context.fault = stream.queue.front()();
    if (context.fault != Result::success) context.fault_text = refusal;
  }
  return context.fault;
}

void run_all(cuda::Context& context) {
  for (cuda::Stream* stream : context.streams) {
    run_until(*stream, stream->finished + stream->queue.size());
  }
}

}  // namespace

Result refuse(Result result, std::string why) {
  refusal = std::move(why);
  return result;
}

const std::string& last_refusal() { return refusal; }

Result in_context(absl::FunctionRef<Result(cuda::Context&)> body) {
  if (context_depth == 0) return refuse(Result::invalid_context, "this thread has no context");
  cuda::Context& context = *context_stack[context_depth - 1];
  const std::lock_guard lock(context.mutex);
  return context.fault == Result::success ? body(context)
                                          : refuse(context.fault, context.fault_text);
}

Result on_stream(cuda::Stream* stream, absl::FunctionRef<Result(cuda::Context&)> body) {
  return in_context([&](cuda::Context& context) {
    if (stream != nullptr && stream->context == &context) return body(context);
    return refuse(Result::invalid_handle, "the stream is not one of the current context's");
  });
}

Result submit(cuda::Stream& stream, Work work, int64_t Counters::* counter) {
  if (stream.capture != nullptr) return capture(stream, std::move(work));
  if (counter != nullptr) ++(stream.context->counters.*counter);
  stream.queue.push_back(std::move(work));
  if (stream.queue.size() <= kMaxQueuedWork) return Result::success;
  return run_until(stream, stream.finished + 1);
}

Result api::get_error_string(Result, const char** text) {
  *text = refusal.c_str();
  return Result::success;
}

Result api::init(unsigned) { return Result::success; }

Result api::driver_get_version(int* version) {
  *version = kLeastDriverVersion;
  return Result::success;
}

Result api::device_get_count(int* count) {
  *count = kDeviceCount;
  return Result::success;
}

Result api::device_get(int* device, int ordinal) {
  *device = ordinal;
  return check_ordinal(ordinal);
}

Result api::device_get_name(char* name, int capacity, int device) {
  std::snprintf(name, capacity, "simulated GPU");
  return check_ordinal(device);
}

Result api::device_get_attribute(int* value, DeviceAttribute attribute, int device) {
  *value = attribute == DeviceAttribute::capability_major    ? 8
           : attribute == DeviceAttribute::most_shared_bytes ? kPortableSharedBytes
                                                             : 0;
  return check_ordinal(device);
}

Result api::primary_context_retain(Context** context, int device) {
  const Result result = check_ordinal(device);
  if (result == Result::success) *context = &context_of(device);
  return result;
}

Result api::context_push(Context* context) {
  context_stack.at(context_depth++) = context;
  return Result::success;
}

Result api::context_pop(Context** context) {
  if (context_depth == 0) return refuse(Result::invalid_context, "this thread has no context");
  *context = context_stack[--context_depth];
  if (context_depth > 0) return Result::success;
  const std::lock_guard lock((*context)->mutex);
  if ((*context)->has_peers) run_all(**context);
  return Result::success;
}

Result api::stream_create(Stream** stream, unsigned) {
  return in_context([&](Context& context) {
    *stream = context.streams.emplace_back(new Stream{&context});
    return Result::success;
  });
}

Result api::stream_synchronize(Stream* stream) {
  return on_stream(stream, [&](Context& context) {
    if (stream->capture != nullptr) return spoil_capture(*stream, "a wait");
    ++context.counters.waits;
    ++context.counters.idle_waits;
    return run_until(*stream, stream->finished + stream->queue.size());
  });
}

Result api::event_create(Event** event, unsigned flags) {
  return in_context([&](Context&) {
    *event = new Event{.is_timed = !(flags & kEventDisableTiming)};
    return Result::success;
  });
}

Result api::event_destroy(Event* event) {
  delete event;
  return Result::success;
}

Result api::event_record(Event* event, Stream* stream) {
  return on_stream(stream, [&](Context&) {
    if (stream->capture != nullptr) {
      // CUDA makes such an event a mere edge, which the host can neither time nor wait for.
      if (event->is_timed) return spoil_capture(*stream, "a timed event");
      *event = {.is_timed = false, .mark = mark_capture(*stream)};
      return Result::success;
    }
    event->mark = {};
    event->stream = stream;
    event->position = stream->finished + stream->queue.size() + 1;
    event->time = std::make_shared<Event::Time>();
    const auto stamp = [time = event->time] {
      *time = Event::Time::clock::now();
      return Result::success;
    };
    return submit(*stream, stamp, nullptr);
  });
}

Result api::stream_wait_event(Stream* stream, Event* event, unsigned) {
  return on_stream(stream, [&](Context&) {
    if (event->mark.stream != nullptr || stream->capture != nullptr) {
      return follow_in_capture(*stream, event->mark);
    }
    if (event->stream == nullptr) return Result::success;
    const auto wait = [other = event->stream, position = event->position] {
      return run_until(*other, position);
    };
    return submit(*stream, wait, nullptr);
  });
}

Result api::event_query(Event* event) {
  return in_context([&](Context&) {
    return event->has_happened() ? Result::success
                                 : refuse(Result::not_ready, "it is still queued");
  });
}

Result api::event_synchronize(Event* event) {
  if (event->stream == nullptr) return Result::success;
  return on_stream(event->stream, [&](Context& context) {
    ++context.counters.waits;
    const Result result = run_until(*event->stream, event->position);
    context.counters.idle_waits += event->stream->queue.empty();
    return result;
  });
}

Result api::event_elapsed_time(float* milliseconds, Event* start, Event* end) {
  return in_context([&](Context&) {
    for (const Event* event : {start, end}) {
      if (!event->is_timed || event->stream == nullptr) {
        return refuse(Result::invalid_handle, "an event is untimed, or was never recorded");
      }
      if (!event->has_happened()) return refuse(Result::not_ready, "an event is still queued");
    }
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
    return Result::success;
  });
}

const cuda::Driver& driver() {
#define WEFT_ENTRY(member, ...) api::member,
  static constexpr cuda::Driver kTable = {WEFT_DRIVER_CALLS(WEFT_ENTRY)};
#undef WEFT_ENTRY
  return kTable;
}

Counters Counters::operator-(const Counters& earlier) const {
  Counters since = *this;
  for (int64_t Counters::* field :
       {&Counters::launches, &Counters::graph_launches, &Counters::graphs_built, &Counters::uploads,
        &Counters::uploaded_bytes, &Counters::downloads, &Counters::device_copies, &Counters::waits,
        &Counters::allocations, &Counters::collectives, &Counters::kernels_run,
        &Counters::idle_waits, &Counters::collective_bytes, &Counters::misaligned_matmuls}) {
    since.*field -= earlier.*field;
  }
  return since;
}

Counters counters(int ordinal) {
  const std::lock_guard lock(context_of(ordinal).mutex);
  return context_of(ordinal).counters;
}

void set_limits(const Limits& limits, int ordinal) {
  const std::lock_guard lock(context_of(ordinal).mutex);
  context_of(ordinal).limits = limits;
}

void forget_fault(int ordinal) {
  cuda::Context& context = context_of(ordinal);
  const std::lock_guard lock(context.mutex);
  run_all(context);
  context.fault = Result::success;
}

}  // namespace sim
}  // namespace weft::gpu

const weft::gpu::Libraries weft_gpu_simulator{
    .driver =
        [] { return absl::StatusOr<const weft::gpu::cuda::Driver*>(&weft::gpu::sim::driver()); },
    .blas = [] { return absl::StatusOr<const weft::gpu::cuda::Blas*>(&weft::gpu::sim::blas()); },
    .nccl =
        [] { return absl::StatusOr<const weft::gpu::nccl::Library*>(&weft::gpu::sim::nccl()); }};
