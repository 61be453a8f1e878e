#include "python/plugin/host.h"

#include <xmmintrin.h>

#include <csignal>
#include <set>

#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/runtime/base/float_mode.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/registry.h"

namespace weft::pjrt {
namespace {

constexpr char kCallback[] = "weft.python", kNumber[] = "number";

struct State {
  Host host;
  Mutex mutex;
  std::multiset<int64_t> held;
};

State& state() {
  static auto& instance = *new State;
  return instance;
}

absl::Status status_of(Host::Outcome outcome, const std::string& reply) {
  if (outcome == Host::Outcome::done) return absl::OkStatus();
  // A KeyboardInterrupt cannot pass through C++, so Python gets the signal again.
  if (outcome == Host::Outcome::interrupted) std::raise(SIGINT);
  return absl::InternalError(reply.empty() ? "interrupted" : reply);
}

absl::StatusOr<Handler> bind_callback(const Step&, const Step::Call& call, Device*) {
  WEFT_ASSIGN_OR_RETURN(const int64_t number, call.attribute<int64_t>(kNumber));
  return Handler{[number](const Handler::Frame& frame) {
    const ScopedFloatMode restored_afterwards;
    _mm_setcsr(_MM_MASK_MASK);  // NumPy keeps denormals.
    std::string reply;
    return status_of(host().call(number, frame.buffers, &reply), reply);
  }};
}

}  // namespace

const Host& host() { return state().host; }

absl::StatusOr<std::string> to_text(std::string_view bytecode) {
  std::string reply;
  WEFT_RETURN_IF_ERROR(status_of(host().to_text(bytecode.data(), bytecode.size(), &reply), reply));
  return reply;
}

HeldCallbacks::HeldCallbacks(mlir::ModuleOp module) {
  module.walk([&](stablehlo::CustomCallOp op) {
    if (op.getCallTargetName() == kCallback)
      numbers_.push_back(op.describe().attribute<int64_t>(kNumber).value_or(-1));
  });
  const std::lock_guard lock(state().mutex);
  state().held.insert(numbers_.begin(), numbers_.end());
}

HeldCallbacks::~HeldCallbacks() {
  const std::lock_guard lock(state().mutex);
  for (const int64_t number : numbers_) state().held.extract(number);
}

extern "C" void weft_connect(const Host* host) {
  state().host = *host;
  register_call(Platform::host, kCallback, bind_callback).IgnoreError();
}

extern "C" bool weft_reply(std::string* reply, const char* text, size_t size) {
  try {
    reply->assign(text, size);
    return true;
  } catch (const std::bad_alloc&) {
    return false;
  }
}

extern "C" bool weft_holds_callback(int64_t number) {
  const std::lock_guard lock(state().mutex);
  return state().held.contains(number);
}

}  // namespace weft::pjrt
