#include "weft/runtime/calls/seed.h"

#include <atomic>

#include "weft/runtime/base/status.h"

namespace weft {

absl::StatusOr<Handler> bind_seed(const Step& step, const Step::Call& call, Device*) {
  if (step.read_slots != 0 || call.types != std::vector<ArrayType>{{u64, {2}}}) {
    return invalid("the call of ", call.name, " takes nothing, and gives a u64[2]");
  }
  return Handler{[](const Handler::Frame& frame) {
    static std::atomic<uint64_t> calls = 0;
    auto* state = static_cast<uint64_t*>(frame.buffers[0]);
    state[0] = ++calls;  // The key. The counter starts at zero.
    state[1] = 0;
    return absl::OkStatus();
  }};
}

}  // namespace weft
