#include "weft/core/custom_call.h"

#include "weft/core/internal/trace.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/runtime/calls/plugins.h"

namespace weft {

std::vector<Tensor> custom_call(const std::string& kernel, const std::vector<Tensor>& inputs,
                                const std::vector<ResultType>& results, SourceLocation where) {
  using namespace detail;
  const CallSite site("custom_call", where);
  if (results.empty()) fail("the kernel ", kernel, " needs a result");
  std::vector<std::pair<DType, Shape>> key;
  for (const auto& [dtype, shape] : results) {
    fail_if_error(validate_shape(shape));
    key.emplace_back(dtype, shape);
  }
  return run_program("custom_call", where, inputs, {kernel, key}, [&](const Tensors& traced) {
    fail_if_error(load_plugins(default_options()));
    Trace& trace = Trace::current();
    const ir::Values operands = trace.values_of(strong(traced));
    llvm::SmallVector<mlir::Type> types;
    for (const auto& [dtype, shape] : results) {
      types.push_back(ir::tensor_type(trace.builder().getContext(), dtype, shape));
    }
    return trace.wrap(stablehlo::call_kernel(trace.builder(), kernel, operands, types));
  });
}

}  // namespace weft
