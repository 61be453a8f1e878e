#include "weft/runtime/gpu/sim/fiber.h"

#include <sys/mman.h>

#include <atomic>
#include <cstdint>

// They are null unless AddressSanitizer is linked.
extern "C" [[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake_stack, const void* stack,
                                                             size_t bytes);
extern "C" [[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake_stack,
                                                              const void** old_stack,
                                                              size_t* old_bytes);
// And these unless ThreadSanitizer is.
extern "C" [[gnu::weak]] void* __tsan_get_current_fiber();
extern "C" [[gnu::weak]] void* __tsan_create_fiber(unsigned flags);
extern "C" [[gnu::weak]] void __tsan_destroy_fiber(void* fiber);
extern "C" [[gnu::weak]] void __tsan_switch_to_fiber(void* fiber, unsigned flags);

// Saves the registers that a call must keep on this stack, and takes them from the next. Unlike
// swapcontext, it makes no system call. A new fiber finds `argument` as its first parameter.
extern "C" void weft_switch_stack(void* argument, void** saved, void* next);
asm(R"(
  .pushsection .text
  .globl weft_switch_stack
  .hidden weft_switch_stack
  .type weft_switch_stack, @function
weft_switch_stack:
  .irp register, rbx, rbp, r12, r13, r14, r15
  push %\register
  .endr
  mov %rsp, (%rsi)
  mov %rdx, %rsp
  .irp register, r15, r14, r13, r12, rbp, rbx
  pop %\register
  .endr
  ret
  .size weft_switch_stack, . - weft_switch_stack
  .popsection
)");

namespace weft::gpu::sim {
namespace {

constexpr size_t kStackBytes = 512 << 10;  // CUDA's limit on a thread's local memory.
constexpr size_t kGuardBytes = 64 << 10;
constexpr int kSavedRegisters = 6;

}  // namespace

std::unique_ptr<Fiber> Fiber::create(void (*main)()) {
  void* mapping = mmap(nullptr, kGuardBytes + kStackBytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  auto fiber = std::make_unique<Fiber>();
  fiber->mapping_ = mapping;
  if (mprotect(mapping, kGuardBytes, PROT_NONE) != 0) return nullptr;
  std::byte* stack = static_cast<std::byte*>(mapping) + kGuardBytes;
  fiber->main_ = main;
  if (__tsan_create_fiber != nullptr) fiber->tsan_fiber_ = __tsan_create_fiber(0);
  fiber->stack_ = stack;
  fiber->stack_bytes_ = kStackBytes;
  // Staggered, or the tops of all the stacks would compete for the same few lines of the cache.
  static std::atomic<size_t> count = 0;
  auto** top = reinterpret_cast<void**>(stack + kStackBytes - count++ % 64 * 320);
  // As if `start` had been called from address 0.
  top[-2] = reinterpret_cast<void*>(&start);
  fiber->stack_pointer_ = top - 2 - kSavedRegisters;
  return fiber;
}

Fiber::~Fiber() {
  if (main_ != nullptr && __tsan_destroy_fiber != nullptr) __tsan_destroy_fiber(tsan_fiber_);
  if (mapping_ != nullptr) munmap(mapping_, kGuardBytes + kStackBytes);
}

void Fiber::switch_to(Fiber& next) {
  if (__sanitizer_start_switch_fiber != nullptr) {
    next.previous_ = this;
    __sanitizer_start_switch_fiber(&fake_stack_, next.stack_, next.stack_bytes_);
  }
  if (__tsan_switch_to_fiber != nullptr) {
    tsan_fiber_ = __tsan_get_current_fiber();
    __tsan_switch_to_fiber(next.tsan_fiber_, 0);
  }
  weft_switch_stack(&next, &stack_pointer_, next.stack_pointer_);
  announce_arrival();
}

void Fiber::start(Fiber* self) {
  self->announce_arrival();
  self->main_();
}

void Fiber::announce_arrival() {
  if (__sanitizer_finish_switch_fiber == nullptr) return;
  __sanitizer_finish_switch_fiber(fake_stack_, &previous_->stack_, &previous_->stack_bytes_);
}

}  // namespace weft::gpu::sim
