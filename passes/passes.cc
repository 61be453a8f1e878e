#include "weft/passes/passes.h"

#include <chrono>
#include <deque>
#include <mutex>

#include "llvm/ADT/StringExtras.h"

#include "weft/ir/diagnostics.h"
#include "weft/ir/parse.h"
#include "weft/runtime/flags.h"
#include "weft/runtime/fork.h"
#include "weft/runtime/status.h"

namespace weft {

// Declared here rather than in the header, so that a new pass recompiles nothing else.
PassFunction batch_lanes;
PassFunction differentiate;
PassFunction expand;
PassFunction fuse;
PassFunction inline_calls;
PassFunction inline_composites;
PassFunction insert_copies;
PassFunction check_nans;
PassFunction round_matmuls;
PassFunction optimize_loops;
PassFunction split_lanes;
PassFunction mask_updates;
PassFunction lower_dots;
PassFunction localize_conditions;
PassFunction lower_collectives;
PassFunction overlap_collectives;
PassFunction partition;
PassFunction poison_results;
PassFunction lower_scans;
PassFunction raise_loops;
PassFunction schedule;
PassFunction simplify_ops;
PassFunction split_reductions;

namespace {

constexpr Pass kPasses[] = {
    {"expand", expand, "rewrite the ops that kernels do not implement"},
    {"inline", inline_calls, "replace calls and fusions by their bodies"},
    {"inline-composites", inline_composites, "replace composites by their decompositions"},
    {"differentiate", differentiate, "build the derivatives that pullback and pushforward ask for"},
    {"batch", batch_lanes, "replace each vmap by ops on all lanes at once"},
    {"raise-loops", raise_loops, "turn counted while loops into scans"},
    {"lower-scan", lower_scans, "turn scans into while loops over dynamic slices"},
    {"simplify", simplify_ops, "apply local rewrites, and remove common and dead expressions"},
    {"check-nans", check_nans, "fail at the first op that makes a NaN"},
    {"poison-results", poison_results, "replace checks by results that show a failure"},
    {"round-matmuls", round_matmuls, "round the operands of matmuls to their precision"},
    {"optimize-loops", optimize_loops, "remove dead carries, and hoist invariants"},
    {"partition", partition, "leave one device's share of a sharded program, with its collectives"},
    {"local-conditions", localize_conditions,
     "let each device leave a loop when its own lanes are done"},
    {"lower-collectives", lower_collectives,
     "give collectives the runtime's form, and their order"},
    {"split-lanes", split_lanes, "run a loop's independent lanes in groups of their own"},
    {"mask-updates", mask_updates, "select the updated elements rather than the whole tensor"},
    {"lower-dots", lower_dots, "give every contraction the form of a batched matmul"},
    {"split-reductions", split_reductions, "reduce large leading dimensions block by block"},
    {"fuse", fuse, "group ops into kernels"},
    {"schedule", schedule, "order kernels for low memory and few copies"},
    {"overlap-collectives", overlap_collectives,
     "send buckets of tensors while other work goes on"},
    {"insert-copies", insert_copies, "assign buffers, and show the copies that this needs"},
};

struct RegisteredPass {
  std::string name, summary;
  PassFunction* run;
};

struct Registry {
  RecursiveMutex mutex;
  std::deque<RegisteredPass> passes;  // Their strings never move.
};

Registry& registry() {
  static auto& instance = *new Registry;
  return instance;
}

absl::StatusOr<Pass> find_pass(const std::string& name) {
  std::vector<std::string> known;
  for (const Pass& pass : all_passes()) {
    if (pass.name == name) return pass;
    known.emplace_back(pass.name);
  }
  return invalid("there is no pass '", name, "'", suggestion(name, known));
}

}  // namespace

std::vector<Pass> all_passes() {
  std::vector<Pass> passes(std::begin(kPasses), std::end(kPasses));
  const std::lock_guard lock(registry().mutex);
  for (const RegisteredPass& pass : registry().passes) {
    passes.push_back({pass.name.c_str(), pass.run, pass.summary.c_str()});
  }
  return passes;
}

absl::Status register_pass(const std::string& name, const std::string& summary, PassFunction* run) {
  // It becomes part of a file's name.
  const auto is_allowed = [](char c) { return llvm::isAlnum(c) || c == '-' || c == '_'; };
  if (name.empty() || !llvm::all_of(name, is_allowed) || run == nullptr) {
    return invalid("the pass '", name,
                   "' needs a function, and a name of letters, digits, - and _");
  }
  const std::lock_guard lock(registry().mutex);
  if (find_pass(name).ok()) return invalid("there is already a pass called '", name, "'");
  registry().passes.push_back({name, summary, run});
  return absl::OkStatus();
}

std::vector<std::string> registered_passes() {
  const std::lock_guard lock(registry().mutex);
  std::vector<std::string> names;
  for (const RegisteredPass& pass : registry().passes) names.push_back(pass.name);
  return names;
}

absl::Status run_passes(mlir::ModuleOp module, std::span<const std::string> names,
                        const Options& options, Dump* dump) {
  const bool is_dumped = dump != nullptr && dump->is_on();
  for (const std::string& name : names) {
    WEFT_ASSIGN_OR_RETURN(const Pass pass, find_pass(name));
    const ir::Diagnostics diagnostics(module.getContext());
    const auto start = std::chrono::steady_clock::now();
    WEFT_RETURN_IF_ERROR(diagnostics.status(pass.run(module, options)));
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    if (is_dumped) WEFT_RETURN_IF_ERROR(dump->write_pass(name, module, time.count()));
    if (!is_dumped && !llvm::is_contained(registered_passes(), name)) continue;
    if (const absl::Status valid = ir::verify(module); !valid.ok()) {
      return invalid("after the pass ", name, ": ", valid.message());
    }
  }
  return absl::OkStatus();
}

}  // namespace weft
