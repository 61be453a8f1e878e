#ifndef WEFT_BACKENDS_CACHE_ENTRY_H_
#define WEFT_BACKENDS_CACHE_ENTRY_H_

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "weft/runtime/executable.h"
#include "weft/runtime/options.h"

namespace weft {

// The place in the cache on disk for one program's text, as this build of the compiler compiles it
// with these options for this processor. Without Options::cache, or with a dump or a plug-in, it
// stays empty.
class CacheEntry {
 public:
  // Writing an entry durably takes a few milliseconds.
  static constexpr auto kLeastCompileTime = std::chrono::milliseconds(100);

  CacheEntry(std::string_view text, const Options& options);

  // Null on a miss.
  std::shared_ptr<Executable> load() const;
  // Does nothing if so little time has passed since this object was made that a file would not pay.
  void store(const Executable& executable) const;

 private:
  Options options_;
  std::string folder_, key_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace weft

#endif  // WEFT_BACKENDS_CACHE_ENTRY_H_
