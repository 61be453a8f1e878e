// What dumps and profiles say of a kernel.

#pragma once

#include "weft/passes/fusion/stages.h"
#include "weft/runtime/options.h"
#include "weft/runtime/program/program.h"

namespace weft {

// The ops that tell this kernel from others: "reduce_exponential", "dot_general".
std::string summary_of(ir::FusionOp fusion, bool is_causal);

// For any op that becomes a step. It takes every operand and result to be touched whole.
KernelInfo info_of(mlir::Operation* op, std::string name);
// Also with the arithmetic, the memory traffic and the matmul.
KernelInfo kernel_info_of(ir::FusionOp fusion, std::string name, const Options& options);

}  // namespace weft
