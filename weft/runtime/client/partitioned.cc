#include "weft/runtime/client/partitioned.h"

#include <algorithm>

#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/interrupt.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/client/shards.h"
#include "weft/runtime/profiler/profiler.h"

namespace weft {
namespace {

using Split = Partition::Split;

class PartitionedExecutable final : public Executable {
 public:
  PartitionedExecutable(Signature whole, std::vector<std::shared_ptr<LocalExecutable>> each,
                        Partition partition, Options options, Communicators& communicators)
      : Executable(std::move(whole), each[0]->stats()),
        each_(std::move(each)),
        partition_(std::move(partition)),
        options_(std::move(options)),
        communicators_(communicators) {}

  const Executable& first() const { return *each_[0]; }
  const Partition& partition() const { return partition_; }

  absl::StatusOr<std::vector<Array>> call(std::span<Array> arguments) const override {
    const profiler::Span dispatch(Activity::dispatch);
    WEFT_RETURN_IF_ERROR(signature().validate(arguments));
    WEFT_ASSIGN_OR_RETURN(Communicator * ranks, communicators_.current(options_));
    const bool is_rank = ranks->size() == partition_.devices;
    std::vector<DeviceCall> calls(is_rank ? 1 : partition_.devices);
    absl::Status status;
    for (size_t i = 0; i < calls.size() && status.ok(); ++i) {
      status = prepare(calls[i], is_rank ? ranks->rank() : i, is_rank, arguments);
    }
    if (status.ok()) status = launch(calls);
    absl::StatusOr<std::vector<Array>> results = !status.ok() ? status
                                                 : is_rank    ? gather(calls[0], *ranks)
                                                              : spread(calls);
    status = is_rank ? ranks->finish(results.status()) : results.status();
    if (!status.ok()) {
      for (DeviceCall& call : calls) call.give_back();
      return status;
    }
    has_run_ = true;
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (signature().arguments[i].overwritten) arguments[i] = {};
    }
    return results;
  }

 private:
  struct DeviceCall {
    void give_back() {
      for (const auto& [index, owner] : taken) *owner = std::move(arguments[index]);
    }

    const LocalExecutable* executable = nullptr;
    std::vector<Array> arguments, results;
    std::vector<std::pair<size_t, Array*>> taken;  // The arguments that are overwritten in place.
  };

  absl::Status prepare(DeviceCall& call, int device, bool is_rank, std::span<Array> wholes) const {
    call.executable = each_[device % each_.size()].get();
    for (size_t i = 0; i < wholes.size(); ++i) {
      const Split split = partition_.arguments[i];
      const auto& [type, overwritten] = call.executable->signature().arguments[i];
      Shards* const shards = Shards::of(wholes[i], split, partition_.devices);
      Array* const own = shards != nullptr          ? &shards->arrays[device]
                         : is_rank && split.dim < 0 ? &wholes[i]
                                                    : nullptr;
      // A first call may find no memory for its temporaries on one device, when others have begun.
      if (own != nullptr && overwritten && wholes[i].is_sole_owner() && has_run_) {
        call.arguments.push_back(std::move(*own));
        call.taken.emplace_back(i, own);
      } else if (own != nullptr) {
        call.arguments.push_back(*own);
      } else {
        WEFT_ASSIGN_OR_RETURN(call.arguments.emplace_back(),
                              shard_of(wholes[i], split, type, device));
      }
    }
    WEFT_ASSIGN_OR_RETURN(call.results, call.executable->prepare(call.arguments));
    return absl::OkStatus();
  }

  absl::Status launch(std::vector<DeviceCall>& calls) const {
    const auto launch_one = [&flag = InterruptScope::flag()](DeviceCall& call) -> absl::Status {
      const InterruptScope as_the_caller(flag);
      WEFT_RETURN_IF_ERROR(call.executable->launch(call.arguments, call.results));
      Device* const device = call.executable->device();
      return device != nullptr ? device->wait() : absl::OkStatus();
    };
    // Two calls that each held some of the GPUs would wait for each other.
    static Mutex gpus;
    const auto lock = first().device() ? std::unique_lock(gpus) : std::unique_lock<Mutex>();
    const absl::Status status =
        calls.size() == 1 ? launch_one(calls[0])
                          : communicators_.run_on_threads(calls.size(), [&](Communicator& own) {
                              return launch_one(calls[own.rank()]);
                            });
    // Callers take a lack of memory to mean that nothing has been written.
    const bool may_have_written = calls.size() > 1 && !calls[0].taken.empty();
    return may_have_written && absl::IsResourceExhausted(status)
               ? absl::AbortedError(status.message())
               : status;
  }

  std::vector<Array> spread(std::vector<DeviceCall>& calls) const {
    std::vector<Array> results;
    for (size_t i = 0; i < signature().results.size(); ++i) {
      std::vector<Array> arrays;
      for (DeviceCall& call : calls) arrays.push_back(std::move(call.results[i]));
      results.push_back(whole_result(i, std::move(arrays)));
    }
    return results;
  }

  // Reading a result cannot wait for the other processes, so their shards come now.
  absl::StatusOr<std::vector<Array>> gather(DeviceCall& call, Communicator& ranks) const {
    std::vector<Array> results = std::move(call.results);
    for (size_t i = 0; i < results.size(); ++i) {
      if (partition_.results[i].dim < 0) continue;
      const absl::Status status = gather(results[i], i, ranks);
      if (!status.ok()) return absl::AbortedError(status.message());  // The arguments are gone.
    }
    return results;
  }

  absl::Status gather(Array& result, size_t index, Communicator& ranks) const {
    WEFT_RETURN_IF_ERROR(result.fetch());
    const int64_t bytes = result.type().byte_size();
    WEFT_ASSIGN_OR_RETURN(const Array all, Array::allocate({u8, {ranks.size(), bytes}}));
    WEFT_RETURN_IF_ERROR(ranks.run(Collective::Kind::all_gather, result, all, "results"));
    std::vector<Array> arrays(ranks.size());
    for (int device = 0; device < ranks.size(); ++device) {
      WEFT_ASSIGN_OR_RETURN(arrays[device],
                            Array::copy_of(result.type(), all.data() + device * bytes));
    }
    result = whole_result(index, std::move(arrays));
    return absl::OkStatus();
  }

  Array whole_result(size_t index, std::vector<Array> arrays) const {
    return Array::on_device(signature().results[index].type,
                            std::make_shared<Shards>(partition_.results[index], std::move(arrays)));
  }

  const std::vector<std::shared_ptr<LocalExecutable>> each_;  // One alone, in a rank of mpirun.
  const Partition partition_;
  const Options options_;
  Communicators& communicators_;
  mutable std::atomic<bool> has_run_ = false;
};

}  // namespace

const Executable& one_share_of(const Executable& executable) {
  const auto* partitioned = dynamic_cast<const PartitionedExecutable*>(&executable);
  return partitioned != nullptr ? partitioned->first() : executable;
}

Partition partition_of(const Executable& executable) {
  const auto* partitioned = dynamic_cast<const PartitionedExecutable*>(&executable);
  return partitioned != nullptr ? partitioned->partition() : Partition();
}

absl::StatusOr<Signature> whole_signature(Signature shares, const Partition& partition) {
  if (partition.devices == 0) return shares;
  for (Signature::Result& result : shares.results) result.argument.reset();
  const auto widen = [&](auto& tensors, const std::vector<Split>& splits) {
    if (tensors.size() != splits.size() || partition.devices < 0) return false;
    for (size_t i = 0; i < splits.size(); ++i) {
      Shape& shape = tensors[i].type.shape;
      const auto [dim, size] = splits[i];
      if (dim < 0) continue;
      if (dim >= std::ssize(shape) || size < 1 || shape[dim] != (size - 1) / partition.devices + 1)
        return false;
      shape[dim] = size;
      if (!validate_shape(shape).ok()) return false;
    }
    return true;
  };
  if (widen(shares.arguments, partition.arguments) && widen(shares.results, partition.results))
    return shares;
  return invalid("the program's partition does not suit its arguments and results");
}

absl::StatusOr<std::shared_ptr<Executable>> load_partitioned(const Partition& partition,
                                                             const Options& options,
                                                             Communicators& communicators,
                                                             const DeviceLoader& load) {
  WEFT_ASSIGN_OR_RETURN(const Communicator* ranks, communicators.current(options));
  const bool on_threads = ranks->size() != partition.devices;
  if (on_threads && options.devices < partition.devices) {
    return invalid("the program is spread over ", partition.devices, " devices, and has ",
                   std::max(options.devices, ranks->size()),
                   ": run it with --devices=", partition.devices, ", or under mpirun -n ",
                   partition.devices);
  }
  Options own = options;
  if (own.threads == 0)
    own.threads = std::max(available_cores() / (on_threads ? partition.devices : 1), 1);
  std::vector<std::shared_ptr<LocalExecutable>> each(on_threads ? partition.devices : 1);
  const auto load_one = [&](int index) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(each[index], load(own));
    return absl::OkStatus();
  };
  WEFT_RETURN_IF_ERROR(each.size() == 1
                           ? load_one(0)
                           : communicators.run_on_threads(each.size(), [&](Communicator& rank) {
                               return load_one(rank.rank());
                             }));
  WEFT_ASSIGN_OR_RETURN(Signature whole, whole_signature(each[0]->signature(), partition));
  return std::make_shared<PartitionedExecutable>(std::move(whole), std::move(each), partition,
                                                 options, communicators);
}

}  // namespace weft
