// A tensor as one array for each device.

#pragma once

#include "weft/runtime/base/device.h"
#include "weft/runtime/program/collective.h"

namespace weft {

class Shards final : public DeviceMemory {
 public:
  Shards(Partition::Split split, std::vector<Array> arrays)
      : DeviceMemory(nullptr), split(split), arrays(std::move(arrays)) {}

  // Those of `whole`, if it lies on this many devices, cut in this way. Otherwise null.
  static Shards* of(const Array& whole, Partition::Split split, int devices);

  absl::Status read(std::span<std::byte> whole) const override;

  const Partition::Split split;
  std::vector<Array> arrays;
};

// One device's part of `whole`, which has `type`. It may borrow from `whole`.
absl::StatusOr<Array> shard_of(const Array& whole, Partition::Split split, const ArrayType& type,
                               int device);

}  // namespace weft
