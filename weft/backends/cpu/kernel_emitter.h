// The loop nests of a CPU kernel.

#pragma once

#include "weft/backends/cpu/kernel_plan.h"
#include "weft/backends/emit/stage_emitter.h"

namespace weft {

// LLVM keeps stack memory of this size, four vectors' worth, in registers when its indices are
// constant. Anything larger is indexed by a loop, and has to be in memory anyway.
inline constexpr int64_t kMaxRegisterBytes = 256;

struct KernelArguments {
  Values buffers;          // The fusion's operands, then its results.
  mlir::Value begin, end;  // Of the tasks to run; unused if there is only one.
  mlir::Value scratch;
};

// Appends the kernel's code to the builder's block.
void emit_kernel(CodeBuilder& b, const KernelPlan& plan, const KernelArguments& arguments);

// What the code of every stage works with.
struct KernelContext : StageContext {
  const KernelPlan& plan;
  const KernelArguments& arguments;
  IndexExpr tile;
  // With a triangle: the columns that this tile's rows need, and the few more that are computed.
  mlir::Value needed_columns, live_columns;

  bool is_rest = false;  // Of ragged tiles: this is the last.

  // This tile's part of a tensor's elements, or of a stage's extent.
  struct Part {
    IndexExpr first;
    int64_t count;
    int64_t step;  // From one tile's first to the next one's.
  };
  Part part_of(int64_t extent) const {
    if (!plan.ragged)
      return {tile * (extent / plan.tiles), extent / plan.tiles, extent / plan.tiles};
    const auto [rows, each] = *plan.ragged;
    return {tile * (extent / rows * each), extent / rows * (is_rest ? rows % each : each),
            extent / rows * each};
  }

  bool is_cut_short(mlir::Operation* root) const {
    return plan.triangle && plan.triangle->cuts_short(root);
  }
  // How many vectors cover the live columns, and a loop that counts them.
  mlir::Value live_vectors(int64_t width) const {
    return b.div(live_columns, width, Sign::is_unsigned);
  }
  Values for_live_vectors(int64_t width, mlir::ValueRange inits, LoopNest::Body body) const {
    return nest.loop(0, live_vectors(width), {0, plan.triangle->columns / width - 1}, inits, body);
  }
};

}  // namespace weft
