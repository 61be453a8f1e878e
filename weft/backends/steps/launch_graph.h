// What a dump's page shows of a scheduled program: its launches, the tensors between them, where
// each came from, and the buffers.

#pragma once

#include "weft/backends/steps/step_builder.h"
#include "weft/passes/debug/dump.h"

namespace weft {

void show_launches(mlir::func::FuncOp main, const BufferPlan& buffers,
                   const ProgramOutline& outline, DumpPage& page);

}  // namespace weft
