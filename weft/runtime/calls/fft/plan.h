// Between the runtime and the libraries that ducc.cc becomes, one for each width of vector.

#pragma once

#include <cstdint>

namespace weft::fft {

enum class Kind : uint8_t { forward, inverse, from_real, to_real };

// A transform along the middle dimension of [outer, length, inner]. Its real side has `length`
// elements there, and the complex side of a real transform has length / 2 + 1.
struct Axis {
  Kind kind;
  bool is_double;
  int64_t outer, length, inner;
};

class Plan {
 public:
  virtual ~Plan() = default;

  // A group is as many rows as are transformed at once, side by side in vectors.
  virtual int64_t groups() const = 0;
  // Several threads may run different groups. A complex transform may be in place. Throws if there
  // is no memory.
  virtual void run(const void* from, void* to, int64_t begin, int64_t end) const = 0;
};

extern "C" [[gnu::visibility("default")]] Plan* weft_plan_fft(const Axis& axis);

}  // namespace weft::fft
