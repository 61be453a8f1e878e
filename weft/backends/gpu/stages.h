// The code of each kind of stage on a GPU.

#pragma once

#include "weft/backends/emit/stage_emitter.h"
#include "weft/backends/gpu/kernel_plan.h"
#include "weft/backends/gpu/team.h"

namespace weft::gpu {

struct KernelContext : StageContext {
  const KernelPlan& plan;
  const Team& team;
  IndexExpr tile;
  mlir::Value own_memory;  // The part of the block's memory that is the stage's to use.
  IndexExpr live_columns;  // With a triangle: those that this tile computes.

  bool is_cut_short(mlir::Operation* root) const {
    return plan.triangle && plan.triangle->cuts_short(root);
  }
  // These access own_memory as an array of `dtype`.
  void put(mlir::Value element, DType dtype, const IndexExpr& position) const;
  mlir::Value take(DType dtype, const IndexExpr& position) const;
};

void emit_row_reduce(const KernelContext& k, const Stage& stage);
void emit_accumulate(const KernelContext& k, const Stage& stage);
void emit_matmul(const KernelContext& k, const Stage& stage);

void emit_scatter(const KernelContext& k, const Stage& stage);
// How many threads a scatter can keep busy.
int64_t scatter_threads(const KernelPlan& plan);

// Sorts one row. own_memory holds a position for each of its elements.
void emit_sort(const KernelContext& k, const Stage& stage);
inline int64_t sort_position_bytes(int64_t length) { return length <= 1 << 30 ? 4 : 8; }

}  // namespace weft::gpu
