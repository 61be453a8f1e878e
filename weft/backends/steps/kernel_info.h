// What dumps and profiles say of a kernel.

#pragma once

#include "weft/ir/location.h"
#include "weft/passes/fusion/stages.h"
#include "weft/runtime/options.h"
#include "weft/runtime/program/program.h"

namespace weft {

// What a loop is taken to run, where nothing has counted it.
inline constexpr int64_t kGuessedTrips = 10;

// Whether running it takes time, apart from what it contains: a kernel, a copy, a call or a
// collective.
bool is_launch(mlir::Operation* op);

// An update in place writes only its part.
int64_t bytes_written_by(mlir::Operation* launch);

// Of one op within a kernel, in element operations.
int64_t own_work_of(mlir::Operation* op);

// The op of a fusion that takes most of its time. Any other launch is its own.
mlir::Operation* main_op_of(mlir::Operation* launch);

// Where that op came from.
ir::Origin origin_of_launch(mlir::Operation* launch);

// A guess at its time on one core. It serves to share out the time of a compiled loop.
int64_t cycles_of(mlir::Operation* launch);

// A kernel's name: that of its main op.
std::string summary_of(ir::FusionOp fusion, bool is_causal);

// For any op that becomes a step. Unless it is a fusion, every operand and result counts as touched
// whole.
KernelInfo info_of(mlir::Operation* op, std::string name);
// Also with the arithmetic and the matmul.
KernelInfo kernel_info_of(ir::FusionOp fusion, std::string name, const Options& options);

}  // namespace weft
