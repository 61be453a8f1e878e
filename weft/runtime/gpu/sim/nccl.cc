// NCCL. When a collective's turn comes on its stream, the host's ranks exchange the simulated
// memory, so the ranks may be threads or processes.

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstring>

#include "weft/runtime/base/status.h"
#include "weft/runtime/distributed/communicator.h"
#include "weft/runtime/distributed/mpi.h"
#include "weft/runtime/distributed/threads.h"
#include "weft/runtime/gpu/sim/memory.h"
#include "weft/runtime/gpu/sim/state.h"

namespace weft::gpu {

struct nccl::Group {
  cuda::Context* context;
  Communicator* ranks;
  std::string id;
  std::atomic<bool> is_aborted = false;
  std::atomic<int64_t> collectives_entered = 0;
};

namespace sim {
namespace {

using Kind = Collective::Kind;
using nccl::DataType;
using nccl::Group;

constexpr char kId[] = "from a simulated ncclGetUniqueId";

thread_local int open_batches = 0;

struct Groups {
  Mutex mutex;
  std::vector<const Group*> all;
};

Groups& groups() {
  static auto& instance = *new Groups;
  return instance;
}

nccl::Result reject(std::string why) {
  refuse(Result::invalid_value, std::move(why));
  return nccl::Result::invalid_usage;
}

nccl::Result translate(Result result) {
  return result == Result::success ? nccl::Result::success : nccl::Result::cuda_error;
}

nccl::Result get_unique_id(nccl::UniqueId* id) {
  static std::atomic<int> ids = 0;
  std::snprintf(id->bytes, sizeof id->bytes, "%s %d", kId, ids++);
  return nccl::Result::success;
}

nccl::Result join(Group** group, int size, nccl::UniqueId id, int rank) {
  Communicator* ranks = communicator_of_thread();
  if (ranks == nullptr) ranks = communicator_of_process(0).value_or(nullptr);
  if (std::memcmp(id.bytes, kId, sizeof kId - 1) != 0)
    return reject("the id is not one that it made");
  if (ranks == nullptr || ranks->size() != size || ranks->rank() != rank) {
    return reject("the rank is not this thread's");
  }
  return translate(in_context([&](cuda::Context& context) {
    std::array<char, HOST_NAME_MAX + 1> host = {};
    gethostname(host.data(), HOST_NAME_MAX);
    std::array<int64_t, 2> place = {int64_t(std::hash<std::string_view>()(host.data())),
                                    context.ordinal};
    const Array own = Array::borrow({i64, {2}}, place.data());
    std::vector<std::array<int64_t, 2>> places(size);
    if (!ranks
             ->run(Kind::all_gather, own, Array::borrow({i64, {2 * size}}, places.data()),
                   "the GPUs")
             .ok())
      return refuse(Result::invalid_value, "the ranks did not all come");
    if (std::ranges::sort(places); std::ranges::adjacent_find(places) != places.end())
      return refuse(Result::invalid_value, "two ranks have the same GPU");
    context.has_peers = true;
    *group = new Group{&context, ranks, id.bytes};
    const std::lock_guard lock(groups().mutex);
    groups().all.push_back(*group);
    return Result::success;
  }));
}

nccl::Result abort_group(Group* group) {
  group->is_aborted = true;
  return nccl::Result::success;
}

nccl::Result begin_batch() {
  ++open_batches;
  return nccl::Result::success;
}

nccl::Result end_batch() {
  if (open_batches == 0) return reject("no batch was begun");
  --open_batches;
  return nccl::Result::success;
}

// The host's ranks add f32.
template <typename T>
absl::Status add_narrow(Communicator& ranks, const Collective& collective, void* const* tensors,
                        int64_t count, int64_t result_count) {
  const auto* input = static_cast<const T*>(tensors[0]);
  std::vector<float> terms(input, input + count), sums(result_count);
  const ArrayType type{f32, {count}};
  void* const wide[] = {terms.data(), sums.data()};
  WEFT_RETURN_IF_ERROR(ranks.start({collective, {&type, 1}, wide, wide + 1, /*is_counted=*/false}));
  std::ranges::transform(sums, static_cast<T*>(tensors[1]), [](float sum) { return T(sum); });
  return absl::OkStatus();
}

// `count` is of the input.
nccl::Result exchange(Collective collective, const void* input, void* result, size_t count,
                      DataType data_type, Group* group, cuda::Stream* stream) {
  if (group->is_aborted) return reject("the group was aborted");
  const auto* known =
      std::ranges::find(nccl::kDataTypes, data_type, &std::pair<DType, DataType>::second);
  const ArrayType type{known->first, {static_cast<int64_t>(count)}};
  const int size = collective.devices = group->ranks->size();
  const auto from = reinterpret_cast<Address>(input), to = reinterpret_cast<Address>(result);
  const int64_t input_bytes = type.byte_size();
  const int64_t result_bytes = collective.kind == Kind::all_gather       ? input_bytes * size
                               : collective.kind == Kind::reduce_scatter ? input_bytes / size
                                                                         : input_bytes;
  if (from < to + result_bytes && to < from + input_bytes) {
    const int64_t place = group->ranks->rank() * std::min(input_bytes, result_bytes);
    if (input_bytes == result_bytes  ? from != to
        : input_bytes < result_bytes ? from != to + place
                                     : to != from + place) {
      return reject("the input and the result overlap, and not as NCCL allows");
    }
  }
  const auto run = [=] {
    // NCCL's kernels then return, and leave their results unwritten.
    if (group->is_aborted) return Result::success;
    const int ordinal = group->context->ordinal;
    void* const tensors[] = {locate(ordinal, from, input_bytes), locate(ordinal, to, result_bytes)};
    if (tensors[0] == nullptr || tensors[1] == nullptr) {
      return refuse(Result::illegal_address,
                    "a collective touches " + (tensors[0] == nullptr
                                                   ? describe_stray(ordinal, from, input_bytes)
                                                   : describe_stray(ordinal, to, result_bytes)));
    }
    ++group->context->counters.collectives;
    group->context->counters.collective_bytes += input_bytes;
    ++group->collectives_entered;
    const absl::Status status =
        type.dtype == f16
            ? add_narrow<Float16>(*group->ranks, collective, tensors, count, result_bytes / 2)
        : type.dtype == bf16
            ? add_narrow<BFloat16>(*group->ranks, collective, tensors, count, result_bytes / 2)
            : group->ranks->start(
                  {collective, {&type, 1}, tensors, tensors + 1, /*is_counted=*/false});
    return status.ok() ? Result::success
                       : refuse(Result::launch_failed, std::string(status.message()));
  };
  return translate(on_stream(stream, [&](cuda::Context& context) {
    if (group->context != &context) return refuse(Result::invalid_value, "the group is another's");
    if (is_capturing_a_body(*stream))
      return spoil_capture(*stream, "a collective in a conditional node");
    return submit(*stream, run, &Counters::launches);
  }));
}

Collective reducing(Kind kind, nccl::Reduction reduction) {
  using enum Collective::Reduction;
  return {kind, reduction == nccl::Reduction::sum   ? sum
                : reduction == nccl::Reduction::min ? min
                                                    : max};
}

nccl::Result all_reduce(const void* input, void* result, size_t count, DataType type,
                        nccl::Reduction reduction, Group* group, cuda::Stream* stream) {
  return exchange(reducing(Kind::all_reduce, reduction), input, result, count, type, group, stream);
}

nccl::Result reduce_scatter(const void* input, void* result, size_t result_count, DataType type,
                            nccl::Reduction reduction, Group* group, cuda::Stream* stream) {
  return exchange(reducing(Kind::reduce_scatter, reduction), input, result,
                  result_count * group->ranks->size(), type, group, stream);
}

nccl::Result all_gather(const void* input, void* result, size_t count, DataType type, Group* group,
                        cuda::Stream* stream) {
  return exchange({Kind::all_gather}, input, result, count, type, group, stream);
}

nccl::Result broadcast(const void* input, void* result, size_t count, DataType type, int root,
                       Group* group, cuda::Stream* stream) {
  return exchange({.kind = Kind::broadcast, .root = root}, input, result, count, type, group,
                  stream);
}

}  // namespace

Result require_no_waiting_peer(const cuda::Context& context, const char* doing) {
  const std::lock_guard lock(groups().mutex);
  for (const Group* own : groups().all) {
    if (own->context != &context || own->is_aborted) continue;
    for (const Group* peer : groups().all) {
      if (peer->id != own->id || peer->collectives_entered <= own->collectives_entered) continue;
      return refuse(Result::illegal_state,
                    std::string(doing) + " can deadlock with another rank's collective");
    }
  }
  return Result::success;
}

const nccl::Library& nccl() {
  static constexpr nccl::Library kTable = {
      .get_unique_id = get_unique_id,
      .join = join,
      .abort = abort_group,
      .begin_batch = begin_batch,
      .end_batch = end_batch,
      .all_reduce = all_reduce,
      .reduce_scatter = reduce_scatter,
      .all_gather = all_gather,
      .broadcast = broadcast,
      .get_error_string = [](nccl::Result) { return "the simulator refuses"; },
      .get_last_error = [](Group*) { return last_refusal().c_str(); }};
  return kTable;
}

}  // namespace sim
}  // namespace weft::gpu
