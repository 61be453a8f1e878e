#include "weft/backends/cpu/cpu_backend.h"

#include <thread>

#include "weft/backends/cpu/autotune.h"
#include "weft/backends/cpu/native_code.h"
#include "weft/backends/cpu/program_builder.h"
#include "weft/ir/parse.h"
#include "weft/passes/passes.h"
#include "weft/runtime/cpu_executable.h"
#include "weft/runtime/status.h"
#include "weft/runtime/thread_pool.h"

namespace weft {
namespace {

// clang-format off
const std::string kGraphPasses[] = {
    "expand", "inline", "raise-loops", "lower-scan", "simplify",
    "optimize-loops", "simplify", "split-lanes", "simplify", "mask-updates",
    "lower-dots", "simplify", "optimize-loops", "split-reductions"};
const std::string kKernelPasses[] = {"fuse", "schedule"};
// clang-format on

// Shares the functions between the cores, as one object file for each.
absl::StatusOr<std::vector<NativeCode>> generate(std::vector<PendingFunction> functions,
                                                 const Target& target, const Options& options) {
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
  std::vector<absl::StatusOr<NativeCode>> results(threads);
  const auto generate_share = [&](int i) {
    results[i] = generate_native_code(target, options, [&](CodeBuilder& b) {
      for (const PendingFunction* function : shares[i]) function->define(b);
    });
  };
  {
    std::vector<std::jthread> helpers;
    for (int i = 1; i < threads; ++i) helpers.emplace_back(generate_share, i);
    if (threads > 0) generate_share(0);
  }
  std::vector<NativeCode> codes;
  for (absl::StatusOr<NativeCode>& result : results) {
    WEFT_ASSIGN_OR_RETURN(codes.emplace_back(), std::move(result));
  }
  return codes;
}

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(ControlFlow control_flow) : control_flow_(control_flow) {}

  absl::StatusOr<std::shared_ptr<Executable>> compile(mlir::ModuleOp module, const Options& options,
                                                      Dump& dump) const override {
    Target target = Target::host();
    target.has_explicit_vectors = options.vectorize == "explicit";
    WEFT_RETURN_IF_ERROR(run_passes(module, kGraphPasses, options, &dump));
    if (options.opt == "autotune" && !options.onednn) {
      WEFT_ASSIGN_OR_RETURN(const std::string timings, autotune_matmuls(module, *this, options));
      WEFT_RETURN_IF_ERROR(dump.write("autotune.txt", timings));
    }
    WEFT_RETURN_IF_ERROR(run_passes(module, kKernelPasses, options, &dump));
    WEFT_ASSIGN_OR_RETURN(const mlir::func::FuncOp main, ir::main_function(module));
    const BufferPlans buffers = plan_buffers(main, options);
    WEFT_ASSIGN_OR_RETURN(ProgramOutline outline,
                          outline_program(main, buffers, control_flow_, target, options));
    if (dump.is_on()) {
      WEFT_RETURN_IF_ERROR(
          dump.write("insert-copies.mlir", ir::to_text(module, /*with_locations=*/true)));
      WEFT_RETURN_IF_ERROR(dump.write("schedule.txt", describe_steps(outline.program)));
      WEFT_RETURN_IF_ERROR(dump.write("buffers.txt", buffers.at(main).to_string()));
      WEFT_RETURN_IF_ERROR(dump.write("loops.txt", describe_loops_and_copies(module)));
    }
    WEFT_ASSIGN_OR_RETURN(std::vector<NativeCode> codes,
                          generate(std::move(outline.functions), target, options));
    for (NativeCode& code : codes) {
      WEFT_RETURN_IF_ERROR(dump.write("kernels.vector.txt", code.mlir));
      WEFT_RETURN_IF_ERROR(dump.write("kernels.ll", code.llvm_ir));
      WEFT_RETURN_IF_ERROR(dump.write("kernels.s", code.assembly));
      outline.program.objects.push_back(std::move(code.object));
    }
    return load_cpu_executable(std::move(outline.program), options);
  }

 private:
  ControlFlow control_flow_;
};

}  // namespace

std::unique_ptr<Backend> make_thunk_backend() {
  return std::make_unique<CpuBackend>(ControlFlow::interpreted);
}
std::unique_ptr<Backend> make_compiled_backend() {
  return std::make_unique<CpuBackend>(ControlFlow::native);
}

}  // namespace weft
