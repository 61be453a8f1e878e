// The loop nests of a CPU kernel.

#ifndef WEFT_BACKENDS_CPU_KERNEL_EMITTER_H_
#define WEFT_BACKENDS_CPU_KERNEL_EMITTER_H_

#include "weft/backends/cpu/kernel_plan.h"
#include "weft/backends/emit/element_emitter.h"

namespace weft {

struct KernelArguments {
  Values buffers;          // The fusion's operands, then its results.
  mlir::Value begin, end;  // Of the tasks to run; unused if there is only one.
  mlir::Value scratch;
};

// Appends the kernel's code to the builder's block.
void emit_kernel(CodeBuilder& b, const KernelPlan& plan, const KernelArguments& arguments);

// What the code of every stage works with.
struct KernelContext {
  const KernelPlan& plan;
  const KernelArguments& arguments;
  CodeBuilder& b;
  LoopNest& nest;
  ElementEmitter& elements;
  IndexExpr row;
  // With a triangle: the columns that this row's lines need, and the few more that are computed.
  mlir::Value needed_columns, live_columns;

  bool is_cut_short(mlir::Operation* root) const {
    return plan.triangle &&
           (plan.triangle->producers.contains(root) || plan.triangle->absorbers.contains(root));
  }
  // Counts the vectors that cover the live columns.
  Values for_live_vectors(int64_t width, mlir::ValueRange inits, LoopNest::Body body) const {
    return nest.loop(0, b.div(live_columns, width, Sign::is_unsigned),
                     {0, plan.triangle->columns / width - 1}, inits, body);
  }

  Index index_of(mlir::Value tensor, const IndexExpr& position) const {
    return nest.space().delinearize(position, shape_of(tensor));
  }
  // Stores a root's element if anything beyond its stage reads it.
  void produce(mlir::Value result, const IndexExpr& position, mlir::Value element) const;
};

// One element, or one vector, of a loop or update stage.
void emit_position(const KernelContext& k, const Stage& stage, const IndexExpr& position);

}  // namespace weft

#endif  // WEFT_BACKENDS_CPU_KERNEL_EMITTER_H_
