#include "weft/runtime/executable.h"

#include "weft/runtime/device.h"
#include "weft/runtime/float_mode.h"
#include "weft/runtime/profiler.h"
#include "weft/runtime/status.h"

namespace weft {
namespace {

absl::Status validate(const Signature& signature, std::span<const Array> arguments) {
  if (arguments.size() != signature.arguments.size()) {
    return invalid("the program takes ", signature.arguments.size(), " arguments, but was given ",
                   arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (const ArrayType& wanted = signature.arguments[i].type; arguments[i].type() != wanted) {
      return invalid("arg", i, " is ", arguments[i].type().to_string(), ", but the program takes ",
                     wanted.to_string());
    }
  }
  return absl::OkStatus();
}

absl::Status make_writable(Array& array, Device* device) {
  if (array.is_sole_owner() && (device == nullptr || array.memory_on(*device))) {
    array.keep_only_on(device);
  } else {
    WEFT_ASSIGN_OR_RETURN(
        array, device ? device->copy(array) : Array::copy_of(array.type(), array.data()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Array>> Executable::call(std::span<Array> arguments) const {
  const profiler::Span dispatch(Activity::dispatch);
  WEFT_RETURN_IF_ERROR(validate(signature_, arguments));
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (device_ == nullptr) WEFT_RETURN_IF_ERROR(arguments[i].fetch());
    if (signature_.arguments[i].overwritten) {
      WEFT_RETURN_IF_ERROR(make_writable(arguments[i], device_));
    }
  }
  std::vector<Array> results;
  results.reserve(signature_.results.size());
  for (const auto& [type, argument] : signature_.results) {
    Array& result = results.emplace_back();
    if (!argument) {
      WEFT_ASSIGN_OR_RETURN(result, device_ ? device_->allocate(type) : Array::allocate(type));
    }
  }
  {
    const profiler::Span running(Activity::running);
    const ScopedFloatMode float_mode;
    WEFT_RETURN_IF_ERROR(run(arguments, results));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& [type, argument] = signature_.results[i];
    if (!argument) continue;
    results[i] = std::move(arguments[*argument]);
    if (results[i].type() != type) results[i] = std::move(results[i]).reinterpret(type);
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (signature_.arguments[i].overwritten) arguments[i] = {};
  }
  return results;
}

}  // namespace weft
