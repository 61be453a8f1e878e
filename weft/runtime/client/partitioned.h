#pragma once

#include <functional>
#include <memory>

#include "weft/runtime/distributed/communicators.h"
#include "weft/runtime/options.h"
#include "weft/runtime/program/collective.h"
#include "weft/runtime/program/executable.h"

namespace weft {

// The types of the whole tensors, from those of one device's shares.
absl::StatusOr<Signature> whole_signature(Signature shares, const Partition& partition);

// Loads one device's program on the calling thread's device, with the options given.
using DeviceLoader =
    std::function<absl::StatusOr<std::shared_ptr<LocalExecutable>>(const Options&)>;

// A program of whole tensors, each of which is one array for each device. Results stay where they
// are until they are read, so the next call takes them, and may overwrite them, without a copy.
//
// If there are as many ranks as it has devices, each rank is one, and all must pass the same
// arguments. Otherwise they are threads, of which --devices must allow that many.
absl::StatusOr<std::shared_ptr<Executable>> load_partitioned(const Partition& partition,
                                                             const Options& options,
                                                             Communicators& communicators,
                                                             const DeviceLoader& load);

// What the first device runs, if `executable` came from there; otherwise itself.
const Executable& one_share_of(const Executable& executable);
Partition partition_of(const Executable& executable);

}  // namespace weft
