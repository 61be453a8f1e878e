#include "weft/core/imported_program.h"

#include <mutex>

#include "weft/core/internal/primitives.h"
#include "weft/core/internal/transform.h"
#include "weft/ir/import/context.h"
#include "weft/ir/import/import.h"
#include "weft/ir/weft/transform_ops.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/calls/plugins.h"

namespace weft {

using namespace detail;

namespace {

constexpr char kUnknownDerivative[] =
    "the derivative of an imported program is unknown, since StableHLO keeps no trace of "
    "stop_gradient or of custom derivatives. Give it jax.export's vjp() by with_vjp or, if its "
    "function has neither, call with_op_derivatives";

// JAX leaves out the arguments that a VJP does not use, and names each other by its place, as in
// loc("args[3]").
std::optional<size_t> place_in_name(mlir::Value argument) {
  const auto location = llvm::dyn_cast<mlir::NameLoc>(argument.getLoc());
  llvm::StringRef name = location ? location.getName().getValue() : "";
  size_t place = 0;
  if (!name.consume_back("]") || name.split('[').second.getAsInteger(10, place))
    return std::nullopt;
  return place;
}

// JAX's cotangent of an integer or a boolean has no value, and is written as a boolean.
ArrayType cotangent_type(const ArrayType& type) {
  return {is_inexact(type.dtype) ? type.dtype : boolean, type.shape};
}

Tensor filled(const ArrayType& type, ir::Number value) {
  Trace& trace = Trace::current();
  return trace.wrap(trace.builder().full(type.dtype, type.shape, value));
}

// `outputs`, which fail any derivative by `inputs`.
Tensors without_derivative(const Tensors& outputs, const Tensors& inputs) {
  if (outputs.empty()) return outputs;
  const Tensors results = primitive::custom_vjp(outputs, inputs, [&](const Tensors&) {
    Tensors zeros;
    for (const Tensor& input : inputs) zeros.push_back(filled(type_of(input), 0));
    return zeros;
  });
  Trace::current()
      .value_of(results[0])
      .getDefiningOp<ir::CustomVjpOp>()
      .setRefusal(kUnknownDerivative);
  return results;
}

}  // namespace

struct ImportedProgram::Impl {
  explicit Impl(absl::FunctionRef<absl::StatusOr<ir::OwningModule>(mlir::MLIRContext*)> read) {
    fail_if_error(load_plugins(default_options()));
    const auto context = ir::make_context();
    const ir::OwningModule module = value_or_fail(read(context.get()));
    fail_if_error(PassRunner().run(*module, Phase::import_graph));
    mlir::func::FuncOp main = value_or_fail(ir::main_function(*module));
    const Signature signature = ir::signature_of(main);
    for (const Signature::Argument& argument : signature.arguments)
      parameters.push_back({argument.type});
    for (mlir::Value argument : main.getArguments()) places.push_back(place_in_name(argument));
    for (mlir::Type type : main.getResultTypes()) results.push_back(ir::array_type_of(type));
    advice_on_constants = ir::advice_on_constants(main);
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
  std::vector<std::optional<size_t>> places;  // Of the parameters, where their names give them.
  std::vector<ArrayType> results;
  std::string advice_on_constants;
  StoredGraph graph;
  Mutex mutex;
  std::optional<CompiledGraph> compiled;
};

struct ImportedProgram::Vjp {
  Tensors pull_back(const Tensors& primals, const Tensors& cotangents) const {
    const Tensors all = joined(primals, cotangents);
    Tensors operands;
    std::vector<bool> is_cotangent;
    for (size_t place : places) {
      is_cotangent.push_back(place >= primals.size());
      const bool is_void = is_cotangent.back() && !is_inexact(all[place].dtype());
      operands.push_back(is_void ? filled(cotangent_type(type_of(all[place])), 0) : all[place]);
    }
    Tensors results = program.trace(operands, is_cotangent);
    for (auto [result, primal] : llvm::zip_equal(results, primals)) {
      if (!is_inexact(primal.dtype())) result = filled(type_of(primal), 0);
    }
    return results;
  }

  ImportedProgram program;
  std::vector<size_t> places;  // Of its parameters, among the primals and then the cotangents.
};

ImportedProgram ImportedProgram::load(const std::string& path) {
  return ImportedProgram(std::make_shared<Impl>(
      [&](mlir::MLIRContext* context) { return ir::parse_program_file(context, path); }));
}

ImportedProgram ImportedProgram::parse(std::string_view text) {
  return ImportedProgram(std::make_shared<Impl>(
      [&](mlir::MLIRContext* context) { return ir::parse_program(context, text); }));
}

ImportedProgram ImportedProgram::with_vjp(const ImportedProgram& vjp, SourceLocation where) const {
  const CallSite site("with_vjp", where);
  const Impl& given = *vjp.impl_;
  if (given.results.size() != impl_->parameters.size()) {
    fail("the VJP gives ", given.results.size(), " cotangents, but the program takes ",
         impl_->parameters.size(), " arguments; jax.jit drops unused ones unless keep_unused=True",
         impl_->advice_on_constants);
  }
  std::vector<ArrayType> offered;
  for (auto [parameter, result] : llvm::zip_equal(impl_->parameters, given.results)) {
    if (result != cotangent_type(parameter.type)) {
      fail("the VJP gives ", result.to_string(), " for argument ", offered.size(), ", which is ",
           parameter.type.to_string());
    }
    offered.push_back(parameter.type);
  }
  for (const ArrayType& result : impl_->results) offered.push_back(cotangent_type(result));

  Vjp checked{vjp};
  for (auto [i, parameter] : llvm::enumerate(given.parameters)) {
    const std::optional<size_t> place =
        given.parameters.size() == offered.size() ? std::optional(i) : given.places[i];
    if (!place || *place >= offered.size()) {
      fail("the VJP takes ", given.parameters.size(), " arguments, not the program's and then a ",
           "cotangent of each result, ", offered.size(), " in all, and their names do not say ",
           "which; write it with its locations, as mlir_module() does");
    }
    if (parameter.type != offered[*place]) {
      fail("argument ", i, " of the VJP is ", parameter.type.to_string(), ", but must be ",
           offered[*place].to_string());
    }
    checked.places.push_back(*place);
  }
  ImportedProgram copy(impl_);
  copy.vjp_ = std::make_shared<Vjp>(std::move(checked));
  return copy;
}

ImportedProgram ImportedProgram::with_op_derivatives() const {
  ImportedProgram copy(impl_);
  copy.differentiates_ops_ = true;
  return copy;
}

Tensors ImportedProgram::trace(const Tensors& operands, const std::vector<bool>& is_linear) const {
  if (differentiates_ops_) return impl_->graph.inline_call(operands);
  Tensors watched;
  for (const Tensor& operand : operands) watched.push_back(primitive::watch(operand));
  if (vjp_) {
    return primitive::custom_vjp(
        impl_->graph.inline_call(watched), watched,
        [&](const Tensors& cotangents) { return vjp_->pull_back(watched, cotangents); });
  }
  if (is_linear.empty()) return without_derivative(impl_->graph.inline_call(watched), watched);
  // Forward mode differentiates a VJP by its cotangents. The refusal of the other derivatives is
  // added to the results as -0, which changes no value.
  Tensors others, zeros;
  for (auto [operand, linear] : llvm::zip_equal(watched, is_linear)) {
    if (!linear) others.push_back(operand);
  }
  for (const ArrayType& type : impl_->results) zeros.push_back(filled(type, -0.0));
  Tensors results = impl_->graph.inline_call(watched);
  Trace& trace = Trace::current();
  for (auto [result, zero] : llvm::zip_equal(results, without_derivative(zeros, others))) {
    result = trace.wrap(trace.builder().add(trace.value_of(result), trace.value_of(zero)));
  }
  return results;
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
    fail("takes ", parameters.size(), " arguments, but was given ", arguments.size(),
         impl_->advice_on_constants);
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
  return is_tracing() ? trace(operands) : impl_->compiled_once()(operands);
}

}  // namespace weft
