#include "weft/backends/explain/diagnosis.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

#include "weft/backends/explain/causes.h"
#include "weft/passes/debug/source_files.h"

namespace weft::explain {
namespace {

constexpr size_t kMaxNames = 3;
constexpr double kLeastBoundShare = 0.01;
// Of the machine's limit. Under it, something else holds a kernel back.
constexpr double kFarFromLimit = 0.25;

bool is_bound(Cause cause) { return cause == Cause::arithmetic || cause == Cause::memory; }

// The claims with one cause on one line. The largest speaks for them.
struct Group {
  void add(const Part& part, Claim claim, double share) {
    const double time = share * part.nanoseconds;
    nanoseconds += time;
    floor += share * part.floor();
    ++launches;
    if (part.step) shares_of_steps[part.step->number] += share * part.share_of_step;
    if (launches > 1 && time <= largest_nanoseconds) return;
    largest_nanoseconds = time;
    largest = std::move(claim);
    launch = part.op;
  }

  Claim largest;
  mlir::Operation* launch = nullptr;
  int launches = 0;
  double largest_nanoseconds = 0, nanoseconds = 0, floor = 0;
  std::map<int64_t, double> shares_of_steps;
};

std::vector<std::string> names_of(const std::vector<unsigned>& arguments, const InputFacts& input) {
  std::vector<std::string> names;
  for (const unsigned argument : llvm::ArrayRef(arguments).take_front(kMaxNames))
    names.push_back(input.argument_names[argument]);
  if (arguments.size() > kMaxNames)
    names.push_back(absl::StrCat(arguments.size() - kMaxNames, " more"));
  return names;
}

// Ends the sentence that says what bounds a line.
void say_how_near(const Group& group, bool has_floor, Finding& finding) {
  const double nearness = group.floor / std::max(group.nanoseconds, 1e-3);
  if (has_floor)
    absl::StrAppendFormat(&finding.why, ", at %.0f%% of this machine's limit", 100 * nearness);
  finding.why += ".";
  if (group.launches > 1)
    absl::StrAppend(&finding.why, " The line has ", group.launches, " such kernels.");
  if (has_floor && nearness < kFarFromLimit) {
    finding.advice =
        "So far from the limit, short rows, gathers or strided reads hold it back. "
        "Put a long, contiguous dimension last.";
  }
}

}  // namespace

std::vector<Diagnosis> diagnose(const Breakdown& breakdown, const InputFacts& input,
                                const Options& options) {
  const Causes causes(breakdown, input, options);
  std::map<std::pair<Cause, std::string>, Group> groups;
  double all = 0;
  for (const Part& part : breakdown.parts) {
    all += part.nanoseconds;
    double left = 1;
    for (Claim& claim : causes.claims_on(part)) {
      // One change donates them all.
      const std::string line = claim.cause == Cause::not_donated ? "" : claim.origin.source();
      const double share = left * claim.share;
      left -= share;
      Group& group = groups[{claim.cause, line}];
      group.add(part, std::move(claim), share);
    }
  }

  std::vector<Diagnosis> found;
  for (const Group& group : llvm::make_second_range(groups)) {
    const Claim& claim = group.largest;
    if (is_bound(claim.cause) && group.nanoseconds < kLeastBoundShare * all) continue;
    Finding finding{.cause = claim.cause,
                    .file = claim.origin.file,
                    .line = claim.origin.line,
                    .arguments = names_of(claim.arguments.empty()
                                              ? nearest_arguments(breakdown.main, group.launch)
                                              : claim.arguments,
                                          input),
                    .milliseconds = group.nanoseconds / 1e6,
                    .why = claim.why,
                    .advice = claim.advice};
    if (claim.cause == Cause::tiny_program)
      finding.milliseconds += breakdown.unprofiled_nanoseconds / 1e6;
    if (is_bound(claim.cause)) say_how_near(group, breakdown.has_floor, finding);
    found.push_back({std::move(finding), claim.trial, group.shares_of_steps});
  }
  std::ranges::sort(found, std::greater(),
                    [](const Diagnosis& each) { return each.finding.milliseconds; });
  return found;
}

std::optional<Trial> trial_of_default_flags(const Options& options) {
  const Options plain;
  Options fast = options;
  if (options.runtime == "thunk") fast.runtime = plain.runtime;
  if (options.opt == "quick") fast.opt = plain.opt;
  fast.disable = plain.disable;
  fast.vectorize = plain.vectorize;
  for (bool Options::* flag :
       {&Options::check_nans, &Options::guard_buffers, &Options::fusion, &Options::alias_metadata,
        &Options::thunk_dag, &Options::cuda_graphs})
    fast.*flag = plain.*flag;
  return fast == options ? std::nullopt : std::optional(Trial{"the default flags", fast});
}

void show_findings(mlir::func::FuncOp main, const InputFacts& input, const Options& options,
                   DumpPage& page) {
  const Breakdown breakdown(main, options, nullptr);
  SourceFiles files;
  llvm::json::Array findings;
  for (const auto& [finding, trial, shares_of_steps] : diagnose(breakdown, input, options)) {
    llvm::json::Array shares;
    for (const auto [step, share] : shares_of_steps)
      shares.push_back(llvm::json::Array{step, share});
    findings.push_back(
        llvm::json::Object{{"file", DumpPage::text(finding.file)},
                           {"line", finding.line},
                           {"text", DumpPage::text(files.line(finding.file, finding.line))},
                           {"arguments", DumpPage::text(absl::StrJoin(finding.arguments, ", "))},
                           {"why", DumpPage::text(finding.why)},
                           {"advice", finding.advice},
                           {"guess", finding.milliseconds},
                           {"shares", std::move(shares)}});
  }
  page.set("findings", std::move(findings));
}

}  // namespace weft::explain
