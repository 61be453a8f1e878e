#include "weft/runtime/calls/messages.h"

#include "weft/runtime/base/status.h"
#include "weft/runtime/io/print.h"

namespace weft {
namespace {

std::vector<Array> operands_from(size_t first, const Step::Call& call,
                                 const Handler::Frame& frame) {
  std::vector<Array> arrays;
  for (size_t i = first; i < call.types.size(); ++i) {
    arrays.push_back(Array::borrow(call.types[i], frame.buffers[i]));
  }
  return arrays;
}

}  // namespace

absl::StatusOr<Handler> bind_print(const Step&, const Step::Call& call, Device*) {
  WEFT_ASSIGN_OR_RETURN(const std::string format, call.attribute<std::string>("format"));
  return Handler{[&call, format](const Handler::Frame& frame) {
    print_line(format, operands_from(0, call, frame));
    return absl::OkStatus();
  }};
}

absl::StatusOr<Handler> bind_check(const Step& step, const Step::Call& call, Device*) {
  WEFT_ASSIGN_OR_RETURN(const std::string format, call.attribute<std::string>("format"));
  if (step.read_slots == 0) return invalid("a check of the program lacks its predicate");
  return Handler{[&call, format](const Handler::Frame& frame) {
    if (*static_cast<const bool*>(frame.buffers[0])) return absl::OkStatus();
    return absl::FailedPreconditionError(format_line(format, operands_from(1, call, frame)));
  }};
}

}  // namespace weft
