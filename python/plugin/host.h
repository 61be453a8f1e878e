// What the plug-in asks of Python. python/weft/_host.py is the other side.

#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mlir/IR/BuiltinOps.h"

namespace weft::pjrt {

// Its functions answer through weft_reply, with their result or with the text of an exception.
struct Host {
  // ctypes returns zero if an exception escapes.
  enum class Outcome : int { failed, done, interrupted };

  Outcome (*to_text)(const char* bytecode, size_t size, std::string* reply);
  Outcome (*call)(int64_t callback, void* const* buffers, std::string* reply);
  // Whether SIGINT raises KeyboardInterrupt, rather than running a handler of the user's.
  bool (*sigint_raises)();
  int64_t stablehlo_version[3];
};

const Host& host();

// JAX sends VHLO bytecode, which only it can read.
absl::StatusOr<std::string> to_text(std::string_view bytecode);

// Python keeps the callbacks of a module for as long as this lives.
class HeldCallbacks {
 public:
  explicit HeldCallbacks(mlir::ModuleOp module);
  ~HeldCallbacks();
  HeldCallbacks(const HeldCallbacks&) = delete;
  HeldCallbacks& operator=(const HeldCallbacks&) = delete;

 private:
  std::vector<int64_t> numbers_;
};

}  // namespace weft::pjrt
