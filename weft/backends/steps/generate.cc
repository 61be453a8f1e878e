#include "weft/backends/steps/generate.h"

#include "weft/backends/steps/launch_graph.h"
#include "weft/ir/import/parse.h"
#include "weft/passes/analysis/trip_count.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread.h"
#include "weft/runtime/base/thread_pool.h"

namespace weft {
namespace {

using Generate = llvm::function_ref<absl::StatusOr<GeneratedCode>(DefineFunctions)>;

absl::StatusOr<std::vector<GeneratedCode>> generate_in_parallel(
    std::vector<PendingFunction> functions, int objects, Generate generate) {
  // Setting up a second code generator costs about as much as compiling this many ops.
  constexpr int64_t kOpsPerObject = 100;
  int64_t size = 0;
  for (const PendingFunction& function : functions) size += function.size;
  const int64_t count =
      std::min<int64_t>({objects, std::ssize(functions), 1 + size / kOpsPerObject});

  std::ranges::sort(functions, std::greater(), &PendingFunction::size);
  std::vector<std::vector<const PendingFunction*>> shares(count);
  std::vector<int64_t> loads(count);
  for (const PendingFunction& function : functions) {
    const auto lightest = llvm::min_element(loads);
    *lightest += function.size;
    shares[lightest - loads.begin()].push_back(&function);
  }
  std::vector<absl::StatusOr<GeneratedCode>> results(count);
  std::atomic<int64_t> next = 0;
  const auto generate_shares = [&] {
    for (int64_t i = next++; i < count; i = next++) {
      results[i] = generate([&](CodeBuilder& b) {
        for (const PendingFunction* function : shares[i]) function->define(b);
      });
    }
  };
  {
    std::vector<absl::StatusOr<Thread>> helpers;
    for (int i = 1; i < std::min<int64_t>(count, available_cores()); ++i) {
      helpers.push_back(Thread::start(generate_shares));
    }
    generate_shares();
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

absl::StatusOr<KernelSchedule> schedule_kernels(mlir::ModuleOp module, const PassRunner& passes) {
  note_trip_counts(module);
  WEFT_RETURN_IF_ERROR(passes.run(module, Phase::form_kernels));
  WEFT_ASSIGN_OR_RETURN(const mlir::func::FuncOp main, ir::main_function(module));
  return KernelSchedule{main, plan_buffers(main, passes.options)};
}

absl::StatusOr<Program> generate_objects(const KernelSchedule& schedule, ProgramOutline outline,
                                         int objects, Generate generate, Dump& dump) {
  note_steps(outline);
  if (dump.is_on()) WEFT_RETURN_IF_ERROR(dump_outline(schedule, outline, dump));
  WEFT_ASSIGN_OR_RETURN(std::vector<GeneratedCode> codes,
                        generate_in_parallel(std::move(outline.functions), objects, generate));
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
