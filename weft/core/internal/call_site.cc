#include "absl/strings/str_join.h"

#include "weft/core/internal/op.h"

namespace weft {
namespace {

thread_local const CallSite* current_site = nullptr;

}  // namespace

CallSite::CallSite(const char* name, SourceLocation where) : name_(name), where_(where) {
  if (!current_site) current_site = this;
}

CallSite::~CallSite() {
  if (current_site == this) current_site = nullptr;
}

CallSite::Suspended::Suspended() : site_(std::exchange(current_site, nullptr)) {}

CallSite::Suspended::~Suspended() { current_site = site_; }

const CallSite* CallSite::current() { return current_site; }

void throw_at_call_site(const std::string& message) { throw Error(detail::at_call_site(message)); }

namespace detail {

std::string describe(SourceLocation where) {
  return absl::StrCat(where.file_name(), ":", where.line());
}

std::string describe(const Shape& shape) {
  return absl::StrCat("[", absl::StrJoin(shape, ", "), "]");
}

std::string at_call_site(const std::string& message) {
  if (!current_site) return message;
  const SourceLocation where = current_site->where();
  const size_t line_end = std::min(message.find('\n'), message.size());
  return absl::StrCat(current_site->name(), ": ", message.substr(0, line_end),
                      where.line() ? absl::StrCat(" (", describe(where), ")") : "",
                      message.substr(line_end));
}

void fail_if_error(const absl::Status& status) {
  if (!status.ok()) fail(status.message());
}

}  // namespace detail
}  // namespace weft
