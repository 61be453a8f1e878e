#pragma once

#include <stdexcept>

namespace weft {

// What the public API throws for every mistake and failure. The first line names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace weft
