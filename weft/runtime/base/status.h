// Errors inside the library are absl::Status; they become weft::Error at the public API.

#pragma once

#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/strings/str_cat.h"

#include "weft/runtime/error.h"

#define WEFT_RETURN_IF_ERROR(expression)                                    \
  do {                                                                      \
    if (absl::Status status_ = (expression); !status_.ok()) return status_; \
  } while (false)

#define WEFT_JOIN_TOKENS_(a, b) a##b
#define WEFT_JOIN_(a, b) WEFT_JOIN_TOKENS_(a, b)
#define WEFT_ASSIGN_OR_RETURN(target, expression)                                         \
  auto WEFT_JOIN_(result_, __LINE__) = (expression);                                      \
  if (!WEFT_JOIN_(result_, __LINE__).ok()) return WEFT_JOIN_(result_, __LINE__).status(); \
  target = *std::move(WEFT_JOIN_(result_, __LINE__))

namespace weft {

template <typename... Pieces>
absl::Status invalid(const Pieces&... pieces) {
  return absl::InvalidArgumentError(absl::StrCat(pieces...));
}

inline void throw_if_error(const absl::Status& status) {
  if (!status.ok()) throw Error(std::string(status.message()));
}

template <typename T>
T value_or_throw(absl::StatusOr<T> result) {
  throw_if_error(result.status());
  return *std::move(result);
}

}  // namespace weft
