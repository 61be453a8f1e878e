#include "weft/passes/fusion/recompute.h"

#include "mlir/IR/IRMapping.h"

#include "weft/passes/analysis/access.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

// Below these, keeping the result takes little memory, and less time than computing it again.
constexpr int64_t kMinGrowth = 4;
constexpr int64_t kMinBytes = 1 << 20;

bool is_wide(DotGeneralOp dot) {
  const MatmulLayout layout(dot);
  return !layout.is_large && byte_size(dot) >= kMinBytes &&
         layout.m * layout.n >= kMinGrowth * (layout.m + layout.n) * layout.k;
}

class Recomputer {
 public:
  explicit Recomputer(DotGeneralOp dot) : dot_(dot), last_reader_(dot) { add_to_chain(dot); }

  void run() {
    for (Operation* op = dot_; op != last_reader_;) visit(op = op->getNextNode());
  }

 private:
  // Whether it works row by row on the product, or on one number for each row.
  bool stays_in_row(Operation* op) {
    if (op->getNumResults() != 1 ||
        !(is_elementwise(op) || isa<ReshapeOp, BroadcastInDimOp, ReduceOp>(op))) {
      return false;
    }
    const int64_t size = element_count(op->getResult(0)), whole = element_count(dot_);
    return size == whole || size == whole / shape_of(dot_).back();
  }

  void add_to_chain(Operation* op) {
    chain_.insert(op);
    for (Operation* user : op->getUsers()) {
      user = op->getBlock()->findAncestorOpInBlock(*user);
      if (last_reader_->isBeforeInBlock(user)) last_reader_ = user;
    }
  }

  void visit(Operation* op) {
    const auto reads = [&](const llvm::DenseSet<Operation*>& ops) {
      return llvm::any_of(op->getOperands(),
                          [&](Value operand) { return ops.contains(operand.getDefiningOp()); });
    };
    if (reads(detour_)) {
      if (stays_in_row(op) || isa<DotGeneralOp>(op)) {
        for (mlir::OpOperand& use : op->getOpOperands()) use.set(copy_before(op, use.get()));
      }
      detour_.insert(op);
    } else if (reads(chain_)) {
      if (stays_in_row(op)) add_to_chain(op);
      if (isa<DotGeneralOp>(op)) detour_.insert(op);
    }
  }

  Value copy_before(Operation* reader, Value value) {
    Operation* op = value.getDefiningOp();
    if (!chain_.contains(op) || copies_.contains(value)) return copies_.lookupOrDefault(value);
    for (Value operand : op->getOperands()) copy_before(reader, operand);
    mlir::OpBuilder b(reader);
    Operation* copy = b.clone(*op, copies_);
    copy->setAttr(kRecomputedAttribute, b.getUnitAttr());
    return copy->getResult(0);
  }

  DotGeneralOp dot_;
  Operation* last_reader_;
  // What follows from the product row by row, and what needs a matmul of any of that.
  llvm::DenseSet<Operation*> chain_, detour_;
  mlir::IRMapping copies_;
};

}  // namespace

void recompute_wide_products(mlir::Block& block) {
  for (DotGeneralOp dot : llvm::filter_to_vector(block.getOps<DotGeneralOp>(), is_wide))
    Recomputer(dot).run();
}

}  // namespace weft
