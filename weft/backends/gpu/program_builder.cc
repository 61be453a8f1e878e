#include "weft/backends/gpu/program_builder.h"

#include "weft/backends/emit/vector_math.h"
#include "weft/backends/gpu/attention.h"
#include "weft/backends/gpu/inlined_code.h"
#include "weft/backends/gpu/tiled_matmul.h"
#include "weft/backends/steps/horizontal.h"
#include "weft/backends/steps/kernel_info.h"
#include "weft/passes/analysis/attention.h"
#include "weft/passes/analysis/trip_count.h"
#include "weft/passes/fusion/library_matmul.h"
#include "weft/passes/transforms/round_matmuls.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/optimizations.h"
#include "weft/runtime/gpu/kernel_abi.h"

namespace weft::gpu {
namespace {

using mlir::Value;

// A merged launch holds the code of each kind of kernel in it.
constexpr size_t kMaxFamilies = 32;

void emit_planned(CodeBuilder& b, const Thread& thread, const KernelPlan& plan, Arg first_slot,
                  Value block, Value block_memory) {
  KernelArguments arguments{.block = block, .block_memory = block_memory};
  for (unsigned i = 0; i < plan.fusion->getNumOperands() + plan.fusion->getNumResults(); ++i) {
    arguments.buffers.push_back(
        {thread.buffer(first_slot.value ? Arg(b.add(first_slot, i)) : first_slot.integer + i),
         kBufferAlignment});
  }
  emit_kernel(b, thread, plan, arguments);
}

void emit_tiled(CodeBuilder& b, const Thread& thread, ir::FusionOp fusion,
                const TiledKernel& kernel, bool has_workspace) {
  LoopNest nest(b, LoopNest::Scalars::narrow_if_possible);
  ElementEmitter elements(nest, emit_vector_math, {.rounding_to_bf16 = true});
  const Values tensors = boundary_of(fusion);
  for (auto [slot, tensor] : llvm::enumerate(tensors))
    elements.place(tensor, {thread.buffer(slot), 0, element_count(tensor), kBufferAlignment});
  const auto [blocks, threads, bytes] = kernel.launch;
  const Team team(nest, thread, nest.variable(thread.id(), {0, threads - 1}), threads);
  kernel.emit({{b, nest, elements},
               thread,
               team,
               nest.variable(thread.block(), {0, blocks - 1}),
               thread.shared_memory(),
               has_workspace ? thread.buffer(tensors.size()) : nullptr});
}

int64_t operations_of(const KernelPlan& plan) {
  int64_t operations = 0;
  for (const Stage& stage : plan.stages) {
    auto dot = dyn_cast<stablehlo::DotGeneralOp>(stage.roots[0]);
    operations += dot ? element_count(dot) * MatmulLayout(dot).k : stage.work;
  }
  return plan.triangle ? operations / 2 : operations;
}

class GpuStepBuilder final : public StepBuilder {
 public:
  GpuStepBuilder(mlir::func::FuncOp main, const BufferPlans& plans, const Options& options,
                 KernelWorks& works)
      : StepBuilder(main, plans, options), works_(works) {}

 private:
  using Plan = std::shared_ptr<const KernelPlan>;
  using Emit = std::function<void(CodeBuilder&, const Thread&, Value block_memory)>;

  void add_kernel_steps(ir::FusionOp fusion, std::vector<Step>& steps) override {
    mlir::Operation* first = stages_of(fusion)[0].roots[0];
    if (is_attention(first)) return add_tiled_steps(fusion, plan_attention(first, options_), steps);
    if (first->hasAttr(kKernelAttribute))
      return add_tiled_steps(fusion, plan_tiled_matmul(fusion, options_), steps);
    std::optional<Step> call = library_step(fusion);
    steps.push_back(call ? *std::move(call) : staged_step(fusion));
  }

  void add_tiled_steps(ir::FusionOp fusion, const TiledPlan& plan, std::vector<Step>& steps) {
    std::vector<std::string>& symbols = tiled_symbols_[first_equal(fusion)];
    program_.stats.kernels += plan.kernels.size() - 1;
    for (auto [i, kernel] : llvm::enumerate(plan.kernels)) {
      if (i == symbols.size()) symbols.push_back(new_symbol(kernel.name));
      Step step = step_of(fusion);
      step.info = info_of(fusion, symbols[i]);
      step.info.flops = kernel.matmul_flops;
      step.info.bytes = kernel.bytes;
      if (kernel.matmul_flops > 0)
        step.info.matmul = (kernel.format.form ? "mma.sync " : "generated ") + kernel.format.name();
      works_[symbols[i]] =
          kernel.format.form
              ? KernelWork{kernel.other_operations, kernel.matmul_flops, kernel.format.name()}
              : KernelWork{kernel.other_operations + kernel.matmul_flops / 2};
      const bool has_workspace = plan.workspace_bytes > 0;
      if (has_workspace) add_workspace(step, plan.workspace_bytes);
      constexpr int64_t kOps = 1000;  // Their loops over a tile are written out.
      steps.push_back(launching(std::move(step), kernel.launch, kOps,
                                [=](CodeBuilder& b, const Thread& thread, Value) {
                                  emit_tiled(b, thread, fusion, kernel, has_workspace);
                                }));
    }
  }

  Step staged_step(ir::FusionOp fusion) {
    std::string& symbol = symbols_[first_equal(fusion)];
    if (symbol.empty()) {
      const Plan plan = std::make_shared<const KernelPlan>(fusion, options_);
      symbol = new_symbol(summary_of(fusion, plan->triangle.has_value()));
      kernel_plans_[symbol] = plan;
      works_[symbol] = {operations_of(*plan)};
    }
    const Plan plan = kernel_plans_.at(symbol);
    Step step = step_of(fusion);
    step.info = kernel_info_of(fusion, symbol, options_);
    const int64_t size = fusion.getBody().front().getOperations().size() + 16 * plan->stages.size();
    return launching(std::move(step), plan->launch, size,
                     [plan](CodeBuilder& b, const Thread& thread, Value block_memory) {
                       emit_planned(b, thread, *plan, 0, thread.block(), block_memory);
                     });
  }

  // Nothing unless cuBLASLt can do all that the fusion does.
  std::optional<Step> library_step(ir::FusionOp fusion) {
    const std::vector<Stage> stages = stages_of(fusion);
    auto dot = dyn_cast<stablehlo::DotGeneralOp>(stages[0].roots[0]);
    if (!dot || !dot->hasAttr(kLibraryAttribute) || fusion->getNumResults() != 1)
      return std::nullopt;
    const std::optional<Epilogue> epilogue =
        stages.size() == 1 ? Epilogue{}
                           : match_epilogue(stages[1].roots[0], dot, is_inlined_in_fusion);
    if (!epilogue) return std::nullopt;
    const auto [lhs, rhs] = library_operands(dot);
    Values read;
    for (Value source : {lhs.source, rhs.source, epilogue->residual, epilogue->bias}) {
      if (!source) continue;
      const auto argument = dyn_cast<mlir::BlockArgument>(source);
      if (!argument) return std::nullopt;
      read.push_back(fusion->getOperand(argument.getArgNumber()));
    }
    const MatmulLayout layout(dot);
    const DType dtype = ir::dtype_of(lhs.source);
    const std::string mode(dtype == f32 ? matmul_precision_of(dot, options_) : "highest");
    const Matmul matmul{.batch = layout.batch,
                        .m = layout.m,
                        .n = layout.n,
                        .k = layout.k,
                        .lhs = lhs.layout,
                        .rhs = rhs.layout,
                        .operand_dtype = dtype,
                        .result_dtype = ir::dtype_of(fusion->getResult(0)),
                        .precision = mode == "tf32"   ? Matmul::Precision::tf32
                                     : mode == "bf16" ? Matmul::Precision::bf16
                                                      : Matmul::Precision::highest,
                        .has_residual = epilogue->residual != nullptr,
                        .has_bias = epilogue->bias != nullptr};
    Step step = make_step(matmul.to_call(), read, fusion->getResults());
    std::string& symbol = symbols_[first_equal(fusion)];
    if (symbol.empty()) symbol = new_symbol("matmul");
    step.info = kernel_info_of(fusion, symbol, options_);
    const std::string format = mode == "highest" ? std::string(name_of(dtype)) : mode;
    step.info.matmul = "cuBLASLt " + format;
    const int64_t products = element_count(dot) * layout.k;
    works_[symbol] = format == "f32" ? KernelWork{products} : KernelWork{0, 2 * products, format};
    return step;
  }

  Step lanes_step(ir::LanesOp lanes) override {
    return inlining(step_of(lanes), lanes,
                    InlinedCode::of_lanes(lanes, plans_.at(lanes.function()), options_));
  }

  Step loop_step(stablehlo::WhileOp loop) override {
    if (is_enabled(options_, "inline-loops") && is_enabled(options_, "device-loops") &&
        loop->getNumResults() > 0) {
      if (const auto code = InlinedCode::of_loop(loop, buffers_, options_))
        return inlining(inlined_loop(loop, code->buffer_ids()), loop, *code);
    }
    Step step = interpreted_loop(loop);
    step.as<Step::Loop>()->trips = noted_trip_count(loop).value_or(-1);
    return step;
  }

  void revise(std::vector<Step>& steps) override {
    for (Step& step : steps) {
      if (!step.bodies.empty()) add_steering(step);
    }
    if (!options_.fusion || !is_enabled(options_, "horizontal")) return;
    const auto may_merge = [&](const Step::Kernel& kernel) {
      const auto plan = kernel_plans_.find(kernel.symbol);
      return plan != kernel_plans_.end() && plan->second->is_flat && !plan->second->tiling;
    };
    const auto define = std::bind_front(&GpuStepBuilder::define_merged, this);
    merge_independent_launches(steps, program_,
                               {.may_merge = may_merge,
                                .define = define,
                                .max_families = kMaxFamilies,
                                .max_slots = kMaxSlots});
  }

  void finish() override {
    keep_kernels_of(program_.steps);
    if (workspace_ >= 0) {
      const Buffer& workspace = program_.buffers[workspace_];
      program_.arena_bytes = workspace.position + workspace.bytes;
    }
  }

  // A kernel that only ever runs within merged launches needs no code of its own.
  void keep_kernels_of(const std::vector<Step>& steps) {
    for_each_step(steps, [&](const Step& step) {
      auto kernel = kernels_.extract(step.bodies.empty() ? symbol_of(step) : steering_symbol(step));
      if (kernel) outline_.functions.push_back(std::move(kernel.mapped()));
    });
  }

  // `step` has taken the last slots, and its info names the kernel.
  Step launching(Step step, const Launch& launch, int64_t size, Emit emit) {
    const bool fits = launch.block_bytes <= shared_memory_limit(options_);
    step.action = Step::Kernel{.symbol = step.info.name,
                               .tasks = launch.blocks,
                               .block_threads = launch.threads,
                               .shared_bytes = fits ? launch.block_bytes : 0};
    if (!fits) add_workspace(step, launch.blocks * launch.block_bytes);
    add_kernel(
        step.info.name, step.slot_count(), launch.threads, size,
        [=, last = step.slot_count() - 1](CodeBuilder& b, const Thread& thread) {
          if (fits) return emit(b, thread, thread.shared_memory());
          const Value block = b.convert(thread.block(), b.integer_type(64));
          emit(b, thread,
               b.advance(thread.buffer(last), b.integer_type(8), b.mul(block, launch.block_bytes)));
        });
    return step;
  }

  Step inlining(Step step, mlir::Operation* op, const InlinedCode& code) {
    step.info = info_of(op, new_symbol(op->getName().stripDialect()));
    return launching(std::move(step), code.launch(), 2 * code.size(),
                     [code](CodeBuilder& b, const Thread& thread, Value block_memory) {
                       code.emit(b, thread, block_memory);
                     });
  }

  void add_kernel(const std::string& name, int64_t slots, int64_t threads, int64_t size,
                  std::function<void(CodeBuilder&, const Thread&)> emit) {
    kernels_.try_emplace(name, size, [=](CodeBuilder& b) {
      define_kernel(b, name, slots, threads, [&](const Thread& thread) { emit(b, thread); });
    });
  }

  // Steps run one after another, so they can all use the same.
  void add_workspace(Step& step, int64_t bytes) {
    if (workspace_ < 0) {
      workspace_ = program_.buffers.size();
      program_.buffers.push_back(
          {Buffer::Space::arena, int64_t(llvm::alignTo(buffers_.arena_bytes, kAlignment)), 0});
    }
    program_.buffers[workspace_].bytes = std::max(program_.buffers[workspace_].bytes, bytes);
    program_.slots.push_back(workspace_);
    ++step.written_slots;
  }

  static std::string steering_symbol(const Step& step) {
    return step.as<Step::Loop>() ? "steer_loop"
                                 : absl::StrCat("steer_to_one_of_", step.bodies.size());
  }

  void add_steering(Step& step) {
    const bool is_loop = step.as<Step::Loop>() != nullptr;
    const int64_t last = step.bodies.size() - 1;
    std::string& symbol = is_loop ? step.as<Step::Loop>()->steering_kernel
                                  : step.as<Step::Conditional>()->steering_kernel;
    symbol = steering_symbol(step);
    add_kernel(symbol, 2, 1, 4, [=](CodeBuilder& b, const Thread& thread) {
      const Value given = b.load(thread.buffer(0), b.integer_type(is_loop ? 8 : 32));
      const Value wide = b.convert(given, b.integer_type(32), Sign::is_unsigned);
      b.call(kSetConditionalImport, {thread.slot(1), b.min(wide, last, Sign::is_unsigned)});
    });
  }

  // Each launch of each family keeps its blocks, one run after another.
  void define_merged(Step& merged, const std::string& summary,
                     const std::vector<Family>& families) {
    Step::Kernel& kernel = *merged.as<Step::Kernel>();
    kernel.symbol = new_symbol(summary);
    std::vector<Plan> plans;
    int64_t size = 0;
    for (const Family& family : families) {
      plans.push_back(kernel_plans_.at(family.kernel().symbol));
      kernel.tasks += family.launches * family.kernel().tasks;
      size += kernels_.at(family.kernel().symbol).size;
      works_[kernel.symbol].operations += family.launches * operations_of(*plans.back());
    }
    const auto emit = [=](CodeBuilder& b, const Thread& thread) {
      int64_t first_block = 0, first_slot = 0;
      for (auto [family, plan] : llvm::zip(families, plans)) {
        const int64_t each = family.kernel().tasks, blocks = family.launches * each;
        const Value block = b.sub(thread.block(), first_block);
        b.if_else(b.compare(block, Relation::lt, blocks, Sign::is_unsigned), {}, [&] {
          const Value launch = b.div(block, each, Sign::is_unsigned);
          emit_planned(b, thread, *plan, b.add(b.mul(launch, family.slots_each()), first_slot),
                       b.rem(block, each, Sign::is_unsigned), nullptr);
          return Values();
        });
        first_block += blocks;
        first_slot += family.launches * family.slots_each();
      }
    };
    add_kernel(kernel.symbol, merged.slot_count(), kernel.block_threads, size, emit);
  }

  llvm::DenseMap<mlir::Operation*, std::string> symbols_;
  llvm::DenseMap<mlir::Operation*, std::vector<std::string>> tiled_symbols_;
  KernelWorks& works_;
  std::map<std::string, Plan> kernel_plans_;
  std::map<std::string, PendingFunction> kernels_;
  int workspace_ = -1;
};

}  // namespace

absl::StatusOr<ProgramOutline> outline_program(mlir::func::FuncOp main, const BufferPlans& plans,
                                               const Options& options, KernelWorks& works) {
  return GpuStepBuilder(main, plans, options, works).build();
}

}  // namespace weft::gpu
