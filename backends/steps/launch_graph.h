// What a dump's page shows of a scheduled program: its launches, the tensors between them, where
// each came from, and the buffers.

#ifndef WEFT_BACKENDS_STEPS_LAUNCH_GRAPH_H_
#define WEFT_BACKENDS_STEPS_LAUNCH_GRAPH_H_

#include "weft/backends/steps/step_builder.h"
#include "weft/passes/dump.h"

namespace weft {

void show_launches(mlir::func::FuncOp main, const BufferPlan& buffers,
                   const ProgramOutline& outline, DumpPage& page);

}  // namespace weft

#endif  // WEFT_BACKENDS_STEPS_LAUNCH_GRAPH_H_
