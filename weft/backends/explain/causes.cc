#include "weft/backends/explain/causes.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

#include "weft/backends/steps/kernel_info.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/passes/analysis/cost.h"
#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/analysis/loop_notes.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/memory/buffers.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/optimizations.h"
#include "weft/runtime/client/client.h"

namespace weft::explain {
namespace {

using absl::StrCat;
using mlir::Operation;
using mlir::Value;
using namespace stablehlo;

// Less than these is not worth a user's time.
constexpr int64_t kLeastKeptBytes = 256 << 10, kLeastCopyBytes = 4 << 10;
constexpr int64_t kLeastResidualBytes = 8 << 20, kLeastTemporaryBytes = 16 << 20;
constexpr double kLeastIdleShare = 0.25, kLeastTinySteps = 100;
// A step with less work is mostly the latency of its ops.
constexpr double kTinyStepWork = 4096;

ir::Origin origin_of(const Loop& loop) { return ir::origin_of(loop.op->getLoc()); }

std::string type_of(Value tensor) { return ir::array_type_of(tensor).to_string(); }

std::string count_of(double number) { return absl::StrFormat("%.0f", number); }

bool is_collective(const Part& part) { return isa<ir::CollectiveOp, ir::AwaitOp>(part.op); }

// JAX ends a name stack with its primitive. Empty if the location has none.
llvm::StringRef primitive_at(mlir::Location location) {
  while (auto call = dyn_cast<mlir::CallSiteLoc>(location)) location = call.getCallee();
  auto named = dyn_cast<mlir::NameLoc>(location);
  if (!named) return "";
  const llvm::StringRef stack = named.getName(), last = stack.substr(stack.rfind('/') + 1);
  return last.empty() ? primitive_at(named.getChildLoc()) : last;
}

// "The dot_general that makes f32[8, 8]"
std::string subject_of(const Part& part) {
  Operation* main = main_op_of(part.op);
  const llvm::StringRef name = main->getName().stripDialect(),
                        primitive = primitive_at(main->getLoc());
  // What these were rewritten to has shapes that the user never saw.
  if (primitive != name && llvm::is_contained({"dot_general", "conv_general_dilated"}, primitive))
    return "The " + primitive.str();
  const std::string reason = reason_for_copy(main);
  return StrCat("The ", name.str(),
                main->getNumResults() > 0 ? " that makes " + type_of(main->getResult(0)) : "",
                reason.empty() ? "" : " (" + reason + ")");
}

// The part of a launch's time that goes into moving `bytes` in each run.
double share_of_moving(const Part& part, double bytes) {
  return std::min(part.runs * bytes / part.bytes, 1.0) * part.memory_floor /
         std::max(part.floor(), 1e-3);
}

bool is_carried(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation* user) {
    return isa<ReshapeOp, ir::CopyOp>(user)
               ? is_carried(user->getResult(0))
               : isa<ReturnOp>(user) && isa<WhileOp>(user->getParentOp());
  });
}

bool is_result_of_main(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation* user) {
    return isa<ReshapeOp>(user) ? is_result_of_main(user->getResult(0))
                                : isa<mlir::func::ReturnOp>(user);
  });
}

}  // namespace

Causes::Causes(const Breakdown& breakdown, const InputFacts& input, const Options& options)
    : breakdown_(breakdown),
      input_(input),
      options_(options),
      residuals_(find_residuals(breakdown.main)) {
  mlir::func::FuncOp main = breakdown.main;
  for (const auto& [argument, path] : find_kept_state(main)) {
    const int64_t bytes = byte_size(main.getArgument(argument));
    kept_arguments_.push_back(argument);
    kept_bytes_ += bytes;
    // The first op leaves the argument's memory. The others could all work in place.
    if (!path.empty()) bytes_written_anew_[path.back()] += bytes;
  }
  llvm::sort(kept_arguments_);
  large_bytes_ = kLeastTemporaryBytes;
  for (const Value value : join_values(main.getArguments(), ir::returned_by(main.getBody())))
    large_bytes_ = std::max(large_bytes_, 4 * byte_size(value));
}

std::vector<Claim> Causes::claims_on(const Part& part) const {
  std::vector<Claim> claims;
  const auto add = [&](Found claim) {
    if (claim && (claims.empty() || claims.back().share < 1)) claims.push_back(*std::move(claim));
  };
  for (const auto rule : {&Causes::collective, &Causes::call, &Causes::tiny_program,
                          &Causes::not_donated, &Causes::copy_in_loop, &Causes::waiting_lanes,
                          &Causes::unintended_f64, &Causes::stacked_residual, &Causes::tiny_steps,
                          &Causes::scalar, &Causes::large_temporary, &Causes::one_thread}) {
    add((this->*rule)(part));
  }
  add(bound(part));
  return claims;
}

Causes::Found Causes::collective(const Part& part) const {
  if (!is_collective(part)) return {};
  if (!part.is_in_condition) {
    const std::string reason = notes_of(part.op);
    return Claim{
        Cause::collective, origin_of_launch(part.op), 1,
        StrCat("The devices exchange data here ", count_of(part.runs),
               " times, and each waits for the slowest", reason.empty() ? "" : ": ", reason, "."),
        "Shard along a dimension that this line keeps apart, or exchange more at a time."};
  }
  const Loop& loop = *part.loops.back();
  const std::string notes = notes_of(loop.op);
  const llvm::StringRef reason =
      llvm::StringRef(notes).split("in lockstep on all devices: ").second.split(';').first;
  return Claim{
      Cause::collective_in_condition,
      origin_of(loop),
      1,
      StrCat("The loop's condition is a collective, so all devices meet at each of ",
             count_of(part.runs), " tests",
             reason.empty() ? "" : ". They cannot stop on their own, because of this: ",
             reason.str(), "."),
      "Put the loop in shard_map or pmap, so that each device tests its own lanes, or take "
      "several steps between tests.",
      is_enabled(options_, "local-conditions") ? std::nullopt : trial_of_default_flags(options_)};
}

Causes::Found Causes::call(const Part& part) const {
  if (!isa<CustomCallOp, ir::PrintOp, ir::CheckOp>(part.op)) return {};
  auto custom = dyn_cast<CustomCallOp>(part.op);
  const std::string times = part.runs == 1 ? "" : StrCat(", ", count_of(part.runs), " times");
  if (!custom || custom.getHasSideEffect() || custom.getCallTargetName() == "weft.python") {
    return Claim{
        Cause::host_call, origin_of_launch(part.op), 1,
        StrCat("The program stops here for a print, a check or a callback", times, ".",
               part.loops.empty() ? "" : " That also keeps the loop from becoming one kernel."),
        "Return the values, and look at them after the call."};
  }
  return Claim{
      Cause::library, origin_of_launch(part.op), 1,
      StrCat("This is the library call ", custom.getCallTargetName().str(), times,
             ". Nothing fuses with it, and the floor takes its time as it is."),
      "Make fewer or smaller ones: batch them, reuse a factorisation, or take top_k for a sort."};
}

Causes::Found Causes::tiny_program(const Part&) const {
  const auto may_be_long = [](const Loop& loop) {
    return !loop.is_counted || loop.steps >= kLeastTinySteps;
  };
  // However few its steps, a loop in which the devices meet costs more than a call.
  const auto meets_in_loop = [](const Part& part) {
    return !part.loops.empty() && is_collective(part);
  };
  if (breakdown_.work >= kTinyStepWork || llvm::any_of(breakdown_.loops, may_be_long) ||
      llvm::any_of(breakdown_.parts, meets_in_loop))
    return {};
  return Claim{Cause::tiny_program, input_.busiest_line, 1,
               StrCat("The whole program has about ", count_of(breakdown_.work),
                      " operations, so a call is mostly the cost of calling."),
               "Put the loop that calls it inside jit, or batch its calls with vmap."};
}

Causes::Found Causes::not_donated(const Part& part) const {
  const int64_t bytes = bytes_written_anew_.lookup(part.op);
  if (bytes == 0 || kept_bytes_ < kLeastKeptBytes) return {};
  // Fresh memory is fetched before it is written.
  const bool is_copy = isa<ir::CopyOp>(part.op);
  return Claim{
      Cause::not_donated,
      origin_of_launch(part.op),
      is_copy ? 1 : share_of_moving(part, bytes) / 2,
      StrCat(format_bytes(kept_bytes_), " of arguments are updated but not donated, so they are ",
             is_copy ? "first copied." : "written to fresh memory."),
      "If the results replace them, donate them: donate_argnums in JAX, std::move in C++.",
      Trial{"donation", options_, kept_arguments_},
      kept_arguments_};
}

Causes::Found Causes::copy_in_loop(const Part& part) const {
  const Value copied = moved_result_of(part.op);
  if (part.loops.empty() || !copied || byte_size(copied) < kLeastCopyBytes) return {};
  const std::string cost =
      StrCat(type_of(copied), " is copied ", count_of(part.runs), " times in a loop, because ");
  // A copy into a carry has the loop's line, and what it copies has a better one.
  Operation* blamed = part.op;
  if (isa<ir::CopyOp>(part.op) && is_carried(copied)) {
    Operation* maker = strip_reshapes(part.op->getOperand(0)).getDefiningOp();
    if (maker != nullptr && is_launch(maker)) blamed = maker;
  }
  if (isa<ir::FusionOp>(blamed) && moved_result_of(blamed)) {
    if (!is_carried(copied)) return {};
    return Claim{
        Cause::copy_in_loop, origin_of_launch(blamed), 1,
        StrCat(cost, "a ", main_op_of(blamed)->getName().stripDialect().str(),
               " makes the whole carry anew."),
        "Write only what changes, with .at[i].set. For a window, keep an index into a ring."};
  }
  return Claim{
      Cause::copy_in_loop,
      origin_of_launch(blamed),
      1,
      StrCat(cost, reason_for_copy(part.op), "."),
      "Read what you need of the old value before you update it, and keep each carry in its place.",
      is_enabled(options_, "in-place") ? std::nullopt : trial_of_default_flags(options_)};
}

Causes::Found Causes::waiting_lanes(const Part& part) const {
  if (part.loops.empty()) return {};
  // A lane that an outer loop has finished with is often idle in the inner ones too.
  const Loop& loop =
      *std::ranges::max(part.loops, {}, [](const Loop* each) { return each->count.idle_share; });
  if (loop.count.idle_share < kLeastIdleShare) return {};
  std::optional<Trial> trial;
  if (!is_enabled(options_, "lanes")) {
    trial = trial_of_default_flags(options_);
  } else if (loop.groups > 1) {
    trial = {"--disable=lanes, where all lanes wait together", options_};
    trial->options.disable += options_.disable.empty() ? "lanes" : ",lanes";
  }
  return Claim{
      Cause::waiting_lanes,
      origin_of(loop),
      loop.count.idle_share,
      absl::StrFormat("%d lanes run this loop together until the slowest is done, so %.0f%% of "
                      "their steps are idle.",
                      loop.count.lanes, 100 * loop.count.idle_share),
      "Sort the batch by the steps that you expect, so that neighbours end together, or cap the "
      "steps.",
      trial};
}

Causes::Found Causes::unintended_f64(const Part& part) const {
  const auto is_f64 = [](Operation* op) { return ir::dtype_of(op->getResult(0)) == f64; };
  if (!input_.widening || 2 * work_of(part.op, is_f64) <= work_of(part.op)) return {};
  // f64 doubles the bytes, and halves the lanes. The bound keeps a little less than the rest.
  return Claim{
      Cause::unintended_f64, *input_.widening, 0.51,
      "Narrower floats become f64 here, and so does what is computed from them. That doubles the "
      "bytes, and halves the arithmetic's speed.",
      "Unless you need f64, look for a NumPy array or number, or a default dtype, and make it "
      "f32."};
}

Causes::Found Causes::stacked_residual(const Part& part) const {
  for (const Loop* loop : part.loops) {
    const auto [bytes, forward] = residuals_.lookup(loop->op);
    if (bytes < kLeastResidualBytes) continue;
    const double share =
        std::min(bytes / breakdown_.gigabytes / std::max(loop->nanoseconds, 1.0), 1.0);
    return Claim{Cause::stacked_residual, ir::origin_of(forward->getLoc()), share,
                 StrCat("The loop stacks ", format_bytes(bytes),
                        " for its gradient, which reads all of it back."),
                 "Checkpoint the body, or blocks of steps, so that only carries are kept."};
  }
  return {};
}

Causes::Found Causes::tiny_steps(const Part& part) const {
  if (part.loops.empty()) return {};
  const Loop& loop = *part.loops.back();
  if (!loop.is_counted || loop.steps < kLeastTinySteps || loop.work / loop.steps >= kTinyStepWork)
    return {};
  std::optional<Trial> trial = trial_of_default_flags(options_);
  if (!trial && options_.runtime == "compiled") {
    trial = {"--runtime=thunk, which interprets the loop", options_};
    trial->options.runtime = "thunk";
  }
  return Claim{Cause::tiny_steps,
               origin_of(loop),
               1,
               StrCat("The loop takes ", count_of(loop.steps), " steps of about ",
                      count_of(loop.work / loop.steps),
                      " operations. Each waits for the last, so vectors and threads stay idle",
                      part.is_inlined ? ", though it is all one kernel."
                                      : ", and each launches its kernels."),
               "Give a step more work with vmap, or use an op on the whole array, such as cumsum "
               "or associative_scan.",
               trial};
}

Causes::Found Causes::scalar(const Part& part) const {
  Operation* main = main_op_of(part.op);
  if (is_gpu_runtime(options_.runtime) || main == part.op || part.work < kParallelWork) return {};
  const ir::Origin origin = origin_of_launch(part.op);
  if (options_.vectorize == "off" || (options_.vectorize == "llvm" && !options_.alias_metadata)) {
    return Claim{
        Cause::scalar,
        origin,
        1,
        StrCat(subject_of(part), " is scalar code, because ",
               options_.vectorize == "off" ? "vectors are turned off."
                                           : "LLVM is not told that its buffers never overlap."),
        "Leave out --vectorize.",
        trial_of_default_flags(options_)};
  }
  if (isa<SortOp>(main)) {
    return Claim{Cause::scalar, origin, 1,
                 subject_of(part) + " is scalar code: it calls its comparator for each pair.",
                 "Sort by one key, or take top_k."};
  }
  if (isa<ScatterOp>(main)) {
    constexpr int64_t kShortWindow = 4;
    const int64_t updates = element_count(main->getOperands().back());
    if (updates >= kShortWindow * element_count(main->getOperand(main->getNumResults()))) return {};
    return Claim{Cause::scalar, origin, 1,
                 StrCat(subject_of(part), " is scalar code: its ", updates,
                        " updates go to their places one by one."),
                 "Scatter whole rows, or compute each element of the result by a gather or a sum."};
  }
  return {};
}

Causes::Found Causes::large_temporary(const Part& part) const {
  for (const Value value : join_values(part.op->getResults(), part.op->getOperands())) {
    Operation* maker = strip_reshapes(value).getDefiningOp();
    if (byte_size(value) < large_bytes_ || maker == nullptr || !is_launch(maker) ||
        is_result_of_main(value) || is_carried(value)) {
      continue;
    }
    return Claim{Cause::large_temporary,
                 origin_of_launch(maker),
                 share_of_moving(part, byte_size(value)),
                 StrCat(type_of(value), " (", format_bytes(byte_size(value)),
                        "), which is far larger than any argument or result, is written to memory "
                        "and read back."),
                 "Make and use it in blocks, with lax.map and a batch_size, or reorder the algebra "
                 "so that it never exists.",
                 options_.fusion ? std::nullopt : trial_of_default_flags(options_)};
  }
  return {};
}

Causes::Found Causes::one_thread(const Part& part) const {
  if (!part.step || part.step->tasks > 1 || breakdown_.threads == 1 || isa<ir::CopyOp>(part.op))
    return {};
  const double serial = part.loops.empty() ? part.work : part.loops.front()->serial_work;
  if (serial < 8 * kParallelWork || (!part.loops.empty() && 4 * serial < part.loops.front()->work))
    return {};
  Trial trial{"--threads=1", options_};
  trial.options.threads = 1;
  return Claim{Cause::one_thread,
               part.loops.empty() ? origin_of_launch(part.op) : origin_of(*part.loops.back()),
               1 - 1.0 / breakdown_.threads,
               StrCat(part.loops.empty() ? subject_of(part) : "The loop", " runs on one of ",
                      breakdown_.threads, " threads, because ",
                      part.loops.empty() ? "its work does not come apart."
                                         : "its kernels are too small to share."),
               "Run independent problems together, with vmap.",
               trial};
}

Claim Causes::bound(const Part& part) {
  const ir::Origin origin = origin_of_launch(part.op);
  if (part.arithmetic_floor >= part.memory_floor) {
    return {Cause::arithmetic, origin, 1, subject_of(part) + " is bound by arithmetic",
            isa<DotGeneralOp>(main_op_of(part.op))
                ? "Multiply less, or in bf16 if the processor has it."
                : "Compute less: hoist what repeats, or use cheaper functions."};
  }
  return {Cause::memory, origin, 1, subject_of(part) + " is bound by memory",
          "Move fewer bytes: use a narrower dtype, or a larger batch for the same weights."};
}

}  // namespace weft::explain
