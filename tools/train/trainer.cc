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

#include "weft/core/parallel.h"
#include "weft/models/internal/support.h"
#include "weft/models/loader.h"
#include "weft/runtime/distributed/mpi.h"
#include "weft/tools/train/progress.h"
#include "weft/tools/train/ranks.h"
#include "weft/tools/train/sharded_optimizer.h"

namespace weft::train {
namespace {

constexpr double kSecondsBetweenSaves = 600;

std::atomic<int> caught_signal = 0;

// The first signal lets the step end and be saved; a second of its kind ends the program at once.
void catch_stop_signals() {
  struct sigaction action{};
  action.sa_handler = [](int signal) {
    caught_signal = signal;
    if (signal == SIGTERM) announce_termination();
  };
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
        is_sharded_(settings.shard_optimizer && process_count() > 1),
        step_(make_step(task_, recipe(), is_sharded_)),
        evaluate_(make_evaluate(task_, recipe())),
        progress_(last_step_, recipe().batch * (task_.is_text ? recipe().seq : 1),
                  task_.is_text ? "tokens" : "images") {
    state_.params = std::move(task_.weights);
    if (resumed_) {
      position_ = resume(*resumed_, task_, state_);
      saved_step_ = position_.step;
    }
    for (const auto& [name, weight] : state_.params) outcome_.parameters += weight.size();
    if (process_count() > 1) start_together();
    if (!resumed_) {
      state_.optimizer =
          optim::AdamW().init(is_sharded_ ? own_shares(state_.params) : state_.params);
    } else if (is_sharded_) {
      state_.optimizer.mean = own_shares(std::move(state_.optimizer.mean));
      state_.optimizer.mean_square = own_shares(std::move(state_.optimizer.mean_square));
    }
    open_log();
  }

  Outcome run() {
    if (position_.step < last_step_) train();
    together([] {});
    save_final_state();
    has_ended_ = true;
    if (outcome_.signal == 0) outcome_.held_out = evaluate();
    outcome_.step = position_.step;
    return outcome_;
  }

 private:
  const Recipe& recipe() const { return settings_.recipe; }

  void start_together() {
    std::vector<std::string> facts = shared_words(settings_, default_options());
    facts.push_back(absl::StrCat("data with the fingerprint ", task_.data.fingerprint));
    facts.push_back(absl::StrCat(outcome_.parameters, " parameters"));
    facts.push_back(absl::StrCat("done ", position_.step, " steps"));
    require_agreement(facts);
    // One seed may give other bits on another processor.
    const auto from_first = jit([](const auto& tree) {
      return tree_map([](const Tensor& leaf) { return pbroadcast(leaf); }, tree);
    });
    state_.params = from_first(std::move(state_.params));
    if (resumed_) state_.optimizer = from_first(std::move(state_.optimizer));
  }

  // This rank's part of the batch that begins there.
  Batch batch_at(int64_t first) const {
    const Examples& examples = task_.data.train;
    std::vector<int64_t> indices;
    for (int64_t own = 0; own < own_examples_; ++own) {
      const int64_t i = first + (rank_ * own_examples_ + own) % recipe().batch;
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
    const double copies = 1 + 2.0 / (is_sharded_ ? process_count() : 1);
    // A GPU's allocator has its own refusal.
    const int64_t temp_bytes = default_options().runtime == "gpu" ? 0 : outcome_.program.temp_bytes;
    require_memory(copies * sizeof(float) * outcome_.parameters + temp_bytes,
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
    while (position_.step < last_step_) {
      const Stopwatch watch;
      const double waited = seconds_waited_for_ranks();
      Batch batch;
      together([&] {
        if (caught_signal == 0) batch = *batches.next();
        outcome_.waiting_seconds += watch.seconds();
      });
      if (outcome_.signal != 0) break;
      Tensor loss;
      std::tie(state_, loss) = step_(std::move(state_), batch);
      position_ = {position_.step + 1, position_.examples + recipe().batch};
      const auto value = loss.item<double>();
      outcome_.ranks_seconds += seconds_waited_for_ranks() - waited;
      record(value, watch.seconds());
      if (position_.step < last_step_) do_periodic_work();
    }
  }

  // Does `work`, and learns whether any rank failed in that or has been told to stop.
  void together(absl::FunctionRef<void()> work) {
    Trouble trouble;
    try {
      work();
    } catch (const Error& error) {
      trouble.error = error.what();
    }
    trouble.signal = caught_signal;
    trouble = share_trouble(std::move(trouble));
    outcome_.signal = trouble.signal;
    if (!trouble.error.empty()) save_after(trouble.error);
  }

  // An unreadable file should not cost the steps before it.
  [[noreturn]] void save_after(const std::string& cause) {
    std::string sequel;
    try {
      if (!outcome_.losses.empty() && !has_ended_) sequel = "\n" + save(whole_state());
    } catch (const Error& error) {
      sequel = absl::StrCat("\n", error.what());
    }
    sum_over_ranks({0}, "saved");  // mpirun ends all ranks as soon as one has failed.
    fail(cause, is_first_rank() ? sequel : "");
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
    if (settings_.log.empty() || !is_first_rank()) return;
    log_.open(settings_.log, resumed_ ? std::ios::app | std::ios::ate : std::ios::out);
    if (log_.tellp() <= 0) log_ << "step,loss,step_ms\n" << std::flush;
    if (!log_) fail("cannot write ", settings_.log, ": ", std::strerror(errno));
  }

  bool save_is_due() const {
    if (settings_.checkpoint.empty()) return false;
    if (settings_.save_every != kUnset) return is_multiple(position_.step, settings_.save_every);
    return sum_over_ranks({1.0 * (since_saved_.seconds() >= kSecondsBetweenSaves)}, "clock")[0] > 0;
  }

  void do_periodic_work() {
    if (save_is_due()) {
      const State state = whole_state();
      try {
        save(state);
      } catch (const Error& error) {  // There may be room again by the next attempt.
        progress_.note(absl::StrCat(error.what(), "; training goes on"));
      }
    }
    if (!is_multiple(position_.step, settings_.eval_every)) return;
    const Scores scores = evaluate();
    if (scores.examples == 0) return;
    progress_.note(absl::StrFormat("step %d: held-out loss %.4f, accuracy %.2f%%", position_.step,
                                   scores.loss, 100 * scores.accuracy));
  }

  Scores evaluate() {
    Scores own;
    together([&] { own = evaluate_(state_.params, [] { return caught_signal != 0; }); });
    return scores_of_all_ranks(own);
  }

  State whole_state() const { return is_sharded_ ? with_whole_moments(state_) : state_; }

  // Returns a line that says how to go on.
  std::string save(const State& state) {
    since_saved_ = {};
    if (!is_first_rank()) return "";
    const std::string folder =
        settings_.checkpoint.empty() ? unused_folder() : settings_.checkpoint;
    outcome_.saved = write_checkpoint(folder, task_, settings_, state, position_);
    saved_step_ = position_.step;
    return absl::StrCat("Saved step ", position_.step,
                        ". To continue: weft train --resume --checkpoint=", shell_word(folder));
  }

  void save_final_state() {
    // Interrupted work on real data is kept even if no folder was named for it.
    const bool rescue = outcome_.signal != 0 && recipe().data != "synthetic";
    if (settings_.checkpoint.empty() && !rescue) return;
    const bool is_saved = is_first_rank() && saved_step_ == position_.step;
    if (sum_over_ranks({1.0 * is_saved}, "is saved")[0] > 0) return;
    const std::string advice = save(whole_state());
    if (position_.step < recipe().steps) progress_.note(advice);
  }

  const Settings& settings_;
  const std::optional<std::string> resumed_;
  Task task_;
  const int64_t last_step_;
  const int64_t rank_ = process_index(), own_examples_ = examples_per_rank(recipe());
  const bool is_sharded_;
  const Step step_;
  const Evaluate evaluate_;
  Progress progress_;
  std::ofstream log_;

  State state_;
  Position position_;
  std::optional<int64_t> saved_step_;
  bool has_ended_ = false;  // All that was to be saved has been.
  Stopwatch since_saved_;
  Outcome outcome_;
};

}  // namespace

Outcome run_training(Settings& settings) {
  // Asking for the ranks joins them, which also gives each its part of the cores.
  const int ranks = process_count(), devices = default_options().devices;
  if (devices > 1 && ranks > 1) fail("each rank of mpirun is one device: leave out --devices");
  if (devices > 1 && settings.shard_optimizer) {
    fail(
        "--shard_optimizer splits the state between the ranks of mpirun, and not between "
        "--devices");
  }
  return Trainer(settings).run();
}

}  // namespace weft::train
