#include "weft/backends/steps/pipeline.h"

#include "weft/backends/steps/launch_graph.h"
#include "weft/ir/parse.h"
#include "weft/passes/distribute/distribute.h"
#include "weft/passes/passes.h"
#include "weft/runtime/status.h"
#include "weft/runtime/thread.h"
#include "weft/runtime/thread_pool.h"

namespace weft {
namespace {

using Generate = llvm::function_ref<absl::StatusOr<GeneratedCode>(DefineFunctions)>;

// clang-format off
const std::string kGraphPasses[] = {
    "expand", "inline", "raise-loops", "lower-scan", "simplify",
    "optimize-loops", "simplify", "split-lanes", "simplify", "mask-updates",
    "lower-dots", "simplify", "optimize-loops", "split-reductions"};
const std::string kKernelPasses[] = {"fuse", "schedule"};
// clang-format on

absl::StatusOr<std::vector<GeneratedCode>> generate_in_parallel(
    std::vector<PendingFunction> functions, Generate generate) {
  // Setting up a second code generator costs about as much as compiling this many ops.
  constexpr int64_t kOpsPerThread = 100;
  int64_t size = 0;
  for (const PendingFunction& function : functions) size += function.size;
  const int64_t threads =
      std::min<int64_t>({available_cores(), std::ssize(functions), 1 + size / kOpsPerThread});

  std::ranges::sort(functions, std::greater(), &PendingFunction::size);
  std::vector<std::vector<const PendingFunction*>> shares(threads);
  std::vector<int64_t> loads(threads);
  for (const PendingFunction& function : functions) {
    const auto lightest = llvm::min_element(loads);
    *lightest += function.size;
    shares[lightest - loads.begin()].push_back(&function);
  }
  std::vector<absl::StatusOr<GeneratedCode>> results(threads);
  const auto generate_share = [&](int i) {
    results[i] = generate([&](CodeBuilder& b) {
      for (const PendingFunction* function : shares[i]) function->define(b);
    });
  };
  {
    std::vector<absl::StatusOr<Thread>> helpers;
    for (int i = 1; i < threads; ++i) {
      helpers.push_back(Thread::start(std::bind_front(generate_share, i)));
      if (!helpers.back().ok()) generate_share(i);
    }
    if (threads > 0) generate_share(0);
  }
  std::vector<GeneratedCode> codes;
  for (absl::StatusOr<GeneratedCode>& result : results) {
    WEFT_ASSIGN_OR_RETURN(codes.emplace_back(), std::move(result));
  }
  return codes;
}

absl::Status dump_outline(const KernelSchedule& schedule, const ProgramOutline& outline,
                          Dump& dump) {
  const auto module = schedule.main->getParentOfType<mlir::ModuleOp>();
  show_launches(schedule.main, schedule.buffers.at(schedule.main), outline, dump.page());
  WEFT_RETURN_IF_ERROR(dump.write_pass("insert-copies", module));
  WEFT_RETURN_IF_ERROR(dump.write("schedule.txt", describe_steps(outline.program)));
  WEFT_RETURN_IF_ERROR(dump.write("buffers.txt", schedule.buffers.at(schedule.main).to_string()));
  return dump.write("loops.txt", describe_loops_and_copies(module));
}

}  // namespace

absl::Status optimize_graph(mlir::ModuleOp module, const Options& options, Dump& dump) {
  return run_passes(module, kGraphPasses, options, &dump);
}

absl::StatusOr<KernelSchedule> schedule_kernels(mlir::ModuleOp module, const Options& options,
                                                Dump& dump) {
  WEFT_RETURN_IF_ERROR(run_passes(module, kKernelPasses, options, &dump));
  if (has_collectives(module)) {
    WEFT_RETURN_IF_ERROR(run_passes(module, {{"overlap-collectives"}}, options, &dump));
  }
  WEFT_ASSIGN_OR_RETURN(const mlir::func::FuncOp main, ir::main_function(module));
  return KernelSchedule{main, plan_buffers(main, options)};
}

absl::StatusOr<Program> generate_objects(const KernelSchedule& schedule, ProgramOutline outline,
                                         Generate generate, Dump& dump) {
  if (dump.is_on()) WEFT_RETURN_IF_ERROR(dump_outline(schedule, outline, dump));
  WEFT_ASSIGN_OR_RETURN(std::vector<GeneratedCode> codes,
                        generate_in_parallel(std::move(outline.functions), generate));
  for (GeneratedCode& code : codes) {
    WEFT_RETURN_IF_ERROR(dump.write("kernels.vector.txt", code.mlir));
    WEFT_RETURN_IF_ERROR(dump.write("kernels.ll", code.llvm_ir));
    // PTX is both the assembly and the object.
    WEFT_RETURN_IF_ERROR(code.assembly.empty() ? dump.write("kernels.ptx", code.object)
                                               : dump.write("kernels.s", code.assembly));
    outline.program.objects.push_back(std::move(code.object));
  }
  return std::move(outline.program);
}

}  // namespace weft
