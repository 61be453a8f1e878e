#include "weft/runtime/gpu/staging.h"

#include <algorithm>
#include <cstring>

#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/status.h"

namespace weft::gpu {
namespace {

constexpr size_t kChunkBytes = 8 << 20;
// Room for a large batch of images, so that the host can queue it while the last step still runs.
constexpr size_t kMaxChunks = 32;

}  // namespace

absl::Status Staging::upload(cuda::Address destination, std::span<const std::byte> source) {
  for (size_t done = 0; done < source.size(); done += kChunkBytes) {
    const size_t bytes = std::min(kChunkBytes, source.size() - done);
    WEFT_ASSIGN_OR_RETURN(std::byte* const pinned, reserve(bytes));
    std::memcpy(pinned, source.data() + done, bytes);
    WEFT_RETURN_IF_ERROR(driver_.check(
        driver_.copy_to_device(destination + done, pinned, bytes, stream_), "taking an input"));
  }
  return absl::OkStatus();
}

absl::Status Staging::download(std::span<std::byte> destination, cuda::Address source) {
  constexpr std::string_view kDoing = "computing a result";
  // While the host empties one chunk, the GPU fills the next.
  std::span<const std::byte> arriving;
  size_t done = 0;
  do {
    const size_t bytes = std::min(kChunkBytes, destination.size() - done);
    cuda::Event* const arrived = arriving.empty() ? nullptr : chunks_.back().finished;
    WEFT_ASSIGN_OR_RETURN(std::byte* const pinned, reserve(bytes));
    if (bytes > 0)
      WEFT_RETURN_IF_ERROR(
          driver_.check(driver_.copy_to_host(pinned, source + done, bytes, stream_), kDoing));
    if (arrived != nullptr) {
      WEFT_RETURN_IF_ERROR(driver_.check(driver_.event_synchronize(arrived), kDoing));
      std::ranges::copy(arriving, destination.data() + done - arriving.size());
    }
    arriving = {pinned, bytes};
    done += bytes;
  } while (done < destination.size());
  // Even an empty result waits, and so reports a fault.
  WEFT_RETURN_IF_ERROR(driver_.check(driver_.stream_synchronize(stream_), kDoing));
  std::ranges::copy(arriving, destination.data() + done - arriving.size());
  filled_ = 0;  // Every copy has finished.
  return absl::OkStatus();
}

absl::StatusOr<std::byte*> Staging::reserve(size_t bytes) {
  if (chunks_.empty() || filled_ + bytes > kChunkBytes) WEFT_RETURN_IF_ERROR(start_chunk());
  return chunks_.back().memory + std::exchange(filled_, round_up(filled_ + bytes, kAlignment));
}

absl::Status Staging::start_chunk() {
  constexpr std::string_view kDoing = "preparing a copy";
  if (!chunks_.empty()) {
    WEFT_RETURN_IF_ERROR(
        driver_.check(driver_.event_record(chunks_.back().finished, stream_), kDoing));
  }
  Chunk chunk;
  // The host may have yet to read the last.
  const bool is_oldest_free =
      chunks_.size() > 1 && driver_.event_query(chunks_.front().finished) == cuda::Result::success;
  if (is_oldest_free || chunks_.size() == kMaxChunks) {
    chunk = chunks_.front();
    if (!is_oldest_free) {
      WEFT_RETURN_IF_ERROR(driver_.check(driver_.event_synchronize(chunk.finished), kDoing));
    }
    chunks_.pop_front();
  } else {
    void* memory = nullptr;
    WEFT_RETURN_IF_ERROR(driver_.check(driver_.mem_host_alloc(&memory, kChunkBytes, 0), kDoing));
    chunk.memory = static_cast<std::byte*>(memory);
    WEFT_RETURN_IF_ERROR(
        driver_.check(driver_.event_create(&chunk.finished, cuda::kEventDisableTiming), kDoing));
  }
  chunks_.push_back(chunk);
  filled_ = 0;
  return absl::OkStatus();
}

}  // namespace weft::gpu
