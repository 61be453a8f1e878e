#include "weft/runtime/program_file.h"

#include <zlib.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "weft/runtime/status.h"

namespace weft {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kMagic = "WEFTPROG";
constexpr int64_t kVersion = 2;
constexpr size_t kHeaderBytes = kMagic.size() + 2 * sizeof(int64_t);

// Naming every field makes a new one a compile error here, where the version must then change.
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
WEFT_STORED(KernelInfo, name, result, scope, backward, flops, bytes, matmul)
WEFT_STORED(Matmul::Operand, offset, batch_stride, stride, transposed)
WEFT_STORED(Matmul, batch, m, n, k, lhs, rhs, operand_dtype, result_dtype, precision, has_residual,
            has_bias)
WEFT_STORED(Collective, kind, reduction, devices, root, fingerprint, overlaps, in_flight)
WEFT_STORED(Partition::Split, dim, size)
WEFT_STORED(Partition, devices, arguments, results)
WEFT_STORED(Step, kind, first_slot, read_slots, written_slots, text, tasks, types, bodies, info,
            collective, block_threads, shared_bytes, trips, matmul)
WEFT_STORED(Program, signature, stats, buffers, slots, constants, arena_bytes, scratch_bytes,
            objects, steps, entry, partition)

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
    } else {
      visit_fields(value, *this);
    }
  }
  template <typename T>
  void operator()(const std::vector<T>& list) {
    (*this)(list.size());
    for (const T& element : list) (*this)(element);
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

  std::string bytes;
};

// After its first error it reads zeros, which end every list.
struct Reader {
  template <typename T>
  void operator()(T& value) {
    if constexpr (Number<T>) {
      value = static_cast<T>(number());
    } else {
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
    if (version > 1) return visit_fields(step, *this);
    [&](auto&... fields) { ((*this)(fields), ...); }(step.kind, step.first_slot, step.read_slots,
                                                     step.written_slots, step.text, step.tasks,
                                                     step.types, step.bodies, step.info);
  }
  void operator()(ProgramStats& stats) {
    if (version > 1) return visit_fields(stats, *this);
    for (int64_t* field : {&stats.kernels, &stats.matmuls, &stats.copies, &stats.temp_bytes}) {
      (*this)(*field);
    }
  }
  void operator()(Partition& partition) {
    if (version > 1) visit_fields(partition, *this);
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
  int64_t version = kVersion;
};

// Whether the program's tables refer only to what exists. Its steps are checked as it is loaded.
bool is_consistent(const Program& program) {
  const Signature& signature = program.signature;
  const auto exists = [&](const Buffer& buffer) {
    const size_t position = buffer.position;
    switch (buffer.space) {
      case Buffer::Space::argument:
        return position < signature.arguments.size();
      case Buffer::Space::result:
        return position < signature.results.size();
      case Buffer::Space::constant:
        return position < program.constants.size();
      case Buffer::Space::arena:
        return std::min(buffer.position, buffer.bytes) >= 0 &&
               buffer.bytes <= program.arena_bytes - buffer.position;
    }
    return false;
  };
  return std::min(program.arena_bytes, program.scratch_bytes) >= 0 &&
         std::ranges::all_of(program.buffers, exists) &&
         std::ranges::all_of(program.slots,
                             [&](size_t id) { return id < program.buffers.size(); }) &&
         std::ranges::all_of(signature.results, [&](const Signature::Result& result) {
           return !result.argument || *result.argument < signature.arguments.size();
         });
}

}  // namespace

std::string serialize_program(const std::string& label, const Program& program) {
  Writer body{std::string(kHeaderBytes, '\0')}, header{std::string(kMagic)};
  body(label);
  body(program);
  header(kVersion);
  header(checksum(std::string_view(body.bytes).substr(kHeaderBytes)));
  return std::move(body.bytes.replace(0, kHeaderBytes, header.bytes));
}

absl::StatusOr<StoredProgram> deserialize_program(std::string_view bytes) {
  Reader read{bytes};
  if (read.take(kMagic.size()) != kMagic) return invalid("this is not a compiled program");
  const int64_t version = read.number(), expected_checksum = read.number();
  WEFT_RETURN_IF_ERROR(read.status);
  read.version = version;
  if (version < 1 || version > kVersion) {
    return invalid("the compiled program has format version ", version,
                   ", and this weft reads up to ", kVersion);
  }
  if (checksum(read.bytes) != expected_checksum) return damaged();
  StoredProgram stored;
  read(stored.label);
  read(stored.program);
  WEFT_RETURN_IF_ERROR(read.status);
  if (!read.bytes.empty() || !is_consistent(stored.program)) return damaged();
  return stored;
}

}  // namespace weft
