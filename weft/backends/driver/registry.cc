#include <map>
#include <mutex>

#include "absl/strings/str_join.h"

#include "weft/backends/backend.h"
#include "weft/backends/cpu/cpu_backend.h"
#include "weft/backends/gpu/gpu_backend.h"
#include "weft/backends/reference/reference.h"
#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/client/client.h"

namespace weft {
namespace {

struct Registry {
  Mutex mutex;
  std::map<std::string, std::unique_ptr<Backend>> backends;
};

// The built-in back ends are named here, since a static library drops whatever nothing names.
Registry& registry() {
  static Registry& registry = *[] {
    auto* built_in = new Registry;
    built_in->backends["reference"] = reference::make_backend();
    built_in->backends["thunk"] = make_thunk_backend();
    built_in->backends["compiled"] = make_compiled_backend();
    built_in->backends["gpu"] = gpu::make_backend();
    built_in->backends["gpu-sim"] = gpu::make_simulated_backend();
    return built_in;
  }();
  return registry;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Executable>> ProgramBackend::compile(mlir::ModuleOp module,
                                                                    const Options& options,
                                                                    Dump& dump) const {
  WEFT_ASSIGN_OR_RETURN(Program program, generate(module, options, available_cores(), dump));
  return Client::of_process().load(std::move(program), options);
}

absl::Status register_backend(const std::string& name, std::unique_ptr<Backend> backend) {
  const std::lock_guard lock(registry().mutex);
  if (registry().backends.try_emplace(name, std::move(backend)).second) return absl::OkStatus();
  return invalid("there is already a runtime called '", name, "'");
}

absl::StatusOr<const Backend*> find_backend(const std::string& name) {
  const std::vector<std::string> names = backend_names();
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().backends.find(name);
  if (found != registry().backends.end()) return found->second.get();
  return invalid("the runtime '", name, "' is none of ", absl::StrJoin(names, ", "),
                 suggestion(name, names));
}

std::vector<std::string> backend_names() {
  const std::lock_guard lock(registry().mutex);
  std::vector<std::string> names;
  for (const auto& [name, backend] : registry().backends) names.push_back(name);
  return names;
}

}  // namespace weft
