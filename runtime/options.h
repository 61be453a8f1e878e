#ifndef WEFT_RUNTIME_OPTIONS_H_
#define WEFT_RUNTIME_OPTIONS_H_

#include <string>

namespace weft {

// How programs are compiled and run. Each field is also a flag of the `weft` program and of the
// WEFT_FLAGS environment variable; docs/flags.md describes them.
struct Options {
  std::string runtime = "compiled";
  int threads = 0;  // 0: one for each core that the process may use.
  bool fusion = true;
  bool cache = true;
  bool guard_buffers = false;
  std::string dump_to;
  bool profile = false;
  bool onednn = false;

  bool operator==(const Options&) const = default;
};

}  // namespace weft

#endif  // WEFT_RUNTIME_OPTIONS_H_
