// Reading and writing files. Every error names the path and the cause.

#ifndef WEFT_RUNTIME_FILE_H_
#define WEFT_RUNTIME_FILE_H_

#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace weft {

// A file or pipe, read from start to end.
class InputFile {
 public:
  static absl::StatusOr<InputFile> open(const std::string& path);

  // A pipe has none.
  std::optional<int64_t> size() const { return size_; }
  // Returns the number of bytes read, which falls short only at the end of the file.
  absl::StatusOr<int64_t> read(void* into, int64_t bytes);
  absl::StatusOr<std::string> read_rest();

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  std::string path_;
  std::unique_ptr<std::FILE, Close> file_;
  std::optional<int64_t> size_;
};

absl::StatusOr<std::string> read_file(const std::string& path);

// Replaces the file with the pieces, joined. After a failure, a kill or a power cut, `path` holds
// either all of the old contents or all of the new. Devices and pipes are written directly.
absl::Status write_file(const std::string& path, std::span<const std::string_view> pieces);
absl::Status write_file(const std::string& path, std::string_view contents);

// Text as editors save it, turned into UTF-8 with no byte-order mark and with "\n" line ends.
// Takes UTF-8, UTF-16 and UTF-32; a byte that is not UTF-8 is read as Windows-1252. Refuses binary
// data, which it knows by a NUL character.
absl::StatusOr<std::string> decode_text(std::string_view bytes);

// read_file, then decode_text.
absl::StatusOr<std::string> read_text(const std::string& path);

// Puts "path: " before the message of an error that was found in the file's contents.
absl::Status in_file(const std::string& path, const absl::Status& status);

}  // namespace weft

#endif  // WEFT_RUNTIME_FILE_H_
