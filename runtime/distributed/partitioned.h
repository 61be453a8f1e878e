#ifndef WEFT_RUNTIME_DISTRIBUTED_PARTITIONED_H_
#define WEFT_RUNTIME_DISTRIBUTED_PARTITIONED_H_

#include <functional>
#include <memory>

#include "weft/runtime/collective.h"
#include "weft/runtime/executable.h"
#include "weft/runtime/options.h"

namespace weft {

// The types of the whole tensors, from those of one device's shares.
absl::StatusOr<Signature> whole_signature(Signature shares, const Partition& partition);

// Loads one device's program on the calling thread's device, with the options given.
using DeviceLoader = std::function<absl::StatusOr<std::shared_ptr<Executable>>(const Options&)>;

// A program of whole tensors, which gives each device its shares and joins their results. If there
// are as many ranks as it has devices, each rank is one, and all must pass the same arguments.
// Otherwise they are threads, of which --devices must allow that many.
absl::StatusOr<std::shared_ptr<Executable>> load_partitioned(const Partition& partition,
                                                             const Options& options,
                                                             const DeviceLoader& load);

// What the first device runs, if `executable` came from there; otherwise itself.
const Executable& one_share_of(const Executable& executable);

}  // namespace weft

#endif  // WEFT_RUNTIME_DISTRIBUTED_PARTITIONED_H_
