// Typed memory: what executables take and return. A concrete Tensor is a handle to an Array.

#ifndef WEFT_RUNTIME_ARRAY_H_
#define WEFT_RUNTIME_ARRAY_H_

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "absl/status/statusor.h"

#include "weft/runtime/dtype.h"
#include "weft/runtime/shape.h"

namespace weft {

inline constexpr int kMaxRank = 32;
// Leaves room to multiply by any element size, and to add offsets, in 64 bits.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;

// Refuses negative sizes and shapes past the limits above.
absl::Status validate_shape(std::span<const int64_t> shape);

struct ArrayType {
  DType dtype = f32;
  Shape shape;

  int64_t element_count() const;
  int64_t byte_size() const { return element_count() * size_of(dtype); }
  std::string to_string() const;  // f32[2, 3]
  bool operator==(const ArrayType&) const = default;
};

// Copies share their elements.
class Array {
 public:
  Array() = default;

  // The elements are uninitialised.
  static absl::StatusOr<Array> allocate(ArrayType type);
  static absl::StatusOr<Array> copy_of(ArrayType type, const void* elements);
  // Over memory that the caller keeps alive. It is never written, even if the array is donated.
  static Array borrow(ArrayType type, const void* elements);

  const ArrayType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }
  std::byte* data() const { return memory_.get(); }

  template <typename T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(type_.element_count())};
  }

  // Whether nobody else would see a write.
  bool is_sole_owner() const { return memory_.use_count() == 1; }

  // The same memory under another type of equal size in bytes.
  Array reinterpret(ArrayType type) && { return {std::move(type), std::move(memory_)}; }

 private:
  Array(ArrayType type, std::shared_ptr<std::byte> memory)
      : type_(std::move(type)), memory_(std::move(memory)) {}

  ArrayType type_;
  std::shared_ptr<std::byte> memory_;
};

}  // namespace weft

#endif  // WEFT_RUNTIME_ARRAY_H_
