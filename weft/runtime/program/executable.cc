#include "weft/runtime/program/executable.h"

#include "weft/runtime/base/device.h"
#include "weft/runtime/base/float_mode.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/profiler/profiler.h"

namespace weft {
namespace {

absl::Status make_writable(Array& array, Device* device) {
  if (array.is_sole_owner() && (device == nullptr || array.memory_on(device))) {
    array.keep_only_on(device);
  } else {
    WEFT_ASSIGN_OR_RETURN(
        array, device ? device->copy(array) : Array::copy_of(array.type(), array.data()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status Signature::validate(std::span<const Array> given) const {
  if (given.size() != arguments.size()) {
    return invalid("the program takes ", arguments.size(), " arguments, but was given ",
                   given.size());
  }
  for (size_t i = 0; i < given.size(); ++i) {
    if (const ArrayType& wanted = arguments[i].type; given[i].type() != wanted) {
      return invalid("arg", i, " is ", given[i].type().to_string(), ", but the program takes ",
                     wanted.to_string());
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Array>> LocalExecutable::call(std::span<Array> arguments) const {
  const profiler::Span dispatch(Activity::dispatch);
  absl::StatusOr<std::vector<Array>> results = prepare(arguments);
  if (results.ok()) WEFT_RETURN_IF_ERROR(launch(arguments, *results));
  return results;
}

absl::StatusOr<std::vector<Array>> LocalExecutable::prepare(std::span<Array> arguments) const {
  WEFT_RETURN_IF_ERROR(signature().validate(arguments));
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (device() == nullptr) WEFT_RETURN_IF_ERROR(arguments[i].fetch());
    if (signature().arguments[i].overwritten) {
      WEFT_RETURN_IF_ERROR(make_writable(arguments[i], device()));
    }
  }
  std::vector<Array> results;
  results.reserve(signature().results.size());
  for (const auto& [type, argument] : signature().results) {
    Array& result = results.emplace_back();
    if (!argument) {
      WEFT_ASSIGN_OR_RETURN(result, device() ? device()->allocate(type) : Array::allocate(type));
    }
  }
  return results;
}

absl::Status LocalExecutable::launch(std::span<Array> arguments, std::span<Array> results) const {
  {
    const profiler::Span running(Activity::running);
    const ScopedFloatMode float_mode;
    WEFT_RETURN_IF_ERROR(run(arguments, results));
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& [type, argument] = signature().results[i];
    if (!argument) continue;
    results[i] = std::move(arguments[*argument]);
    if (results[i].type() != type) results[i] = std::move(results[i]).reinterpret(type);
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (signature().arguments[i].overwritten) arguments[i] = {};
  }
  return absl::OkStatus();
}

}  // namespace weft
