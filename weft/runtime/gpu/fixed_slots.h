// Places of a program's own for its small inputs and results. A graph names addresses, and these
// would otherwise be new at each call: a batch of tokens, a learning rate, a loss that is kept.

#pragma once

#include <span>
#include <vector>

#include "weft/runtime/gpu/gpu.h"
#include "weft/runtime/program/program.h"

namespace weft::gpu {

// Every use needs the GPU's turn.
class FixedSlots {
 public:
  FixedSlots() = default;  // It has none.
  static absl::StatusOr<FixedSlots> create(Gpu& gpu, const Program& program);

  // Sets the address of each argument and result that passes through a slot in this call, and
  // fills the slots that do not hold their argument already.
  absl::Status fill(std::span<const Array> arguments, std::span<cuda::Address> argument_addresses,
                    std::span<cuda::Address> result_addresses);

 private:
  struct Slot {
    size_t index;  // Of the argument or result.
    int64_t bytes;
    cuda::Address address = 0;
    uint64_t content_id = 0;
  };

  Gpu* gpu_ = nullptr;
  std::shared_ptr<Block> block_;
  std::vector<Slot> inputs_, results_;
};

}  // namespace weft::gpu
