#include "weft/runtime/program_file.h"

#include <zlib.h>

#include <cstring>

// The checksum is made right, or nothing would get past it. No code is loaded.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kChecksumAt = 16, kBodyAt = 24;
  std::string bytes(reinterpret_cast<const char*>(data), size);
  if (size >= kBodyAt) {
    const uint64_t checksum = crc32_z(0, data + kBodyAt, size - kBodyAt);
    std::memcpy(&bytes[kChecksumAt], &checksum, sizeof checksum);
  }
  const auto file = weft::deserialize_program_file(bytes);
  if (file.ok()) weft::serialize_program_file(*file);
  return 0;
}
