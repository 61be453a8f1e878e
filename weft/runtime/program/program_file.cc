#include "weft/runtime/program/program_file.h"

#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "absl/strings/str_join.h"

#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"
#include "weft/runtime/program/step_version2.h"

namespace weft {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "WEFTPROG";
constexpr int64_t kVersion = 2;
constexpr int64_t kProgramVersion = 3;
constexpr size_t kHeaderBytes = kMagic.size() + 2 * sizeof(int64_t);

// Naming every field makes a new one a compile error here, where kProgramVersion must then change.
#define WEFT_STORED(Type, ...)                                   \
  template <typename T, typename Visit>                          \
    requires std::same_as<std::remove_const_t<T>, Type>          \
  void visit_fields(T& object, Visit& visit) {                   \
    auto& [__VA_ARGS__] = object;                                \
    [&](auto&... fields) { (visit(fields), ...); }(__VA_ARGS__); \
  }

WEFT_STORED(ArrayType, dtype, shape)
WEFT_STORED(Signature::Argument, type, overwritten)
WEFT_STORED(Signature::Result, type, argument)
WEFT_STORED(Signature, arguments, results)
WEFT_STORED(ProgramStats, kernels, matmuls, copies, temp_bytes, collectives, collective_bytes)
WEFT_STORED(Buffer, space, position, bytes)
WEFT_STORED(KernelInfo::Line, source, weight)
WEFT_STORED(KernelInfo, name, result, scope, backward, flops, bytes, matmul, lines)
WEFT_STORED(Matmul::Operand, offset, batch_stride, stride, transposed)
WEFT_STORED(Matmul, batch, m, n, k, lhs, rhs, operand_dtype, result_dtype, precision, has_residual,
            has_bias)
WEFT_STORED(Collective, kind, reduction, devices, root, fingerprint, overlaps)
WEFT_STORED(Partition::Split, dim, size)
WEFT_STORED(Partition, devices, arguments, results)
WEFT_STORED(Step::Kernel::Tasks, first, count)
WEFT_STORED(Step::Kernel, symbol, tasks, tasks_by_threads, block_threads, shared_bytes)
WEFT_STORED(Step::Loop, steering_kernel, trips)
WEFT_STORED(Step::Conditional, steering_kernel)
WEFT_STORED(Step::Call, name, attributes, types, has_effect)
WEFT_STORED(Step::Communicate, collective, types)
WEFT_STORED(Step::Await, in_flight)
WEFT_STORED(Step, action, first_slot, read_slots, written_slots, bodies, info)
WEFT_STORED(StepVersion2::Info, name, result, scope, backward, flops, bytes, matmul)
WEFT_STORED(StepVersion2, kind, first_slot, read_slots, written_slots, text, tasks, types, bodies,
            info, collective, in_flight, block_threads, shared_bytes, trips, matmul)
WEFT_STORED(Program, signature, stats, buffers, slots, constants, arena_bytes, scratch_bytes,
            objects, steps, entry, partition, target, features)

template <typename T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

int64_t checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

absl::Status damaged() { return invalid("the compiled program is damaged or cut short"); }

struct Writer {
  template <typename T>
  void operator()(const T& value) {
    if constexpr (Number<T>) {
      const auto number = static_cast<int64_t>(value);
      bytes.append(reinterpret_cast<const char*>(&number), sizeof number);
    } else if constexpr (!std::is_empty_v<T>) {
      visit_fields(value, *this);
    }
  }
  template <typename T>
  void operator()(const std::vector<T>& list) {
    (*this)(list.size());
    for (const T& element : list) (*this)(element);
  }
  template <typename T>
  void operator()(const std::map<std::string, T>& map) {
    (*this)(map.size());
    for (const auto& [key, value] : map) {
      (*this)(key);
      (*this)(value);
    }
  }
  template <typename... Kinds>
  void operator()(const std::variant<Kinds...>& variant) {
    (*this)(variant.index());
    std::visit(*this, variant);
  }
  void operator()(const std::optional<int>& index) { (*this)(index.value_or(-1)); }
  void operator()(const std::string& text) {
    (*this)(text.size());
    bytes += text;
  }
  void operator()(const Array& array) {
    (*this)(array.type());
    bytes.append(reinterpret_cast<const char*>(array.data()), array.type().byte_size());
  }
  void operator()(const std::optional<Program>& program) {
    const size_t place = bytes.size();
    (*this)(0);
    if (!program) return;
    (*this)(kProgramVersion);
    (*this)(*program);
    const int64_t length = bytes.size() - place - sizeof length;
    std::memcpy(&bytes[place], &length, sizeof length);
  }

  std::string bytes;
};

// After its first error it reads zeros, which end every list.
struct Reader {
  template <typename T>
  void operator()(T& value) {
    if constexpr (Number<T>) {
      value = static_cast<T>(number());
    } else if constexpr (!std::is_empty_v<T>) {
      visit_fields(value, *this);
    }
  }
  template <typename T>
  void operator()(std::vector<T>& list) {
    constexpr int kMaxDepth = 1000;
    if (++depth > kMaxDepth) status.Update(damaged());
    for (int64_t count = number(); count > 0 && status.ok(); --count) (*this)(list.emplace_back());
    --depth;
  }
  template <typename T>
  void operator()(std::map<std::string, T>& map) {
    for (int64_t count = number(); count > 0 && status.ok(); --count) {
      (*this)(map[std::string(take(number()))]);
    }
  }
  template <typename... Kinds>
  void operator()(std::variant<Kinds...>& variant) {
    const std::variant<Kinds...> kinds[] = {Kinds()...};
    const size_t index = number();
    if (index >= std::size(kinds)) return status.Update(damaged());
    variant = kinds[index];
    std::visit(*this, variant);
  }
  void operator()(std::optional<int>& index) {
    if (const int64_t value = number(); value >= 0) index = value;
  }
  void operator()(std::string& text) { text = take(number()); }
  void operator()(ArrayType& type) {
    visit_fields(type, *this);
    if (std::ranges::count(kAllDTypes, type.dtype) == 0 || !validate_shape(type.shape).ok()) {
      status.Update(damaged());
    }
  }
  void operator()(Step& step) {
    if (program_version == kProgramVersion) return visit_fields(step, *this);
    StepVersion2 old{};
    visit_fields(old, *this);
    std::optional<Step::Action> action = old.action();
    if (!action) return status.Update(damaged());
    const auto& [name, result, scope, backward, flops, bytes, matmul] = old.info;
    step = {*std::move(action),    old.first_slot,
            old.read_slots,        old.written_slots,
            std::move(old.bodies), KernelInfo{name, result, scope, backward, flops, bytes, matmul}};
  }
  void operator()(std::optional<Program>& program) {
    Reader inner{take(number())};
    inner.program_version = inner.number();
    if (inner.program_version < 2 || inner.program_version > kProgramVersion) return;
    inner(program.emplace());
    status.Update(inner.status);
    if (status.ok() && !(inner.bytes.empty() && program->is_well_formed())) status = damaged();
  }
  void operator()(Array& array) {
    ArrayType type;
    (*this)(type);
    const std::string_view elements = take(status.ok() ? type.byte_size() : 0);
    if (!status.ok()) return;
    absl::StatusOr<Array> copy = Array::copy_of(type, elements.data());
    status = copy.status();
    if (copy.ok()) array = *std::move(copy);
  }

  std::string_view take(size_t count) {
    if (count > bytes.size()) status.Update(damaged());
    if (!status.ok()) return {};
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  }
  int64_t number() {
    int64_t value = 0;
    take(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string_view bytes;
  absl::Status status;
  int depth = 0;
  int64_t program_version = kProgramVersion;
};

template <typename Entry, typename Visit>
void visit_entry(Entry& entry, std::vector<size_t>& tensor_indices, Visit& visit) {
  [&](auto&... fields) { (visit(fields), ...); }(entry.name, entry.arguments, entry.results,
                                                 tensor_indices, entry.ir, entry.flags,
                                                 entry.program);
}

StoredFile read_body(Reader& read) {
  StoredFile file;
  read(file.metadata);
  std::vector<Array> tensors;
  read(tensors);
  for (int64_t count = read.number(); count > 0 && read.status.ok(); --count) {
    StoredEntry& entry = file.entries.emplace_back();
    std::vector<size_t> indices;
    visit_entry(entry, indices, read);
    for (size_t index : indices) {
      if (index >= tensors.size()) read.status.Update(damaged());
      if (read.status.ok()) entry.captured.push_back(tensors[index]);
    }
  }
  return file;
}

}  // namespace

StoredEntry StoredEntry::of(Program program) {
  StoredEntry entry{.name = "main"};
  for (size_t i = 0; i < program.signature.arguments.size(); ++i) {
    entry.arguments.push_back(absl::StrCat("arg", i));
  }
  for (size_t i = 0; i < program.signature.results.size(); ++i) {
    entry.results.push_back(absl::StrCat("result", i));
  }
  entry.program = std::move(program);
  return entry;
}

absl::StatusOr<size_t> StoredFile::index_of(const std::string& name) const {
  if (name.empty() && entries.size() == 1) return 0;
  std::vector<std::string> names;
  for (const StoredEntry& entry : entries) {
    if (entry.name == (name.empty() ? "main" : name)) return names.size();
    names.push_back(entry.name);
  }
  const std::string list = absl::StrJoin(names, ", ");
  if (name.empty()) return invalid("name one of the entry points ", list);
  return invalid("the entry point '", name, "' is none of ", list, suggestion(name, names));
}

bool is_program_file(std::string_view bytes) { return bytes.starts_with(kMagic); }

std::string serialize_program_file(const StoredFile& file) {
  // Entries that capture the same weights share one copy.
  std::vector<Array> tensors;
  std::vector<std::vector<size_t>> indices;
  for (const StoredEntry& entry : file.entries) {
    indices.emplace_back();
    for (const Array& array : entry.captured) {
      const auto same = std::ranges::find_if(tensors, [&](const Array& other) {
        return other.data() == array.data() && other.type() == array.type();
      });
      indices.back().push_back(same - tensors.begin());
      if (same == tensors.end()) tensors.push_back(array);
    }
  }
  Writer body{std::string(kHeaderBytes, '\0')}, header{std::string(kMagic)};
  body(file.metadata);
  body(tensors);
  body(file.entries.size());
  for (size_t i = 0; i < indices.size(); ++i) visit_entry(file.entries[i], indices[i], body);
  header(kVersion);
  header(checksum(std::string_view(body.bytes).substr(kHeaderBytes)));
  return std::move(body.bytes.replace(0, kHeaderBytes, header.bytes));
}

absl::StatusOr<StoredFile> deserialize_program_file(std::string_view bytes) {
  if (!is_program_file(bytes)) return invalid("this is not a compiled program");
  Reader read{bytes.substr(kMagic.size())};
  const int64_t version = read.number();
  const int64_t expected_checksum = read.number();
  WEFT_RETURN_IF_ERROR(read.status);
  if (version != kVersion) {
    return invalid("the compiled program has format version ", version, ", and this weft reads ",
                   kVersion);
  }
  if (checksum(read.bytes) != expected_checksum) return damaged();
  StoredFile file = read_body(read);
  WEFT_RETURN_IF_ERROR(read.status);
  if (!read.bytes.empty() || file.entries.empty()) return damaged();
  return file;
}

absl::Status write_program_file(const std::string& path, const StoredFile& file) {
  if (file.entries.empty()) return invalid("a compiled program needs an entry point");
  for (const StoredEntry& entry : file.entries) {
    if (entry.name.empty()) return invalid("an entry point needs a name");
    if (std::ranges::count(file.entries, entry.name, &StoredEntry::name) > 1) {
      return invalid("two entry points are called '", entry.name, "'");
    }
  }
  return write_file(path, serialize_program_file(file));
}

absl::StatusOr<StoredFile> read_program_file(const std::string& path) {
  WEFT_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  absl::StatusOr<StoredFile> file = deserialize_program_file(bytes);
  return file.ok() ? std::move(file) : in_file(path, file.status());
}

}  // namespace weft
