// What a Tensor points to. Nothing under core/internal is part of the public API.

#pragma once

#include "weft/core/tensor.h"
#include "weft/runtime/base/array.h"

namespace weft::detail {

using Tensors = std::vector<Tensor>;

struct TensorImpl {
  struct Traced {
    ArrayType type;
    const void* value;  // An mlir::Value.
    uint64_t frame;     // The function body in which it is valid.
    SourceLocation where;
  };

  Array array;  // Unless it is traced.
  std::optional<Traced> traced;
  bool weak = false;
  // The C++ number that it stands for. A literal enters a trace as a constant, not as an operand.
  std::optional<Number> number;
  bool literal = false;
  int sharded_axis = -1;  // As shard() asked outside a trace.

  const ArrayType& type() const { return traced ? traced->type : array.type(); }

  static Tensor make(TensorImpl impl) {
    Tensor tensor;
    tensor.impl_ = std::make_shared<TensorImpl>(std::move(impl));
    return tensor;
  }
  // Throws if the tensor holds nothing.
  static const TensorImpl& of(const Tensor& tensor);
  // What the tensor points to, for its last handle to change; otherwise null.
  static TensorImpl* exclusive(Tensor& tensor) {
    return tensor.impl_.use_count() == 1 ? tensor.impl_.get() : nullptr;
  }
};

inline const ArrayType& type_of(const Tensor& tensor) { return TensorImpl::of(tensor).type(); }
// Throws if the tensor is traced.
const Array& array_of(const Tensor& tensor);
Tensor literal(Number number);
Tensor with_weakness(const Tensor& tensor, bool weak);
// Fills an array on the host. `number` is not a float if `dtype` is an integer.
Tensor filled(ArrayType type, Number number);

}  // namespace weft::detail
