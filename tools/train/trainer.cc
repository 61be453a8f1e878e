#include "weft/tools/train/trainer.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <csignal>
#include <cstring>
#include <fstream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

#include "weft/models/internal/support.h"
#include "weft/models/loader.h"
#include "weft/tools/train/progress.h"

namespace weft::train {
namespace {

constexpr double kSecondsBetweenSaves = 600;

std::atomic<int> caught_signal = 0;

// The first signal lets the step end and be saved; a second of its kind ends the program at once.
void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { caught_signal = signal; };
  action.sa_flags = SA_RESTART | SA_RESETHAND;
  for (int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    sigaction(signal, nullptr, &before);
    if (signal != SIGHUP || before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes then fails the write, like a full disk.
  std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends a `tee` that the progress is piped to.
}

bool is_multiple(int64_t step, int64_t period) { return period > 0 && step % period == 0; }

// For a command that the user will paste.
std::string shell_word(const std::string& text) {
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || std::strchr("-_./", c); };
  if (std::ranges::all_of(text, is_plain)) return text;
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

class Trainer {
 public:
  explicit Trainer(Settings& settings)
      : settings_(settings),
        resumed_(open_checkpoint_folder(settings)),
        task_(prepare_task(settings, resumed_)),
        last_step_(settings.stop_at == kUnset ? recipe().steps
                                              : std::min(recipe().steps, settings.stop_at)),
        step_(make_step(task_, recipe())),
        evaluate_(make_evaluate(task_, recipe())),
        progress_(last_step_, recipe().batch * (task_.is_text ? recipe().seq : 1),
                  task_.is_text ? "tokens" : "images") {
    state_.params = std::move(task_.weights);
    if (resumed_) {
      position_ = resume(*resumed_, task_, state_);
      saved_step_ = position_.step;
    } else {
      state_.optimizer = optim::AdamW().init(state_.params);
    }
    for (const auto& [name, weight] : state_.params) outcome_.parameters += weight.size();
    open_log();
  }

  Outcome run() {
    if (position_.step < last_step_) train();
    save_final_state();
    if (caught_signal == 0) outcome_.held_out = evaluate();
    outcome_.step = position_.step;
    outcome_.signal = caught_signal;
    return outcome_;
  }

 private:
  const Recipe& recipe() const { return settings_.recipe; }

  Batch batch_at(int64_t first) const {
    const Examples& examples = task_.data.train;
    std::vector<int64_t> indices;
    for (int64_t i = first; i < first + recipe().batch; ++i) {
      indices.push_back(recipe().order == "shuffled"
                            ? shuffled_index(i, examples.size, recipe().seed)
                            : i % examples.size);
    }
    return examples.gather(indices);
  }

  void compile() {
    Batch batch = batch_at(position_.examples);
    const Stopwatch watch;
    step_.compile(std::move(state_), batch);
    outcome_.compile_seconds = watch.seconds();
    outcome_.program = step_.report().program;
    require_memory(3.0 * sizeof(float) * outcome_.parameters + outcome_.program.temp_bytes,
                   absl::StrCat("a step with --batch=", recipe().batch,
                                " --accumulate=", recipe().accumulate));
    progress_.note(absl::StrFormat("%s parameters, compiled in %.1f s; %s",
                                   format_count(outcome_.parameters), outcome_.compile_seconds,
                                   settings_.checkpoint.empty()
                                       ? "add --checkpoint=FOLDER to keep the model"
                                   : resumed_ ? absl::StrCat("resuming after step ", position_.step)
                                              : "saving to " + settings_.checkpoint));
  }

  void train() {
    compile();
    catch_stop_signals();
    Loader batches([this, first = position_.examples](
                       int64_t number) { return batch_at(first + number * recipe().batch); },
                   {.stop = last_step_ - position_.step, .prefetch = settings_.prefetch});
    while (position_.step < last_step_ && caught_signal == 0) {
      const Stopwatch watch;
      const Batch batch = next_or_save(batches);
      outcome_.waiting_seconds += watch.seconds();
      Tensor loss;
      std::tie(state_, loss) = step_(std::move(state_), batch);
      position_ = {position_.step + 1, position_.examples + recipe().batch};
      const auto value = loss.item<double>();
      record(value, watch.seconds());
      if (position_.step < last_step_) do_periodic_work();
    }
  }

  // An unreadable file should not cost the steps before it.
  Batch next_or_save(Loader<Batch>& batches) {
    try {
      return *batches.next();
    } catch (const Error& error) {
      save_after(error);
    }
  }

  [[noreturn]] void save_after(const Error& cause) {
    std::string sequel;
    try {
      if (!outcome_.losses.empty()) sequel = "\n" + save();
    } catch (const Error& error) {
      sequel = absl::StrCat("\n", error.what());
    }
    fail(cause.what(), sequel);
  }

  void record(double loss, double seconds) {
    if (!std::isfinite(loss)) {
      fail("training diverged: the loss is ", loss, " at step ", position_.step,
           "\nTry a lower --learning_rate, a longer --warmup or --clip=1.");
    }
    outcome_.losses.push_back(loss);
    outcome_.step_seconds.push_back(seconds);
    progress_.update(position_.step, loss, seconds);
    if (!log_.is_open()) return;
    if (!(log_ << absl::StrFormat("%d,%.9g,%.3f\n", position_.step, loss, 1e3 * seconds)
               << std::flush)) {
      progress_.note(absl::StrCat("cannot write ", settings_.log, ": ", std::strerror(errno)));
      log_.close();
    }
  }

  void open_log() {
    if (settings_.log.empty()) return;
    log_.open(settings_.log, resumed_ ? std::ios::app | std::ios::ate : std::ios::out);
    if (log_.tellp() <= 0) log_ << "step,loss,step_ms\n" << std::flush;
    if (!log_) fail("cannot write ", settings_.log, ": ", std::strerror(errno));
  }

  void do_periodic_work() {
    const bool save_is_due = settings_.save_every == kUnset
                                 ? since_saved_.seconds() >= kSecondsBetweenSaves
                                 : is_multiple(position_.step, settings_.save_every);
    if (save_is_due && !settings_.checkpoint.empty()) {
      try {
        save();
      } catch (const Error& error) {  // There may be room again by the next attempt.
        progress_.note(absl::StrCat(error.what(), "; training goes on"));
      }
    }
    if (!is_multiple(position_.step, settings_.eval_every)) return;
    try {
      const Scores scores = evaluate();
      if (scores.examples == 0) return;
      progress_.note(absl::StrFormat("step %d: held-out loss %.4f, accuracy %.2f%%", position_.step,
                                     scores.loss, 100 * scores.accuracy));
    } catch (const Error& error) {
      save_after(error);
    }
  }

  Scores evaluate() const {
    return evaluate_(state_.params, [] { return caught_signal != 0; });
  }

  // Returns a line that says how to go on.
  std::string save() {
    since_saved_ = {};
    const std::string folder =
        settings_.checkpoint.empty() ? unused_folder() : settings_.checkpoint;
    outcome_.saved = write_checkpoint(folder, task_, settings_, state_, position_);
    saved_step_ = position_.step;
    return absl::StrCat("Saved step ", position_.step,
                        ". To continue: weft train --resume --checkpoint=", shell_word(folder));
  }

  void save_final_state() {
    // Interrupted work on real data is kept even if no folder was named for it.
    const bool rescue = caught_signal != 0 && recipe().data != "synthetic";
    if (saved_step_ == position_.step || (settings_.checkpoint.empty() && !rescue)) return;
    const std::string advice = save();
    if (position_.step < recipe().steps) progress_.note(advice);
  }

  const Settings& settings_;
  const std::optional<std::string> resumed_;
  Task task_;
  const int64_t last_step_;
  const Step step_;
  const Evaluate evaluate_;
  Progress progress_;
  std::ofstream log_;

  State state_;
  Position position_;
  std::optional<int64_t> saved_step_;
  Stopwatch since_saved_;
  Outcome outcome_;
};

}  // namespace

Outcome run_training(Settings& settings) { return Trainer(settings).run(); }

}  // namespace weft::train
