// From a function over tensors to a graph, and from a graph to something that runs.

#pragma once

#include "weft/core/internal/op.h"
#include "weft/core/jit.h"
#include "weft/runtime/program/executable.h"

namespace weft::detail {

struct Parameter {
  ArrayType type;
  bool weak = false;
  bool donated = false;
  std::optional<Number> number;  // Only to check that it fits where it is converted.
  int sharded_axis = -1;
};

// Describes a tensor; throws if it has escaped from a trace.
Parameter parameter_for(const Tensor& tensor);

// What a graph's @main needs besides its parameters, and what its types leave unsaid.
struct Closure {
  Tensors captured;  // Concrete. They follow the parameters.
  std::vector<bool> weak_results;
};

struct CompiledGraph {
  // `arguments` are for the parameters. Those that the program overwrites are moved out.
  absl::StatusOr<std::vector<Array>> run(std::vector<Array>& arguments) const;
  // Handles in `spare` that nothing shares are used again instead of allocating new ones.
  Tensors wrap_results(std::vector<Array> arrays, Tensors spare = {}) const;
  // Throws on failure.
  Tensors operator()(const Tensors& operands) const;

  std::shared_ptr<const Executable> executable;
  Closure closure;
  bool was_cached = false;
  // May be null. It runs first, on the host, with the arguments at `checked_arguments`.
  std::shared_ptr<const Executable> argument_checks;
  std::vector<int> checked_arguments;
};

// A graph as text, which outlives its MLIR context and can be traced into another.
struct StoredGraph {
  // Adds the graph's ops to the current trace.
  Tensors inline_call(const Tensors& operands) const;

  std::string text;
  Closure closure;
};

class Trace;

class Graph {
 public:
  // Starts a trace of its own, whatever this thread was doing. `devices` is the --devices that it
  // will be compiled with; 0 is that of the default options.
  Graph(std::span<const Parameter> parameters, TensorFunction function, int devices = 0);
  ~Graph();

  CompiledGraph compile(const Options& options) &&;
  StoredGraph store() const;
  // With the captured tensors.
  StoredEntry to_entry(const Options& options) &&;
  // The IR as it would be compiled, and the captured tensors that follow its parameters.
  StoredGraph to_compiled_form() &&;

  // Plain StableHLO, with the captured tensors as constants.
  std::string to_stablehlo() &&;

 private:
  std::unique_ptr<Trace> trace_;
};

// Forgets the one-op programs, which were compiled with the previous default options.
void clear_op_programs();

}  // namespace weft::detail
