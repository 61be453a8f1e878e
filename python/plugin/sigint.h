#pragma once

#include <optional>

#include "weft/runtime/base/interrupt.h"

namespace weft::pjrt {

// Python handles a signal only between its own instructions. While this lives on the main thread,
// a SIGINT that would raise KeyboardInterrupt also ends the loops of the program that runs.
class StopOnSigint {
 public:
  StopOnSigint();
  ~StopOnSigint();

 private:
  std::optional<InterruptScope> scope_;
};

}  // namespace weft::pjrt
