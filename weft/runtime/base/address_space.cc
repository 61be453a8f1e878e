#include "weft/runtime/base/address_space.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "absl/strings/str_cat.h"

#include "weft/runtime/base/memory.h"

namespace weft {
namespace {

struct Limit {
  int resource;
  const char* command;
  int statm_field;  // Which number in /proc/self/statm counts against it.
};

constexpr Limit kLimits[] = {{RLIMIT_AS, "ulimit -v", 0}, {RLIMIT_DATA, "ulimit -d", 5}};

int64_t bytes_in_use(const Limit& limit) {
  std::ifstream statm("/proc/self/statm");
  int64_t pages = 0;
  for (int field = 0; field <= limit.statm_field; ++field) statm >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

}  // namespace

absl::Status require_address_space(int64_t bytes, const char* purpose) {
  for (const Limit& limit : kLimits) {
    rlimit value{};
    if (getrlimit(limit.resource, &value) != 0 || value.rlim_cur > INT64_MAX) continue;
    const int64_t allowed = value.rlim_cur;
    if (allowed - bytes_in_use(limit) >= bytes) continue;
    release_idle_memory();
    const int64_t left = std::max<int64_t>(allowed - bytes_in_use(limit), 0);
    if (left >= bytes) continue;
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory: ", format_bytes(bytes), " is needed for ", purpose, ", and ",
                     format_bytes(left), " is left of the ", format_bytes(allowed), " that ",
                     limit.command, " allows"));
  }
  return absl::OkStatus();
}

}  // namespace weft
