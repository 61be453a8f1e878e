#include "weft/runtime/distributed/partitioned.h"

#include <algorithm>

#include "weft/runtime/cpu_executable.h"
#include "weft/runtime/distributed/communicator.h"
#include "weft/runtime/distributed/threads.h"
#include "weft/runtime/fork.h"
#include "weft/runtime/status.h"
#include "weft/runtime/thread_pool.h"

namespace weft {
namespace {

using Split = Partition::Split;

// One device's share of a tensor that is not empty, as runs of bytes.
class Share {
 public:
  Share(const ArrayType& type, Split split, int device) : run_(type.byte_size()), stride_(run_) {
    if (split.dim < 0) {
      repeated_ = device > 0 ? run_ : 0;
      return;
    }
    for (int dim = 0; dim < split.dim; ++dim) runs_ *= type.shape[dim];
    run_ /= runs_;
    const int64_t slices = type.shape[split.dim];
    stride_ = run_ / slices * split.size;
    offset_ = std::min(device * run_, stride_ - run_);
    repeated_ = std::min(device * run_ - offset_, run_);
  }

  // Where it lies in the whole tensor, if that is in one piece.
  std::byte* within(const Array& whole) const {
    return runs_ == 1 ? whole.data() + offset_ : nullptr;
  }
  bool has_repeats() const { return repeated_ > 0; }
  bool is_only_repeated() const { return repeated_ == run_; }

  void take(const Array& whole, std::byte* share) const {
    for (int64_t i = 0; i < runs_; ++i) {
      std::copy_n(whole.data() + i * stride_ + offset_, run_, share + i * run_);
    }
  }

  // Leaves out what an earlier device writes.
  void put(const std::byte* share, const Array& whole) const {
    for (int64_t i = 0; i < runs_; ++i) {
      std::copy_n(share + i * run_ + repeated_, run_ - repeated_,
                  whole.data() + i * stride_ + offset_ + repeated_);
    }
  }

 private:
  int64_t runs_ = 1, run_, stride_, offset_ = 0, repeated_ = 0;
};

Split unless_empty(Split split, const ArrayType& type) {
  return type.element_count() > 0 ? split : Split();
}

// Null unless it can work on the whole tensors where they lie.
const HostCallable* as_host_callable(const Executable& executable) {
  const Signature& signature = executable.signature();
  const auto takes_an_argument = [](const Signature::Result& result) {
    return bool(result.argument);
  };
  if (std::ranges::any_of(signature.arguments, &Signature::Argument::overwritten) ||
      std::ranges::any_of(signature.results, takes_an_argument)) {
    return nullptr;
  }
  return dynamic_cast<const HostCallable*>(&executable);
}

class PartitionedExecutable final : public Executable {
 public:
  PartitionedExecutable(Signature whole, std::vector<std::shared_ptr<Executable>> each,
                        Partition partition, Options options)
      : Executable(std::move(whole), each[0]->stats()),
        each_(std::move(each)),
        host_(as_host_callable(*each_[0])),
        partition_(std::move(partition)),
        options_(std::move(options)) {}

  const Executable& first() const { return *each_[0]; }

 private:
  absl::Status run(std::span<const Array> arguments,
                   std::span<const Array> results) const override {
    WEFT_ASSIGN_OR_RETURN(Communicator * ranks, Communicator::current(options_));
    if (ranks->size() == partition_.devices) {
      return ranks->finish(run_as_rank(*ranks, arguments, results));
    }
    // Two calls that each held some of the GPUs would wait for each other.
    static Mutex gpus;
    const auto lock = each_.size() > 1 ? std::unique_lock(gpus) : std::unique_lock<Mutex>();
    return run_on_threads(partition_.devices, [&](Communicator& own) -> absl::Status {
      if (host_ != nullptr) return run_in_place(own.rank(), arguments, results);
      WEFT_ASSIGN_OR_RETURN(const std::vector<Array> shares, run_share(own.rank(), arguments));
      for (size_t i = 0; i < results.size(); ++i) {
        const Share share = result_share(i, own.rank());
        if (share.is_only_repeated()) continue;
        WEFT_RETURN_IF_ERROR(shares[i].fetch());
        share.put(shares[i].data(), results[i]);
      }
      return absl::OkStatus();
    });
  }

  absl::Status run_as_rank(Communicator& ranks, std::span<const Array> arguments,
                           std::span<const Array> results) const {
    WEFT_ASSIGN_OR_RETURN(const std::vector<Array> shares, run_share(ranks.rank(), arguments));
    for (size_t i = 0; i < results.size(); ++i) {
      WEFT_RETURN_IF_ERROR(shares[i].fetch());
      if (partition_.results[i].dim < 0) {
        result_share(i, 0).put(shares[i].data(), results[i]);
        continue;
      }
      const int64_t bytes = shares[i].type().byte_size();
      WEFT_ASSIGN_OR_RETURN(const Array all, Array::allocate({u8, {ranks.size(), bytes}}));
      WEFT_RETURN_IF_ERROR(ranks.run(Collective::Kind::all_gather, shares[i], all, "results"));
      for (int device = 0; device < ranks.size(); ++device) {
        result_share(i, device).put(all.data() + device * bytes, results[i]);
      }
    }
    return absl::OkStatus();
  }

  // A share of a result goes straight to its place, if that is in one piece and no other device's.
  absl::Status run_in_place(int device, std::span<const Array> arguments,
                            std::span<const Array> results) const {
    WEFT_ASSIGN_OR_RETURN(const std::vector<Array> inputs, argument_shares(device, arguments));
    std::vector<void*> from(inputs.size()), to(results.size());
    std::ranges::transform(inputs, from.begin(), &Array::data);
    std::vector<std::pair<size_t, Array>> apart;
    for (size_t i = 0; i < results.size(); ++i) {
      const Share share = result_share(i, device);
      to[i] = share.has_repeats() ? nullptr : share.within(results[i]);
      if (to[i] != nullptr) continue;
      WEFT_ASSIGN_OR_RETURN(Array own, Array::allocate(first().signature().results[i].type));
      to[i] = apart.emplace_back(i, std::move(own)).second.data();
    }
    WEFT_RETURN_IF_ERROR(host_->call_at(from, to));
    for (const auto& [i, own] : apart) result_share(i, device).put(own.data(), results[i]);
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<Array>> run_share(int device, std::span<const Array> arguments) const {
    WEFT_ASSIGN_OR_RETURN(std::vector<Array> inputs, argument_shares(device, arguments));
    return each_[device % each_.size()]->call(inputs);
  }

  absl::StatusOr<std::vector<Array>> argument_shares(int device,
                                                     std::span<const Array> arguments) const {
    std::vector<Array> shares(arguments.begin(), arguments.end());
    for (size_t i = 0; i < shares.size(); ++i) {
      if (partition_.arguments[i].dim < 0) continue;
      const ArrayType& type = first().signature().arguments[i].type;
      const Share share(type, unless_empty(partition_.arguments[i], type), device);
      if (const std::byte* start = share.within(arguments[i])) {
        shares[i] = Array::borrow(type, start);
      } else {
        WEFT_ASSIGN_OR_RETURN(shares[i], Array::allocate(type));
        share.take(arguments[i], shares[i].data());
      }
    }
    return shares;
  }

  Share result_share(size_t i, int device) const {
    const ArrayType& type = each_[0]->signature().results[i].type;
    return {type, unless_empty(partition_.results[i], type), device};
  }

  const std::vector<std::shared_ptr<Executable>> each_;  // One serves all devices of the host.
  const HostCallable* const host_;
  const Partition partition_;
  const Options options_;
};

}  // namespace

const Executable& one_share_of(const Executable& executable) {
  const auto* partitioned = dynamic_cast<const PartitionedExecutable*>(&executable);
  return partitioned != nullptr ? partitioned->first() : executable;
}

absl::StatusOr<Signature> whole_signature(Signature shares, const Partition& partition) {
  if (partition.devices == 0) return shares;
  const auto widen = [&](auto& tensors, const std::vector<Split>& splits) {
    if (tensors.size() != splits.size() || partition.devices < 0) return false;
    for (size_t i = 0; i < splits.size(); ++i) {
      Shape& shape = tensors[i].type.shape;
      const auto [dim, size] = splits[i];
      tensors[i] = {tensors[i].type};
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
                                                             const DeviceLoader& load) {
  WEFT_ASSIGN_OR_RETURN(const Communicator* ranks, Communicator::current(options));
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
  std::vector<std::shared_ptr<Executable>> each(1);
  WEFT_ASSIGN_OR_RETURN(each[0], load(own));
  if (on_threads && each[0]->device() != nullptr) {
    each.resize(partition.devices);
    WEFT_RETURN_IF_ERROR(run_on_threads(partition.devices, [&](Communicator& rank) -> absl::Status {
      if (rank.rank() > 0) {
        WEFT_ASSIGN_OR_RETURN(each[rank.rank()], load(own));
      }
      return absl::OkStatus();
    }));
  }
  WEFT_ASSIGN_OR_RETURN(Signature whole, whole_signature(each[0]->signature(), partition));
  return std::make_shared<PartitionedExecutable>(std::move(whole), std::move(each), partition,
                                                 options);
}

}  // namespace weft
