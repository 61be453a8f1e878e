#include "weft/runtime/compiled_program.h"

#include <algorithm>
#include <cstring>

#include "absl/container/inlined_vector.h"

#include "weft/runtime/base/device.h"
#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/cpu/executable.h"
#include "weft/runtime/io/file.h"
#include "weft/runtime/io/safetensors.h"
#include "weft/runtime/program/program_file.h"

namespace weft {
namespace {

using Bindings = std::map<std::string, Array>;

// A call with more buffers than this has work enough to hide an allocation.
template <typename T>
using PerCall = absl::InlinedVector<T, 32>;

template <typename... Pieces>
[[noreturn]] void fail(const Pieces&... pieces) {
  throw Error(absl::StrCat(pieces...));
}

// What a buffer must be like, in a form that is quick to check.
struct Expected {
  Expected(std::string label, const ArrayType& type)
      : label(std::move(label)),
        type(type),
        bytes(type.byte_size()),
        alignment_mask(size_of(type.dtype) - 1) {}

  template <typename Memory>
  void check(const BufferView<Memory>& given) const {
    if (given.dtype != type.dtype || given.bytes != bytes) {
      fail(label, " is ", type.to_string(), ", but was given ", given.bytes / size_of(given.dtype),
           " elements of ", std::string(name_of(given.dtype)));
    }
    if (given.data == nullptr && bytes > 0) fail(label, " was given a null pointer");
    if (reinterpret_cast<uintptr_t>(given.data) & alignment_mask) {
      fail(label, " was given memory that is not aligned for its elements");
    }
  }

  std::string label;
  ArrayType type;
  size_t bytes;
  uintptr_t alignment_mask;
};

std::string list_names(const std::vector<TensorInfo>& tensors) {
  constexpr size_t kMaxNames = 8;
  std::string text;
  for (size_t i = 0; i < std::min(tensors.size(), kMaxNames); ++i) {
    absl::StrAppend(&text, i > 0 ? ", " : "", tensors[i].name);
  }
  return tensors.size() > kMaxNames ? text + ", ..." : text;
}

}  // namespace

int64_t TensorInfo::size() const { return ArrayType{dtype, shape}.element_count(); }

class EntryPoint::Impl {
 public:
  Impl(const StoredEntry& entry, std::shared_ptr<const Executable> executable,
       const Bindings& bindings)
      : name_(entry.name),
        executable_(std::move(executable)),
        host_(dynamic_cast<const HostCallable*>(executable_.get())) {
    const size_t count = signature().arguments.size();
    fixed_.resize(count);
    std::vector<std::optional<int>> input_of(count);
    for (size_t i = 0; i < count; ++i) {
      const auto& [type, overwritten] = signature().arguments[i];
      if (i >= entry.arguments.size()) {
        fixed_[i] = entry.captured[i - entry.arguments.size()];
      } else if (const std::string& name = entry.arguments[i]; bindings.contains(name)) {
        fixed_[i] = bindings.at(name);
      } else {
        input_of[i] = inputs.size();
        inputs.push_back({name, type.dtype, type.shape});
        expected_inputs_.emplace_back(absl::StrCat(name_, ": the input '", name, "'"), type);
        argument_of_.push_back(i);
      }
      if (overwritten) consumed_.push_back(i);
      fixed_addresses_.push_back(host_ != nullptr ? fixed_[i].data() : nullptr);
    }
    updated_by_.resize(inputs.size());
    for (const auto& [type, argument] : signature().results) {
      const std::string& name = entry.results[outputs.size()];
      const std::optional<int> updates = argument ? input_of[*argument] : std::nullopt;
      if (argument) std::erase(consumed_, *argument);
      if (updates) updated_by_[*updates] = outputs.size();
      outputs.push_back({name, type.dtype, type.shape, updates});
      expected_outputs_.emplace_back(absl::StrCat(name_, ": the output '", name, "'"), type);
    }
  }

  void call(std::span<const InputBuffer> in, std::span<const OutputBuffer> out) const {
    check_count("input", inputs, in.size());
    check_count("output", outputs, out.size());
    for (size_t i = 0; i < in.size(); ++i) expected_inputs_[i].check(in[i]);
    for (size_t i = 0; i < out.size(); ++i) expected_outputs_[i].check(out[i]);
    const bool is_direct = !would_clobber_an_input(in, out) && host_ != nullptr;
    throw_if_error(is_direct ? call_directly(in, out) : call_on_copies(in, out));
  }

  std::vector<TensorInfo> inputs, outputs;

 private:
  const Signature& signature() const { return executable_->signature(); }

  void check_count(const char* kind, const std::vector<TensorInfo>& wanted, size_t given) const {
    if (given == wanted.size()) return;
    fail(name_, " has ", wanted.size(), " ", kind, wanted.size() == 1 ? " (" : "s (",
         list_names(wanted), "), but was given ", given);
  }

  // Refuses outputs that overlap each other.
  bool would_clobber_an_input(std::span<const InputBuffer> in,
                              std::span<const OutputBuffer> out) const {
    struct Extent {
      uintptr_t begin, end;
      const Expected* output;  // Null for an input.
    };
    PerCall<Extent> extents;
    const auto add = [&](const auto& buffer, const Expected* output) {
      const auto begin = reinterpret_cast<uintptr_t>(buffer.data);
      if (buffer.bytes > 0) extents.push_back({begin, begin + buffer.bytes, output});
    };
    for (size_t i = 0; i < out.size(); ++i) add(out[i], &expected_outputs_[i]);
    for (size_t i = 0; i < in.size(); ++i) {
      if (!updated_by_[i] || out[*updated_by_[i]].data != in[i].data) add(in[i], nullptr);
    }
    std::ranges::sort(extents, {}, &Extent::begin);
    bool clobbers = false;
    uintptr_t read_end = 0, written_end = 0;
    for (const auto [begin, end, output] : extents) {
      if (output && begin < written_end) fail(output->label, " overlaps another output");
      clobbers |= begin < (output ? read_end : written_end);
      uintptr_t& reached = output ? written_end : read_end;
      reached = std::max(reached, end);
    }
    return clobbers;
  }

  absl::Status call_directly(std::span<const InputBuffer> in,
                             std::span<const OutputBuffer> out) const {
    PerCall<void*> arguments(fixed_addresses_.begin(), fixed_addresses_.end());
    PerCall<void*> results(out.size());
    for (size_t i = 0; i < in.size(); ++i) {
      arguments[argument_of_[i]] = const_cast<void*>(in[i].data);
    }
    std::vector<Array> copies;
    for (int i : consumed_) {
      WEFT_ASSIGN_OR_RETURN(copies.emplace_back(),
                            Array::copy_of(signature().arguments[i].type, arguments[i]));
      arguments[i] = copies.back().data();
    }
    for (size_t i = 0; i < out.size(); ++i) {
      results[i] = out[i].data;
      const std::optional<int> argument = signature().results[i].argument;
      if (!argument || arguments[*argument] == results[i] || out[i].bytes == 0) continue;
      arguments[*argument] = std::memcpy(results[i], arguments[*argument], out[i].bytes);
    }
    return host_->call_at(arguments, results);
  }

  absl::Status call_on_copies(std::span<const InputBuffer> in,
                              std::span<const OutputBuffer> out) const {
    std::vector<Array> arguments = fixed_;
    for (size_t i = 0; i < in.size(); ++i) {
      arguments[argument_of_[i]] = Array::borrow(expected_inputs_[i].type, in[i].data);
    }
    // A result that is an unchanged argument must not stay in memory that an output may take.
    for (const auto& [type, argument] : signature().results) {
      if (!argument || signature().arguments[*argument].overwritten) continue;
      Array& passed = arguments[*argument];
      WEFT_ASSIGN_OR_RETURN(passed, Array::copy_of(passed.type(), passed.data()));
    }
    WEFT_ASSIGN_OR_RETURN(const std::vector<Array> results, executable_->call(arguments));
    for (size_t i = 0; i < out.size(); ++i) {
      std::copy_n(results[i].data(), out[i].bytes, static_cast<std::byte*>(out[i].data));
    }
    return absl::OkStatus();
  }

  const std::string name_;
  const std::shared_ptr<const Executable> executable_;
  const HostCallable* const host_;  // Null for a device.

  // For each argument; empty for those that are inputs.
  std::vector<Array> fixed_;
  std::vector<void*> fixed_addresses_;
  // The arguments that the program overwrites without leaving a result there.
  std::vector<int> consumed_;

  // For each input.
  std::vector<int> argument_of_;
  std::vector<std::optional<int>> updated_by_;
  std::vector<Expected> expected_inputs_, expected_outputs_;
};

const std::vector<TensorInfo>& EntryPoint::inputs() const { return impl_->inputs; }
const std::vector<TensorInfo>& EntryPoint::outputs() const { return impl_->outputs; }

void EntryPoint::operator()(std::span<const InputBuffer> inputs,
                            std::span<const OutputBuffer> outputs) const {
  impl_->call(inputs, outputs);
}

struct CompiledProgram::Impl {
  // The named arguments of all entry points.
  template <typename Visit>
  void for_each_argument(Visit visit) const {
    for (size_t entry = 0; entry < loaded.size(); ++entry) {
      const std::vector<std::string>& names = file.entries[entry].arguments;
      const Signature& signature = loaded[entry].executable->signature();
      for (size_t i = 0; i < names.size(); ++i) visit(names[i], signature.arguments[i].type);
    }
  }

  std::string path;
  StoredFile file;
  std::vector<LoadedEntry> loaded;
  Bindings bindings;
};

CompiledProgram::CompiledProgram() : impl_(std::make_unique<Impl>()) {}
CompiledProgram::CompiledProgram(CompiledProgram&&) noexcept = default;
CompiledProgram& CompiledProgram::operator=(CompiledProgram&&) noexcept = default;
CompiledProgram::~CompiledProgram() = default;

CompiledProgram CompiledProgram::load(const std::string& path,
                                      const std::optional<Options>& options) {
  const Options running = options ? *options : value_or_throw(options_from_environment());
  CompiledProgram program;
  program.impl_->path = path;
  program.impl_->file = value_or_throw(read_program_file(path));
  for (StoredEntry& entry : program.impl_->file.entries) {
    absl::StatusOr<LoadedEntry> loaded = Client::of_process().load_entry(entry, running);
    if (!loaded.ok()) throw_if_error(in_file(path, loaded.status()));
    program.impl_->loaded.push_back(*std::move(loaded));
    std::string().swap(entry.ir);
  }
  return program;
}

const std::map<std::string, std::string>& CompiledProgram::metadata() const {
  return impl_->file.metadata;
}

std::vector<std::string> CompiledProgram::entry_names() const {
  std::vector<std::string> names;
  for (const StoredEntry& entry : impl_->file.entries) names.push_back(entry.name);
  return names;
}

bool CompiledProgram::was_recompiled() const {
  return std::ranges::any_of(
      impl_->loaded, [](const LoadedEntry& entry) { return !entry.recompiled_because.empty(); });
}

void CompiledProgram::bind(const std::string& checkpoint) {
  const Bindings tensors = value_or_throw(read_safetensors(checkpoint)).arrays;
  Bindings found;
  std::string example;
  impl_->for_each_argument([&](const std::string& name, const ArrayType& type) {
    if (example.empty()) example = name;
    const auto tensor = tensors.find(name);
    if (tensor == tensors.end()) return;
    if (tensor->second.type() != type) {
      fail(checkpoint, ": the tensor '", name, "' is ", tensor->second.type().to_string(), ", but ",
           impl_->path, " takes ", type.to_string());
    }
    found.insert(*tensor);
  });
  if (found.empty()) {
    fail(checkpoint, " has no tensor that ", impl_->path, " takes",
         tensors.empty() || example.empty()
             ? ""
             : absl::StrCat(": its names are like '", tensors.begin()->first,
                            "', and the arguments' like '", example, "'"));
  }
  found.merge(impl_->bindings);
  impl_->bindings = std::move(found);
}

void CompiledProgram::bind(const std::string& name, InputBuffer values) {
  std::optional<ArrayType> found;
  std::vector<std::string> names;
  impl_->for_each_argument([&](const std::string& other, const ArrayType& type) {
    names.push_back(other);
    if (other != name) return;
    Expected(absl::StrCat("bind: the argument '", name, "'"), type).check(values);
    if (found && *found != type) fail("bind: the entry points give '", name, "' different shapes");
    found = type;
  });
  if (!found) fail(impl_->path, " has no argument '", name, "'", suggestion(name, names));
  const Array array = Array::borrow(*found, values.data);
  // A GPU would fetch borrowed memory again at every call.
  Device* device = impl_->loaded.front().executable->device();
  impl_->bindings[name] = device != nullptr ? value_or_throw(device->copy(array)) : array;
}

EntryPoint CompiledProgram::entry(const std::string& name) const {
  const absl::StatusOr<size_t> index = impl_->file.index_of(name);
  if (!index.ok()) throw_if_error(in_file(impl_->path, index.status()));
  return EntryPoint(std::make_shared<EntryPoint::Impl>(
      impl_->file.entries[*index], impl_->loaded[*index].executable, impl_->bindings));
}

}  // namespace weft
