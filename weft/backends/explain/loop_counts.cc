#include "weft/backends/explain/loop_counts.h"

#include <atomic>
#include <map>
#include <mutex>

#include "weft/ir/builder.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/registry.h"

namespace weft::explain {

using Clock = std::chrono::steady_clock;

// Of the masks that a call was shown. A loop's predicate is a mask of one lane.
struct LoopCounter::Tally {
  absl::Status add(const bool* mask) {
    int64_t all = 0;
    for (int64_t first = 0; first + group_size <= lanes; first += group_size) {
      const int64_t count = std::count(mask + first, mask + first + group_size, true);
      busy_groups += count > 0;
      all += count;
    }
    active_lanes += all;
    constexpr int64_t kMasksBetweenClocks = 64;
    const bool is_late =
        ++(all > 0 ? busy : empty) % kMasksBetweenClocks == 0 && Clock::now() > deadline;
    return is_late ? absl::CancelledError("the loops were counted in part") : absl::OkStatus();
  }

  int64_t id, lanes, group_size;
  Clock::time_point deadline = Clock::time_point::max();
  std::atomic<int64_t> busy = 0, empty = 0, busy_groups = 0, active_lanes = 0;
};

namespace {

using mlir::Value;
using namespace stablehlo;

constexpr char kCountCall[] = "weft.count", kId[] = "id";

struct Tallies {
  Mutex mutex;
  std::map<int64_t, std::shared_ptr<LoopCounter::Tally>> by_id;
  int64_t next_id = 0;
};

absl::StatusOr<Handler> bind_count(const Step&, const Step::Call& call, Device*);

Tallies& tallies() {
  static Tallies& instance = []() -> Tallies& {
    register_call(Platform::host, kCountCall, bind_count).IgnoreError();
    return *new Tallies;
  }();
  return instance;
}

absl::StatusOr<Handler> bind_count(const Step&, const Step::Call& call, Device*) {
  WEFT_ASSIGN_OR_RETURN(const int64_t id, call.attribute<int64_t>(kId));
  const std::lock_guard lock(tallies().mutex);
  const auto found = tallies().by_id.find(id);
  if (found == tallies().by_id.end() || call.types.size() != 1 ||
      call.types[0].byte_size() != found->second->lanes) {
    return invalid(kCountCall, " is for weft's own use");
  }
  return Handler{[tally = found->second](const Handler::Frame& frame) {
    return tally->add(static_cast<const bool*>(frame.buffers[0]));
  }};
}

// The tensor of which `predicate` says that any element is true. Null if there is none.
Value mask_under(Value predicate, WhileOp loop) {
  if (auto carry = llvm::dyn_cast<mlir::BlockArgument>(predicate)) {
    if (carry.getParentRegion() != &loop.getCond()) return nullptr;
    return mask_under(ir::returned_by(loop.getBody())[carry.getArgNumber()], loop);
  }
  mlir::Operation* op = predicate.getDefiningOp();
  if (op->getParentOp() != loop) return nullptr;
  if (auto reduce = llvm::dyn_cast<ReduceOp>(op)) {
    const std::optional<ir::Combiner> combiner = ir::combiner_of(reduce.getBody());
    const bool is_any = combiner == ir::Combiner::kOr || combiner == ir::Combiner::kMax;
    return is_any && ir::dtype_of(predicate) == boolean ? op->getOperand(0) : nullptr;
  }
  if (!llvm::isa<AndOp, AllReduceOp, ReshapeOp>(op)) return nullptr;
  for (Value operand : op->getOperands()) {
    if (const Value mask = mask_under(operand, loop)) return mask;
  }
  return nullptr;
}

void report(Value mask, mlir::Block& block, int64_t id) {
  ir::Builder b(block.getTerminator());
  auto call =
      CustomCallOp::create(b, mlir::TypeRange(), mask,
                           {b.getNamedAttr("call_target_name", b.getStringAttr(kCountCall))});
  call.setHasSideEffect(true);
  call.setBackendConfigAttr(b.getDictionaryAttr(b.getNamedAttr(kId, b.getI64IntegerAttr(id))));
}

}  // namespace

LoopCounter::LoopCounter(mlir::ModuleOp module,
                         const llvm::DenseMap<mlir::Location, int64_t>& groups) {
  module.walk([&](WhileOp loop) {
    const auto wanted = groups.find(loop.getLoc());
    if (wanted == groups.end()) return;
    Counted& counted = loops_[loop.getLoc()];
    const Value predicate = ir::returned_by(loop.getCond())[0];
    if (!counted.tests) counted.tests = add_tally(1, 1);
    report(predicate, loop.getCond().front(), counted.tests->id);

    Value mask = mask_under(predicate, loop);
    if (!mask || ir::element_count(mask) < 2 ||
        !loop->isAncestor(mask.getParentBlock()->getParentOp()))
      return;
    if (!counted.lanes) counted.lanes = add_tally(ir::element_count(mask), wanted->second);
    if (counted.lanes->lanes == ir::element_count(mask))
      report(mask, *mask.getParentBlock(), counted.lanes->id);
  });
}

LoopCounter::~LoopCounter() {
  const std::lock_guard lock(tallies().mutex);
  for (const std::shared_ptr<Tally>& tally : tallies_) tallies().by_id.erase(tally->id);
}

std::shared_ptr<LoopCounter::Tally> LoopCounter::add_tally(int64_t lanes, int64_t groups) {
  const std::lock_guard lock(tallies().mutex);
  const int64_t id = tallies().next_id++;
  return tallies().by_id[id] =
             tallies_.emplace_back(new Tally{id, lanes, std::max<int64_t>(lanes / groups, 1)});
}

void LoopCounter::stop_after(std::chrono::nanoseconds time) {
  for (const std::shared_ptr<Tally>& tally : tallies_) tally->deadline = Clock::now() + time;
}

LoopCounts LoopCounter::counts() const {
  LoopCounts counts;
  for (const auto& [location, counted] : loops_) {
    LoopCount& count = counts[location];
    count.trips = 1.0 * counted.tests->busy / std::max<int64_t>(counted.tests->empty, 1);
    const Tally* lanes = counted.lanes.get();
    if (lanes == nullptr || lanes->busy == 0) continue;
    const double busy_lanes = 1.0 * lanes->busy_groups * lanes->group_size;
    count.trips *= busy_lanes / lanes->lanes / lanes->busy;
    count.lanes = lanes->group_size;
    count.idle_share = 1 - lanes->active_lanes / busy_lanes;
  }
  return counts;
}

}  // namespace weft::explain
