// Threads run one after another on the same fiber, as plain calls. One that has to wait keeps that
// fiber, and the next thread starts on another.
//
// A warp runs as far ahead of the others as it can, and odd blocks take their threads backwards.
// So a kernel that lacks a barrier reads poison, or a stale value.

#include "weft/runtime/gpu/sim/threads.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "weft/runtime/gpu/kernel_abi.h"
#include "weft/runtime/gpu/sim/fiber.h"
#include "weft/runtime/gpu/sim/fragments.h"
#include "weft/runtime/gpu/sim/memory.h"
#include "weft/runtime/gpu/sim/state.h"

namespace weft::gpu::sim {
namespace {

class Multiprocessor;
// Kernels reach it at every access, which is too often for a call of __tls_get_addr.
[[gnu::tls_model("initial-exec")]] thread_local Multiprocessor* current = nullptr;

class Multiprocessor {
 public:
  Result run(Kernel* kernel, const Grid& grid, const void* slots) {
    kernel_ = kernel;
    grid_ = grid;
    slots_ = slots;
    start_block(0);
    running_ = &host_;
    yield();
    return fault_;
  }

  int32_t thread() const { return thread_; }
  int32_t block() const { return block_; }
  void* shared_memory() { return shared_; }

  void barrier() {
    if (std::ssize(at_barrier_) + 1 < grid_.threads) return wait_in(at_barrier_);
    wake(at_barrier_);
  }

  int32_t shuffle_xor(int32_t value, int32_t distance) {
    const unsigned other = lane() ^ distance;
    if (other >= lanes())
      fail_thread(Result::launch_failed, "shuffles with a lane that does not exist");
    return meet_warp(kShuffleImport, {&value, 1})[other][0];
  }

  void mma(MmaForm form, int32_t* registers) {
    multiply_fragments(form, meet_whole_warp(kMmaImport, {registers, 6}), lane(), registers + 6);
  }

  void load_matrices(void* row, bool transposes, int32_t* registers) {
    int32_t words[4];
    std::memcpy(words, in_shared_memory(row, /*writes=*/false), sizeof words);
    deal_matrices(meet_whole_warp(kLoadMatricesImport, words), transposes, lane(), registers);
  }

  // The destination is poison until the thread waits.
  void copy_async(void* to, void* from, int32_t bytes) {
    Copy& copy = copies_[thread_].emplace_back(Copy{in_shared_memory(to, /*writes=*/true), {}});
    const void* source = access(from, kBufferAlignment, kBufferAlignment, /*writes=*/false);
    std::memcpy(copy.bytes, source, std::min<size_t>(bytes, sizeof copy.bytes));
    std::memset(copy.to, kPoison, sizeof copy.bytes);
  }

  void await_copies() {
    for (const Copy& copy : copies_[thread_]) std::memcpy(copy.to, copy.bytes, sizeof copy.bytes);
    copies_[thread_].clear();
  }

  void* access(void* pointer, int32_t bytes, int32_t alignment, bool writes) {
    const auto address = reinterpret_cast<Address>(pointer);
    if ((address & (alignment - 1)) == 0) [[likely]] {
      if (std::byte* memory = locate(grid_.ordinal, address, bytes)) return memory;
      const int64_t offset = address - reinterpret_cast<Address>(shared_);
      if (offset >= 0 && offset <= grid_.shared_bytes - bytes) return pointer;
    }
    fail_access(address, bytes, alignment, writes);
  }

  [[noreturn]] void fail_thread(Result result, absl::string_view what) {
    fault_ = refuse(result, absl::StrCat("thread ", thread_, " of block ", block_, " ", what));
    running_->switch_to(host_);
    __builtin_unreachable();
  }

 private:
  struct Warp {
    std::vector<Fiber*> waiting;
    int parity = 0;
    const char* instruction = nullptr;  // That they wait at.
    WarpRegisters registers[2];
  };

  struct Copy {
    void* to;
    std::byte bytes[kBufferAlignment];
  };

  int lane() const { return thread_ % kWarpSize; }
  int lanes() const { return std::min<int>(kWarpSize, grid_.threads - (thread_ - lane())); }

  // Gives what every lane has offered.
  const WarpRegisters& meet_warp(const char* instruction, std::span<const int32_t> offered) {
    Warp& warp = warps_[thread_ / kWarpSize];
    if (std::exchange(warp.instruction, instruction) != instruction && !warp.waiting.empty())
      fail_thread(Result::launch_failed, "is at another instruction than the rest of its warp");
    // A lane may reach the next instruction before the others have read this one.
    WarpRegisters& registers = warp.registers[warp.parity];
    std::ranges::copy(offered, registers[lane()].begin());
    if (std::ssize(warp.waiting) + 1 < lanes()) {
      wait_in(warp.waiting);
    } else {
      warp.parity ^= 1;
      wake(warp.waiting);
    }
    return registers;
  }

  const WarpRegisters& meet_whole_warp(const char* instruction, std::span<const int32_t> offered) {
    if (lanes() < kWarpSize) fail_thread(Result::launch_failed, "needs a whole warp");
    return meet_warp(instruction, offered);
  }

  void* in_shared_memory(void* pointer, bool writes) {
    if (access(pointer, kBufferAlignment, kBufferAlignment, writes) != pointer)
      fail_thread(Result::illegal_address, "takes global memory for shared memory");
    return pointer;
  }

  void start_block(int32_t block) {
    block_ = block;
    started_ = finished_ = 0;
    std::memset(shared_, kPoison, grid_.shared_bytes);
  }

  static void fiber_main() {
    for (Multiprocessor& self = *current;;) {
      if (self.run_next_thread()) continue;
      self.idle_.push_back(self.running_);
      self.yield();
    }
  }

  bool run_next_thread() {
    if (finished_ == grid_.threads && block_ + 1 < grid_.blocks) start_block(block_ + 1);
    if (started_ == grid_.threads) return false;
    thread_ = block_ % 2 == 0 ? started_ : grid_.threads - 1 - started_;
    ++started_;
    kernel_(slots_);
    if (!copies_[thread_].empty())
      fail_thread(Result::launch_failed, "returns without waiting for its copies");
    ++finished_;
    return true;
  }

  void wait_in(std::vector<Fiber*>& waiting) {
    const int32_t thread = thread_;
    waiting.push_back(running_);
    yield();
    thread_ = thread;
  }

  void wake(std::vector<Fiber*>& waiting) {
    ready_.insert(ready_.end(), waiting.begin(), waiting.end());
    waiting.clear();
  }

  void yield() {
    Fiber* next = &host_;
    if (!ready_.empty()) {
      next = take_last(ready_);
    } else if (started_ < grid_.threads) {
      next = idle_.empty() ? add_fiber() : take_last(idle_);
    } else if (finished_ < grid_.threads) {
      report_deadlock();
    }
    if (next != running_) std::exchange(running_, next)->switch_to(*next);
  }

  static Fiber* take_last(std::vector<Fiber*>& fibers) {
    Fiber* last = fibers.back();
    fibers.pop_back();
    return last;
  }

  [[gnu::noinline]] Fiber* add_fiber() {
    if (Fiber* fiber = fibers_.emplace_back(Fiber::create(fiber_main)).get()) return fiber;
    fault_ = refuse(Result::launch_failed, "the host has no memory for the threads' stacks");
    return &host_;
  }

  [[gnu::noinline]] void report_deadlock() {
    const int64_t at_barrier = std::ssize(at_barrier_);
    fault_ = refuse(
        Result::launch_failed,
        absl::StrCat("the threads of block ", block_, " diverged and are deadlocked: ", at_barrier,
                     " wait at a barrier, ", grid_.threads - finished_ - at_barrier,
                     " at a shuffle, and ", finished_, " have returned"));
  }

  [[noreturn, gnu::noinline]] void fail_access(Address address, int32_t bytes, int32_t alignment,
                                               bool writes) {
    const int64_t offset = address - reinterpret_cast<Address>(shared_);
    const bool is_misaligned = address % alignment != 0;
    fault_text_ = absl::StrCat(
        writes ? "writes " : "reads ",
        is_misaligned
            ? absl::StrCat(bytes, " bytes at an address that is no multiple of ", alignment)
        : offset > -kNearShared && offset < kNearShared
            ? absl::StrCat(bytes, " bytes at offset ", offset, " of ", grid_.shared_bytes,
                           " of shared memory")
            : describe_stray(grid_.ordinal, address, bytes));
    fail_thread(is_misaligned ? Result::misaligned_address : Result::illegal_address, fault_text_);
  }

  static constexpr int64_t kNearShared = 1 << 24;

  Kernel* kernel_ = nullptr;
  Grid grid_ = {};
  const void* slots_ = nullptr;
  int32_t block_ = 0, thread_ = 0, started_ = 0, finished_ = 0;
  Result fault_ = Result::success;
  std::string fault_text_;  // Not on a fiber's stack, where it would be abandoned.

  Fiber host_;
  Fiber* running_ = nullptr;
  std::vector<std::unique_ptr<Fiber>> fibers_;
  std::vector<Fiber*> idle_, ready_, at_barrier_;
  std::vector<Copy> copies_[kMaxBlockThreads];  // That each thread has started.
  Warp warps_[kMaxBlockThreads / kWarpSize];
  alignas(64) std::byte shared_[kPortableSharedBytes];
};

}  // namespace

Result run_grid(Kernel* kernel, const Grid& grid, const void* slots) {
  // Each is used under its context's lock. After a fault its fibers are in no state to go on.
  static Multiprocessor* of_device[kDeviceCount];
  Multiprocessor*& multiprocessor = of_device[grid.ordinal];
  if (multiprocessor == nullptr) multiprocessor = new Multiprocessor;
  current = multiprocessor;
  const Result result = multiprocessor->run(kernel, grid, slots);
  if (result != Result::success) delete std::exchange(multiprocessor, nullptr);
  return result;
}

int32_t thread_id() { return current->thread(); }
int32_t block_id() { return current->block(); }
void* shared_memory() { return current->shared_memory(); }
void barrier() { current->barrier(); }
int32_t shuffle_xor(int32_t value, int32_t distance) {
  return current->shuffle_xor(value, distance);
}

void mma(MmaForm form, int32_t* registers) { current->mma(form, registers); }

void load_matrices(void* row, int32_t transposes, int32_t* registers) {
  current->load_matrices(row, transposes, registers);
}

void copy_async(void* to, void* from, int32_t bytes) { current->copy_async(to, from, bytes); }

void await_copies() { current->await_copies(); }

void* access(void* address, int32_t bytes, int32_t alignment, int32_t writes) {
  return current->access(address, bytes, alignment, writes);
}

void set_conditional(cuda::ConditionalHandle handle, int32_t value) {
  if (store_conditional(handle, value)) return;
  current->fail_thread(Result::launch_failed, "sets a conditional handle outside its graph");
}

}  // namespace weft::gpu::sim
