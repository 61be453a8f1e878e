#include "weft/backends/cpu/program_builder.h"

#include "llvm/ADT/StringSet.h"

#include "weft/backends/cpu/control_flow.h"
#include "weft/backends/cpu/dispatcher.h"
#include "weft/backends/steps/kernel_info.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

class CpuStepBuilder final : public StepBuilder {
 public:
  CpuStepBuilder(mlir::func::FuncOp main, const BufferPlans& plans, ControlFlow control_flow,
                 const Processor& processor, const Options& options)
      : StepBuilder(main, plans, options), control_flow_(control_flow), processor_(processor) {}

 private:
  void add_kernel_steps(ir::FusionOp fusion, std::vector<Step>& steps) override {
    steps.push_back(kernel_step(fusion));
  }

  Step kernel_step(ir::FusionOp fusion) {
    Step step = step_of(fusion);
    // Code for LLVM's vectoriser is made for one launch's buffers.
    const auto [kernel, is_new] =
        kernels_.try_emplace(options_.vectorize == "llvm" ? fusion : first_equal(fusion));
    if (is_new) kernel->second = add_kernel(fusion, step);
    step.action = kernel->second;
    step.info = kernel_info_of(fusion, kernel->second.symbol, options_);
    if (step.info.matmul.empty()) mergeable_.insert(kernel->second.symbol);
    return step;
  }

  Step lanes_step(ir::LanesOp lanes) override {
    Step step = step_of(lanes);
    step.as<Step::Kernel>()->tasks = lanes.count();
    return with_code(
        std::move(step), lanes,
        InlinedCode::of_lanes(lanes, plans_.at(lanes.function()), processor_, options_));
  }

  Step loop_step(stablehlo::WhileOp loop) override {
    std::optional<InlinedCode> code;
    if (control_flow_ == ControlFlow::native && is_enabled(options_, "inline-loops") &&
        loop->getNumResults() > 0) {
      code = InlinedCode::of_loop(loop, buffers_, processor_, options_);
    }
    return code ? with_code(inlined_loop(loop, code->buffer_ids()), loop, *code)
                : interpreted_loop(loop);
  }

  void revise(std::vector<Step>& steps) override {
    if (!options_.fusion || !is_enabled(options_, "horizontal")) return;
    const auto may_merge = [&](const Step::Kernel& kernel) {
      return mergeable_.contains(kernel.symbol);
    };
    const auto define = [&](Step& merged, const std::string& summary,
                            std::vector<Family> families) {
      const std::string name = new_symbol(summary);
      *merged.as<Step::Kernel>() = {.symbol = name, .tasks = dispatched_tasks(families)};
      outline_.functions.push_back({8 * std::ssize(families), [name, families](CodeBuilder& b) {
                                      define_dispatcher(b, name, families);
                                    }});
    };
    merge_independent_launches(steps, program_,
                               {.may_merge = may_merge,
                                .define = define,
                                .min_launches = 4,
                                .min_bytes = 8 * kDispatchedTaskBytes});
  }

  void finish() override {
    // With no loop or conditional left, native code would only hand every step back.
    if (control_flow_ == ControlFlow::interpreted ||
        llvm::all_of(program_.steps, [](const Step& step) { return step.bodies.empty(); })) {
      return;
    }
    program_.entry = "main";
    outline_.functions.push_back(
        {std::ssize(program_.slots),
         [steps = program_.steps](CodeBuilder& b) { define_entry(b, "main", steps); }});
  }

  void reserve_scratch(int64_t bytes) {
    program_.scratch_bytes =
        std::max<int64_t>(program_.scratch_bytes, llvm::alignTo(bytes, kAlignment));
  }

  void add_function(const Step& step, const std::string& name, int64_t size,
                    std::function<void(CodeBuilder&, const KernelArguments&)> emit) {
    const auto ids =
        llvm::to_vector(llvm::ArrayRef(program_.slots)
                            .slice(step.first_slot, step.read_slots + step.written_slots));
    outline_.functions.push_back(
        {size, [name, ids, emit = std::move(emit), &options = options_](CodeBuilder& b) {
           const auto body = [&](const KernelArguments& arguments) { emit(b, arguments); };
           if (options.vectorize != "llvm") return define_kernel(b, name, ids.size(), body);
           // Within a loop, two buffers can take turns in the same memory.
           define_kernel_for_llvm(b, name, ids, options.alias_metadata && !name.ends_with("_while"),
                                  body);
         }});
  }

  Step::Kernel add_kernel(ir::FusionOp fusion, const Step& step) {
    const auto plan = std::make_shared<const KernelPlan>(fusion, processor_, options_);
    const std::string symbol = new_symbol(summary_of(fusion, plan->is_causal));
    reserve_scratch(plan->scratch.bytes);
    const int64_t size = fusion.getBody().front().getOperations().size() + 8 * plan->stages.size() +
                         100 * llvm::range_size(fusion.getBody().getOps<stablehlo::DotGeneralOp>());
    add_function(step, symbol, size, [plan](CodeBuilder& b, const KernelArguments& arguments) {
      emit_kernel(b, *plan, arguments);
    });
    return {symbol, plan->tasks, plan->tasks_by_threads};
  }

  Step with_code(Step step, mlir::Operation* op, const InlinedCode& code) {
    const std::string symbol = new_symbol(op->getName().stripDialect());
    step.as<Step::Kernel>()->symbol = symbol;
    step.info = info_of(op, symbol);
    reserve_scratch(code.scratch_bytes());
    add_function(
        step, symbol, 2 * code.size(),
        [code](CodeBuilder& b, const KernelArguments& arguments) { code.emit(b, arguments); });
    return step;
  }

  const ControlFlow control_flow_;
  const Processor& processor_;
  llvm::DenseMap<mlir::Operation*, Step::Kernel> kernels_;
  llvm::StringSet<> mergeable_;
};

}  // namespace

absl::StatusOr<ProgramOutline> outline_program(mlir::func::FuncOp function,
                                               const BufferPlans& plans, ControlFlow control_flow,
                                               const Processor& processor, const Options& options) {
  return CpuStepBuilder(function, plans, control_flow, processor, options).build();
}

}  // namespace weft
