#include "weft/runtime/io/npy.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft {
namespace {

struct Header {
  ArrayType type;
  bool is_big_endian = false;
  bool is_fortran_order = false;
};

// The header is a Python dictionary. This gives what follows `key` and its colon.
absl::StatusOr<absl::string_view> value_of(absl::string_view header, absl::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  if (colon == header.npos) return invalid("the .npy header has no '", key, "'");
  return absl::StripLeadingAsciiWhitespace(header.substr(colon + 1));
}

absl::StatusOr<Shape> parse_shape(absl::string_view text) {
  const size_t end = text.find(')');
  if (!absl::StartsWith(text, "(") || end == text.npos) return invalid("the shape is no tuple");
  Shape shape;
  for (absl::string_view size :
       absl::StrSplit(text.substr(1, end - 1), ',', absl::SkipWhitespace())) {
    // Python 2 put an L after a long integer.
    if (!absl::SimpleAtoi(absl::StripSuffix(size, "L"), &shape.emplace_back())) {
      return invalid("'", absl::CHexEscape(size), "' in the shape is not a size");
    }
  }
  WEFT_RETURN_IF_ERROR(validate_shape(shape));
  return shape;
}

absl::StatusOr<Header> parse_header(absl::string_view text) {
  Header header;
  WEFT_ASSIGN_OR_RETURN(absl::string_view code, value_of(text, "descr"));
  if (absl::StartsWith(code, "[")) return invalid("it holds records, and weft reads only numbers");
  if (!absl::ConsumePrefix(&code, "'")) absl::ConsumePrefix(&code, "\"");
  code = code.substr(0, code.find_first_of("'\""));
  header.is_big_endian = absl::StartsWith(code, ">");
  code.remove_prefix(std::min(code.find_first_not_of("<>|="), code.size()));
  const auto known = std::ranges::find(kDTypes, std::string(code), &DTypeInfo::numpy);
  if (code.empty() || known == kDTypes.end()) {
    return invalid("NumPy's type '", absl::CHexEscape(code.substr(0, 20)),
                   "' is not a bool, or a number with parts of at most 64 bits");
  }
  header.type.dtype = known->dtype;
  WEFT_ASSIGN_OR_RETURN(const absl::string_view order, value_of(text, "fortran_order"));
  header.is_fortran_order = absl::StartsWith(order, "True");
  if (!header.is_fortran_order && !absl::StartsWith(order, "False")) {
    return invalid("fortran_order is neither True nor False");
  }
  WEFT_ASSIGN_OR_RETURN(const absl::string_view shape, value_of(text, "shape"));
  WEFT_ASSIGN_OR_RETURN(header.type.shape, parse_shape(shape));
  return header;
}

// Fills a row-major array from elements whose first index varies fastest.
void copy_from_fortran_order(const char* from, const Array& array) {
  const Shape& shape = array.shape();
  const int64_t size = size_of(array.dtype()), count = array.type().element_count();
  for (int64_t source = 0; source < count; ++source) {
    int64_t target = 0, rest = source;
    for (int64_t extent : shape) {
      target = target * extent + rest % extent;
      rest /= extent;
    }
    std::memcpy(array.data() + target * size, from + source * size, size);
  }
}

}  // namespace

absl::StatusOr<Array> parse_npy(std::string_view bytes) {
  if (bytes.starts_with("PK")) return invalid("this is an .npz archive; save each array as .npy");
  if (!bytes.starts_with(kNpyMagic) || bytes.size() < 12) return invalid("this is no .npy file");
  const int version = static_cast<uint8_t>(bytes[6]);
  if (version < 1 || version > 3) return invalid(".npy version ", version, " is unknown");
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[8], length_bytes);
  bytes.remove_prefix(8 + length_bytes);
  if (length > kMaxNpyHeaderBytes) {
    return invalid("a header of ", length, " bytes is above the limit of ", kMaxNpyHeaderBytes);
  }
  if (length > bytes.size()) return invalid("the file is truncated within its header");
  WEFT_ASSIGN_OR_RETURN(const Header header, parse_header({bytes.data(), length}));
  bytes.remove_prefix(length);
  if (bytes.size() != header.type.byte_size()) {
    return invalid(bytes.size() < header.type.byte_size() ? "the file is truncated: " : "",
                   header.type.to_string(), " takes ", header.type.byte_size(), " bytes, but ",
                   bytes.size(), " follow the header");
  }
  WEFT_ASSIGN_OR_RETURN(Array array, Array::copy_of(header.type, bytes.data()));
  if (header.is_fortran_order) copy_from_fortran_order(bytes.data(), array);
  const int64_t size = size_of(real_dtype(array.dtype()));
  if (header.is_big_endian || array.dtype() == boolean) {
    for (std::byte* element = array.data(); element < array.data() + bytes.size();
         element += size) {
      std::reverse(element, element + size);
      if (array.dtype() == boolean) *element = std::byte{*element != std::byte{0}};
    }
  }
  return array;
}

absl::StatusOr<Array> read_npy(const std::string& path) {
  WEFT_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  absl::StatusOr<Array> array = parse_npy(bytes);
  return array.ok() ? array : in_file(path, array.status());
}

absl::Status write_npy(const std::string& path, const Array& array) {
  if (describe_dtype(array.dtype()).numpy.empty()) {
    return invalid(path, ": an .npy file cannot hold ", array.type().to_string());
  }
  WEFT_RETURN_IF_ERROR(array.fetch());
  std::string header =
      absl::StrCat("{'descr': '<", std::string(describe_dtype(array.dtype()).numpy),
                   "', 'fortran_order': False, 'shape': (", absl::StrJoin(array.shape(), ", "),
                   array.shape().size() == 1 ? ",)}" : ")}");
  // The elements start at a multiple of 64 bytes.
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');
  const char version_and_length[] = {1, 0, char(header.size() % 256), char(header.size() / 256)};
  const std::string_view pieces[] = {
      kNpyMagic,
      {version_and_length, 4},
      header,
      {reinterpret_cast<const char*>(array.data()), size_t(array.type().byte_size())}};
  return write_file(path, pieces);
}

}  // namespace weft
