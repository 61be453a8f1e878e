// Compiled programs as bytes: .weft files, and the entries of the cache on disk.
//
// A file is "WEFTPROG", its version (2), the CRC-32 of the rest, the metadata, a list of tensors,
// and a list of entries. An entry has the fields of StoredEntry, with indices into the tensors as
// `captured`. Its Program is a string that starts with a version of its own, so that a weft which
// cannot read it still finds the IR. That version is 3; step_version2.h has what differs in 2.
//
// A struct is its fields in the order of their declarations. Every number takes eight little-endian
// bytes. A string, list or map starts with its length, and a variant with its index.
//
// The checksum finds damage, not malice. The file holds machine code: trust it as you would a
// shared library.

#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#include "weft/runtime/program/program.h"

namespace weft {

struct StoredEntry {
  // Called "main", with arguments arg0, arg1, ... and results result0, result1, ...
  static StoredEntry of(Program program);

  std::string name;
  std::vector<std::string> arguments, results;  // Their names.
  std::vector<Array> captured;                  // The arguments after those that have names.
  std::string ir;                               // The graph before any pass. It may be left out.
  std::vector<std::string> flags;               // What the IR was compiled with.
  std::optional<Program> program;               // None if this weft does not know its layout.
};

struct StoredFile {
  // With no name: the only entry, or else "main".
  absl::StatusOr<size_t> index_of(const std::string& name) const;

  std::map<std::string, std::string> metadata;
  std::vector<StoredEntry> entries;
};

// Whether the bytes start as a program file does.
bool is_program_file(std::string_view bytes);

std::string serialize_program_file(const StoredFile& file);
absl::StatusOr<StoredFile> deserialize_program_file(std::string_view bytes);

// Atomic. Refuses a file without entries, and entries of the same name.
absl::Status write_program_file(const std::string& path, const StoredFile& file);
absl::StatusOr<StoredFile> read_program_file(const std::string& path);

}  // namespace weft
