// Reading and writing files. Every error names the path and the cause.

#pragma once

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
  // All of a file that has a size, and is not empty. What is written there stays in this process.
  absl::StatusOr<std::shared_ptr<std::byte>> map() const;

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

// Text as editors save it, turned into UTF-8 with no byte-order mark and with "\n" line ends. Its
// encoding is that of its mark, or else `encoding` as iconv names it, or else UTF-8. A failure
// names the byte and --encoding.
absl::StatusOr<std::string> decode_text(std::string_view bytes, const std::string& encoding = "");

// Whether decode_text failed because of a NUL character, which no text has.
bool is_binary_data(const absl::Status& failure);

// A file that --encoding does not apply to, such as a model's JSON.
absl::StatusOr<std::string> read_text(const std::string& path);

// Puts "path: " before the message of an error that was found in the file's contents.
absl::Status in_file(const std::string& path, const absl::Status& status);

}  // namespace weft
