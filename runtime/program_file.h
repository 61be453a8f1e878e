// A Program as bytes: "WEFTPROG", a version, the CRC-32 of the rest, a label, and then the fields
// in the order of their declarations. Every number takes eight little-endian bytes, and a string or
// list starts with its length.
//
// The checksum finds damage, not malice. The file holds machine code: trust it as you would a
// shared library.

#ifndef WEFT_RUNTIME_PROGRAM_FILE_H_
#define WEFT_RUNTIME_PROGRAM_FILE_H_

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

#include "weft/runtime/program.h"

namespace weft {

struct StoredProgram {
  std::string label;  // The writer's own: what the program was made from, or for.
  Program program;
};

std::string serialize_program(const std::string& label, const Program& program);
absl::StatusOr<StoredProgram> deserialize_program(std::string_view bytes);

}  // namespace weft

#endif  // WEFT_RUNTIME_PROGRAM_FILE_H_
