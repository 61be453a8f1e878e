#include "weft/runtime/io/npy.h"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const absl::StatusOr<weft::Array> array = weft::parse_npy({data, size});
  if (array.ok() && array->type().byte_size() > size) std::abort();
  return 0;
}
