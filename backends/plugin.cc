#include "weft/backends/plugin.h"

#include "weft/backends/backend.h"
#include "weft/ir/parse.h"
#include "weft/ir/types.h"
#include "weft/passes/passes.h"
#include "weft/runtime/plugins.h"
#include "weft/runtime/status.h"

namespace weft::plugin {
namespace {

class PluginExecutable final : public Executable {
 public:
  PluginExecutable(Signature signature, PluginFunction main)
      : Executable(std::move(signature)), main_(std::move(main)) {}

 private:
  absl::Status run(std::span<const Array> arguments,
                   std::span<const Array> results) const override {
    return main_.call(arguments, results);
  }

  PluginFunction main_;
};

class PluginBackend final : public Backend {
 public:
  PluginBackend(const std::string& name, Compiler compiler)
      : label_("--runtime=" + name), compiler_(std::move(compiler)) {}

  absl::StatusOr<std::shared_ptr<Executable>> compile(mlir::ModuleOp module, const Options& options,
                                                      Dump&) const override try {
    WEFT_ASSIGN_OR_RETURN(const mlir::func::FuncOp main, ir::main_function(module));
    Signature signature = ir::signature_of(main);
    return std::make_shared<PluginExecutable>(std::move(signature),
                                              PluginFunction{label_, compiler_(module, options)});
  } catch (const std::exception& error) {
    return invalid(label_, ": ", error.what());
  }

 private:
  std::string label_;
  Compiler compiler_;
};

}  // namespace

void add_pass(const std::string& name, const std::string& summary, PassFunction* pass) {
  throw_if_error(register_pass(name, summary, pass));
}

void add_backend(const std::string& name, Compiler compiler) {
  throw_if_error(
      register_backend(name, std::make_unique<PluginBackend>(name, std::move(compiler))));
}

void run_passes(mlir::ModuleOp module, const std::vector<std::string>& names,
                const Options& options) {
  throw_if_error(weft::run_passes(module, names, options));
}

}  // namespace weft::plugin
