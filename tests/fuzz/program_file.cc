#include "weft/runtime/program/program_file.h"

#include <zlib.h>

#include <cstring>

#include "weft/runtime/client/client.h"

// The checksum is made right, or nothing would get past it. Each program is linked and its steps
// are checked, but none of its code runs.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  constexpr size_t kChecksumAt = 16, kBodyAt = 24;
  std::string bytes(reinterpret_cast<const char*>(data), size);
  if (size >= kBodyAt) {
    const uint64_t checksum = crc32_z(0, data + kBodyAt, size - kBodyAt);
    std::memcpy(&bytes[kChecksumAt], &checksum, sizeof checksum);
  }
  const auto file = weft::deserialize_program_file(bytes);
  if (!file.ok()) return 0;
  weft::serialize_program_file(*file);
  // The file's own options could ask for a GPU or a profile.
  const weft::Options options{.runtime = "thunk", .threads = 1, .thunk_dag = true, .devices = 4};
  for (const weft::StoredEntry& entry : file->entries) {
    weft::options_of(entry, {}).IgnoreError();
    if (entry.program) weft::Client::of_process().load(*entry.program, options).IgnoreError();
  }
  return 0;
}
