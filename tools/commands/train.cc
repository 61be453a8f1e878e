#include <algorithm>
#include <csignal>
#include <iostream>

#include "absl/strings/str_format.h"

#include "tools/commands/command.h"
#include "tools/train/ranks.h"
#include "tools/train/stand_in.h"
#include "tools/train/trainer.h"
#include "weft/core/parallel.h"
#include "weft/models/internal/json.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/client/client.h"

namespace weft {
namespace {

// The first step also pays for touching its memory, so it counts only if it is alone.
double median_step_ms(std::vector<double> seconds) {
  if (seconds.size() > 1) seconds.erase(seconds.begin());
  std::ranges::sort(seconds);
  return 500 * (seconds[seconds.size() / 2] + seconds[(seconds.size() - 1) / 2]);
}

Json as_json(const train::Outcome& outcome, const train::Recipe& recipe, const Options& options) {
  const bool trained = !outcome.losses.empty();
  const bool evaluated = outcome.held_out.examples > 0;
  return {{"compile_ms", 1e3 * outcome.compile_seconds},
          {"median_step_ms", trained ? Json(median_step_ms(outcome.step_seconds)) : Json()},
          {"first_loss", trained ? Json(outcome.losses.front()) : Json()},
          {"last_loss", trained ? Json(outcome.losses.back()) : Json()},
          {"ranks", process_count()},
          {"steps", outcome.step},
          {"checkpoint", outcome.saved.empty() ? Json() : Json(outcome.saved)},
          {"data_wait_ms", 1e3 * outcome.waiting_seconds},
          {"rank_wait_ms", 1e3 * outcome.ranks_seconds},
          {"held_out_loss", evaluated ? Json(outcome.held_out.loss) : Json()},
          {"held_out_accuracy", evaluated ? Json(outcome.held_out.accuracy) : Json()},
          {"held_out_examples", outcome.held_out.examples},
          {"parameters", outcome.parameters},
          {"kernels", outcome.program.kernels},
          {"temp_bytes", outcome.program.temp_bytes},
          {"collectives", outcome.program.collectives},
          {"collective_bytes", outcome.program.collective_bytes},
          {"threads", options.threads > 0 ? options.threads : available_cores()},
          {"batch", recipe.batch},
          {"dtype", recipe.dtype},
          {"runtime", options.runtime}};
}

void print_summary(const train::Outcome& outcome) {
  if (!outcome.losses.empty()) {
    std::cout << absl::StrFormat("step %d: loss %.4f, from %.4f; %.1f ms a step\n", outcome.step,
                                 outcome.losses.back(), outcome.losses.front(),
                                 median_step_ms(outcome.step_seconds));
  }
  if (const train::Scores& scores = outcome.held_out; scores.examples > 0) {
    std::cout << absl::StrFormat("held out: loss %.4f, accuracy %.2f%%, on %d examples\n",
                                 scores.loss, 100 * scores.accuracy, scores.examples);
  }
  if (!outcome.saved.empty()) std::cout << "saved " << outcome.saved << '\n';
}

class TrainCommand : public Command {
 public:
  std::vector<Flag> flags() override { return train::train_flags(settings_); }

  absl::Status run(std::span<const std::string> /*operands*/, const Options& options) override {
    if (train::saves(settings_)) train::fork_from_stand_in();
    set_default_options(options);
    WEFT_ASSIGN_OR_RETURN(const std::string device, Client::of_process().describe_device(options));
    const train::Outcome outcome = train::run_training(settings_);
    if (train::is_first_rank()) {
      print_summary(outcome);
      Json line = as_json(outcome, settings_.recipe, options);
      if (!device.empty()) {
        std::cout << "device: " << device << '\n';
        line["device"] = device;
      }
      if (settings_.json)
        std::cout << line.dump(-1, ' ', false, Json::error_handler_t::replace) << '\n';
    }
    if (outcome.signal != 0) {
      // Ending by the signal is what tells a shell script to stop too. mpirun then ends all ranks.
      std::cout.flush();
      train::sum_over_ranks({0}, "the end");
      std::signal(outcome.signal, SIG_DFL);
      std::raise(outcome.signal);
    }
    return absl::OkStatus();
  }

 private:
  train::Settings settings_;
};

}  // namespace

std::unique_ptr<Command> make_train_command() { return std::make_unique<TrainCommand>(); }

}  // namespace weft
