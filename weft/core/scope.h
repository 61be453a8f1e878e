#pragma once

#include <cstddef>
#include <string_view>

namespace weft {

// Names the ops that this thread traces while it lives, in dumps and profiles. Scopes nest:
// "attention" inside "block3" is block3/attention.
class Scope {
 public:
  explicit Scope(std::string_view name);
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  size_t outer_length_;
};

}  // namespace weft
