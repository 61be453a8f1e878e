// The one tensor handle, and the ways to get elements into and out of it.

#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "weft/core/call_site.h"
#include "weft/core/exact.h"
#include "weft/runtime/dtype.h"
#include "weft/runtime/error.h"
#include "weft/runtime/shape.h"

namespace weft {

template <typename T>
concept Arithmetic = std::is_arithmetic_v<std::remove_cvref_t<T>>;

class Operand;
class Selection;
class Slice;
class Subscript;

namespace detail {

struct TensorImpl;

// A C++ number of any type, without loss.
struct Number {
  template <Arithmetic T>
  explicit Number(T value) : real(static_cast<double>(value)) {
    if constexpr (std::is_integral_v<T>) {
      integer = static_cast<int64_t>(value);
      dtype = std::is_same_v<T, bool> ? boolean : real > 0 && integer < 0 ? u64 : i64;
    }
  }

  DType dtype = f64;  // boolean, i64, u64 or f64.
  double real;
  int64_t integer = 0;
};

}  // namespace detail

// An immutable array. Copies are cheap and share their elements. Inside jit, grad and the other
// transforms a tensor is traced: it has a type and a shape, but no elements to read. No op
// changes its operands, so to discard a result is a mistake.
class [[nodiscard]] Tensor {
 public:
  // Holds nothing, as does a tensor that has been moved from.
  Tensor() = default;
  // A weak scalar: like a C++ number, it takes the dtype of the tensor that it is combined with.
  template <Arithmetic T>
  explicit Tensor(T value) : Tensor(detail::Number(value)) {}
  explicit Tensor(detail::Number value);
  // Weak too: it makes floats complex, and keeps their precision.
  explicit Tensor(std::complex<double> value);

  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  // Only to a variable: x[0] = y would change a temporary, and not x. scatter gives a changed copy.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;

  bool has_value() const { return impl_ != nullptr; }
  bool is_traced() const;
  bool is_weak() const;

  DType dtype() const;
  const Shape& shape() const;
  int rank() const;
  int64_t size() const;  // The number of elements.
  // Here and everywhere, a negative axis counts from the last.
  int64_t dim(Exact<int> axis, SourceLocation where = SourceLocation::current()) const;

  // The only element, converted to T.
  template <typename T>
  T item(SourceLocation where = SourceLocation::current()) const {
    T value;
    read(dtype_of<T>(), &value, 1, where);
    return value;
  }
  explicit operator bool() const;

  // The elements in row-major order. T must be the tensor's dtype. The span is valid until the
  // tensor's last copy is destroyed or donated.
  template <typename T>
  std::span<const T> data(SourceLocation where = SourceLocation::current()) const {
    return {static_cast<const T*>(elements(dtype_of<T>(), where)), static_cast<size_t>(size())};
  }

  // A copy of the elements, converted to T.
  template <typename T>
  std::vector<T> to_vector(SourceLocation where = SourceLocation::current()) const {
    static_assert(!std::is_same_v<T, bool>, "use data<bool>() or to_vector<uint8_t>()");
    std::vector<T> values(size());
    read(dtype_of<T>(), values.data(), size(), where);
    return values;
  }

  // The same elements as they are stored.
  std::span<const std::byte> bytes(SourceLocation where = SourceLocation::current()) const;

  // take(*this, index, 0).
  Tensor operator[](const Operand& index) const;
  // x[{0, Slice(1, 3)}] reads, and x.at({0, Slice(1, 3)}).set(y) gives a changed copy. See
  // subscript.h.
  Tensor operator[](const Slice& slice) const;
  Tensor operator[](std::initializer_list<Subscript> subscripts) const;
  Selection at(const Subscript& subscript) const;
  Selection at(std::initializer_list<Subscript> subscripts) const;

 private:
  friend struct detail::TensorImpl;

  const void* elements(DType dtype, SourceLocation where) const;
  void read(DType dtype, void* destination, int64_t count, SourceLocation where) const;

  std::shared_ptr<detail::TensorImpl> impl_;
};

// What ops take: a tensor or a C++ number, with the place in the user's source that passed it.
class Operand {
 public:
  Operand(Tensor tensor, SourceLocation where = SourceLocation::current())
      : tensor_(std::move(tensor)), where_(where) {}
  template <Arithmetic T>
  Operand(T value, SourceLocation where = SourceLocation::current())
      : number_(std::in_place, value), where_(where) {}

  template <std::floating_point T>
  Operand(std::complex<T> value, SourceLocation where = SourceLocation::current())
      : tensor_(std::complex<double>(value)), where_(where) {}

  const Tensor& tensor() const { return tensor_; }
  const std::optional<detail::Number>& number() const { return number_; }
  SourceLocation where() const { return where_; }
  // The tensor, or the number as a weak scalar.
  Tensor value() const { return number_ ? Tensor(*number_) : tensor_; }

 private:
  Tensor tensor_;
  std::optional<detail::Number> number_;
  SourceLocation where_;
};

// Copies dense, row-major elements.
Tensor tensor_from_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                         SourceLocation where = SourceLocation::current());
// Reads them where they are. They must outlive the tensor and its copies; weft never writes them.
Tensor borrow_bytes(std::span<const std::byte> bytes, const Shape& shape, DType dtype,
                    SourceLocation where = SourceLocation::current());

// Copies a span, vector or array, whose element type gives the dtype.
template <typename Range>
  requires requires(const Range& values) { std::span(values); }
Tensor tensor(const Range& values, const Shape& shape,
              SourceLocation where = SourceLocation::current()) {
  std::span elements(values);
  return tensor_from_bytes(std::as_bytes(elements), shape,
                           dtype_of<typename decltype(elements)::value_type>(), where);
}
template <typename Range>
  requires requires(const Range& values) { std::span(values); }
Tensor tensor(const Range& values) {
  return tensor(values, {static_cast<int64_t>(std::size(values))});
}
template <typename T>
Tensor tensor(std::initializer_list<T> values, const Shape& shape,
              SourceLocation where = SourceLocation::current()) {
  return tensor(std::span(values.begin(), values.size()), shape, where);
}
template <typename T>
Tensor tensor(std::initializer_list<T> values) {
  return tensor(std::span(values.begin(), values.size()));
}

namespace detail {

template <typename T>
using Row = std::initializer_list<T>;

// Stacks tensors on the host, and refuses those of different shapes.
Tensor stack_rows(const std::vector<Tensor>& rows, SourceLocation where);

template <typename T>
Tensor from_rows(Row<T> rows, SourceLocation where) {
  if constexpr (Arithmetic<T>) {
    return tensor(rows);
  } else {
    std::vector<Tensor> parts;
    for (const T& row : rows) parts.push_back(from_rows(row, where));
    return stack_rows(parts, where);
  }
}

}  // namespace detail

// tensor({{1, 2}, {3, 4}}), with up to four axes.
template <Arithmetic T>
Tensor tensor(detail::Row<detail::Row<T>> rows, SourceLocation where = SourceLocation::current()) {
  return detail::from_rows(rows, where);
}
template <Arithmetic T>
Tensor tensor(detail::Row<detail::Row<detail::Row<T>>> rows,
              SourceLocation where = SourceLocation::current()) {
  return detail::from_rows(rows, where);
}
template <Arithmetic T>
Tensor tensor(detail::Row<detail::Row<detail::Row<detail::Row<T>>>> rows,
              SourceLocation where = SourceLocation::current()) {
  return detail::from_rows(rows, where);
}

template <typename T, size_t kExtent>
Tensor borrow(std::span<T, kExtent> values, const Shape& shape,
              SourceLocation where = SourceLocation::current()) {
  return borrow_bytes(std::as_bytes(values), shape, dtype_of<T>(), where);
}

// "f32[2, 3]".
std::string type_string(const Tensor& tensor);
// The type and the elements, with the middle of a long axis left out.
std::string to_string(const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);
// "[2, 3]". A Shape is a std::vector, so its operator needs `using namespace weft`.
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& stream, const Shape& shape);

}  // namespace weft
