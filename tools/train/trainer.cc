#include "tools/train/trainer.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

#include "tools/train/checkpoint_folder.h"
#include "tools/train/log.h"
#include "tools/train/progress.h"
#include "tools/train/ranks.h"
#include "tools/train/sharded_optimizer.h"
#include "tools/train/signals.h"
#include "tools/train/stand_in.h"
#include "weft/core/parallel.h"
#include "weft/models/internal/support.h"
#include "weft/models/loader.h"

namespace weft::train {
namespace {

constexpr double kSecondsBetweenSaves = 600;

bool is_multiple(int64_t step, int64_t period) { return period > 0 && step % period == 0; }

// For a command that the user will paste.
std::string shell_word(const std::string& text) {
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || std::strchr("-_./", c); };
  if (std::ranges::all_of(text, is_plain)) return text;
  return "'" + absl::StrReplaceAll(text, {{"'", R"('\'')"}}) + "'";
}

// Only the first rank has one. The others wait until no other run can change the checkpoint.
std::unique_ptr<CheckpointFolder> claim_folder(const Settings& settings) {
  std::unique_ptr<CheckpointFolder> folder;
  if (is_first_rank() && saves(settings)) {
    folder = std::make_unique<CheckpointFolder>(settings.checkpoint);
  }
  sum_over_ranks({0}, "claimed");
  return folder;
}

class Trainer {
 public:
  explicit Trainer(Settings& settings)
      : settings_(settings),
        folder_(claim_folder(settings)),
        resumed_(find_checkpoint(settings)),
        task_(prepare_task(settings, resumed_)),
        last_step_(settings.stop_at == kUnset ? recipe().steps
                                              : std::min(recipe().steps, settings.stop_at)),
        is_sharded_(settings.shard_optimizer && process_count() > 1),
        step_(make_step(task_, recipe(), is_sharded_)),
        probe_(make_probe(task_, recipe())),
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
    if (!settings_.log.empty() && is_first_rank()) {
      log_.emplace(settings_, task_.is_text, saved_step_);
    }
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
    std::string plan = "add --checkpoint=FOLDER to keep the model";
    if (folder_) plan = "saving to " + folder_->path();
    if (resumed_) plan = absl::StrCat("resuming after step ", position_.step);
    progress_.note(absl::StrFormat("%s parameters, compiled in %.1f s; %s",
                                   format_count(outcome_.parameters), outcome_.compile_seconds,
                                   plan));
  }

  std::string resume_command() const {
    return "weft train --resume --checkpoint=" + shell_word(folder_->path());
  }

  std::string termination_notice() const {
    if (!folder_) return "";
    return absl::StrCat("Unless a rank has died, the step is finished and saved, in the ",
                        "background if mpirun ends first. This waits for that, and continues: ",
                        resume_command(), "\n");
  }

  void train() {
    compile();
    catch_stop_signals(termination_notice());
    Loader batches([this, first = position_.examples](
                       int64_t number) { return batch_at(first + number * recipe().batch); },
                   {.stop = last_step_ - position_.step, .prefetch = settings_.prefetch});
    while (position_.step < last_step_) {
      const Stopwatch watch;
      const double waited = seconds_waited_for_ranks();
      together([&] {
        if (stop_signal() == 0) batch_ = *batches.next();
        outcome_.waiting_seconds += watch.seconds();
      });
      if (outcome_.signal != 0) break;
      Tensor loss;
      std::tie(state_, loss) = step_(std::move(state_), *batch_);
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
    wait_while_stand_in_is_stopped();
    trouble.signal = stop_signal();
    trouble = share_trouble(std::move(trouble));
    outcome_.signal = trouble.signal;
    if (!trouble.error.empty()) save_after(trouble.error);
  }

  // An unreadable file should not cost the steps before it.
  [[noreturn]] void save_after(const std::string& cause) {
    std::string sequel;
    try {
      if (saves(settings_) && !outcome_.losses.empty() && !has_ended_)
        sequel = "\n" + save(state_to_save());
    } catch (const Error& error) {
      sequel = absl::StrCat("\n", error.what());
    }
    sum_over_ranks({0}, "saved");  // mpirun ends all ranks as soon as one has failed.
    fail(cause, is_first_rank() ? sequel : "");
  }

  [[noreturn]] void stop_diverged(const std::string& symptom) const {
    const std::string kept =
        folder_ && saved_step_
            ? absl::StrCat("\n", checkpoint_in(folder_->path()), " keeps step ", *saved_step_, ".")
            : "";
    fail("training diverged: ", symptom, " at step ", position_.step,
         "\nTry a lower --learning_rate, a longer --warmup or --clip=1.", kept);
  }

  void record(double loss, double seconds) {
    if (!std::isfinite(loss)) stop_diverged(absl::StrCat("the loss is ", loss));
    outcome_.losses.push_back(loss);
    outcome_.step_seconds.push_back(seconds);
    progress_.update(position_.step, loss, seconds);
    try {
      if (log_) log_->add(position_.step, loss, seconds);
    } catch (const Error& error) {
      progress_.note(error.what());
      log_.reset();
    }
  }

  bool save_is_due() const {
    if (!saves(settings_)) return false;
    if (settings_.save_every != kUnset) return is_multiple(position_.step, settings_.save_every);
    return sum_over_ranks({1.0 * (since_saved_.seconds() >= kSecondsBetweenSaves)}, "clock")[0] > 0;
  }

  void do_periodic_work() {
    if (save_is_due()) {
      const State state = state_to_save();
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
    together([&] { own = evaluate_(state_.params, [] { return stop_signal() != 0; }); });
    return scores_of_all_ranks(own);
  }

  // A step's loss is from before its update, so it says nothing of the state that the step leaves.
  State state_to_save() const {
    Trouble trouble;
    if (const std::optional<std::string> name = first_non_finite(state_)) {
      trouble.error = *name + " is not finite";
    } else if (batch_ && !std::isfinite(probe_(state_.params, *batch_).item<double>())) {
      trouble.error = "the updated weights give no finite loss";
    }
    trouble = share_trouble(std::move(trouble));
    if (!trouble.error.empty()) stop_diverged(trouble.error);
    return is_sharded_ ? with_whole_moments(state_) : state_;
  }

  // Returns a line that says how to go on.
  std::string save(const State& state) {
    since_saved_ = {};
    if (!folder_) return "";
    folder_->save([&](const std::string& path) {
      write_checkpoint(path, task_, settings_, state, position_);
    });
    outcome_.saved = checkpoint_in(folder_->path());
    saved_step_ = position_.step;
    return absl::StrCat("Saved step ", position_.step, ". To continue: ", resume_command());
  }

  void save_final_state() {
    if (!saves(settings_)) return;
    const bool is_saved = is_first_rank() && saved_step_ == position_.step;
    if (sum_over_ranks({1.0 * is_saved}, "is saved")[0] > 0) return;
    const std::string advice = save(state_to_save());
    if (position_.step < recipe().steps) progress_.note(advice);
  }

  const Settings& settings_;
  const std::unique_ptr<CheckpointFolder> folder_;
  const std::optional<std::string> resumed_;
  Task task_;
  const int64_t last_step_;
  const int64_t rank_ = process_index(), own_examples_ = examples_per_rank(recipe());
  const bool is_sharded_;
  const Step step_;
  const Probe probe_;
  const Evaluate evaluate_;
  Progress progress_;
  std::optional<Log> log_;

  State state_;
  Position position_;
  std::optional<Batch> batch_;  // The latest.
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
