#include "weft/runtime/client/shards.h"

#include <algorithm>

#include "weft/runtime/base/status.h"

namespace weft {
namespace {

using Split = Partition::Split;

// One device's share of a tensor, as runs of bytes.
class Share {
 public:
  Share(const ArrayType& type, Split split, int device) : run_(type.byte_size()), stride_(run_) {
    if (split.dim < 0 || run_ == 0) {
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
  bool is_only_repeated() const { return repeated_ == run_; }

  void take(const Array& whole, std::byte* share) const {
    for (int64_t i = 0; i < runs_; ++i) {
      std::copy_n(whole.data() + i * stride_ + offset_, run_, share + i * run_);
    }
  }

  // Leaves out what an earlier device writes.
  void put(const std::byte* share, std::byte* whole) const {
    for (int64_t i = 0; i < runs_; ++i) {
      std::copy_n(share + i * run_ + repeated_, run_ - repeated_,
                  whole + i * stride_ + offset_ + repeated_);
    }
  }

 private:
  int64_t runs_ = 1, run_, stride_, offset_ = 0, repeated_ = 0;
};

}  // namespace

Shards* Shards::of(const Array& whole, Split split, int devices) {
  auto* shards = static_cast<Shards*>(whole.memory_on(nullptr).get());
  const bool suits =
      shards && shards->split.dim == split.dim && std::ssize(shards->arrays) == devices;
  return suits ? shards : nullptr;
}

absl::Status Shards::read(std::span<std::byte> whole) const {
  for (int device = 0; device < std::ssize(arrays); ++device) {
    const Share share(arrays[device].type(), split, device);
    if (share.is_only_repeated()) continue;
    WEFT_RETURN_IF_ERROR(arrays[device].fetch());
    share.put(arrays[device].data(), whole.data());
  }
  return absl::OkStatus();
}

absl::StatusOr<Array> shard_of(const Array& whole, Split split, const ArrayType& type, int device) {
  if (split.dim < 0) return whole;
  WEFT_RETURN_IF_ERROR(whole.fetch());
  const Share share(type, split, device);
  if (const std::byte* start = share.within(whole)) return Array::borrow(type, start);
  WEFT_ASSIGN_OR_RETURN(Array shard, Array::allocate(type));
  share.take(whole, shard.data());
  return shard;
}

}  // namespace weft
