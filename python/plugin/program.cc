#include "python/plugin/program.h"

#include "python/plugin/sigint.h"

#include "weft/ir/types.h"
#include "weft/passes/analysis/dataflow.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/client/partitioned.h"

namespace weft::pjrt {

absl::StatusOr<std::shared_ptr<const JaxProgram>> JaxProgram::compile(
    const PJRT_Client& client, std::string_view bytecode, const CompileOptions& options) {
  std::vector<PJRT_Device*> devices;
  for (const int64_t id : options.devices)
    WEFT_RETURN_IF_ERROR(find_device(client, id, devices.emplace_back()));
  WEFT_ASSIGN_OR_RETURN(std::string text, to_text(bytecode));
  Source source(text, kProgramName);
  WEFT_ASSIGN_OR_RETURN(const mlir::ModuleOp module, source.module());
  WEFT_ASSIGN_OR_RETURN(const mlir::func::FuncOp main, ir::main_function(module));
  const auto program = std::make_shared<JaxProgram>(module, main, std::move(devices));
  if (!options.explain.empty()) program->explained_ = {text, options.options, options.explain};
  WEFT_ASSIGN_OR_RETURN(program->tiers_,
                        TieredProgram::compile(source, std::move(text), options.options));
  program->placements.complete(partition_of(*program->executable()));
  return program;
}

JaxProgram::JaxProgram(mlir::ModuleOp module, mlir::func::FuncOp main,
                       std::vector<PJRT_Device*> devices)
    : name(module.getName().value_or("main")),
      devices(std::move(devices)),
      placements(main, this->devices.size()),
      callbacks_(module),
      has_loops_(holds_while(module)) {
  for (unsigned i = 0; i < main.getNumArguments(); ++i) {
    if (ir::is_donated(main, i)) donated_.push_back(i);
  }
}

absl::StatusOr<Array> JaxProgram::argument_of(Buffers buffers, size_t i) const {
  if (buffers.size() == 1) {
    Array whole = buffers[0][i]->get();
    if (!whole.has_value()) return deleted_buffer();
    return whole;
  }
  const Placement& placement = placements.arguments[i];
  std::vector<Array> shares;
  for (PJRT_Buffer* const* own : buffers) {
    const Array& share = shares.emplace_back(own[i]->get());
    if (!share.has_value()) return deleted_buffer();
    if (share.type() != placement.share_type()) {
      return invalid("a shard of arg", i, " is ", share.type().to_string(),
                     ", but the program takes ", placement.share_type().to_string());
    }
  }
  return placement.join(std::move(shares));
}

void JaxProgram::give_back(Buffers buffers, size_t i, const Array& argument) const {
  if (buffers.size() == 1) return buffers[0][i]->set(argument);
  const Shards* shards = Shards::of(argument, placements.arguments[i].split, buffers.size());
  for (size_t d = 0; shards != nullptr && d < buffers.size(); ++d)
    buffers[d][i]->set(shards->arrays[d]);
}

absl::Status JaxProgram::execute(PJRT_LoadedExecutable_Execute_Args& args) const {
  if (args.num_devices != devices.size() || args.num_args != placements.arguments.size()) {
    return invalid(name, " takes ", placements.arguments.size(), " arguments on ", devices.size(),
                   " devices, not ", args.num_args, " on ", args.num_devices);
  }
  const Buffers buffers(args.argument_lists, args.num_devices);
  std::vector<Array> arguments(args.num_args);
  for (size_t i = 0; i < arguments.size(); ++i) {
    WEFT_ASSIGN_OR_RETURN(arguments[i], argument_of(buffers, i));
  }
  if (explained_) {
    const StopOnSigint stops;
    WEFT_RETURN_IF_ERROR(explained_->explain(arguments));
  }
  const std::span kept(args.options->non_donatable_input_indices,
                       args.options->num_non_donatable_input_indices);
  for (const size_t i : donated_) {
    if (llvm::is_contained(kept, i)) continue;
    for (PJRT_Buffer* const* own : buffers) own[i]->set({});
  }

  const std::shared_ptr<Executable> best = executable();
  std::optional<StopOnSigint> stops;
  if (has_loops_) stops.emplace();
  absl::StatusOr<std::vector<Array>> results = tiers_->call(*best, arguments);
  if (!results.ok()) {
    const bool has_begun = !absl::IsResourceExhausted(results.status());
    for (const size_t i : donated_) {
      const bool is_spoilt = has_begun && best->signature().arguments[i].overwritten;
      if (!is_spoilt && !llvm::is_contained(kept, i)) give_back(buffers, i, arguments[i]);
    }
    return results.status();
  }

  std::vector<std::unique_ptr<PJRT_Buffer>> made;  // By result, and then by device.
  made.reserve(results->size() * devices.size());
  const auto add = [&](PJRT_Device* device, Array array) {
    made.emplace_back(new PJRT_Buffer{device, to_pjrt(array.dtype()), array.shape(),
                                      std::move(array), best->device()});
  };
  for (auto [whole, placement] : llvm::zip(*results, placements.results)) {
    if (devices.size() == 1) {
      add(args.execute_device != nullptr ? args.execute_device : devices[0], std::move(whole));
      continue;
    }
    WEFT_ASSIGN_OR_RETURN(std::vector<Array> shares, placement.cut(std::move(whole)));
    for (auto [device, share] : llvm::zip(devices, shares)) add(device, std::move(share));
  }
  for (size_t i = 0; i < made.size(); ++i)
    args.output_lists[i % devices.size()][i / devices.size()] = made[i].release();
  for (size_t d = 0; args.device_complete_events != nullptr && d < devices.size(); ++d)
    args.device_complete_events[d] = new PJRT_Event;
  return absl::OkStatus();
}

}  // namespace weft::pjrt
