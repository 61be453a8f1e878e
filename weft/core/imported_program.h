#pragma once

#include <string_view>

#include "weft/core/tensor.h"

namespace weft {

// The @main of a StableHLO program, such as JAX exports, as a function like any other: it can be
// called, traced into a larger one, and batched. Copies share their compiled code.
class ImportedProgram {
 public:
  static ImportedProgram load(const std::string& path);
  static ImportedProgram parse(std::string_view text);

  // StableHLO keeps no trace of stop_gradient or of a custom derivative, so a program refuses to be
  // differentiated until it is told how. These give a copy that has been.
  //
  // `vjp` takes the arguments and then a cotangent of each result, and gives a cotangent of each
  // argument: it is what jax.export's vjp() writes.
  [[nodiscard]] ImportedProgram with_vjp(const ImportedProgram& vjp,
                                         SourceLocation where = SourceLocation::current()) const;
  // The derivative of the ops themselves, which is the function's if it has neither of those.
  [[nodiscard]] ImportedProgram with_op_derivatives() const;

  struct Parameter {
    DType dtype;
    Shape shape;
  };
  std::vector<Parameter> parameters() const;

  // A C++ number takes the dtype of its parameter.
  std::vector<Tensor> operator()(const std::vector<Tensor>& arguments,
                                 SourceLocation where = SourceLocation::current()) const;
  template <typename... Rest>
  std::vector<Tensor> operator()(const Operand& first, const Rest&... rest) const {
    return (*this)(
        std::vector{first.number() ? Tensor(*first.number()) : first.tensor(), Tensor(rest)...},
        first.where());
  }

 private:
  struct Impl;
  struct Vjp;
  explicit ImportedProgram(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  // In the operands that `is_linear` marks, the ops' derivative is known to be the function's.
  std::vector<Tensor> trace(const std::vector<Tensor>& operands,
                            const std::vector<bool>& is_linear = {}) const;

  std::shared_ptr<Impl> impl_;
  std::shared_ptr<const Vjp> vjp_;
  bool differentiates_ops_ = false;
};

}  // namespace weft
