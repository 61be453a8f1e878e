#pragma once

#include <map>
#include <string>
#include <vector>

namespace weft {

// Lines of the files that locations name. A program may be a stranger's and a page may be passed
// on, so only what looks like source code is read.
class SourceFiles {
 public:
  // Without its indent. Empty if it cannot be read.
  std::string line(const std::string& file, size_t number);

 private:
  std::map<std::string, std::vector<std::string>> lines_;
};

}  // namespace weft
