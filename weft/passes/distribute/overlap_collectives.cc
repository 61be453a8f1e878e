// Merges collectives into buckets, and lets each bucket travel while the work that does not need it
// goes on. What reads a result is put off for as long as there is other work, and a weft.await goes
// before it. Assumes `schedule` has run, and that nothing reorders ops afterwards.

#include "llvm/ADT/MapVector.h"

#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using ir::CollectiveOp;
using mlir::Operation;
using mlir::Value;
using Ops = llvm::SmallVector<Operation*>;

// Large enough that latency does not count on a network, and small enough that little is left to
// send when the backward pass ends.
constexpr int64_t kBucketBytes = 4 << 20;

ir::Values inputs_of(Operation* op) { return join_values(op->getOperands(), captured_by(op)); }

class Overlapper {
 public:
  explicit Overlapper(mlir::Block& block) : end_(block.getTerminator()) {}

  void run() {
    Ops ops(llvm::make_pointer_range(end_->getBlock()->without_terminator()));
    while (!ops.empty()) ops = place_what_is_ready(ops);
    await_first(started_.size());
  }

 private:
  struct Bucket {
    llvm::SmallVector<CollectiveOp> members;
    int64_t bytes = 0;
  };

  // Returns the ops that wait for a collective among these.
  Ops place_what_is_ready(const Ops& ops) {
    llvm::DenseSet<Operation*> unready;
    llvm::MapVector<std::tuple<mlir::Attribute, llvm::StringRef, int64_t, int64_t>, Bucket> open;
    llvm::SmallVector<Bucket> full;
    Ops later;
    bool effect_waits = false;
    for (Operation* op : ops) {
      auto collective = llvm::dyn_cast<CollectiveOp>(op);
      const bool is_ordered = !collective && !mlir::isMemoryEffectFree(op);
      const ir::Values inputs = inputs_of(op);
      if ((is_ordered && effect_waits) ||
          llvm::any_of(inputs, [&](Value x) { return unready.contains(x.getDefiningOp()); })) {
        effect_waits |= is_ordered;
        unready.insert(later.emplace_back(op));
        continue;
      }
      for (Value input : inputs) await_first(needed_.lookup(input));
      if (!collective || op->getNumOperands() == 0) {
        op->moveBefore(end_);
        continue;
      }
      unready.insert(op);
      Bucket& bucket = open[{collective.getKindAttr(), collective.getReduction(),
                             collective.getRoot(), collective.getDevices()}];
      bucket.members.push_back(collective);
      bucket.bytes += collective.bytes();
      if (bucket.bytes >= kBucketBytes) start(full.emplace_back(std::exchange(bucket, {})));
    }
    for (Bucket& bucket : llvm::make_second_range(open)) {
      if (!bucket.members.empty()) start(full.emplace_back(bucket));
    }
    for (auto [bucket, merged] : llvm::zip(full, llvm::ArrayRef(started_).take_back(full.size())))
      replace_members(bucket, merged);
    return later;
  }

  void start(Bucket& bucket) {
    ir::Values inputs;
    llvm::SmallVector<mlir::Type> types;
    uint64_t fingerprint = 0;  // Ranks on other processors may fill their buckets otherwise.
    for (CollectiveOp member : bucket.members) {
      fingerprint = fingerprint * 0x100000001b3 + member.getFingerprint();
      llvm::append_range(inputs, member.getInputs());
      llvm::append_range(types, member.getResultTypes());
    }
    CollectiveOp first = bucket.members[0];
    mlir::OpBuilder b(end_);
    auto merged = CollectiveOp::create(b, first.getLoc(), types, inputs, first.getProperties());
    merged.setFingerprint(fingerprint);
    merged.setOverlaps(true);
    started_.push_back(merged);
    for (Value result : merged.getResults()) needed_[result] = started_.size();
  }

  static void replace_members(Bucket& bucket, Operation* merged) {
    mlir::ResultRange rest = merged->getResults();
    for (CollectiveOp member : bucket.members) {
      member->replaceAllUsesWith(rest.take_front(member->getNumResults()));
      rest = rest.drop_front(member->getNumResults());
      member.erase();
    }
  }

  void await_first(size_t count) {
    for (; awaited_ < count; ++awaited_) {
      CollectiveOp op = started_[awaited_];
      Operation* last_work = end_->getPrevNode();
      while (llvm::isa<ir::AwaitOp>(last_work)) last_work = last_work->getPrevNode();
      if (last_work == op) {
        op.setOverlaps(false);
        continue;
      }
      mlir::OpBuilder b(end_);
      ir::AwaitOp::create(
          b, op.getLoc(),
          join_values(op.getResults(), op.is_in_place() ? mlir::ValueRange() : op.getInputs()),
          started_.size() - awaited_ - 1);
    }
  }

  Operation* end_;
  llvm::SmallVector<CollectiveOp> started_;
  size_t awaited_ = 0;
  llvm::DenseMap<Value, size_t> needed_;  // How many of started_ must be done before it is read.
};

}  // namespace

mlir::LogicalResult overlap_collectives(mlir::ModuleOp module, const Options& options) {
  if (!is_enabled(options, "buckets")) return mlir::success();
  llvm::SetVector<mlir::Block*> blocks;
  module.walk([&](CollectiveOp op) { blocks.insert(op->getBlock()); });
  for (mlir::Block* block : blocks) Overlapper(*block).run();
  return mlir::success();
}

}  // namespace weft
