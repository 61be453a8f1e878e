#include "weft/runtime/io/file.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <filesystem>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

absl::Status system_error(const char* verb, const std::string& path, int code = errno) {
  const std::string cause = std::generic_category().message(code);
  const std::string message = absl::StrCat("cannot ", verb, " ", path, ": ", cause,
                                           code == ENOSPC ? " (the disk is full)" : "");
  return code == ENOENT ? absl::NotFoundError(message) : absl::UnavailableError(message);
}

// Returns 0 or an errno value. Some file systems report a full disk only on fsync or close.
int write_and_close(int descriptor, std::span<const std::string_view> pieces) {
  int error = 0;
  for (std::string_view piece : pieces) {
    while (!piece.empty() && error == 0) {
      const ssize_t written = ::write(descriptor, piece.data(), piece.size());
      if (written < 0 && errno != EINTR) error = errno;
      if (written > 0) piece.remove_prefix(written);
    }
  }
  if (error == 0 && fsync(descriptor) != 0 && errno != EINVAL && errno != EROFS) error = errno;
  if (close(descriptor) != 0 && error == 0) error = errno;
  return error;
}

// Temporary files are named <prefix><process id>.<count>.
std::string temporary_prefix(const fs::path& target) {
  constexpr size_t kMaxStem = 200;  // Leaves room for the rest within NAME_MAX.
  return absl::StrCat(".", target.filename().string().substr(0, kMaxStem), ".weft-partial-");
}

// A writer that was killed leaves its temporary file behind, which may take gigabytes.
void remove_abandoned(const fs::path& folder, const std::string& prefix) {
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    const std::string name = entry->path().filename();
    if (!name.starts_with(prefix)) continue;
    const std::string owner = name.substr(prefix.size(), name.rfind('.') - prefix.size());
    if (pid_t id = 0; absl::SimpleAtoi(owner, &id) && id > 0 && kill(id, 0) && errno == ESRCH) {
      unlink(entry->path().c_str());
    }
  }
}

struct Encoding {
  std::string_view mark;
  const char* name;
};

// UTF-32LE's mark starts with UTF-16LE's, so it comes first.
constexpr Encoding kMarkedEncodings[] = {{"\xef\xbb\xbf", "UTF-8"},
                                         {"\xff\xfe\0\0"sv, "UTF-32LE"},
                                         {"\0\0\xfe\xff"sv, "UTF-32BE"},
                                         {"\xff\xfe", "UTF-16LE"},
                                         {"\xfe\xff", "UTF-16BE"}};

std::string encoding_of(std::string_view bytes, const std::string& given) {
  for (const auto& [mark, name] : kMarkedEncodings) {
    if (bytes.starts_with(mark)) return name;
  }
  return given.empty() ? "UTF-8" : given;
}

// Takes as much as is valid from the front of `bytes`, and returns it as UTF-8.
std::string convert(iconv_t converter, std::string_view& bytes) {
  std::string text;
  text.reserve(bytes.size());
  const auto drain = [&](char** from, size_t* left) {
    for (bool more = true; more;) {
      char buffer[1 << 14];
      char* to = buffer;
      size_t room = sizeof buffer;
      more = iconv(converter, from, left, &to, &room) == size_t(-1) && errno == E2BIG;
      text.append(buffer, to);
    }
  };
  char* from = const_cast<char*>(bytes.data());
  size_t left = bytes.size();
  drain(&from, &left);
  drain(nullptr, nullptr);  // Some encodings hold a letter back, in case an accent follows.
  bytes = {from, left};
  return text;
}

absl::StatusOr<std::string> decode(std::string_view bytes, const std::string& given,
                                   const char* remedy) {
  const std::string encoding = encoding_of(bytes, given);
  const iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  if (converter == reinterpret_cast<iconv_t>(-1)) {
    return invalid("--encoding=", encoding, " is unknown here; `iconv --list` gives the names");
  }
  const absl::Cleanup close_converter = [&] { iconv_close(converter); };

  std::string_view rest = bytes, zero = "\0"sv;
  std::string text = convert(converter, rest);
  const bool zero_is_nul = !convert(converter, zero).empty();  // In UTF-16 it is half a character.
  if (const size_t offset = bytes.find('\0'); zero_is_nul && offset != bytes.npos) {
    return absl::DataLossError(absl::StrFormat(
        "this is binary data, not %s text: it has byte 0x00 at offset %d. If it is UTF-16, %s",
        encoding, offset, remedy));
  }
  if (text.find('\0') != text.npos) {
    return absl::DataLossError(
        absl::StrCat("this is binary data, not ", encoding, " text: it holds a NUL character"));
  }
  if (!rest.empty()) {
    return invalid(absl::StrFormat("byte 0x%02X at offset %d is not valid %s; %s",
                                   static_cast<uint8_t>(rest[0]), bytes.size() - rest.size(),
                                   encoding, remedy));
  }
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  while (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  absl::StrReplaceAll({{"\r\r\n", "\n"}, {"\r\n", "\n"}, {"\r", "\n"}}, &text);
  return text;
}

}  // namespace

absl::StatusOr<InputFile> InputFile::open(const std::string& path) {
  InputFile input;
  input.path_ = path;
  input.file_.reset(std::fopen(path.c_str(), "rbe"));
  struct stat facts{};
  if (!input.file_ || fstat(fileno(input.file_.get()), &facts)) return system_error("read", path);
  if (S_ISDIR(facts.st_mode)) return system_error("read", path, EISDIR);
  if (S_ISREG(facts.st_mode)) input.size_ = facts.st_size;
  return input;
}

absl::StatusOr<int64_t> InputFile::read(void* into, int64_t bytes) {
  const int64_t count = std::fread(into, 1, bytes, file_.get());
  if (std::ferror(file_.get())) return system_error("read", path_);
  return count;
}

absl::StatusOr<std::shared_ptr<std::byte>> InputFile::map() const {
  const int64_t bytes = size_.value_or(0);
  void* start = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
                     fileno(file_.get()), 0);
  if (start == MAP_FAILED) return system_error("map", path_);
  return std::shared_ptr<std::byte>(static_cast<std::byte*>(start),
                                    [bytes](std::byte* memory) { munmap(memory, bytes); });
}

absl::StatusOr<std::string> InputFile::read_rest() {
  std::string contents;
  // One byte past the size meets the end of the file in a single read.
  for (int64_t capacity = size_.value_or(1 << 16) + 1;; capacity *= 2) {
    if (capacity > memory_limit() / 2) {
      return absl::ResourceExhaustedError(absl::StrCat("cannot read ", path_,
                                                       ": it is too large for ",
                                                       format_bytes(memory_limit()), " of memory"));
    }
    const int64_t filled = contents.size();
    contents.resize(capacity);
    WEFT_ASSIGN_OR_RETURN(const int64_t count, read(contents.data() + filled, capacity - filled));
    contents.resize(filled + count);
    if (filled + count < capacity) return contents;
  }
}

absl::StatusOr<std::string> read_file(const std::string& path) {
  WEFT_ASSIGN_OR_RETURN(InputFile file, InputFile::open(path));
  return file.read_rest();
}

absl::Status write_file(const std::string& path, std::span<const std::string_view> pieces) {
  struct stat old{};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    const int descriptor = ::open(path.c_str(), O_WRONLY | O_CLOEXEC);
    const int error = descriptor < 0 ? errno : write_and_close(descriptor, pieces);
    return error == 0 ? absl::OkStatus() : system_error("write", path, error);
  }

  // Renaming onto a symbolic link would replace the link instead of its target.
  std::error_code unresolved;
  const fs::path target = exists ? fs::canonical(path, unresolved) : fs::absolute(path, unresolved);
  if (unresolved) return system_error("write", path, unresolved.value());
  const fs::path folder = target.parent_path();
  const std::string prefix = temporary_prefix(target);
  remove_abandoned(folder, prefix);

  static std::atomic<int64_t> count = 0;
  const fs::path temporary = folder / absl::StrCat(prefix, getpid(), ".", count++);
  unlink(temporary.c_str());  // An earlier process may have had this one's id.
  const int descriptor = ::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) return system_error("write", path);
  if (exists) fchmod(descriptor, old.st_mode & 0777);
  int error = write_and_close(descriptor, pieces);
  if (error == 0 && std::rename(temporary.c_str(), target.c_str()) != 0) error = errno;
  if (error != 0) {
    unlink(temporary.c_str());
    return system_error("write", path, error);
  }
  // Makes the new name durable. Either way the file is whole, so a failure here is no error.
  if (const int names = ::open(folder.c_str(), O_RDONLY | O_CLOEXEC); names >= 0) {
    write_and_close(names, {});
  }
  return absl::OkStatus();
}

absl::Status write_file(const std::string& path, std::string_view contents) {
  return write_file(path, std::span(&contents, 1));
}

absl::StatusOr<std::string> decode_text(std::string_view bytes, const std::string& encoding) {
  return decode(bytes, encoding, "name its encoding with --encoding, or save it as UTF-8");
}

bool is_binary_data(const absl::Status& failure) { return absl::IsDataLoss(failure); }

absl::StatusOr<std::string> read_text(const std::string& path) {
  WEFT_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  absl::StatusOr<std::string> text = decode(bytes, "", "save it as UTF-8");
  if (!text.ok()) return in_file(path, text.status());
  return text;
}

absl::Status in_file(const std::string& path, const absl::Status& status) {
  return {status.code(), absl::StrCat(path, ": ", status.message())};
}

}  // namespace weft
