#include "weft/runtime/gpu/sim/memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/gpu/sim/state.h"

namespace weft::gpu::sim {

Allocation allocations[Allocation::kMaxCount];

namespace {

// Numbers come round again as late as they can, so that a stale address stays invalid.
Address add_allocation(const Allocation& allocation) {
  static Mutex mutex;
  static uint64_t next = 0;
  const std::lock_guard lock(mutex);
  for (uint64_t tried = 0; tried < Allocation::kMaxCount; ++tried) {
    const uint64_t index = next++ % Allocation::kMaxCount;
    if (allocations[index].memory != nullptr) continue;
    allocations[index] = allocation;
    return (Allocation::kFirstNumber + index) << Allocation::kOffsetBits;
  }
  return 0;
}

std::byte* allocate_poisoned(size_t bytes) {
  void* memory = nullptr;
  if (posix_memalign(&memory, kAlignment, bytes) != 0) return nullptr;
  return static_cast<std::byte*>(std::memset(memory, kPoison, bytes));
}

int64_t capacity_of(const cuda::Context& context) {
  return context.limits.memory_bytes > 0 ? context.limits.memory_bytes : memory_limit();
}

Result check_range(int ordinal, Address address, size_t bytes, Result failure) {
  if (locate(ordinal, address, bytes) != nullptr) return Result::success;
  return refuse(failure, "a copy touches " + describe_stray(ordinal, address, bytes));
}

// Legal in CUDA, but then the copy is not asynchronous.
Result check_pinned(const cuda::Context& context, const void* memory, size_t bytes) {
  const auto* start = static_cast<const std::byte*>(memory);
  if (auto block = context.pinned.upper_bound(start); block != context.pinned.begin()) {
    if (--block; start + bytes <= block->first + block->second) return Result::success;
  }
  return refuse(Result::invalid_value, "an asynchronous copy uses host memory that is not pinned");
}

// Queues `use` of a range, which is checked now and again when it runs.
Result submit_use(cuda::Stream* stream, Address address, size_t bytes, int64_t Counters::* counter,
                  std::function<Result(std::byte*)> use) {
  const int ordinal = stream->context->ordinal;
  const Result checked = check_range(ordinal, address, bytes, Result::invalid_value);
  if (checked != Result::success) return checked;
  return submit(
      *stream,
      [=, use = std::move(use)] {
        const Result result = check_range(ordinal, address, bytes, Result::illegal_address);
        return result == Result::success ? use(locate(ordinal, address, bytes)) : result;
      },
      counter);
}

Result submit_host_copy(cuda::Stream* stream, const void* host, Address address, size_t bytes,
                        int64_t Counters::* counter, std::function<Result(std::byte*)> copy) {
  return on_stream(stream, [&](cuda::Context& context) {
    const Result pinned = check_pinned(context, host, bytes);
    if (pinned != Result::success) return pinned;
    if (counter == &Counters::uploads) context.counters.uploaded_bytes += bytes;
    return submit_use(stream, address, bytes, counter, std::move(copy));
  });
}

}  // namespace

std::string describe_stray(int ordinal, Address address, uint64_t bytes) {
  // An address a little before an allocation has the previous one's number.
  const Address nearest = address + (uint64_t{1} << (Allocation::kOffsetBits - 1));
  const uint64_t index = Allocation::index_of(nearest);
  if (index >= Allocation::kMaxCount || allocations[index].memory == nullptr) {
    return absl::StrCat(bytes, " bytes at 0x", absl::Hex(address), ", which is not allocated");
  }
  const auto offset = static_cast<int64_t>(address - (nearest - Allocation::offset_of(nearest)));
  return absl::StrCat(bytes, " bytes at offset ", offset, " of an allocation of ",
                      allocations[index].bytes,
                      allocations[index].ordinal == ordinal ? "" : " on another device");
}

Result api::mem_get_info(size_t* free, size_t* total) {
  return in_context([&](Context& context) {
    *total = capacity_of(context);
    *free = *total - context.bytes_in_use;
    return Result::success;
  });
}

Result api::mem_alloc(Address* address, size_t bytes) {
  return in_context([&](Context& context) {
    if (bytes == 0) return refuse(Result::invalid_value, "an allocation of no bytes");
    const bool fits = static_cast<int64_t>(bytes) <= capacity_of(context) - context.bytes_in_use;
    std::byte* memory = fits ? allocate_poisoned(bytes) : nullptr;
    *address = memory != nullptr ? add_allocation({memory, bytes, context.ordinal}) : 0;
    if (*address == 0) {
      std::free(memory);
      return refuse(Result::out_of_memory, "out of memory");
    }
    context.bytes_in_use += bytes;
    ++context.counters.allocations;
    return Result::success;
  });
}

// CUDA does not promise to wait here, so work that is still queued finds the memory gone.
Result api::mem_free(Address address) {
  return in_context([&](Context& context) {
    if (Allocation::offset_of(address) != 0 || locate(context.ordinal, address, 1) == nullptr) {
      return refuse(Result::invalid_value, "freeing what is not an allocation");
    }
    const Allocation freed = std::exchange(allocations[Allocation::index_of(address)], {});
    context.bytes_in_use -= freed.bytes;
    std::free(freed.memory);
    return Result::success;
  });
}

Result api::mem_host_alloc(void** memory, size_t bytes, unsigned) {
  return in_context([&](Context& context) {
    *memory = std::aligned_alloc(kAlignment, round_up(bytes, kAlignment));
    if (*memory == nullptr) return refuse(Result::out_of_memory, "out of pinned memory");
    context.pinned[static_cast<std::byte*>(*memory)] = bytes;
    ++context.counters.allocations;
    return Result::success;
  });
}

Result api::copy_to_device(Address to, const void* from, size_t bytes, Stream* stream) {
  return submit_host_copy(stream, from, to, bytes, &Counters::uploads, [=](std::byte* memory) {
    std::memcpy(memory, from, bytes);
    return Result::success;
  });
}

Result api::copy_to_host(void* to, Address from, size_t bytes, Stream* stream) {
  return submit_host_copy(stream, to, from, bytes, &Counters::downloads, [=](std::byte* memory) {
    std::memcpy(to, memory, bytes);
    return Result::success;
  });
}

Result api::copy_on_device(Address to, Address from, size_t bytes, Stream* stream) {
  return on_stream(stream, [&](Context& context) {
    if (to < from + bytes && from < to + bytes) {
      return refuse(Result::invalid_value, "the two sides of a copy overlap");
    }
    const int ordinal = context.ordinal;
    return submit_use(stream, to, bytes, &Counters::device_copies, [=](std::byte* memory) {
      const Result result = check_range(ordinal, from, bytes, Result::illegal_address);
      if (result == Result::success) std::memcpy(memory, locate(ordinal, from, bytes), bytes);
      return result;
    });
  });
}

Result api::fill(Address to, unsigned char value, size_t bytes, Stream* stream) {
  return on_stream(stream, [&](Context&) {
    return submit_use(stream, to, bytes, nullptr, [=](std::byte* memory) {
      std::memset(memory, value, bytes);
      return Result::success;
    });
  });
}

Result api::fill_words(Address to, unsigned value, size_t count, Stream* stream) {
  return on_stream(stream, [&](Context&) {
    if (to % sizeof value != 0) return refuse(Result::invalid_value, "the words are misaligned");
    return submit_use(stream, to, count * sizeof value, nullptr, [=](std::byte* memory) {
      std::fill_n(reinterpret_cast<unsigned*>(memory), count, value);
      return Result::success;
    });
  });
}

}  // namespace weft::gpu::sim
