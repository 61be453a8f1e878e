#include "weft/runtime/base/memory.h"

#include <sys/mman.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <list>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

#include "weft/runtime/base/address_space.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

constexpr int64_t kHugePage = 2 << 20;
// From here up, malloc returns freed memory to the kernel, and each reuse faults every page again.
constexpr int64_t kLargeBlock = 128 << 10;
constexpr int64_t kMaxIdleBytes = 256 << 20;
constexpr size_t kMaxIdleBlocks = 256;

// Keeps the large blocks that were freed last, since a loop asks for the same sizes again.
class IdleBlocks {
 public:
  static IdleBlocks& instance() {
    static auto* blocks = new IdleBlocks;  // Outlives arrays with static storage.
    return *blocks;
  }

  std::byte* take(int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    const auto block = std::ranges::find(blocks_, bytes, &Block::bytes);
    if (block == blocks_.end()) return nullptr;
    std::byte* memory = block->memory;
    bytes_ -= bytes;
    blocks_.erase(block);
    return memory;
  }

  void put(std::byte* memory, int64_t bytes) {
    const std::scoped_lock lock(mutex_);
    blocks_.push_front({memory, bytes});
    bytes_ += bytes;
    while (bytes_ > kMaxIdleBytes || blocks_.size() > kMaxIdleBlocks) free_oldest();
  }

  void clear() {
    const std::scoped_lock lock(mutex_);
    while (!blocks_.empty()) free_oldest();
  }

 private:
  struct Block {
    std::byte* memory;
    int64_t bytes;
  };

  void free_oldest() {
    bytes_ -= blocks_.back().bytes;
    std::free(blocks_.back().memory);
    blocks_.pop_back();
  }

  Mutex mutex_;
  std::list<Block> blocks_;
  int64_t bytes_ = 0;
};

std::atomic<int64_t> bytes_in_use = 0;

std::byte* take_memory(int64_t bytes) {
  if (bytes >= kLargeBlock) {
    if (std::byte* idle = IdleBlocks::instance().take(bytes)) return idle;
  }
  void* memory = nullptr;
  const size_t alignment = bytes >= kHugePage ? kHugePage : kAlignment;
  if (posix_memalign(&memory, alignment, bytes) != 0) {
    release_idle_memory();
    if (posix_memalign(&memory, alignment, bytes) != 0) return nullptr;
  }
  if (bytes >= kHugePage) madvise(memory, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return static_cast<std::byte*>(memory);
}

void drop_whole_pages(std::byte* memory, int64_t bytes) {
  const int64_t page = sysconf(_SC_PAGESIZE), address = reinterpret_cast<intptr_t>(memory);
  const int64_t skipped = round_up(address, page) - address;
  if (bytes > skipped) madvise(memory + skipped, (bytes - skipped) / page * page, MADV_DONTNEED);
}

absl::Status out_of_memory(int64_t bytes) {
  WEFT_RETURN_IF_ERROR(require_address_space(bytes + kHugePage, "a buffer"));
  return absl::ResourceExhaustedError(absl::StrCat(
      "out of memory: ", format_bytes(bytes), " more is needed, with ", format_bytes(bytes_in_use),
      " in use of this machine's ", format_bytes(memory_limit())));
}

}  // namespace

void FreeBlock::operator()(std::byte* memory) const {
  if (mapping) return drop_whole_pages(memory, bytes);
  bytes_in_use -= bytes;
  if (bytes >= kLargeBlock) return IdleBlocks::instance().put(memory, bytes);
  std::free(memory);
}

absl::StatusOr<HostBlock> allocate_block(int64_t bytes) {
  bytes = round_up(std::max<int64_t>(bytes, 1), kAlignment);
  std::byte* memory = bytes_in_use + bytes <= memory_limit() ? take_memory(bytes) : nullptr;
  if (memory == nullptr) return out_of_memory(bytes);
  bytes_in_use += bytes;
  return HostBlock(memory, {bytes});
}

absl::StatusOr<std::shared_ptr<std::byte>> allocate_memory(int64_t bytes) {
  return allocate_block(bytes);
}

absl::StatusOr<std::shared_ptr<std::byte>> allocate_guarded_memory(int64_t bytes) {
  const int64_t page = sysconf(_SC_PAGESIZE);
  const int64_t usable = round_up(bytes, page);
  const int64_t mapped = page + usable + page;
  if (bytes > memory_limit()) return out_of_memory(bytes);
  void* mapping = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return out_of_memory(bytes);
  std::byte* start = static_cast<std::byte*>(mapping) + page;
  std::shared_ptr<std::byte> memory(start + usable - bytes,
                                    [=](std::byte*) { munmap(mapping, mapped); });
  if (mprotect(start, usable, PROT_READ | PROT_WRITE) != 0) return out_of_memory(bytes);
  std::memset(start, 0xff, usable);  // A NaN in every float type.
  return memory;
}

void release_idle_memory() { IdleBlocks::instance().clear(); }

int64_t memory_limit() {
  static const int64_t limit = [] {
    struct sysinfo machine{};
    sysinfo(&machine);
    int64_t bytes = static_cast<int64_t>(machine.totalram + machine.totalswap) * machine.mem_unit;
    for (const char* path :
         {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
      if (int64_t group = 0; std::ifstream(path) >> group) bytes = std::min(bytes, group);
    }
    return bytes;
  }();
  return limit;
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1000) return absl::StrCat(bytes, " B");
  auto amount = static_cast<double>(bytes);
  const char* prefix = " kMGTPE";
  for (; amount >= 999.5; amount /= 1000) ++prefix;
  return absl::StrFormat("%.3g %cB", amount, *prefix);
}

}  // namespace weft
