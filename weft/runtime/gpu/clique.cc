#include "weft/runtime/gpu/clique.h"

#include <algorithm>

#include "weft/runtime/base/status.h"

namespace weft::gpu {
namespace {

using Kind = Collective::Kind;

constexpr std::string_view kDoing = "starting a collective";

void* pointer(cuda::Address address) { return reinterpret_cast<void*>(address); }

}  // namespace

absl::StatusOr<Clique*> Clique::of(Gpu& gpu, Communicator& ranks) {
  std::shared_ptr<Clique>& clique = gpu.clique_with(ranks);
  if (clique == nullptr) {
    std::unique_ptr<Clique> made(new Clique(gpu, ranks));
    if (ranks.size() > 1) WEFT_RETURN_IF_ERROR(ranks.finish(made->connect()));
    clique = std::move(made);
  }
  return clique.get();
}

absl::Status Clique::connect() {
  WEFT_ASSIGN_OR_RETURN(nccl_, gpu_.libraries().nccl());
  WEFT_ASSIGN_OR_RETURN(side_stream_, gpu_.create_stream());
  nccl::UniqueId id = {};
  if (rank() == 0) WEFT_RETURN_IF_ERROR(nccl_->check(nccl_->get_unique_id(&id), "starting"));
  // NCCL would wait for ever for a rank that never comes. This has a time limit.
  const Array bytes = Array::borrow({u8, {sizeof id}}, &id);
  WEFT_RETURN_IF_ERROR(ranks_.run(Kind::broadcast, bytes, bytes, "NCCL's id"));
  WEFT_RETURN_IF_ERROR(
      nccl_->check(nccl_->join(&group_, ranks_.size(), id, rank()), "connecting the GPUs"));
  WEFT_ASSIGN_OR_RETURN(watchdog_, Watchdog::create(gpu_, [this] { nccl_->abort(group_); }));
  return absl::OkStatus();
}

absl::StatusOr<bool> Clique::begin_call(const Collective& first, int64_t& graphs_since,
                                        int timeout_seconds) {
  if (first.kind != Kind::device_index && first.devices != ranks_.size()) {
    return invalid("the program has ", std::string(first.name()), " over ", first.devices,
                   " ranks, and runs on ", ranks_.size(), ": start it with mpirun -n ",
                   first.devices);
  }
  if (watchdog_ == nullptr) return true;
  WEFT_RETURN_IF_ERROR(gpu_.failure());
  if (++calls_; graphs_since == 0) graphs_since = calls_;
  std::vector<int64_t> all(ranks_.size());
  const Collective greeting{
      .kind = Kind::all_gather, .devices = ranks_.size(), .fingerprint = first.fingerprint};
  const ArrayType type{i64};
  void* const tensors[] = {&graphs_since, all.data()};
  WEFT_RETURN_IF_ERROR(
      ranks_.start({greeting, {&type, 1}, tensors, tensors + 1, /*is_counted=*/false}));
  watchdog_->begin_call(timeout_seconds);
  if (std::ranges::count(all, graphs_since) == ranks_.size()) return true;
  graphs_since = calls_;
  return false;
}

absl::Status Clique::meet() {
  if (is_alone()) return absl::OkStatus();
  int32_t word = 0;
  const ArrayType type{i32};
  void* const tensors[] = {&word, &word};
  return ranks_.start({{.kind = Kind::all_reduce, .devices = ranks_.size()},
                       {&type, 1},
                       tensors,
                       tensors + 1,
                       /*is_counted=*/false});
}

absl::Status Clique::end_call(absl::Status outcome) {
  if (watchdog_ == nullptr) return outcome;
  watchdog_->end_call();
  if (!outcome.ok()) Watchdog::fail_all(outcome);
  return ranks_.finish(std::move(outcome));
}

absl::Status Clique::enqueue(const Step::Communicate& step, std::span<const cuda::Address> slots,
                             cuda::Stream* stream) const {
  const cuda::Driver& driver = gpu_.driver();
  if (step.collective.kind == Kind::device_index) {
    return driver.check(driver.fill_words(slots[0], rank(), 1, stream), kDoing);
  }
  const size_t count = step.types.size();
  if (group_ == nullptr) {
    for (size_t i = 0; i < count; ++i) {
      const int64_t bytes = step.types[i].byte_size();
      if (bytes == 0 || slots[i] == slots[count + i]) continue;
      WEFT_RETURN_IF_ERROR(
          driver.check(driver.copy_on_device(slots[count + i], slots[i], bytes, stream), kDoing));
    }
    return absl::OkStatus();
  }
  WEFT_RETURN_IF_ERROR(gpu_.failure());  // NCCL frees a group that it has aborted.
  absl::Status status = nccl_->check(nccl_->begin_batch(), kDoing);
  for (size_t i = 0; i < count && status.ok(); ++i) {
    if (step.types[i].byte_size() == 0) continue;
    status = nccl_->check(enqueue(step.collective, step.types[i], pointer(slots[i]),
                                  pointer(slots[count + i]), stream),
                          kDoing);
  }
  status.Update(nccl_->check(nccl_->end_batch(), kDoing));
  return status;
}

nccl::Result Clique::enqueue(const Collective& collective, const ArrayType& type, const void* input,
                             void* result, cuda::Stream* stream) const {
  constexpr nccl::DataType kBytes = nccl::DataType::u8;
  if (collective.kind == Kind::all_gather) {
    return nccl_->all_gather(input, result, type.byte_size(), kBytes, group_, stream);
  }
  if (collective.kind == Kind::broadcast) {
    return nccl_->broadcast(input, result, type.byte_size(), kBytes, collective.root, group_,
                            stream);
  }
  const bool scatters = collective.kind == Kind::reduce_scatter;
  return (scatters ? nccl_->reduce_scatter : nccl_->all_reduce)(
      input, result, type.element_count() / (scatters ? ranks_.size() : 1),
      nccl::data_type(type.dtype), nccl::reduction(collective.reduction), group_, stream);
}

absl::Status Overlap::enqueue(const Step::Communicate& step, std::span<const cuda::Address> slots) {
  if (!step.collective.overlaps || clique_->group_ == nullptr) {
    if (step.collective.kind != Kind::device_index) WEFT_RETURN_IF_ERROR(await());
    return clique_->enqueue(step, slots, stream_);
  }
  WEFT_ASSIGN_OR_RETURN(const cuda::Owned<cuda::Event> inputs_ready, mark(stream_));
  WEFT_RETURN_IF_ERROR(follow(inputs_ready, clique_->side_stream_));
  WEFT_RETURN_IF_ERROR(clique_->enqueue(step, slots, clique_->side_stream_));
  WEFT_ASSIGN_OR_RETURN(cuda::Owned<cuda::Event> finished, mark(clique_->side_stream_));
  in_flight_.push_back(std::move(finished));
  return absl::OkStatus();
}

absl::Status Overlap::await(size_t in_flight) {
  if (in_flight_.size() <= in_flight) return absl::OkStatus();
  const auto end = in_flight_.end() - in_flight;
  WEFT_RETURN_IF_ERROR(follow(end[-1], stream_));
  in_flight_.erase(in_flight_.begin(), end);
  return absl::OkStatus();
}

absl::StatusOr<cuda::Owned<cuda::Event>> Overlap::mark(cuda::Stream* stream) const {
  const cuda::Driver& driver = clique_->gpu_.driver();
  WEFT_ASSIGN_OR_RETURN(auto event, clique_->gpu_.create_event(cuda::kEventDisableTiming));
  WEFT_RETURN_IF_ERROR(driver.check(driver.event_record(event.get(), stream), kDoing));
  return event;
}

absl::Status Overlap::follow(const cuda::Owned<cuda::Event>& event, cuda::Stream* stream) const {
  const cuda::Driver& driver = clique_->gpu_.driver();
  return driver.check(driver.stream_wait_event(stream, event.get(), 0), kDoing);
}

}  // namespace weft::gpu
