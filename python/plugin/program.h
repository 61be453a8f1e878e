#pragma once

#include "python/plugin/buffer.h"
#include "python/plugin/compile_options.h"
#include "python/plugin/explain.h"
#include "python/plugin/host.h"
#include "python/plugin/sharding.h"
#include "python/plugin/tiers.h"

namespace weft::pjrt {

// One of JAX's programs, compiled for some of a client's devices.
class JaxProgram {
 public:
  static absl::StatusOr<std::shared_ptr<const JaxProgram>> compile(const PJRT_Client& client,
                                                                   std::string_view bytecode,
                                                                   const CompileOptions& options);

  JaxProgram(mlir::ModuleOp module, mlir::func::FuncOp main, std::vector<PJRT_Device*> devices);

  absl::Status execute(PJRT_LoadedExecutable_Execute_Args& args) const;
  std::shared_ptr<Executable> executable() const { return tiers_->best(); }

  const std::string name;
  const std::vector<PJRT_Device*> devices;
  Placements placements;

 private:
  using Buffers = std::span<PJRT_Buffer* const* const>;  // By device, and then by argument.

  absl::StatusOr<Array> argument_of(Buffers buffers, size_t i) const;
  void give_back(Buffers buffers, size_t i, const Array& argument) const;

  const HeldCallbacks callbacks_;
  std::vector<size_t> donated_;
  bool has_loops_;
  std::shared_ptr<TieredProgram> tiers_;
  std::optional<ExplainedProgram> explained_;
};

}  // namespace weft::pjrt
