// Eager JAX compiles a program for each op and shape, and runs most of them a few times. A program
// with little work therefore starts in a form that is quick to make, and is compiled properly, on
// another thread, once it has run enough. Every form gives the same bits.

#pragma once

#include <atomic>
#include <chrono>

#include "weft/backends/driver/compiler.h"

namespace weft::pjrt {

inline constexpr char kProgramName[] = "<JAX's program>";

class TieredProgram : public std::enable_shared_from_this<TieredProgram> {
 public:
  // `source` is of `text`, and is used up.
  static absl::StatusOr<std::shared_ptr<TieredProgram>> compile(Source& source, std::string text,
                                                                const Options& options);

  std::shared_ptr<Executable> best() const { return best_; }
  // Calls `executable`, which best() gave.
  absl::StatusOr<std::vector<Array>> call(const Executable& executable, std::span<Array> arguments);

  void optimize();

 private:
  std::atomic<std::shared_ptr<Executable>> best_;
  std::string text_;
  Options options_;
  std::atomic<int64_t> credit_ = 0;  // The nanoseconds that cheap calls may still take.
};

}  // namespace weft::pjrt
