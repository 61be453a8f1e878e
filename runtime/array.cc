#include "weft/runtime/array.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "absl/strings/str_join.h"

#include "weft/runtime/memory.h"
#include "weft/runtime/status.h"

namespace weft {

absl::Status validate_shape(std::span<const int64_t> shape) {
  if (shape.size() > kMaxRank) {
    return invalid("rank ", shape.size(), " is above the limit of ", kMaxRank);
  }
  // An empty dimension does not excuse the others: strides are still their products.
  int64_t count = 1;
  for (int64_t size : shape) {
    if (size < 0) return invalid("shape [", absl::StrJoin(shape, ", "), "] has a negative size");
    if (__builtin_mul_overflow(count, std::max<int64_t>(size, 1), &count) || count > kMaxElements) {
      return invalid("shape [", absl::StrJoin(shape, ", "), "] has more than 2^48 elements");
    }
  }
  return absl::OkStatus();
}

int64_t ArrayType::element_count() const {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>());
}

std::string ArrayType::to_string() const {
  return absl::StrCat(std::string(name_of(dtype)), "[", absl::StrJoin(shape, ", "), "]");
}

absl::StatusOr<Array> Array::allocate(ArrayType type) {
  WEFT_RETURN_IF_ERROR(validate_shape(type.shape));
  auto memory = allocate_memory(type.byte_size());
  if (!memory.ok()) {
    return absl::ResourceExhaustedError(
        absl::StrCat(memory.status().message(), " (allocating ", type.to_string(), ")"));
  }
  return Array(std::move(type), *std::move(memory));
}

absl::StatusOr<Array> Array::copy_of(ArrayType type, const void* elements) {
  WEFT_ASSIGN_OR_RETURN(Array array, allocate(std::move(type)));
  std::copy_n(static_cast<const std::byte*>(elements), array.type().byte_size(), array.data());
  return array;
}

Array Array::borrow(ArrayType type, const void* elements) {
  // With no owner, the use count is zero, so the array never counts as its memory's sole owner.
  auto* bytes = static_cast<std::byte*>(const_cast<void*>(elements));
  return {std::move(type), std::shared_ptr<std::byte>(std::shared_ptr<void>(), bytes)};
}

}  // namespace weft
