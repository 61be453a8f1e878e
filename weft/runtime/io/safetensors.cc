#include "weft/runtime/io/safetensors.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <vector>

#include "absl/strings/ascii.h"
#include "nlohmann/json.hpp"

#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft {
namespace {

using Json = nlohmann::json;

static_assert(std::endian::native == std::endian::little, "elements are copied as they are stored");

constexpr char kMetadataKey[] = "__metadata__";
constexpr int64_t kLengthBytes = sizeof(uint64_t);

std::string stored_name_of(DType dtype) { return std::string(describe_dtype(dtype).safetensors); }

// Reads the next bytes of the file, all of them or none.
using Read = std::function<absl::Status(void* into, int64_t bytes)>;

struct Entry {
  std::string name;
  ArrayType type;
  int64_t begin = 0;  // From the end of the header.
  int64_t end = 0;
};

struct Header {
  std::vector<Entry> entries;  // In the order of their bytes.
  std::map<std::string, std::string> metadata;
};

absl::StatusOr<std::vector<int64_t>> sizes_in(const Json& record, const char* key) {
  const auto is_size = [](const Json& n) {
    return n.is_number_unsigned() && n.get<uint64_t>() <= INT64_MAX;
  };
  const auto list = record.find(key);
  if (list == record.end() || !list->is_array() ||
      !std::all_of(list->begin(), list->end(), is_size)) {
    return invalid("its \"", key, "\" is not a list of non-negative integers");
  }
  return list->get<std::vector<int64_t>>();
}

absl::StatusOr<Entry> parse_entry(const std::string& name, const Json& record) {
  const auto field = record.find("dtype");
  if (field == record.end() || !field->is_string()) return invalid("it has no \"dtype\"");
  const auto stored = field->get<std::string>();
  const DType* dtype = std::ranges::find(kAllDTypes, stored, stored_name_of);
  if (stored.empty() || dtype == std::end(kAllDTypes)) return invalid("weft has no dtype ", stored);

  WEFT_ASSIGN_OR_RETURN(const Shape shape, sizes_in(record, "shape"));
  WEFT_RETURN_IF_ERROR(validate_shape(shape));
  WEFT_ASSIGN_OR_RETURN(const std::vector<int64_t> offsets, sizes_in(record, "data_offsets"));
  if (offsets.size() != 2) return invalid("its \"data_offsets\" are not a pair");
  Entry entry{name, {*dtype, shape}, offsets[0], offsets[1]};
  if (entry.end - entry.begin != entry.type.byte_size()) {
    return invalid(entry.type.to_string(), " takes ", entry.type.byte_size(),
                   " bytes, but the header gives it ", entry.end - entry.begin);
  }
  return entry;
}

absl::StatusOr<Header> parse_header(const std::string& text) {
  // The parser keeps its own stack, so deep nesting is harmless. Of two equal names it keeps one,
  // and the other's bytes then show as a gap.
  const Json json = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  if (!json.is_object()) return invalid("not a safetensors file: its header is not a JSON object");
  Header header;
  for (const auto& [name, record] : json.items()) {
    if (name != kMetadataKey) {
      absl::StatusOr<Entry> entry = parse_entry(name, record);
      if (!entry.ok()) return invalid("tensor '", name, "': ", entry.status().message());
      header.entries.push_back(*std::move(entry));
    } else if (!record.is_null()) {
      const auto is_text = [](const Json& value) { return value.is_string(); };
      if (!record.is_object() || !std::all_of(record.begin(), record.end(), is_text)) {
        return invalid("the header's metadata is not a map of strings");
      }
      record.get_to(header.metadata);
    }
  }
  std::ranges::sort(header.entries, {}, [](const Entry& e) { return std::pair(e.begin, e.end); });
  return header;
}

absl::StatusOr<Header> read_header(const Read& read, int64_t size) {
  if (size == 0) return invalid("the file is empty");
  if (size < kLengthBytes) return invalid("the file is truncated: it has only ", size, " bytes");
  uint64_t length = 0;
  WEFT_RETURN_IF_ERROR(read(&length, kLengthBytes));
  if (length > kMaxSafetensorsHeaderBytes) {
    const std::string_view start(reinterpret_cast<const char*>(&length), kLengthBytes);
    if (start == "version ")
      return invalid("this is a Git LFS pointer; `git lfs pull` gets the file");
    if (start.starts_with("PK\3\4")) {
      return invalid("not a safetensors file, but a zip archive such as .npz or PyTorch's .bin");
    }
    return invalid("not a safetensors file: its header would take ", length,
                   " bytes, and the limit is ", kMaxSafetensorsHeaderBytes);
  }
  const int64_t data_bytes = size - kLengthBytes - static_cast<int64_t>(length);
  if (data_bytes < 0) return invalid("the file is truncated: it ends inside its header");
  std::string text(length, '\0');
  WEFT_RETURN_IF_ERROR(read(text.data(), text.size()));
  WEFT_ASSIGN_OR_RETURN(Header header, parse_header(text));

  // Tensors tile the data exactly, so a small file cannot ask for much memory.
  int64_t end = 0;
  for (const Entry& entry : header.entries) {
    if (entry.begin != end) {
      return invalid("tensor '", entry.name, "' ",
                     entry.begin < end ? "overlaps another" : "follows a gap in the data");
    }
    end = entry.end;
  }
  if (end != data_bytes) {
    return invalid("the file is ", end > data_bytes ? "truncated" : "too long",
                   ": its header describes ", end, " bytes of data, and ", data_bytes, " follow");
  }
  return header;
}

void normalize_booleans(const Array& array) {
  if (array.dtype() != boolean) return;
  for (uint8_t& byte : array.elements<uint8_t>()) byte = byte != 0;
}

Read reader_of(std::string_view& bytes) {
  return [&](void* into, int64_t count) {
    bytes.remove_prefix(bytes.copy(static_cast<char*>(into), count));
    return absl::OkStatus();
  };
}

enum class Part { metadata, everything };

absl::StatusOr<Safetensors> read_stream(const Read& read, int64_t size, Part part) {
  WEFT_ASSIGN_OR_RETURN(Header header, read_header(read, size));
  Safetensors contents{.metadata = std::move(header.metadata)};
  if (part == Part::metadata) return contents;
  for (const Entry& entry : header.entries) {
    WEFT_ASSIGN_OR_RETURN(Array array, Array::allocate(entry.type));
    WEFT_RETURN_IF_ERROR(read(array.data(), entry.end - entry.begin));
    normalize_booleans(array);
    contents.arrays.emplace(entry.name, std::move(array));
  }
  return contents;
}

absl::StatusOr<Safetensors> read_path(const std::string& path, Part part) {
  WEFT_ASSIGN_OR_RETURN(InputFile file, InputFile::open(path));
  absl::StatusOr<Safetensors> contents;
  if (file.size()) {
    const Read read = [&](void* into, int64_t bytes) -> absl::Status {
      WEFT_ASSIGN_OR_RETURN(const int64_t count, file.read(into, bytes));
      return count == bytes ? absl::OkStatus() : invalid("the file was truncated while being read");
    };
    contents = read_stream(read, *file.size(), part);
  } else {
    WEFT_ASSIGN_OR_RETURN(const std::string bytes, file.read_rest());
    contents = parse_safetensors(bytes);
  }
  if (!contents.ok()) return in_file(path, contents.status());
  return contents;
}

}  // namespace

absl::StatusOr<Safetensors> read_safetensors(const std::string& path) {
  return read_path(path, Part::everything);
}

absl::StatusOr<Safetensors> map_safetensors(const std::string& path) {
  WEFT_ASSIGN_OR_RETURN(const InputFile file, InputFile::open(path));
  const int64_t size = file.size().value_or(0);
  if (size == 0) return read_safetensors(path);
  WEFT_ASSIGN_OR_RETURN(const std::shared_ptr<std::byte> mapping, file.map());
  std::string_view rest(reinterpret_cast<const char*>(mapping.get()), size);
  absl::StatusOr<Header> header = read_header(reader_of(rest), size);
  if (!header.ok()) return in_file(path, header.status());
  Safetensors contents{.metadata = std::move(header->metadata)};
  for (const Entry& entry : header->entries) {
    const int64_t offset = size - std::ssize(rest) + entry.begin;
    Array array = Array::adopt(
        entry.type, HostBlock(mapping.get() + offset, {entry.end - entry.begin, mapping}));
    if (offset % size_of(array.dtype()) != 0) {
      WEFT_ASSIGN_OR_RETURN(array, Array::copy_of(entry.type, array.data()));
    }
    normalize_booleans(array);
    contents.arrays.emplace(entry.name, std::move(array));
  }
  return contents;
}

absl::StatusOr<Safetensors> parse_safetensors(std::string_view bytes) {
  return read_stream(reader_of(bytes), bytes.size(), Part::everything);
}

absl::StatusOr<std::map<std::string, std::string>> read_safetensors_metadata(
    const std::string& path) {
  WEFT_ASSIGN_OR_RETURN(Safetensors contents, read_path(path, Part::metadata));
  return std::move(contents.metadata);
}

absl::Status write_safetensors(const std::string& path, const Safetensors& contents) {
  if (contents.arrays.contains(kMetadataKey)) {
    return invalid("cannot write ", path, ": no tensor may be named ", kMetadataKey);
  }
  // With the widest elements first, every tensor is aligned for readers that map the file.
  std::multimap<int64_t, std::string, std::greater<>> names_by_width;
  for (const auto& [name, array] : contents.arrays) {
    names_by_width.emplace(size_of(array.dtype()), name);
  }

  Json json = Json::object();
  if (!contents.metadata.empty()) json[kMetadataKey] = contents.metadata;
  std::vector<std::string_view> pieces(2);  // The length and the header are filled in below.
  int64_t offset = 0;
  for (const auto& [width, name] : names_by_width) {
    const Array& array = contents.arrays.at(name);
    if (stored_name_of(array.dtype()).empty()) {
      return invalid("a safetensors file cannot hold ", name, ", which is ",
                     array.type().to_string());
    }
    WEFT_RETURN_IF_ERROR(array.fetch());
    const int64_t bytes = array.type().byte_size();
    json[name] = {{"dtype", stored_name_of(array.dtype())},
                  {"shape", array.shape()},
                  {"data_offsets", {offset, offset + bytes}}};
    pieces.emplace_back(reinterpret_cast<const char*>(array.data()), bytes);
    offset += bytes;
  }

  std::string header;
  try {
    header = json.dump();
  } catch (const Json::type_error&) {
    return invalid("cannot write ", path, ": a tensor's name or the metadata is not UTF-8");
  }
  const uint64_t length = (header.size() + kLengthBytes - 1) / kLengthBytes * kLengthBytes;
  if (length > kMaxSafetensorsHeaderBytes) {
    return invalid("cannot write ", path, ": its header would take ", length,
                   " bytes, and the limit is ", kMaxSafetensorsHeaderBytes);
  }
  header.resize(length, ' ');
  pieces[0] = {reinterpret_cast<const char*>(&length), kLengthBytes};
  pieces[1] = header;
  return write_file(path, pieces);
}

}  // namespace weft
