#include "weft/core/tensor.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <ostream>

#include "weft/core/internal/op.h"
#include "weft/runtime/base/element_type.h"
#include "weft/runtime/io/print.h"

namespace weft {
namespace {

using detail::fail;
using detail::Number;
using detail::TensorImpl;

Number read_number(const Array& array, int64_t index) {
  Number number(0);
  with_element_type(array.dtype(), [&]<typename T>(T) {
    const T value = array.elements<T>()[index];
    if constexpr (std::is_arithmetic_v<T>) {
      number = Number(value);
    } else if constexpr (ComplexElement<T>) {
      number = Number(value.real());
    } else {
      number = Number(static_cast<float>(value));
    }
  });
  return number;
}

// As astype does: a float saturates to an integer, and NaN gives 0.
template <typename T>
T convert(Number number) {
  if constexpr (std::is_same_v<T, bool>) {
    return number.real != 0;
  } else if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (number.dtype != f64) return static_cast<T>(number.integer);
    if (std::isnan(number.real)) return 0;
    if (number.real >= static_cast<double>(Limits::max())) return Limits::max();
    return static_cast<T>(std::max(number.real, static_cast<double>(Limits::min())));
  } else {
    return static_cast<T>(number.real);
  }
}

Array allocate(ArrayType type) {
  absl::StatusOr<Array> array = Array::allocate(std::move(type));
  detail::fail_if_error(array.status());
  return *std::move(array);
}

Array filled_array(ArrayType type, Number number) {
  Array array = allocate(std::move(type));
  with_element_type(array.dtype(), [&]<typename T>(T) {
    std::ranges::fill(array.elements<T>(), convert<T>(number));
  });
  return array;
}

Tensor number_tensor(Number number, bool literal) {
  return TensorImpl::make({.array = filled_array({number.dtype, {}}, number),
                           .weak = number.dtype != boolean,
                           .number = number,
                           .literal = literal});
}

ArrayType checked_type(std::span<const std::byte> bytes, const Shape& shape, DType dtype) {
  detail::fail_if_error(validate_shape(shape));
  ArrayType type{dtype, shape};
  if (type.byte_size() != bytes.size()) {
    fail(type.to_string(), " has ", type.element_count(), " elements, but ",
         static_cast<double>(bytes.size()) / size_of(dtype), " were given");
  }
  if (dtype == boolean &&
      std::ranges::any_of(bytes, [](std::byte b) { return b > std::byte{1}; })) {
    fail("a bool's byte must be 0 or 1");
  }
  return type;
}

}  // namespace

namespace detail {

const TensorImpl& TensorImpl::of(const Tensor& tensor) {
  if (!tensor.impl_) fail("the tensor holds nothing: it was never assigned, or was moved from");
  return *tensor.impl_;
}

const Array& array_of(const Tensor& tensor) {
  const TensorImpl& impl = TensorImpl::of(tensor);
  if (impl.traced) {
    fail("cannot read the traced ", type_string(tensor), " made at ", describe(impl.traced->where),
         "\nInside jit, grad or a loop's body, a tensor has no elements yet. Branch with cond or "
         "where, loop with while_loop or scan, show it with debug_print, or return it and read it "
         "outside.");
  }
  return impl.array;
}

Tensor literal(Number number) { return number_tensor(number, true); }

Tensor with_weakness(const Tensor& tensor, bool weak) {
  if (tensor.is_weak() == weak) return tensor;
  TensorImpl impl = TensorImpl::of(tensor);
  impl.weak = weak;
  return TensorImpl::make(std::move(impl));
}

Tensor filled(ArrayType type, Number number) {
  return TensorImpl::make({.array = filled_array(std::move(type), number)});
}

}  // namespace detail

// An integer in a trace is usually a loop's counter or bound, which the compiler needs to see. A
// float is usually a rate or a scale, whose change should not make a new program.
Tensor::Tensor(Number value)
    : Tensor(number_tensor(value, /*literal=*/value.dtype != f64 && detail::is_tracing())) {}

Tensor::Tensor(std::complex<double> value)
    : Tensor(detail::with_weakness(tensor({value}, {}), true)) {}

bool Tensor::is_traced() const { return impl_ && impl_->traced; }
bool Tensor::is_weak() const { return TensorImpl::of(*this).weak; }
DType Tensor::dtype() const { return detail::type_of(*this).dtype; }
const Shape& Tensor::shape() const { return detail::type_of(*this).shape; }
int Tensor::rank() const { return static_cast<int>(shape().size()); }
int64_t Tensor::size() const { return detail::type_of(*this).element_count(); }

int64_t Tensor::dim(Exact<int> axis, SourceLocation where) const {
  const CallSite site("dim", where);
  return shape()[detail::normalize_axis(axis, rank())];
}

Tensor::operator bool() const {
  const CallSite site("branching on a tensor", {});
  return item<bool>();
}

const void* Tensor::elements(DType dtype, SourceLocation where) const {
  const CallSite site("data", where);
  const Array& array = detail::array_of(*this);
  if (dtype != array.dtype()) {
    fail("cannot view ", type_string(*this), " as ", detail::describe(dtype),
         "; to_vector converts");
  }
  return array.data();
}

std::span<const std::byte> Tensor::bytes(SourceLocation where) const {
  const CallSite site("bytes", where);
  const Array& array = detail::array_of(*this);
  return {array.data(), static_cast<size_t>(array.type().byte_size())};
}

void Tensor::read(DType dtype, void* destination, int64_t count, SourceLocation where) const {
  const CallSite site(count == 1 ? "item" : "to_vector", where);
  const Array& array = detail::array_of(*this);
  if (size() != count) fail(type_string(*this), " has ", size(), " elements, not one");
  if (dtype == array.dtype()) {
    std::copy_n(array.data(), array.type().byte_size(), static_cast<std::byte*>(destination));
    return;
  }
  if (is_complex(array.dtype()) && !is_complex(dtype)) {
    fail("cannot read ", type_string(*this), " as ", detail::describe(dtype),
         "; take its real, imag or abs");
  }
  with_element_type(dtype, [&]<typename T>(T) {
    for (int64_t i = 0; i < count; ++i) {
      T value = convert<T>(read_number(array, i));
      if constexpr (ComplexElement<T>) {
        if (array.dtype() == c64) value = array.elements<std::complex<float>>()[i];
        if (array.dtype() == c128) value = array.elements<std::complex<double>>()[i];
      }
      std::memcpy(static_cast<std::byte*>(destination) + i * sizeof value, &value, sizeof value);
    }
  });
}

Tensor tensor_from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                         SourceLocation where) {
  const CallSite site("tensor", where);
  Array array = allocate(checked_type(bytes, shape, dtype));
  std::ranges::copy(bytes, array.data());
  return TensorImpl::make({.array = std::move(array)});
}

Tensor detail::stack_rows(const std::vector<Tensor>& rows, SourceLocation where) {
  const CallSite site("tensor", where);
  if (rows.empty()) fail("empty braces have no shape; use zeros");
  std::vector<std::byte> bytes;
  for (const Tensor& row : rows) {
    if (row.shape() != rows[0].shape())
      fail("the rows differ in shape: ", describe(rows[0].shape()), " and ", describe(row.shape()));
    std::ranges::copy(row.bytes(), std::back_inserter(bytes));
  }
  Shape shape = rows[0].shape();
  shape.insert(shape.begin(), std::ssize(rows));
  return tensor_from_bytes(bytes, shape, rows[0].dtype());
}

Tensor borrow_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                    SourceLocation where) {
  const CallSite site("borrow", where);
  if (reinterpret_cast<uintptr_t>(bytes.data()) % size_of(real_dtype(dtype)) != 0) {
    fail("the memory is not aligned for ", detail::describe(dtype));
  }
  return TensorImpl::make(
      {.array = Array::borrow(checked_type(bytes, shape, dtype), bytes.data())});
}

std::string type_string(const Tensor& tensor) { return detail::type_of(tensor).to_string(); }

std::string to_string(const Tensor& tensor) {
  if (!tensor.has_value()) return "(no tensor)";
  std::string text = type_string(tensor) + ' ';
  if (tensor.is_traced()) return text + "(traced)";
  return text + format_elements(detail::array_of(tensor), text.size());
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) {
  return stream << to_string(tensor);
}

std::string to_string(const Shape& shape) { return detail::describe(shape); }

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}

}  // namespace weft
