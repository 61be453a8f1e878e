// What the reference runtime makes of a program: a routine for each region, a step for each op and
// a slot for each value. Functions do not recurse, so one frame of slots serves them all.

#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "mlir/IR/Operation.h"

#include "weft/backends/reference/reference.h"
#include "weft/runtime/base/array.h"

namespace weft::reference {

using Slot = int;

// The values of one call. Each scalar has a fixed home, so that the body of a reduction allocates
// nothing; other arrays are written once and then shared.
class Frame {
 public:
  explicit Frame(std::span<const ArrayType> types);

  const Array& operator[](Slot slot) const { return arrays_[slot]; }
  std::vector<Array> arrays(std::span<const Slot> slots) const;
  // Makes the slot writable.
  absl::Status allocate(Slot slot);
  void release(Slot slot);
  void assign(Slot slot, const Array& value);
  void assign(std::span<const Slot> to, std::span<const Slot> from);

 private:
  std::span<const ArrayType> types_;
  std::vector<std::complex<double>> scalars_;
  std::vector<Array> arrays_;
};

struct Call;
using Kernel = std::function<absl::Status(const Call&)>;
struct Routine;

struct Step {
  Kernel kernel;
  std::vector<Slot> inputs, outputs;
  std::vector<std::shared_ptr<const Routine>> routines;  // The op's regions, or its callee.
  std::vector<Slot> last_used;
  bool assigns_outputs = false;  // Otherwise they are allocated for the kernel to fill.
  Watcher watcher;
};

struct Routine {
  std::vector<Slot> parameters, results;
  std::vector<Step> steps;

  // The parameters have been set.
  absl::Status run(Frame& frame) const;
};

// What a kernel is given.
struct Call {
  Frame& frame;
  const Step& step;

  const Array& in(size_t i = 0) const { return frame[step.inputs[i]]; }
  const Array& out(size_t i = 0) const { return frame[step.outputs[i]]; }
  const Routine& routine(size_t i = 0) const { return *step.routines[i]; }
};

// Each gives null for an op of another family.
Kernel complex_kernel(mlir::Operation* op);  // Elementwise ops that compute with complex numbers.
Kernel linalg_kernel(mlir::Operation* op);
Kernel elementwise_kernel(mlir::Operation* op);
Kernel movement_kernel(mlir::Operation* op);
Kernel reduction_kernel(mlir::Operation* op);
Kernel random_bits_kernel(mlir::Operation* op);

}  // namespace weft::reference
