// Loads position-independent x86-64 ELF objects into this process, without LLVM.

#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"

namespace weft {

using SymbolTable = absl::flat_hash_map<std::string, void*>;

class ObjectCode {
 public:
  struct Function {
    void* address;
    size_t bytes;
  };

  // The objects may refer to each other and to `imports`, and to nothing else.
  static absl::StatusOr<ObjectCode> load(std::span<const std::string> objects,
                                         const SymbolTable& imports);

  absl::StatusOr<void*> find(const std::string& name) const;
  const absl::flat_hash_map<std::string, Function>& functions() const { return functions_; }
  bool imports(const std::string& name) const { return imported_.contains(name); }
  // Names the functions in the file where Linux perf looks for generated code.
  void tell_perf() const;

 private:
  friend class Linker;

  std::shared_ptr<std::byte> image_;
  absl::flat_hash_map<std::string, Function> functions_;
  absl::flat_hash_set<std::string> imported_;
};

}  // namespace weft
