// Typed memory: what executables take and return. A concrete Tensor is a handle to an Array.

#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"

#include "weft/runtime/base/memory.h"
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

class Device;
class DeviceMemory;

// Copies share their elements, which are on the host, on devices, or both. They move when they are
// needed elsewhere, and then stay in both places. So write to an array only before it is shared.
class Array {
 public:
  Array() = default;
  Array(const Array&) = default;
  Array& operator=(const Array&) = default;
  Array(Array&& other) noexcept
      : Array(std::move(other.type_), std::exchange(other.data_, nullptr),
              std::move(other.storage_)) {}
  Array& operator=(Array&& other) noexcept {
    type_ = std::move(other.type_);
    data_ = std::exchange(other.data_, nullptr);
    storage_ = std::move(other.storage_);
    return *this;
  }

  // The elements are uninitialised.
  static absl::StatusOr<Array> allocate(ArrayType type);
  static Array adopt(ArrayType type, HostBlock elements);
  static absl::StatusOr<Array> copy_of(ArrayType type, const void* elements);
  // Over memory that the caller keeps alive, and may change between calls. It is never written,
  // even if the array is donated.
  static Array borrow(ArrayType type, const void* elements);
  static Array on_device(ArrayType type, std::shared_ptr<DeviceMemory> memory);

  bool has_value() const { return data_ != nullptr || storage_ != nullptr; }
  const ArrayType& type() const { return type_; }
  DType dtype() const { return type_.dtype; }
  const Shape& shape() const { return type_.shape; }

  // Brings the elements to the host, and so waits for them. Fails if their device has faulted.
  absl::Status fetch() const { return data_ != nullptr ? absl::OkStatus() : download(); }
  // On the host. It fetches them if need be, and throws if that fails.
  std::byte* data() const { return data_ != nullptr ? data_ : downloaded_data(); }

  template <typename T>
  std::span<T> elements() const {
    return {reinterpret_cast<T*>(data()), static_cast<size_t>(type_.element_count())};
  }

  bool is_borrowed() const { return storage_ == nullptr; }
  // Whether nobody else would see a write.
  bool is_sole_owner() const { return storage_.use_count() == 1; }

  // The same memory under another type of equal size in bytes.
  Array reinterpret(ArrayType type) && {
    return {std::move(type), std::exchange(data_, nullptr), std::move(storage_)};
  }

  // The rest is for executables and devices.

  // Null if the elements are not there. Without a device: where they are spread over several.
  std::shared_ptr<DeviceMemory> memory_on(const Device* device) const;
  // Notes a copy of the elements, unless they are borrowed.
  void remember(std::shared_ptr<DeviceMemory> memory) const;
  // For the sole owner, before a write: forgets the elements everywhere else. Null is the host.
  void keep_only_on(const Device* device);
  // Arrays with the same number have the same elements. Borrowed ones have 0, which says nothing.
  uint64_t content_id() const;

 private:
  struct Storage;

  Array(ArrayType type, std::byte* data, std::shared_ptr<Storage> storage)
      : type_(std::move(type)), data_(data), storage_(std::move(storage)) {}

  absl::Status download() const;
  std::byte* downloaded_data() const;

  ArrayType type_;
  std::byte* data_ = nullptr;  // Null if the elements began on a device.
  std::shared_ptr<Storage> storage_;
};

}  // namespace weft
