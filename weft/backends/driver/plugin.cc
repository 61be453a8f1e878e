#include "weft/backends/plugin.h"

#include "weft/backends/backend.h"
#include "weft/ir/import/parse.h"
#include "weft/ir/types.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/plugins.h"

namespace weft::plugin {
namespace {

class PluginExecutable final : public LocalExecutable {
 public:
  PluginExecutable(Signature signature, Handler main)
      : LocalExecutable(std::move(signature)), main_(std::move(main)) {}

 private:
  absl::Status run(std::span<const Array> arguments,
                   std::span<const Array> results) const override {
    return run_on_arrays(main_, arguments, results);
  }

  Handler main_;
};

class PluginBackend final : public Backend {
 public:
  PluginBackend(const std::string& name, Compiler compiler)
      : label_("--runtime=" + name), compiler_(std::move(compiler)) {}

  absl::StatusOr<std::shared_ptr<Executable>> compile(mlir::ModuleOp module, const Options& options,
                                                      Dump&) const override try {
    WEFT_ASSIGN_OR_RETURN(const mlir::func::FuncOp main, ir::main_function(module));
    const Signature signature = ir::signature_of(main);
    std::vector<ArrayType> types;
    for (const Signature::Argument& argument : signature.arguments) types.push_back(argument.type);
    for (const Signature::Result& result : signature.results) types.push_back(result.type);
    return std::make_shared<PluginExecutable>(
        signature, plugin_handler(label_, compiler_(module, options), std::move(types),
                                  signature.arguments.size()));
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
  const Target target = value_or_throw(find_backend(options.runtime))->target();
  throw_if_error(PassRunner{options, target}.run(module, names));
}

}  // namespace weft::plugin
