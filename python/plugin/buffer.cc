#include "python/plugin/buffer.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "weft/runtime/base/device.h"
#include "weft/runtime/base/status.h"

namespace weft::pjrt {
namespace {

constexpr std::pair<DType, PJRT_Buffer_Type> kTypes[] = {
    {boolean, PJRT_Buffer_Type_PRED},
    {i8, PJRT_Buffer_Type_S8},
    {i16, PJRT_Buffer_Type_S16},
    {i32, PJRT_Buffer_Type_S32},
    {i64, PJRT_Buffer_Type_S64},
    {u8, PJRT_Buffer_Type_U8},
    {u16, PJRT_Buffer_Type_U16},
    {u32, PJRT_Buffer_Type_U32},
    {u64, PJRT_Buffer_Type_U64},
    {f16, PJRT_Buffer_Type_F16},
    {bf16, PJRT_Buffer_Type_BF16},
    {f32, PJRT_Buffer_Type_F32},
    {f64, PJRT_Buffer_Type_F64},
    {c64, PJRT_Buffer_Type_C64},
    {c128, PJRT_Buffer_Type_C128},
    {i4, PJRT_Buffer_Type_S4},
    {u4, PJRT_Buffer_Type_U4},
    {f8e3m4, PJRT_Buffer_Type_F8E3M4},
    {f8e4m3, PJRT_Buffer_Type_F8E4M3},
    {f8e4m3fn, PJRT_Buffer_Type_F8E4M3FN},
    {f8e4m3fnuz, PJRT_Buffer_Type_F8E4M3FNUZ},
    {f8e4m3b11fnuz, PJRT_Buffer_Type_F8E4M3B11FNUZ},
    {f8e5m2, PJRT_Buffer_Type_F8E5M2},
    {f8e5m2fnuz, PJRT_Buffer_Type_F8E5M2FNUZ},
    {f8e8m0fnu, PJRT_Buffer_Type_F8E8M0FNU},
    {f4e2m1fn, PJRT_Buffer_Type_F4E2M1FN}};
static_assert(std::size(kTypes) == std::size(kDTypes));

std::optional<DType> dtype_of(PJRT_Buffer_Type type) {
  const auto* found = std::ranges::find_if(kTypes, [&](auto pair) { return pair.second == type; });
  return found == std::end(kTypes) ? std::nullopt : std::optional(found->first);
}

// On the host, a type of fewer than eight bits takes a byte.
int64_t element_size(PJRT_Buffer_Type type) { return size_of(dtype_of(type).value_or(u8)); }

// A type that weft lacks can be stored, so that the error comes from the op that uses it.
ArrayType storage_type(PJRT_Buffer_Type type, Shape shape) {
  if (type == PJRT_Buffer_Type_TOKEN) return {boolean, {0}};
  if (const std::optional<DType> dtype = dtype_of(type)) return {*dtype, std::move(shape)};
  shape.push_back(element_size(type));
  return {u8, std::move(shape)};
}

// In bytes, for dimensions in this order from the fastest.
Shape strides_of(const Shape& shape, std::span<const int64_t> minor_to_major, int64_t size) {
  Shape strides(shape.size());
  for (const int64_t d : minor_to_major) strides[d] = std::exchange(size, size * shape[d]);
  return strides;
}

std::span<const int64_t> row_major(size_t rank) {
  static const auto descending = [] {
    std::array<int64_t, kMaxRank> dims;
    std::iota(dims.rbegin(), dims.rend(), 0);
    return dims;
  }();
  return std::span(descending).last(rank);
}

struct Strided {
  std::byte* data;
  std::span<const int64_t> strides;

  Strided at(int64_t i) const { return {data + i * strides[0], strides.subspan(1)}; }
};

void copy_runs(std::span<const int64_t> shape, Strided to, Strided from, int64_t run) {
  if (shape.empty()) {
    std::memcpy(to.data, from.data, run);
    return;
  }
  for (int64_t i = 0; i < shape[0]; ++i) copy_runs(shape.subspan(1), to.at(i), from.at(i), run);
}

void copy_elements(std::span<const int64_t> shape, Strided to, Strided from, int64_t size) {
  if (std::ranges::count(shape, 0) > 0) return;
  size_t outer = shape.size();
  for (; outer > 0; size *= shape[--outer]) {
    const bool is_dense = to.strides[outer - 1] == size && from.strides[outer - 1] == size;
    if (!is_dense && shape[outer - 1] != 1) break;
  }
  copy_runs(shape.first(outer), to, from, size);
}

absl::Status from_host(PJRT_Client_BufferFromHostBuffer_Args& args) {
  const Shape shape(args.dims, args.dims + args.num_dims);
  const ArrayType type = storage_type(args.type, shape);
  WEFT_RETURN_IF_ERROR(validate_shape(type.shape));
  WEFT_ASSIGN_OR_RETURN(Array array, Array::allocate(type));
  const int64_t size = element_size(args.type);
  const Shape dense = strides_of(shape, row_major(shape.size()), size);
  const Strided from{
      static_cast<std::byte*>(const_cast<void*>(args.data)),
      args.num_byte_strides > 0 ? std::span(args.byte_strides, shape.size()) : dense};
  if (type.byte_size() > 0) copy_elements(shape, {array.data(), dense}, from, size);
  // NumPy takes any other byte for true, and kernels count on 0 or 1.
  if (type.dtype == boolean) {
    for (uint8_t& byte : array.elements<uint8_t>()) byte = byte != 0;
  }
  PJRT_Device* const device = args.memory != nullptr ? args.memory->device : args.device;
  args.buffer = new PJRT_Buffer{device, args.type, shape, std::move(array)};
  args.done_with_host_buffer = new PJRT_Event;
  return absl::OkStatus();
}

absl::StatusOr<Array> on_host(PJRT_Buffer& buffer) {
  Array array = buffer.get();
  WEFT_RETURN_IF_ERROR(array.has_value() ? array.fetch() : deleted_buffer());
  return array;
}

absl::Status to_host(PJRT_Buffer_ToHostBuffer_Args& args) {
  WEFT_ASSIGN_OR_RETURN(const Array array, on_host(*args.src));
  const size_t bytes = array.type().byte_size();
  args.event = nullptr;
  if (args.dst == nullptr) {
    args.dst_size = bytes;
    return absl::OkStatus();
  }
  if (args.dst_size < bytes)
    return invalid("the array takes ", bytes, " bytes, not ", args.dst_size);
  const Shape& shape = args.src->shape;
  const int64_t size = element_size(args.src->type);
  const Shape dense = strides_of(shape, row_major(shape.size()), size);
  Shape strides = dense;
  if (const PJRT_Buffer_MemoryLayout* layout = args.host_layout) {
    if (layout->type != PJRT_Buffer_MemoryLayout_Type_Tiled || layout->tiled.num_tiles > 0)
      return absl::UnimplementedError("weft does not support this layout on the host");
    strides = strides_of(shape, {layout->tiled.minor_to_major, shape.size()}, size);
  }
  if (bytes > 0)
    copy_elements(shape, {static_cast<std::byte*>(args.dst), strides}, {array.data(), dense}, size);
  args.event = new PJRT_Event;
  return absl::OkStatus();
}

absl::Status share(PJRT_Buffer& buffer, PJRT_Device* device, PJRT_Buffer*& copy) {
  Array array = buffer.get();
  if (!array.has_value()) return deleted_buffer();
  copy = new PJRT_Buffer{device, buffer.type, buffer.shape, std::move(array), buffer.writer};
  return absl::OkStatus();
}

template <typename Pointer>
absl::Status address_of(PJRT_Buffer& buffer, Pointer& pointer) {
  WEFT_ASSIGN_OR_RETURN(const Array array, on_host(buffer));
  pointer = reinterpret_cast<Pointer>(array.data());
  return absl::OkStatus();
}

absl::Status start_lending(PJRT_Buffer& buffer) {
  WEFT_ASSIGN_OR_RETURN(Array array, on_host(buffer));
  const std::lock_guard lock(buffer.mutex);
  buffer.lent = std::move(array);
  ++buffer.borrowers;
  return absl::OkStatus();
}

void stop_lending(PJRT_Buffer& buffer) {
  const std::lock_guard lock(buffer.mutex);
  if (--buffer.borrowers == 0) buffer.lent = {};
}

void define_properties(PJRT_Api& api) {
  define(api.PJRT_Buffer_ElementType, [](auto& args) { args.type = args.buffer->type; });
  define(api.PJRT_Buffer_Dimensions,
         [](auto& args) { lend(args.dims, args.num_dims, args.buffer->shape); });
  define(api.PJRT_Buffer_UnpaddedDimensions,
         [](auto& args) { lend(args.unpadded_dims, args.num_dims, args.buffer->shape); });
  define(api.PJRT_Buffer_DynamicDimensionIndices, [](auto& args) { args.num_dynamic_dims = 0; });
  define(api.PJRT_Buffer_GetMemoryLayout, [](auto& args) {
    args.layout.type = PJRT_Buffer_MemoryLayout_Type_Tiled;
    args.layout.tiled = {};
    lend(args.layout.tiled.minor_to_major, args.layout.tiled.minor_to_major_size,
         row_major(args.buffer->shape.size()));
  });
  define(api.PJRT_Buffer_OnDeviceSizeInBytes, [](auto& args) {
    args.on_device_size_in_bytes = storage_type(args.buffer->type, args.buffer->shape).byte_size();
  });
  define(api.PJRT_Buffer_Device, [](auto& args) { args.device = args.buffer->device; });
  define(api.PJRT_Buffer_Memory, [](auto& args) { args.memory = args.buffer->device->memory; });
  // NumPy then reads it in place. JAX would take the elements of fewer than eight bits as packed.
  define(api.PJRT_Buffer_IsOnCpu,
         [](auto& args) { args.is_on_cpu = dtype_of(args.buffer->type).has_value(); });
}

}  // namespace

PJRT_Buffer_Type to_pjrt(DType dtype) {
  return std::ranges::find_if(kTypes, [&](auto pair) { return pair.first == dtype; })->second;
}

absl::Status deleted_buffer() { return invalid("Buffer has been deleted or donated."); }

void define_buffers(PJRT_Api& api) {
  define(api.PJRT_Client_BufferFromHostBuffer, [](auto& args) { return from_host(args); });
  define(api.PJRT_Buffer_ToHostBuffer, [](auto& args) { return to_host(args); });
  define(api.PJRT_Buffer_Destroy, [](auto& args) { delete args.buffer; });
  define(api.PJRT_Buffer_Delete, [](auto& args) { args.buffer->set({}); });
  define(api.PJRT_Buffer_IsDeleted, [](auto& args) {
    const std::lock_guard lock(args.buffer->mutex);
    args.is_deleted = !args.buffer->array.has_value();
  });
  define(api.PJRT_Buffer_ReadyEvent, [](auto& args) {
    Device* const writer = args.buffer->writer;
    args.event = new PJRT_Event{writer != nullptr ? writer->wait() : absl::OkStatus()};
  });
  define(api.PJRT_Buffer_CopyToDevice,
         [](auto& args) { return share(*args.buffer, args.dst_device, args.dst_buffer); });
  define(api.PJRT_Buffer_CopyToMemory,
         [](auto& args) { return share(*args.buffer, args.dst_memory->device, args.dst_buffer); });
  define(api.PJRT_Buffer_UnsafePointer,
         [](auto& args) { return address_of(*args.buffer, args.buffer_pointer); });
  define(api.PJRT_Buffer_OpaqueDeviceMemoryDataPointer,
         [](auto& args) { return address_of(*args.buffer, args.device_memory_ptr); });
  define(api.PJRT_Buffer_IncreaseExternalReferenceCount,
         [](auto& args) { return start_lending(*args.buffer); });
  define(api.PJRT_Buffer_DecreaseExternalReferenceCount,
         [](auto& args) { stop_lending(*args.buffer); });
  define_properties(api);
}

}  // namespace weft::pjrt
