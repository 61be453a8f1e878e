// Running ops outside jit.

#include <mutex>

#include "absl/container/flat_hash_map.h"

#include "weft/core/internal/graph.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/profiler/profiler.h"

namespace weft::detail {
namespace {

// A program whose shapes never repeat must not grow without bound.
constexpr size_t kMaxOpPrograms = 4096;

struct OpPrograms {
  Mutex mutex;
  absl::flat_hash_map<std::string, std::shared_ptr<const CompiledGraph>> by_key;
};

// Never destroyed, so that ops work in the destructors of a user's globals.
OpPrograms& op_programs() {
  static auto* programs = new OpPrograms;
  return *programs;
}

std::string key_of(const char* name, const Tensors& operands, const Attributes& attributes) {
  FlatTree key;
  key.structure = name;
  key.add(std::tuple('\0', operands.size()));
  for (const Tensor& operand : operands) {
    const TensorImpl& impl = TensorImpl::of(operand);
    // A number is a run-time value, but whether it fits a dtype is checked during the trace.
    uint32_t too_large_for = 0;
    if (impl.number && is_integer(impl.number->dtype)) {
      for (const DType dtype : kAllDTypes)
        too_large_for = too_large_for * 2 + !fits(*impl.number, dtype);
    }
    key.add(std::tie(impl.type().dtype, impl.type().shape, impl.weak, too_large_for));
  }
  return std::move(key.structure) + attributes.key();
}

std::shared_ptr<const CompiledGraph> compile_op(const Tensors& operands, TensorFunction body) {
  std::vector<Parameter> parameters;
  for (const Tensor& operand : operands) {
    parameters.push_back(parameter_for(operand));
    parameters.back().number = TensorImpl::of(operand).number;
    parameters.back().sharded_axis = -1;
  }
  Options options = default_options();
  profiler::start_if_asked(options);
  profiler::note_trace("an op outside jit, with new types or shapes");
  const profiler::Span tracing(Activity::tracing);
  options.dump_to.clear();  // They would bury the programs that the user wrote.
  return std::make_shared<CompiledGraph>(Graph(parameters, body).compile(options));
}

}  // namespace

absl::StatusOr<std::vector<Array>> CompiledGraph::run(std::vector<Array>& arguments) const {
  for (const Tensor& tensor : closure.captured) arguments.push_back(array_of(tensor));
  if (argument_checks != nullptr) {
    std::vector<Array> checked;
    for (const int i : checked_arguments) checked.push_back(arguments[i]);
    WEFT_RETURN_IF_ERROR(argument_checks->call(checked).status());
  }
  return executable->call(arguments);
}

Tensors CompiledGraph::wrap_results(std::vector<Array> arrays, Tensors spare) const {
  spare.resize(arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    TensorImpl result{.array = std::move(arrays[i]), .weak = closure.weak_results[i]};
    if (TensorImpl* used = TensorImpl::exclusive(spare[i])) {
      *used = std::move(result);
    } else {
      spare[i] = TensorImpl::make(std::move(result));
    }
  }
  return spare;
}

Tensors CompiledGraph::operator()(const Tensors& operands) const {
  std::vector<Array> arguments;
  arguments.reserve(operands.size() + closure.captured.size());
  for (const Tensor& operand : operands) {
    check_not_escaped(operand);
    arguments.push_back(array_of(operand));
  }
  absl::StatusOr<std::vector<Array>> results = run(arguments);
  fail_if_error(results.status());
  return wrap_results(*std::move(results));
}

Tensors run_program(const char* name, SourceLocation where, const Tensors& operands,
                    const Attributes& attributes, TensorFunction body) {
  const CallSite site(name, where);
  if (is_tracing()) return body(operands);
  const profiler::Span dispatch(Activity::dispatch);
  OpPrograms& programs = op_programs();
  std::string key = key_of(name, operands, attributes);
  std::shared_ptr<const CompiledGraph> program;
  {
    const std::lock_guard lock(programs.mutex);
    if (const auto found = programs.by_key.find(key); found != programs.by_key.end()) {
      program = found->second;
    }
  }
  if (!program) {
    program = compile_op(operands, body);
    const std::lock_guard lock(programs.mutex);
    if (programs.by_key.size() >= kMaxOpPrograms) programs.by_key.erase(programs.by_key.begin());
    programs.by_key.emplace(std::move(key), program);
  }
  return (*program)(operands);
}

void clear_op_programs() {
  const std::lock_guard lock(op_programs().mutex);
  op_programs().by_key.clear();
}

}  // namespace weft::detail
