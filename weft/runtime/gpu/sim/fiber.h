// A stack to run on, and a switch between two that costs a few nanoseconds.

#pragma once

#include <cstddef>
#include <memory>

namespace weft::gpu::sim {

class Fiber {
 public:
  // Stands for the stack of the thread that switches away from it.
  Fiber() = default;
  // Null without memory. `main` starts at the first switch to it, and must never return.
  static std::unique_ptr<Fiber> create(void (*main)());
  // Whatever is suspended on it is abandoned, without its destructors.
  ~Fiber();
  Fiber(const Fiber&) = delete;
  Fiber& operator=(const Fiber&) = delete;

  // This one must be running. Returns when another switches back.
  void switch_to(Fiber& next);

 private:
  static void start(Fiber* self);
  void announce_arrival();

  void* stack_pointer_ = nullptr;
  void* mapping_ = nullptr;
  void (*main_)() = nullptr;
  // For AddressSanitizer.
  const void* stack_ = nullptr;
  size_t stack_bytes_ = 0;
  void* fake_stack_ = nullptr;
  Fiber* previous_ = nullptr;
  void* tsan_fiber_ = nullptr;  // For ThreadSanitizer.
};

}  // namespace weft::gpu::sim
