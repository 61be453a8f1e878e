#ifndef WEFT_CORE_IMPORTED_PROGRAM_H_
#define WEFT_CORE_IMPORTED_PROGRAM_H_

#include <string_view>

#include "weft/core/tensor.h"

namespace weft {

// The @main of a StableHLO program, such as JAX exports, as a function like any other: it can be
// called, traced into a larger one, batched and differentiated. Copies share their compiled code.
class ImportedProgram {
 public:
  static ImportedProgram load(const std::string& path);
  static ImportedProgram parse(std::string_view text);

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
  explicit ImportedProgram(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<Impl> impl_;
};

}  // namespace weft

#endif  // WEFT_CORE_IMPORTED_PROGRAM_H_
