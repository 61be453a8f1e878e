#include "weft/runtime/io/safetensors.h"

#include <cstdlib>

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const absl::StatusOr<weft::Safetensors> file = weft::parse_safetensors({data, size});
  if (!file.ok()) return 0;
  int64_t bytes = 0;
  for (const auto& [name, array] : file->arrays) bytes += array.type().byte_size();
  if (bytes > size) std::abort();
  return 0;
}
