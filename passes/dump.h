#ifndef WEFT_PASSES_DUMP_H_
#define WEFT_PASSES_DUMP_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace weft {

// The numbered files that --dump_to writes for one program.
class Dump {
 public:
  // Takes the next free folder, ROOT/NNN-NAME. With no root, the dump is off.
  static absl::StatusOr<Dump> create(const std::string& root, std::string_view name);

  bool is_on() const { return !folder_.empty(); }
  absl::Status write(std::string_view file_name, std::string_view text);

 private:
  std::string folder_;
  int files_ = 0;
};

}  // namespace weft

#endif  // WEFT_PASSES_DUMP_H_
