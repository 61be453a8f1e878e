#include "weft/core/imported_program.h"

#include <mutex>

#include "weft/core/internal/trace.h"
#include "weft/ir/context.h"
#include "weft/passes/passes.h"
#include "weft/runtime/plugins.h"

namespace weft {

using namespace detail;

struct ImportedProgram::Impl {
  explicit Impl(absl::FunctionRef<absl::StatusOr<ir::OwningModule>(mlir::MLIRContext*)> read) {
    fail_if_error(load_plugins(default_options()));
    const auto context = ir::make_context();
    const ir::OwningModule module = value_or_fail(read(context.get()));
    const std::string passes[] = {"inline-composites", "inline"};
    fail_if_error(run_passes(*module, passes, Options()));
    const Signature signature = ir::signature_of(value_or_fail(ir::main_function(*module)));
    for (const Signature::Argument& argument : signature.arguments)
      parameters.push_back({argument.type});
    graph = {ir::to_text(*module, /*with_locations=*/true),
             {.weak_results = std::vector<bool>(signature.results.size())}};
  }

  const CompiledGraph& compiled_once() {
    const std::lock_guard lock(mutex);
    if (!compiled) {
      compiled = Graph(parameters, [&](const Tensors& traced) {
                   return graph.inline_call(traced);
                 }).compile(default_options());
    }
    return *compiled;
  }

  std::vector<detail::Parameter> parameters;
  StoredGraph graph;
  std::mutex mutex;
  std::optional<CompiledGraph> compiled;
};

ImportedProgram ImportedProgram::load(const std::string& path) {
  return ImportedProgram(std::make_shared<Impl>(
      [&](mlir::MLIRContext* context) { return ir::parse_program_file(context, path); }));
}

ImportedProgram ImportedProgram::parse(std::string_view text) {
  return ImportedProgram(std::make_shared<Impl>(
      [&](mlir::MLIRContext* context) { return ir::parse_program(context, text); }));
}

std::vector<ImportedProgram::Parameter> ImportedProgram::parameters() const {
  std::vector<Parameter> list;
  for (const detail::Parameter& parameter : impl_->parameters)
    list.push_back({parameter.type.dtype, parameter.type.shape});
  return list;
}

std::vector<Tensor> ImportedProgram::operator()(const std::vector<Tensor>& arguments,
                                                SourceLocation where) const {
  const CallSite site("program", where);
  const std::vector<detail::Parameter>& parameters = impl_->parameters;
  if (arguments.size() != parameters.size()) {
    fail("takes ", parameters.size(), " arguments, but was given ", arguments.size());
  }
  Tensors operands;
  for (const Tensor& argument : arguments) {
    const ArrayType& wanted = parameters[operands.size()].type;
    operands.push_back(resolve_weak(argument, wanted.dtype));
    if (type_of(operands.back()) != wanted) {
      fail("argument ", operands.size() - 1, " is ", type_string(argument), ", but must be ",
           wanted.to_string());
    }
  }
  return is_tracing() ? impl_->graph.inline_call(operands) : impl_->compiled_once()(operands);
}

}  // namespace weft
