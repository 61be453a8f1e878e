#include "weft/backends/driver/explain.h"

#include "absl/strings/str_cat.h"

#include "weft/backends/driver/call_timer.h"
#include "weft/backends/driver/compiler.h"
#include "weft/backends/driver/progress.h"
#include "weft/backends/explain/diagnosis.h"
#include "weft/ir/import/parse.h"
#include "weft/passes/debug/source_files.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/interrupt.h"
#include "weft/runtime/base/machine.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/io/text.h"

namespace weft {
namespace {

using absl::StrCat;
using explain::Diagnosis;
using explain::Trial;

// A cause that costs a smaller share of a call is not worth another compilation.
constexpr double kLeastShareToTest = 0.05;
constexpr size_t kMaxTrials = 3;
// A program is near its floor if it reaches this share of it, and no other cause costs the second.
constexpr double kNearFloor = 0.7, kTelling = 0.1;
// Two shapes take turns in any loop over batches.
constexpr int64_t kManyTraces = 3;
constexpr int64_t kManyOps = 1000, kAssumedCalls = 1000;

class Explainer {
 public:
  Explainer(mlir::func::FuncOp main, std::span<const Array> arguments, const Options& options,
            const ExplainRequest& request)
      : module_(main->getParentOfType<mlir::ModuleOp>()),
        arguments_(arguments),
        options_(options),
        request_(request),
        input_(main),
        progress_("weft: explaining " + request.name) {
    llvm::copy(llvm::ArrayRef(request.argument_names).take_front(input_.argument_names.size()),
               input_.argument_names.begin());
  }

  absl::StatusOr<Explanation> run() {
    progress_.begin("compiling");
    const ir::OwningModule compiled(module_.clone());
    const int64_t start = profiler::now();
    WEFT_ASSIGN_OR_RETURN(const auto executable, compile(*compiled, options_));
    report_.compile_milliseconds = (profiler::now() - start) / 1e6;
    options_.dump_to.clear();
    const Program* program = program_of(*executable);
    if (program == nullptr)
      return invalid("--runtime=", options_.runtime, " has no kernels to explain; use `compiled`");
    WEFT_RETURN_IF_ERROR(require_one_process(*program));

    progress_.begin("timing");
    WEFT_ASSIGN_OR_RETURN(timer_, CallTimer::warm_up(executable, arguments_));
    WEFT_ASSIGN_OR_RETURN(const mlir::func::FuncOp main, ir::main_function(*compiled));
    WEFT_ASSIGN_OR_RETURN(const explain::Measurements measured, measure(*program, main));
    const explain::Breakdown breakdown(main, options_, &measured);
    std::vector<Diagnosis> found = explain::diagnose(breakdown, input_, options_);
    add_flags(found);
    WEFT_RETURN_IF_ERROR(test(found));
    for (Diagnosis& each : found) report_.findings.push_back(std::move(each.finding));
    add_retracing();
    add_compile_time();
    WEFT_RETURN_IF_ERROR(finish(breakdown));
    return std::move(report_);
  }

 private:
  // Each rank would make as many calls as its own clock allows.
  absl::Status require_one_process(const Program& program) const {
    if (!communicates(program.steps)) return absl::OkStatus();
    WEFT_ASSIGN_OR_RETURN(const Communicator* ranks,
                          Client::of_process().communicators().current(options_));
    if (ranks->size() == 1) return absl::OkStatus();
    return invalid(
        "a rank cannot explain its program alone; shard it over --devices in one process");
  }

  absl::StatusOr<explain::Measurements> measure(const Program& program, mlir::func::FuncOp main) {
    WEFT_ASSIGN_OR_RETURN(const auto samples, sample_in_turn({&timer_, 1}));
    report_.milliseconds = quantile(samples[0], 0.5);
    explain::Measurements measured;
    measured.nanoseconds = 1e6 * report_.milliseconds;

    progress_.begin("profiling");
    constexpr double kProfiledMilliseconds = 200;
    absl::Status status;
    measured.steps = profiler::profile_steps(program.step_infos(), [&] {
      const int64_t end =
          profiler::now() + 1e6 * std::min(kProfiledMilliseconds, 1e3 * report_.milliseconds);
      do {
        status = timer_.time_call().status();
      } while (status.ok() && profiler::now() < end);
    });
    WEFT_RETURN_IF_ERROR(status);
    WEFT_ASSIGN_OR_RETURN(measured.loops, count_loops(main));
    return measured;
  }

  absl::StatusOr<explain::LoopCounts> count_loops(mlir::func::FuncOp compiled) {
    const auto groups = explain::loops_to_count(compiled, options_);
    if (groups.empty()) return explain::LoopCounts();
    progress_.begin("counting the steps of loops");
    const ir::OwningModule counting(module_.clone());
    WEFT_RETURN_IF_ERROR(PassRunner{options_}.run(*counting, Phase::transform));
    explain::LoopCounter counter(*counting, groups);
    WEFT_ASSIGN_OR_RETURN(const auto executable, compile(*counting, options_));
    counter.stop_after(std::chrono::milliseconds(2000 + 4 * std::lround(report_.milliseconds)));
    const absl::Status status = CallTimer::warm_up(executable, arguments_).status();
    WEFT_RETURN_IF_ERROR(absl::IsCancelled(status) ? InterruptScope::status() : status);
    return counter.counts();
  }

  // Flags that slow a program are a cause of their own, unless another has already named them.
  void add_flags(std::vector<Diagnosis>& found) const {
    const std::optional<Trial> trial = explain::trial_of_default_flags(options_);
    if (!trial || found.empty() || llvm::any_of(found, [&](const Diagnosis& each) {
          return each.trial && each.trial->change == trial->change;
        })) {
      return;
    }
    Finding finding = found.front().finding;
    finding.cause = Cause::flags;
    finding.milliseconds = report_.milliseconds;
    finding.why =
        "Flags turn off some of weft's optimisations: " + profiler::describe_settings(options_) +
        ".";
    finding.advice = "Leave them out.";
    found.insert(found.begin(), {finding, trial});
  }

  absl::Status test(std::vector<Diagnosis>& found) {
    std::map<std::string, Finding::Test> tests;
    for (auto& [finding, trial, shares] : found) {
      if (!trial || finding.milliseconds < kLeastShareToTest * report_.milliseconds) continue;
      if (!tests.contains(trial->change) && tests.size() < kMaxTrials) {
        WEFT_ASSIGN_OR_RETURN(const Finding::Test test, run_trial(*trial));
        tests[trial->change] = test;
      }
      if (!tests.contains(trial->change)) continue;
      const Finding::Test& test = finding.test.emplace(tests[trial->change]);
      // These changes remove their cause and nothing else, so what they save is what it costs.
      if (finding.cause == Cause::not_donated || finding.cause == Cause::flags) {
        const double saved = std::max(1 - test.changed_milliseconds / test.milliseconds, 0.0);
        finding.milliseconds = test.is_within_noise ? 0 : saved * report_.milliseconds;
      }
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Finding::Test> run_trial(const Trial& trial) {
    progress_.begin("testing " + trial.change);
    const ir::OwningModule changed(module_.clone());
    for (const unsigned argument : trial.donated)
      ir::set_donated(*ir::main_function(*changed), argument);
    WEFT_ASSIGN_OR_RETURN(const auto executable, compile(*changed, trial.options));
    WEFT_ASSIGN_OR_RETURN(const CallTimer other, CallTimer::warm_up(executable, arguments_));
    WEFT_ASSIGN_OR_RETURN(const auto samples, sample_in_turn(std::array{timer_, other}));
    std::vector<double> ratios;
    for (const auto [before, after] : llvm::zip(samples[0], samples[1]))
      ratios.push_back(after / before);
    return Finding::Test{trial.change, quantile(samples[0], 0.5), quantile(samples[1], 0.5),
                         effect_of(ratios) == Effect::within_noise};
  }

  void add_retracing() {
    if (request_.traces < kManyTraces) return;
    report_.findings.push_back(
        {.cause = Cause::retracing,
         .file = request_.file,
         .line = request_.line,
         .milliseconds = request_.trace_milliseconds + report_.compile_milliseconds,
         .why = StrCat("That is what a call costs if it traces and compiles again, and ",
                       request_.traces, " calls have: ", request_.retrace_reason, "."),
         .advice = "Pass a number that changes as an array, not as a static argument. Pad arrays "
                   "to a few shapes."});
  }

  void add_compile_time() {
    const int64_t calls = request_.calls > 0 ? request_.calls : kAssumedCalls;
    const double once = request_.trace_milliseconds + report_.compile_milliseconds;
    const bool is_large = input_.ops >= kManyOps;
    if ((request_.calls == 0 && !is_large) || once <= calls * report_.milliseconds) return;
    const bool has_line = is_large || request_.file.empty();
    report_.findings.push_back(
        {.cause = Cause::compile_time,
         .file = has_line ? input_.busiest_line.file : request_.file,
         .line = has_line ? input_.busiest_line.line : request_.line,
         .milliseconds = once / calls,
         .why = StrCat("Tracing and compiling take ", format_milliseconds(once), ", more than the ",
                       calls,
                       request_.calls > 0 ? " calls that share them."
                                          : " calls that are assumed to share them.",
                       is_large ? StrCat(" This line makes ", input_.busiest_line_ops, " of the ",
                                         input_.ops, " ops.")
                                : ""),
         .advice = is_large ? "If a loop is unrolled by tracing, write it as a scan."
                            : "Leave the first call out of a benchmark. For a few calls, "
                              "--opt=quick compiles sooner."});
  }

  absl::Status finish(const explain::Breakdown& breakdown) {
    report_.name = request_.name;
    WEFT_ASSIGN_OR_RETURN(const std::string device, Client::of_process().describe_device(options_));
    report_.machine = StrCat(
        device.empty() ? StrCat(breakdown.threads, " threads of ", processor_name()) : device,
        ", with ", profiler::describe_settings(options_));
    std::ranges::sort(report_.findings, std::greater(), &Finding::milliseconds);
    SourceFiles files;
    for (Finding& finding : report_.findings) finding.text = files.line(finding.file, finding.line);
    if (!breakdown.has_floor) return absl::OkStatus();

    double floor = 0;
    for (const explain::Part& part : breakdown.parts) floor += part.floor() / 1e6;
    report_.floor_milliseconds = floor;
    report_.is_near_floor = floor >= kNearFloor * report_.milliseconds &&
                            llvm::all_of(report_.findings, [&](const Finding& finding) {
                              return finding.cause == Cause::arithmetic ||
                                     finding.cause == Cause::memory ||
                                     finding.milliseconds < kTelling * report_.milliseconds;
                            });
    return absl::OkStatus();
  }

  mlir::ModuleOp module_;
  std::span<const Array> arguments_;
  Options options_;
  const ExplainRequest& request_;
  explain::InputFacts input_;
  Progress progress_;
  CallTimer timer_;
  Explanation report_;
};

}  // namespace

absl::StatusOr<Explanation> explain_program(const std::string& text,
                                            std::span<const Array> arguments,
                                            const Options& options, const ExplainRequest& request) {
  Source source(text, request.name);
  WEFT_ASSIGN_OR_RETURN(const mlir::ModuleOp module, source.module());
  WEFT_ASSIGN_OR_RETURN(const mlir::func::FuncOp main, ir::main_function(module));
  return Explainer(main, arguments, options, request).run();
}

}  // namespace weft
