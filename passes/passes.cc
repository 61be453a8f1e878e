#include "weft/passes/passes.h"

#include "weft/ir/diagnostics.h"
#include "weft/ir/parse.h"
#include "weft/runtime/flags.h"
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
    {"round-matmuls", round_matmuls, "round the operands of matmuls as --matmul_precision says"},
    {"optimize-loops", optimize_loops, "remove dead carries, and hoist invariants"},
    {"split-lanes", split_lanes, "run a loop's independent lanes in groups of their own"},
    {"mask-updates", mask_updates, "select the updated elements rather than the whole tensor"},
    {"lower-dots", lower_dots, "give every contraction the form of a batched matmul"},
    {"split-reductions", split_reductions, "reduce large leading dimensions block by block"},
    {"fuse", fuse, "group ops into kernels"},
    {"schedule", schedule, "order kernels for low memory and few copies"},
    {"insert-copies", insert_copies, "assign buffers, and show the copies that this needs"},
};

absl::StatusOr<const Pass*> find_pass(const std::string& name) {
  std::vector<std::string> known;
  for (const Pass& pass : kPasses) {
    if (pass.name == name) return &pass;
    known.emplace_back(pass.name);
  }
  return invalid("there is no pass '", name, "'", suggestion(name, known));
}

}  // namespace

std::span<const Pass> all_passes() { return kPasses; }

absl::Status run_passes(mlir::ModuleOp module, std::span<const std::string> names,
                        const Options& options, Dump* dump) {
  for (const std::string& name : names) {
    WEFT_ASSIGN_OR_RETURN(const Pass* pass, find_pass(name));
    const ir::Diagnostics diagnostics(module.getContext());
    WEFT_RETURN_IF_ERROR(diagnostics.status(pass->run(module, options)));
    if (dump == nullptr || !dump->is_on()) continue;
    WEFT_RETURN_IF_ERROR(dump->write(name + ".mlir", ir::to_text(module, /*with_locations=*/true)));
    WEFT_RETURN_IF_ERROR(ir::verify(module));
  }
  return absl::OkStatus();
}

}  // namespace weft
