// What the passes that spread a program over devices share, and what compile() asks of them.

#ifndef WEFT_PASSES_DISTRIBUTE_DISTRIBUTE_H_
#define WEFT_PASSES_DISTRIBUTE_DISTRIBUTE_H_

#include <optional>

#include "weft/passes/dump.h"
#include "weft/passes/expand.h"
#include "weft/runtime/collective.h"
#include "weft/runtime/options.h"

namespace weft {

// Leaves one device's program, with its collectives in the runtime's form. It does nothing to a
// program that has neither shardings nor collectives. Assumes that the transforms are resolved.
absl::Status distribute(mlir::ModuleOp module, const Options& options, Dump& dump);

bool has_shardings(mlir::ModuleOp module);
bool has_collectives(mlir::ModuleOp module);

// On @main: the number of devices, and then a dimension and a size for each argument and result.
inline constexpr llvm::StringLiteral kPartitionAttribute = "weft.partition";
absl::StatusOr<Partition> partition_of(mlir::func::FuncOp main);

// How the runtime reduces `dtype` as `body` does, if it can.
std::optional<Collective::Reduction> reduction_of(mlir::Region& body, DType dtype);

// `size` slices along `dim`, from `start` or from as far on as fits.
mlir::Value slice_from(ir::Builder& b, mlir::Value x, int64_t dim, mlir::Value start, int64_t size);

}  // namespace weft

#endif  // WEFT_PASSES_DISTRIBUTE_DISTRIBUTE_H_
