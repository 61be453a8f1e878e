#include "weft/passes/analysis/liveness.h"

#include "weft/ir/weft/transform_ops.h"

namespace weft {
namespace {

using mlir::Operation;

// Leaves a moment after each op, in which a result that nothing reads is alive.
constexpr int64_t kTick = 2;

void collect_readers(mlir::Value value, llvm::SmallVectorImpl<Operation*>& readers) {
  for (Operation* user : value.getUsers()) {
    isa<stablehlo::ReshapeOp>(user) ? collect_readers(user->getResult(0), readers)
                                    : readers.push_back(user);
  }
}

}  // namespace

llvm::SmallVector<Operation*> last_checks(mlir::func::FuncOp function) {
  llvm::SmallVector<Operation*> checks;
  for (Operation& op : llvm::reverse(function.front())) {
    op.walk([&](ir::CheckOp check) { checks.push_back(check); });
    if (!checks.empty()) break;
  }
  return checks;
}

Liveness::Liveness(mlir::func::FuncOp function) : last_checks_(last_checks(function)) {
  number(function.front());
}

void Liveness::number(mlir::Block& block) {
  const int64_t block_begin = now_ += kTick;
  for (Operation& op : block) {
    const int64_t begin = now_ += kTick;
    if (is_control_flow(&op)) {
      for (mlir::Region& region : op.getRegions()) number(region.front());
      now_ += kTick;
    }
    ops_[&op] = {begin, now_};
  }
  blocks_[&block] = {block_begin, now_};
}

llvm::SmallVector<Liveness::Span, 1> Liveness::spans_of(mlir::Value value) const {
  mlir::Block* block = value.getParentBlock();
  llvm::SmallVector<Operation*> readers;
  if (const auto argument = dyn_cast<mlir::BlockArgument>(value)) {
    auto function = dyn_cast<mlir::func::FuncOp>(block->getParentOp());
    if (function && ir::is_donated(function, argument.getArgNumber())) readers = last_checks_;
    // The condition's arguments go on to the body, or out of the loop.
    auto loop = dyn_cast<stablehlo::WhileOp>(block->getParentOp());
    if (loop && block == &loop.getCond().front()) return {blocks_.at(block)};
  }
  collect_readers(value, readers);
  llvm::SmallVector<Span, 1> spans;
  add_spans(block,
            value.getDefiningOp() ? ops_.at(value.getDefiningOp()).end : blocks_.at(block).begin,
            readers, spans);
  return spans;
}

void Liveness::add_spans(mlir::Block* block, int64_t begin, llvm::ArrayRef<Operation*> readers,
                         llvm::SmallVectorImpl<Span>& spans) const {
  Operation* last = nullptr;
  bool is_read_within = false;
  for (Operation* reader : readers) {
    Operation* op = block->findAncestorOpInBlock(*reader);
    if (last == nullptr || ops_.at(op).begin > ops_.at(last).begin)
      last = op, is_read_within = false;
    is_read_within |= op == last && op != reader;
  }
  if (last == nullptr) return spans.push_back({begin, begin + 1});
  // The next iteration reads it again.
  if (is_read_within && isa<stablehlo::WhileOp>(last))
    return spans.push_back({begin, ops_.at(last).end});
  spans.push_back({begin, ops_.at(last).begin});
  if (!is_read_within) return;
  for (mlir::Region& branch : last->getRegions()) {
    const auto within = llvm::filter_to_vector(
        readers, [&](Operation* reader) { return branch.isAncestor(reader->getParentRegion()); });
    if (!within.empty())
      add_spans(&branch.front(), blocks_.at(&branch.front()).begin, within, spans);
  }
}

}  // namespace weft
