// Between JAX's buffers, one on each device, and the whole tensors that an executable takes.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include "weft/runtime/client/shards.h"
#include "weft/runtime/program/executable.h"

namespace weft::pjrt {

// How JAX holds one argument or result.
struct Placement {
  ArrayType share_type() const;
  // From an array for each device, and back.
  Array join(std::vector<Array> shares) const;
  absl::StatusOr<std::vector<Array>> cut(Array whole) const;

  ArrayType type;
  Partition::Split split;
  int devices = 1;
};

struct Placements {
  // Takes what the program prescribes, before it is compiled.
  Placements(mlir::func::FuncOp main, int devices);
  // Leaves the rest to the compiler, as far as the devices divide them evenly.
  void complete(const Partition& chosen);

  // A program of one device's shapes, from which JAX reads the shardings.
  std::string to_mlir() const;

  std::vector<Placement> arguments, results;
  std::vector<bool> is_prescribed;  // For the arguments, and then the results.
};

}  // namespace weft::pjrt
