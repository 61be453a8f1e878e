#include <algorithm>
#include <chrono>
#include <iostream>

#include "absl/strings/str_format.h"
#include "absl/time/time.h"
#include "nlohmann/json.hpp"

#include "tools/commands/command.h"
#include "tools/commands/option_values.h"
#include "tools/commands/program.h"
#include "tools/io/tensor_files.h"
#include "tools/study/study.h"
#include "weft/backends/driver/call_timer.h"
#include "weft/core/internal/tensor_impl.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/client/client.h"

namespace weft {
namespace {

constexpr int64_t kWarmUpCalls = 2;
constexpr int64_t kLeastTimedCalls = 3;

class Stopwatch {
 public:
  double milliseconds() const {
    return std::chrono::duration<double, std::milli>(Clock::now() - start_).count();
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

absl::StatusOr<double> parse_milliseconds(const std::string& text) {
  absl::Duration duration;
  if ((absl::ParseDuration(text, &duration) || absl::ParseDuration(text + "s", &duration)) &&
      duration >= absl::ZeroDuration() && duration < absl::InfiniteDuration()) {
    return absl::ToDoubleMilliseconds(duration);
  }
  return invalid("--min_time takes a time such as 2s or 500ms, not '", text, "'");
}

absl::Status validate_feed_back(const Signature& signature, size_t count) {
  if (count > std::min(signature.arguments.size(), signature.results.size())) {
    return invalid("--feed_back=", count, " is too many for a program with ",
                   signature.arguments.size(), " arguments and ", signature.results.size(),
                   " results");
  }
  for (size_t i = 0; i < count; ++i) {
    const ArrayType &result = signature.results[i].type, &argument = signature.arguments[i].type;
    if (result != argument) {
      return invalid("--feed_back: result", i, " is ", result.to_string(), ", but arg", i, " is ",
                     argument.to_string());
    }
  }
  return absl::OkStatus();
}

// Calls a program over and over, as a training loop would.
class Caller {
 public:
  Caller(const Executable& executable, std::vector<Array> arguments, size_t feed_back)
      : executable_(executable),
        arguments_(std::move(arguments)),
        originals_(arguments_.begin() + feed_back, arguments_.end()),
        feed_back_(feed_back) {}

  // Puts the arguments where the program runs, so that no call is charged for bringing them.
  absl::Status place_arguments() {
    if (executable_.device() == nullptr) return absl::OkStatus();
    for (size_t i = 0; i < arguments_.size(); ++i) {
      WEFT_ASSIGN_OR_RETURN(arguments_[i], copy_for(executable_, arguments_[i]));
      if (i >= feed_back_) originals_[i - feed_back_] = arguments_[i];
    }
    return absl::OkStatus();
  }

  // Feeds results back, and copies the other donated arguments afresh.
  absl::Status prepare() {
    if (!results_.empty()) std::move(&results_[0], &results_[0] + feed_back_, arguments_.begin());
    results_.clear();
    for (size_t i = feed_back_; i < arguments_.size(); ++i) {
      if (!executable_.signature().arguments[i].overwritten) continue;
      WEFT_ASSIGN_OR_RETURN(arguments_[i], copy_for(executable_, originals_[i - feed_back_]));
    }
    return absl::OkStatus();
  }

  absl::Status call() {
    WEFT_ASSIGN_OR_RETURN(results_, executable_.call(arguments_));
    return absl::OkStatus();
  }

  absl::StatusOr<double> time_call() {
    return time_on(executable_, [&] { return call(); });
  }

  std::span<const Array> results() const { return results_; }

 private:
  const Executable& executable_;
  std::vector<Array> arguments_, originals_, results_;
  size_t feed_back_;
};

study::Variant variant_of(std::string name, std::shared_ptr<const Executable> executable,
                          std::vector<Array> arguments, size_t feed_back) {
  const auto caller = std::make_shared<Caller>(*executable, std::move(arguments), feed_back);
  throw_if_error(caller->place_arguments());
  const auto call = [caller, executable = std::move(executable)] {
    throw_if_error(caller->call());
    std::vector<Tensor> results;
    for (const Array& array : caller->results())
      results.push_back(detail::TensorImpl::make({array}));
    return results;
  };
  return {std::move(name), call, [caller] { throw_if_error(caller->prepare()); }};
}

class BenchCommand : public Command {
 public:
  std::vector<Flag> flags() override {
    return {
        {"inputs", &inputs_, absl::StrCat(kInputsHelp, "; without it, they are random")},
        {"entry", &entry_, kEntryHelp},
        {"encoding", &encoding_, kEncodingHelp},
        {"seed", &seed_, "for random inputs"},
        {"feed_back", &feed_back_, "how many results become the next call's first arguments"},
        {"min_time", &min_time_, "keep timing calls for this long"},
        {"calls", &calls_, "make exactly this many calls in all, if not 0"},
        {"output", &output_, absl::StrCat(kOutputHelp, ", from the last call")},
        {"json", &json_, "print one line of JSON"},
        {"compare", &compare_, "time each value of an option: NAME, or NAME=VALUE,VALUE,..."},
        {"tolerance", &tolerance_,
         "with --compare, how far results may differ, relative to their norm; 0 suits the "
         "precision"},
        {"out", &out_, "with --compare, a folder for compare.json and compare.html"},
    };
  }

  absl::Status run(std::span<const std::string> operands, const Options& given) override {
    WEFT_ASSIGN_OR_RETURN(const double min_ms, parse_milliseconds(min_time_));
    WEFT_RETURN_IF_ERROR(validate_outputs(outputs(), input_files(operands[0], inputs_), given));
    if (!compare_.empty()) return compare(operands[0], given, min_ms);
    if (!out_.empty() || tolerance_ > 0) return invalid("--out and --tolerance need --compare");
    const Stopwatch reading;
    WEFT_ASSIGN_OR_RETURN(auto program, ProgramFile::read_to_compile(operands[0], given, choice()));
    const Options options = program->options();
    was_cached_ = program->was_cached();
    double compile_ms = reading.milliseconds();
    WEFT_ASSIGN_OR_RETURN(const Signature signature, program->signature());
    WEFT_RETURN_IF_ERROR(validate_feed_back(signature, feed_back_));
    WEFT_RETURN_IF_ERROR(validate_output(output_, signature.results.size()));
    WEFT_ASSIGN_OR_RETURN(std::vector<Array> arguments, program->arguments(inputs_, seed_));
    const Stopwatch compiling;
    WEFT_ASSIGN_OR_RETURN(const auto executable, program->compile(options));
    compile_ms += compiling.milliseconds();
    program.reset();

    Caller caller(*executable, std::move(arguments), feed_back_);
    WEFT_RETURN_IF_ERROR(caller.place_arguments());
    std::vector<double> times;
    Stopwatch timing;
    while (calls_ > 0
               ? times.size() < calls_
               : times.size() < kWarmUpCalls + kLeastTimedCalls || timing.milliseconds() < min_ms) {
      WEFT_RETURN_IF_ERROR(caller.prepare());
      WEFT_ASSIGN_OR_RETURN(times.emplace_back(), caller.time_call());
      if (times.size() == kWarmUpCalls) timing = {};
    }
    if (!output_.empty()) WEFT_RETURN_IF_ERROR(write_results(output_, caller.results()));
    WEFT_ASSIGN_OR_RETURN(const std::string device, Client::of_process().describe_device(options));
    report(compile_ms, std::move(times), executable->stats(), options, device);
    return absl::OkStatus();
  }

 private:
  EntryChoice choice() const { return {entry_, words, encoding_}; }

  std::vector<Output> outputs() const {
    if (out_.empty()) return output_files(output_);
    return {{"--out", out_ + "/compare.json"}, {"--out", out_ + "/compare.html"}};
  }

  absl::Status compare(const std::string& path, const Options& given, double min_ms) const {
    if (calls_ > 0 || !output_.empty()) return invalid("--compare takes no --calls or --output");
    WEFT_ASSIGN_OR_RETURN(auto program, ProgramFile::read(path, given, choice()));
    const Options options = program->options();
    WEFT_ASSIGN_OR_RETURN(const Signature signature, program->signature());
    WEFT_RETURN_IF_ERROR(validate_feed_back(signature, feed_back_));
    WEFT_ASSIGN_OR_RETURN(const std::vector<Array> arguments, program->arguments(inputs_, seed_));
    WEFT_ASSIGN_OR_RETURN(const auto settings, settings_to_compare(compare_, options));
    if (!out_.empty()) study::make_report_folder(out_);
    study::Study study("compare", "What does --" + compare_ + " change?", options, min_ms / 1e3);
    study.describe("program", path);
    for (const auto& [flag, changed, caveat] : settings) {
      if (changed.runtime == options.runtime) continue;
      WEFT_ASSIGN_OR_RETURN(const std::string device,
                            Client::of_process().describe_device(changed));
      if (!device.empty()) study.describe("device of " + flag, device);
    }
    study::Comparison comparison{.title = "A call", .tolerance = 1e-3};
    std::vector<study::Variant> variants;
    std::vector<std::string> costs;
    for (const auto& [flag, changed, caveat] : settings) {
      // Compiling changes the program, so each setting parses it, which is left out of the time.
      if (!variants.empty()) {
        WEFT_ASSIGN_OR_RETURN(program, ProgramFile::read(path, given, choice()));
      }
      const Stopwatch compiling;
      WEFT_ASSIGN_OR_RETURN(const auto executable, program->compile(changed));
      costs.push_back(absl::StrFormat("compiles in %.0f ms to %d kernels and %s of temporaries.",
                                      compiling.milliseconds(), executable->stats().kernels,
                                      format_bytes(executable->stats().temp_bytes)));
      variants.push_back(variant_of(flag, executable, arguments, feed_back_));
      if (changed.matmul_precision != options.matmul_precision) comparison.tolerance = 0.05;
    }
    if (tolerance_ > 0) comparison.tolerance = tolerance_;
    const std::vector<study::Row>& rows = study.compare(comparison, variants).rows;
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::string time =
          i == 0 ? "is the baseline" : study::Ratio(rows[i], rows[0]).verdict();
      study.conclude(absl::StrCat(rows[i].name, " ", time, ". It ", costs[i],
                                  settings[i].caveat.empty() ? "" : " ", settings[i].caveat));
    }
    std::cout << (json_ ? study.to_json() + "\n" : study.to_text());
    if (!out_.empty()) study.save(out_);
    return absl::OkStatus();
  }

  void report(double compile_ms, std::vector<double> times, const ProgramStats& stats,
              Options options, const std::string& device) const {
    const double first_ms = times[0];
    const auto timed = std::span(times).subspan(std::min<size_t>(kWarmUpCalls, times.size() - 1));
    std::ranges::sort(timed);
    const double median_ms = (timed[(timed.size() - 1) / 2] + timed[timed.size() / 2]) / 2;
    if (options.threads == 0) options.threads = available_cores();
    if (!json_) {
      std::cout << absl::StrFormat(
          "compile  %.1f ms%s\nfirst    %.4f ms\nmedian   %.4f ms, of %d calls from %.4f to %.4f\n"
          "%d kernels, %s of temporaries, runtime %s, %d threads, matmul precision %s\n",
          compile_ms, was_cached_ ? ", from the cache" : "", first_ms, median_ms, timed.size(),
          timed.front(), timed.back(), stats.kernels, format_bytes(stats.temp_bytes),
          options.runtime, options.threads, options.matmul_precision);
      if (!device.empty()) std::cout << "device: " << device << '\n';
      return;
    }
    nlohmann::ordered_json line = {
        {"compile_ms", compile_ms},    {"first_ms", first_ms},           {"median_ms", median_ms},
        {"min_ms", timed.front()},     {"max_ms", timed.back()},         {"calls", times.size()},
        {"timed_calls", timed.size()}, {"kernels", stats.kernels},       {"matmuls", stats.matmuls},
        {"copies", stats.copies},      {"temp_bytes", stats.temp_bytes}, {"feed_back", feed_back_}};
    line["cache_hit"] = was_cached_;
    if (!device.empty()) line["device"] = device;
    for (const Flag& flag : option_flags(options)) {
      std::visit([&](const auto* value) { line[flag.name] = *value; }, flag.target);
    }
    std::cout << line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << '\n';
  }

  std::string inputs_, entry_, encoding_;
  int64_t seed_ = 0;
  int feed_back_ = 0;
  std::string min_time_ = "2s";
  int64_t calls_ = 0;
  std::string output_;
  bool json_ = false;
  std::string compare_, out_;
  double tolerance_ = 0;
  bool was_cached_ = false;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace weft
