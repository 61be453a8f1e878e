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
