#include "weft/runtime/base/array.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>
#include <numeric>

#include "absl/strings/str_join.h"

#include "weft/runtime/base/device.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/status.h"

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

struct Array::Storage {
  HostBlock host;
  std::atomic<bool> is_fetched = false;  // Lets readers find `host` without the lock.
  std::atomic<uint64_t> content_id = 0;  // Given when it is first asked for.
  Mutex mutex;                           // Never held while a device is called.
  std::vector<std::shared_ptr<DeviceMemory>> on_devices;
};

absl::StatusOr<Array> Array::allocate(ArrayType type) {
  WEFT_RETURN_IF_ERROR(validate_shape(type.shape));
  absl::StatusOr<HostBlock> block = allocate_block(type.byte_size());
  if (!block.ok()) {
    return absl::ResourceExhaustedError(
        absl::StrCat(block.status().message(), " (allocating ", type.to_string(), ")"));
  }
  return adopt(std::move(type), *std::move(block));
}

Array Array::adopt(ArrayType type, HostBlock elements) {
  auto storage = std::make_shared<Storage>();
  storage->host = std::move(elements);
  std::byte* data = storage->host.get();
  return {std::move(type), data, std::move(storage)};
}

absl::StatusOr<Array> Array::copy_of(ArrayType type, const void* elements) {
  WEFT_ASSIGN_OR_RETURN(Array array, allocate(std::move(type)));
  std::copy_n(static_cast<const std::byte*>(elements), array.type().byte_size(), array.data());
  return array;
}

Array Array::borrow(ArrayType type, const void* elements) {
  return {std::move(type), static_cast<std::byte*>(const_cast<void*>(elements)), nullptr};
}

Array Array::on_device(ArrayType type, std::shared_ptr<DeviceMemory> memory) {
  auto storage = std::make_shared<Storage>();
  storage->on_devices.push_back(std::move(memory));
  return {std::move(type), nullptr, std::move(storage)};
}

absl::Status Array::download() const {
  if (storage_ == nullptr || storage_->is_fetched) return absl::OkStatus();
  std::unique_lock lock(storage_->mutex);
  const std::shared_ptr<DeviceMemory> source = storage_->on_devices.front();
  lock.unlock();
  WEFT_ASSIGN_OR_RETURN(HostBlock block, allocate_block(type_.byte_size()));
  WEFT_RETURN_IF_ERROR(source->read({block.get(), static_cast<size_t>(type_.byte_size())}));
  lock.lock();
  if (!storage_->is_fetched) storage_->host = std::move(block);
  storage_->is_fetched = true;
  return absl::OkStatus();
}

std::byte* Array::downloaded_data() const {
  throw_if_error(download());
  return storage_ != nullptr ? storage_->host.get() : nullptr;
}

std::shared_ptr<DeviceMemory> Array::memory_on(const Device* device) const {
  if (is_borrowed()) return nullptr;
  const std::lock_guard lock(storage_->mutex);
  const auto found = std::ranges::find(storage_->on_devices, device, &DeviceMemory::device);
  return found != storage_->on_devices.end() ? *found : nullptr;
}

void Array::remember(std::shared_ptr<DeviceMemory> memory) const {
  if (is_borrowed()) return;
  const std::lock_guard lock(storage_->mutex);
  storage_->on_devices.push_back(std::move(memory));
}

void Array::keep_only_on(const Device* device) {
  storage_->content_id.store(0, std::memory_order_relaxed);
  if (storage_->on_devices.empty()) return;
  std::erase_if(storage_->on_devices, [&](const auto& memory) {
    return device == nullptr || memory->device() != device;
  });
  if (device != nullptr) storage_->host.reset();
  storage_->is_fetched = false;
  data_ = storage_->host.get();
}

uint64_t Array::content_id() const {
  static std::atomic<uint64_t> last_id = 0;
  if (is_borrowed()) return 0;
  if (uint64_t none = 0; storage_->content_id == none) {
    storage_->content_id.compare_exchange_strong(none, ++last_id);
  }
  return storage_->content_id;
}

}  // namespace weft
