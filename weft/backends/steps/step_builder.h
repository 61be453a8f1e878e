// From a scheduled function to the steps of a Program. A back end says what each kernel becomes.

#pragma once

#include <functional>
#include <unordered_map>

#include "weft/backends/emit/code_builder.h"
#include "weft/ir/weft/kernel_ops.h"
#include "weft/passes/memory/buffers.h"
#include "weft/runtime/options.h"

namespace weft {

// A function that the program needs, and that has yet to be generated. `define` only reads the IR.
struct PendingFunction {
  int64_t size;  // In ops.
  std::function<void(CodeBuilder&)> define;
};

struct ProgramOutline {
  // What an op became, before launches were merged. Dumps show it.
  struct Launch {
    std::string symbol;
    int first_slot;
  };

  Program program;  // All but its code.
  std::vector<PendingFunction> functions;
  llvm::DenseMap<mlir::Operation*, Launch> launches;
};

class StepBuilder {
 public:
  virtual ~StepBuilder() = default;

  absl::StatusOr<ProgramOutline> build();

 protected:
  StepBuilder(mlir::func::FuncOp main, const BufferPlans& plans, const Options& options)
      : plans_(plans), buffers_(plans.at(main)), options_(options), main_(main) {}

  virtual void add_kernel_steps(ir::FusionOp fusion, std::vector<Step>& steps) = 0;
  virtual Step lanes_step(ir::LanesOp lanes) = 0;
  virtual Step loop_step(stablehlo::WhileOp loop) = 0;
  // Takes the steps of each block, once they are all there.
  virtual void revise(std::vector<Step>& steps) = 0;
  virtual void finish() = 0;

  // Each of these takes the next slots.
  Step make_step(Step::Action action, mlir::ValueRange read, mlir::ValueRange written = {});
  Step step_of(mlir::Operation* op) {
    return make_step(Step::Kernel(), op->getOperands(), op->getResults());
  }
  Step interpreted_loop(stablehlo::WhileOp loop);
  Step inlined_loop(stablehlo::WhileOp loop, llvm::ArrayRef<int> buffer_ids);

  // The first kernel that was given here with the same code.
  ir::FusionOp first_equal(ir::FusionOp fusion);
  std::string new_symbol(llvm::StringRef summary);

  const BufferPlans& plans_;
  const BufferPlan& buffers_;
  const Options& options_;
  ProgramOutline outline_;
  Program& program_ = outline_.program;

 private:
  mlir::LogicalResult verify_and_count(mlir::func::FuncOp function);
  Step call_step(mlir::Operation* op, Step::Call call);
  Step collective_step(mlir::Operation* op);
  Step control_step(Step::Action action, mlir::Value selector, mlir::Operation* op);
  std::vector<Step> steps_of(mlir::Region& region);

  mlir::func::FuncOp main_;
  std::unordered_multimap<size_t, ir::FusionOp> kernels_by_hash_;
  int symbols_ = 0;
};

// The step that an op was launched by, which it may share with others.
struct NotedStep {
  int64_t number;  // As profiles count them.
  int64_t tasks;
};

// Notes them on the ops, for those who read the IR beside a profile. What lies within a compiled
// loop has none of its own, and neither has control flow that is interpreted.
void note_steps(const ProgramOutline& outline);
std::optional<NotedStep> noted_step(mlir::Operation* op);

// For dumps: a kernel's symbol, or else nothing, and the most tasks that a step is cut into.
std::string symbol_of(const Step& step);
int64_t tasks_of(const Step& step);

// The steps, a line each, with their buffers.
std::string describe_steps(const Program& program);

}  // namespace weft
