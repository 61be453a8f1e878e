#include "weft/passes/pipeline.h"

#include <chrono>
#include <mutex>

#include "llvm/ADT/StringExtras.h"

#include "weft/ir/diagnostics.h"
#include "weft/ir/import/parse.h"
#include "weft/ir/sdy/sharding_ops.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/ir/weft/kernel_ops.h"
#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/status.h"

namespace weft {

// Declared here rather than in the header, so that a new pass recompiles nothing else.
PassFunction batch_lanes;
PassFunction call_lapack;
TargetPassFunction call_libraries;
PassFunction differentiate;
PassFunction export_lapack;
TargetPassFunction lower_sorts;
TargetPassFunction sort_scatters;
TargetPassFunction align_matmuls;
TargetPassFunction choose_matmuls;
PassFunction lower_types;
TargetPassFunction expand;
TargetPassFunction fuse;
PassFunction inline_calls;
PassFunction inline_composites;
PassFunction insert_copies;
PassFunction check_nans;
PassFunction round_matmuls;
PassFunction optimize_loops;
TargetPassFunction split_lanes;
TargetPassFunction lanes_last;
TargetPassFunction pair_gathers;
PassFunction mask_updates;
TargetPassFunction lower_dots;
PassFunction localize_conditions;
TargetPassFunction lower_collectives;
PassFunction overlap_collectives;
PassFunction partition;
PassFunction poison_results;
PassFunction lower_scans;
TargetPassFunction raise_attention;
PassFunction recompute_residuals;
PassFunction raise_loops;
TargetPassFunction schedule;
PassFunction simplify_ops;
TargetPassFunction split_reductions;

namespace {

std::vector<Pass> built_in_passes() {
  return {
      {"expand", expand, "rewrite the ops that the target does not accept"},
      {"call-lapack", call_lapack, "turn QR, eigh and SVD into calls"},
      {"export-lapack", export_lapack, "turn weft's factorisations into the calls that JAX writes"},
      {"call-libraries", call_libraries, "turn FFTs, and solves that are not small, into calls"},
      {"lower-types", lower_types, "split complex numbers, and keep tiny dtypes as their bits"},
      {"sort-scatters", sort_scatters,
       "on a grid, combine a scatter's updates in the order of their places"},
      {"lower-sorts", lower_sorts, "sort by integer keys, where a comparator is an order on keys"},
      {"inline", inline_calls, "replace calls and fusions by their bodies"},
      {"inline-composites", inline_composites, "replace composites by their decompositions"},
      {"differentiate", differentiate,
       "build the derivatives that pullback and pushforward ask for"},
      {"batch", batch_lanes, "replace each vmap by ops on all lanes at once"},
      {"raise-loops", raise_loops, "turn counted while loops into scans"},
      {"recompute-residuals", recompute_residuals, "stack less between a scan and its gradient"},
      {"lower-scan", lower_scans, "turn scans into while loops over dynamic slices"},
      {"simplify", simplify_ops, "apply local rewrites, and remove common and dead expressions"},
      {"check-nans", check_nans, "fail at the first op that makes a NaN"},
      {"poison-results", poison_results, "replace checks by results that show a failure"},
      {"round-matmuls", round_matmuls, "round the operands of matmuls to their precision"},
      {"optimize-loops", optimize_loops, "remove dead carries, and hoist invariants"},
      {"partition", partition,
       "leave one device's share of a sharded program, with its collectives"},
      {"local-conditions", localize_conditions,
       "let each device leave a loop when its own lanes are done"},
      {"lower-collectives", lower_collectives,
       "give collectives the runtime's form, and their order"},
      {"split-lanes", split_lanes, "run a loop's independent lanes in groups of their own"},
      {"mask-updates", mask_updates, "select the updated elements rather than the whole tensor"},
      {"lower-dots", lower_dots, "give every contraction the form of a batched matmul"},
      {"choose-matmuls", choose_matmuls, "decide which kernel or library computes each matmul"},
      {"align-matmuls", align_matmuls,
       "pad and lay out operands as a library's fast kernels need them"},
      {"lanes-last", lanes_last,
       "in a loop over many small states, make the lanes the innermost dimension"},
      {"raise-attention", raise_attention, "make ops of attention and of its gradient"},
      {"split-reductions", split_reductions, "reduce large leading dimensions block by block"},
      {"pair-gathers", pair_gathers, "mark gathers that read neighbouring elements"},
      {"fuse", fuse, "group ops into kernels"},
      {"schedule", schedule, "order kernels for low memory and few copies"},
      {"overlap-collectives", overlap_collectives,
       "send buckets of tensors while other work goes on"},
      {"insert-copies", insert_copies, "assign buffers, and show the copies that this needs"},
  };
}

// The whole pipeline. Whether a group runs is decided just before it.
struct Group {
  Phase phase;
  bool (*applies)(mlir::ModuleOp, const Options&);
  std::vector<std::string> passes;
};

bool holds(mlir::ModuleOp module, llvm::function_ref<bool(mlir::Operation*)> is_wanted) {
  const auto visit = [&](mlir::Operation* op) {
    return is_wanted(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return module.walk(visit).wasInterrupted();
}

bool always(mlir::ModuleOp, const Options&) { return true; }
bool if_checking_nans(mlir::ModuleOp, const Options& options) { return options.check_nans; }
bool if_sharded(mlir::ModuleOp module, const Options&) { return has_shardings(module); }
bool if_distributed(mlir::ModuleOp module, const Options&) { return is_distributed(module); }
bool if_factorizing(mlir::ModuleOp module, const Options&) {
  return holds(module, llvm::IsaPred<ir::QrOp, ir::EighOp, ir::SvdOp>);
}
bool if_solving(mlir::ModuleOp module, const Options&) {
  using namespace stablehlo;
  return holds(module, llvm::IsaPred<CholeskyOp, FftOp, TriangularSolveOp, ir::LuOp>);
}
bool if_complex_or_tiny(mlir::ModuleOp module, const Options&) {
  const auto has_one = [](mlir::TypeRange types) {
    return llvm::any_of(types, [](mlir::Type type) {
      return is_complex(ir::dtype_of(type)) || is_tiny(ir::dtype_of(type));
    });
  };
  return holds(module, [&](mlir::Operation* op) {
    auto function = dyn_cast<mlir::func::FuncOp>(op);
    return function ? has_one(function.getArgumentTypes()) : has_one(op->getResultTypes());
  });
}
bool if_sorting(mlir::ModuleOp module, const Options&) {
  return holds(module, llvm::IsaPred<stablehlo::SortOp>);
}
bool if_scattering(mlir::ModuleOp module, const Options&) {
  return holds(module, llvm::IsaPred<stablehlo::ScatterOp>);
}

bool if_attending(mlir::ModuleOp module, const Options&) {
  return holds(module, llvm::IsaPred<ir::AttentionOp, ir::AttentionGradientOp>);
}

// clang-format off
std::vector<Group> pipeline() {
  using enum Phase;
  return {
      {transform, always, {"inline", "differentiate", "batch", "round-matmuls"}},
      {transform, if_factorizing, {"call-lapack"}},
      {transform, if_checking_nans, {"lower-scan", "check-nans"}},
      {transform, always, registered_passes()},
      // `local-conditions` looks for loops as `partition` leaves them.
      {transform, if_sharded, {
          "expand", "inline", "raise-loops", "lower-scan", "simplify", "optimize-loops", "simplify",
          "partition", "local-conditions", "simplify", "optimize-loops"}},
      {communicate, if_distributed, {"lower-collectives"}},
      {optimize, always, {"expand", "inline"}},
      {optimize, if_solving, {"call-libraries"}},
      {optimize, if_complex_or_tiny, {"lower-types", "expand"}},
      {optimize, if_scattering, {"sort-scatters"}},
      {optimize, if_sorting, {"lower-sorts"}},
      {optimize, always, {
          "raise-loops", "recompute-residuals", "lower-scan", "simplify",
          "optimize-loops", "simplify", "split-lanes", "simplify", "mask-updates",
          "lower-dots", "lanes-last", "simplify", "optimize-loops", "raise-attention"}},
      {optimize, if_attending, {"expand", "simplify"}},
      {optimize, always, {"choose-matmuls", "align-matmuls", "split-reductions", "pair-gathers"}},
      {form_kernels, always, {"fuse", "schedule"}},
      {form_kernels, if_distributed, {"overlap-collectives"}},
      // The back end then plans the buffers, which `insert-copies` shows.

      {import_graph, always, {"inline-composites", "inline"}},
      {export_graph, always, {
          "differentiate", "batch", "export-lapack", "lower-scan", "poison-results"}},
  };
}
// clang-format on

struct Registry {
  RecursiveMutex mutex;
  std::vector<Pass> passes = built_in_passes();
  const size_t built_in = passes.size();
};

Registry& registry() {
  static auto& instance = *new Registry;
  return instance;
}

absl::StatusOr<Pass> find_pass(const std::string& name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = std::ranges::find(registry().passes, name, &Pass::name);
  if (found != registry().passes.end()) return *found;
  std::vector<std::string> known;
  for (const Pass& pass : registry().passes) known.push_back(pass.name);
  return invalid("there is no pass '", name, "'", suggestion(name, known));
}

}  // namespace

std::vector<Pass> all_passes() {
  const std::lock_guard lock(registry().mutex);
  return registry().passes;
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
  registry().passes.push_back({name, run, summary});
  return absl::OkStatus();
}

std::vector<std::string> registered_passes() {
  const std::lock_guard lock(registry().mutex);
  std::vector<std::string> names;
  for (const Pass& pass : llvm::drop_begin(registry().passes, registry().built_in))
    names.push_back(pass.name);
  return names;
}

absl::Status PassRunner::run(mlir::ModuleOp module, Phase phase) const {
  for (const Group& group : pipeline()) {
    if (group.phase != phase || !group.applies(module, options)) continue;
    WEFT_RETURN_IF_ERROR(run(module, group.passes));
  }
  return absl::OkStatus();
}

absl::Status PassRunner::run(mlir::ModuleOp module, std::span<const std::string> names) const {
  const bool verifies_all = after_each || std::getenv("WEFT_VERIFY_PASSES") != nullptr;
  for (const std::string& name : names) {
    WEFT_ASSIGN_OR_RETURN(const Pass pass, find_pass(name));
    const ir::Diagnostics diagnostics(module.getContext());
    const auto start = std::chrono::steady_clock::now();
    const auto* plain = std::get_if<PassFunction*>(&pass.run);
    WEFT_RETURN_IF_ERROR(diagnostics.status(
        plain ? (*plain)(module, options)
              : std::get<TargetPassFunction*>(pass.run)(module, options, target)));
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    if (after_each) WEFT_RETURN_IF_ERROR(after_each(name, module, time.count()));
    if (!verifies_all && !llvm::is_contained(registered_passes(), name)) continue;
    if (const absl::Status valid = ir::verify(module); !valid.ok()) {
      return invalid("after the pass ", name, ": ", valid.message());
    }
  }
  return absl::OkStatus();
}

bool has_shardings(mlir::ModuleOp module) {
  return holds(module, llvm::IsaPred<sdy::ManualComputationOp, sdy::ShardingConstraintOp>);
}

bool is_distributed(mlir::ModuleOp module) {
  return holds(module, [](mlir::Operation* op) {
    return ir::is_collective(op) ||
           (llvm::isa<mlir::func::FuncOp>(op) && op->hasAttr(kPartitionAttribute)) ||
           llvm::isa<stablehlo::PartitionIdOp, stablehlo::ReplicaIdOp, ir::CollectiveOp>(op);
  });
}

}  // namespace weft
