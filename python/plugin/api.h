// What the parts of the PJRT plug-in share. Each fills its own entries of the table.

#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "pjrt_c_api.h"

struct PJRT_Error {
  absl::Status status;
};

// Work is done by the time that its event is made.
struct PJRT_Event {
  absl::Status status;
};

namespace weft::pjrt {

inline PJRT_Error* to_error(const absl::Status& status) {
  return status.ok() ? nullptr : new PJRT_Error{status};
}

// The failure that the exception in flight stands for.
absl::Status current_failure();

// Makes an entry of a function that takes its arguments by reference, and returns a status or
// nothing. No exception leaves it.
template <typename Args, typename Function>
void define(PJRT_Error* (*&entry)(Args*), Function) {
  entry = [](Args* args) -> PJRT_Error* {
    try {
      if constexpr (std::is_void_v<std::invoke_result_t<Function, Args&>>) {
        Function()(*args);
        return nullptr;
      } else {
        return to_error(Function()(*args));
      }
    } catch (...) {
      return to_error(current_failure());
    }
  };
}

// The API's lists and strings are a pointer and a size, into something that outlives the call.
template <typename Pointer, typename Range>
void lend(Pointer& pointer, size_t& size, Range&& range) {
  pointer = std::data(range);
  size = std::size(range);
}

void define_client(PJRT_Api& api);
void define_buffers(PJRT_Api& api);
void define_executables(PJRT_Api& api);

}  // namespace weft::pjrt
