// How a program works with its copies on other devices. Plain data, like the rest of a Program.

#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "weft/runtime/dtype.h"

namespace weft {

// One operation of all the devices together, on each of several tensors.
struct Collective {
  // The second and third cut or join the tensors' elements in row-major order.
  enum class Kind : uint8_t { all_reduce, reduce_scatter, all_gather, broadcast, device_index };
  enum class Reduction : uint8_t { sum, min, max };
  static constexpr std::string_view kKindNames[] = {"all_reduce", "reduce_scatter", "all_gather",
                                                    "broadcast", "device_index"};
  static constexpr std::string_view kReductionNames[] = {"sum", "min", "max"};

  Kind kind = Kind::all_reduce;
  Reduction reduction = Reduction::sum;
  int devices = 1;
  int root = 0;             // Of a broadcast.
  int64_t fingerprint = 0;  // Of the program, and of this operation's place in it.
  bool overlaps = false;  // The program goes on, and has an await step before it needs the result.

  std::string_view name() const { return kKindNames[static_cast<int>(kind)]; }
};

// The rest is left to the compiler, since NCCL lacks it or loses NaNs in it. Only NCCL adds
// floats of 16 bits.
constexpr bool can_reduce(Collective::Reduction reduction, DType dtype) {
  const bool is_sum = reduction == Collective::Reduction::sum;
  return (size_of(dtype) != 2 || is_float(dtype)) && !is_complex(dtype) && !is_tiny(dtype) &&
         (is_sum ? dtype != boolean : !is_float(dtype));
}

// How whole arguments and results relate to those of a program that has one device's share.
struct Partition {
  // Each device holds ceil(size / devices) slices along `dim`. Device d's start at d times that, or
  // as far on as fits, so the last devices may repeat slices of others.
  struct Split {
    int dim = -1;  // If negative, every device holds the whole tensor.
    int64_t size = 0;
  };

  int devices = 0;  // None, if the program is not partitioned.
  std::vector<Split> arguments, results;
};

}  // namespace weft
