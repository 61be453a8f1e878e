// Runs .weft files, without the compiler. Every mistake throws weft::Error.

#pragma once

#include <cstddef>
#include <initializer_list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "weft/runtime/dtype.h"
#include "weft/runtime/error.h"
#include "weft/runtime/options.h"
#include "weft/runtime/shape.h"

namespace weft {

// An input or an output of an entry point.
struct TensorInfo {
  int64_t size() const;  // The number of elements.
  int64_t bytes() const { return size() * size_of(dtype); }

  std::string name;
  DType dtype;
  Shape shape;
  // For an output: the donated input that the program updates in place to make it.
  std::optional<int> updates;
};

// The caller's memory, with dense, row-major elements. Memory is `const void` or `void`.
template <typename Memory>
struct BufferView {
  BufferView(Memory* address, size_t byte_count, DType element_type)
      : data(address), bytes(byte_count), dtype(element_type) {}
  // One element.
  template <typename T>
    requires std::is_convertible_v<T*, Memory*>
  BufferView(T* const& element) : BufferView(element, sizeof(T), dtype_of<T>()) {}
  // A span, vector or array.
  template <typename Range>
    requires requires(Range& range) { static_cast<Memory*>(std::span(range).data()); }
  BufferView(Range&& range)
      : BufferView(std::data(range), std::span(range).size_bytes(),
                   dtype_of<std::remove_reference_t<decltype(*std::data(range))>>()) {}

  Memory* data;
  size_t bytes;
  DType dtype;
};
using InputBuffer = BufferView<const void>;
using OutputBuffer = BufferView<void>;

// A function of a compiled program. It keeps its code and its weights alive, copies share them, and
// several threads may call it at once.
class EntryPoint {
 public:
  // The arguments that are not bound, and the results, in the order in which a call takes them.
  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  // Reads the inputs, and writes the outputs, where they are. An input changes only if it is also
  // given as an output. That is free for the output that `updates` it, and costs copies otherwise.
  void operator()(std::span<const InputBuffer> inputs, std::span<const OutputBuffer> outputs) const;
  void operator()(std::initializer_list<InputBuffer> inputs,
                  std::initializer_list<OutputBuffer> outputs) const {
    (*this)(std::span(inputs), std::span(outputs));
  }

 private:
  friend class CompiledProgram;
  class Impl;
  explicit EntryPoint(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

// A .weft file, loaded. It holds machine code: trust it as you would a shared library.
class CompiledProgram {
 public:
  // Of the options, which WEFT_FLAGS gives by default, only those that concern running apply, such
  // as `threads`. Code that does not suit this machine is refused or, in a program that links
  // weft::weft, compiled again.
  static CompiledProgram load(const std::string& path, const std::optional<Options>& options = {});

  CompiledProgram(CompiledProgram&&) noexcept;
  CompiledProgram& operator=(CompiledProgram&&) noexcept;
  ~CompiledProgram();

  const std::map<std::string, std::string>& metadata() const;
  std::vector<std::string> entry_names() const;
  bool was_recompiled() const;

  // Fixes every argument that has the name of a tensor in this safetensors file, for the entry
  // points that are made from now on. After an error nothing is bound.
  void bind(const std::string& checkpoint);
  // The same for one name, with memory that must outlive those entry points and stay unchanged.
  void bind(const std::string& name, InputBuffer values);

  // With no name: the only entry point, or else "main".
  EntryPoint entry(const std::string& name = "") const;

 private:
  struct Impl;
  CompiledProgram();

  std::unique_ptr<Impl> impl_;
};

}  // namespace weft
