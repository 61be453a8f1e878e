#include <algorithm>
#include <iostream>
#include <numeric>

#include "absl/strings/str_format.h"

#include "tools/commands/command.h"
#include "tools/io/outputs.h"
#include "tools/io/printable_text.h"
#include "weft/core/jit.h"
#include "weft/core/ops.h"
#include "weft/models/image.h"
#include "weft/models/internal/hub.h"
#include "weft/models/internal/json.h"
#include "weft/models/loader.h"
#include "weft/models/pretrained.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

class ClassifyCommand : public Command {
 public:
  std::vector<Flag> flags() override {
    return {
        {"weights", &weights_, "a checkpoint, a Hugging Face folder, or a model in its cache"},
        {"top", &top_, "labels to print for each image"},
        {"logits", &logits_path_, "safetensors file for the logits of each image"},
        {"json", &json_, "print a line of JSON for each image"},
    };
  }

  absl::Status run(std::span<const std::string> paths, const Options& options) override {
    set_default_options(options);
    std::ranges::for_each(paths, models::check_image);
    std::vector<std::string> inputs(paths.begin(), paths.end());
    inputs.push_back(models::find_model(weights_));
    WEFT_RETURN_IF_ERROR(validate_outputs({logits_output(logits_path_)}, inputs, options));
    const models::ImageModel model = models::load_image_model(weights_);
    const auto predict = jit([&](const Tensor& image) {
      const Tensor logits = vit(model.config, model.params, image);
      return std::pair(logits, softmax(logits));
    });
    const int64_t channels = model.config.channels;
    const int64_t size = model.config.image_size;
    const auto read = [&](int64_t i) {
      models::Image image = models::read_image(paths[i]);
      image = blaming(paths[i], [&] {
        return preprocess(std::move(image), channels, size, model.preprocessing);
      });
      return tensor(image.pixels, {1, channels, size, size});
    };
    Loader images(read, {.stop = std::ssize(paths)});

    std::vector<float> all_logits;
    for (const std::string& path : paths) {
      const auto [logits, probabilities] = predict(*images.next());
      print(path, model.labels, probabilities.data<float>());
      std::ranges::copy(logits.data<float>(), std::back_inserter(all_logits));
    }
    if (!logits_path_.empty()) {
      const Tensor all = tensor(all_logits, {std::ssize(paths), model.config.classes});
      save(logits_path_, std::map<std::string, Tensor>{{"logits", all}});
    }
    return absl::OkStatus();
  }

 private:
  void print(const std::string& path, const std::vector<std::string>& labels,
             std::span<const float> probabilities) const {
    if (std::ranges::any_of(probabilities, [](float p) { return std::isnan(p); })) {
      fail("the model's logits are not finite: its weights are damaged, or its training diverged");
    }
    std::vector<int> ranked(labels.size());
    std::iota(ranked.begin(), ranked.end(), 0);
    std::ranges::sort(ranked, {}, [&](int i) { return std::pair(-probabilities[i], i); });
    ranked.resize(std::min<size_t>(ranked.size(), top_));

    Json json = {{"image", path}, {"labels", Json::array()}};
    std::string text = path;
    for (int i : ranked) {
      json["labels"].push_back({{"label", labels[i]}, {"probability", probabilities[i]}});
      absl::StrAppendFormat(&text, "\n  %5.1f%%  %s", 100 * probabilities[i], labels[i]);
    }
    std::cout << (json_ ? json.dump(-1, ' ', false, Json::error_handler_t::replace)
                        : PrintableText::of(text))
              << std::endl;
  }

  std::string weights_ = "google/vit-base-patch16-224";
  int top_ = 5;
  std::string logits_path_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_classify_command() { return std::make_unique<ClassifyCommand>(); }

}  // namespace weft
