// Calls a kernel that was added with plugin::add_kernel, like any other op.

#pragma once

#include "weft/core/tensor.h"
#include "weft/runtime/custom_kernel.h"

namespace weft {

struct ResultType {
  DType dtype;
  Shape shape;
};

// Under vmap, the kernel is called once for each lane.
[[nodiscard]] std::vector<Tensor> custom_call(const std::string& kernel,
                                              const std::vector<Tensor>& inputs,
                                              const std::vector<ResultType>& results,
                                              SourceLocation where = SourceLocation::current());

}  // namespace weft
