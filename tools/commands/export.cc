// weft export: writes a model as a Hugging Face folder.

#include <iostream>

#include "tools/commands/command.h"
#include "weft/core/jit.h"
#include "weft/models/internal/description.h"
#include "weft/models/internal/hub.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

class ExportCommand : public Command {
 public:
  std::vector<Flag> flags() override {
    return {{"weights", &weights_, "a checkpoint or its folder, or any model that weft reads"},
            {"output", &output_, "the folder to make; it must not exist, or be empty"}};
  }

  absl::Status run(std::span<const std::string> /*operands*/, const Options& options) override {
    if (weights_.empty() || output_.empty())
      return invalid("give --weights=RUN and --output=FOLDER");
    set_default_options(options);
    const auto write = [&](const auto& model) { export_model(output_, model); };
    if (models::kind_of_model(models::find_model(weights_)) == models::ModelKind::vit) {
      write(models::load_image_model(weights_));
    } else {
      std::visit(write,
                 models::load_any_text_model(weights_, {.dtype = std::nullopt, .map = true}));
    }
    std::cout << "wrote " << output_ << '\n';
    return absl::OkStatus();
  }

 private:
  std::string weights_, output_;
};

}  // namespace

std::unique_ptr<Command> make_export_command() { return std::make_unique<ExportCommand>(); }

}  // namespace weft
