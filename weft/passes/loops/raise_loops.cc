// Turns each counted stablehlo.while, as JAX writes scan and fori_loop, into a weft.scan. Reading
// row after row of an array from outside becomes an x, and filling a carry row after row a y. The
// counter stays a carry, for whatever else uses it. Assumes that calls are inlined.

#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/analysis/trip_count.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using namespace ir;
using namespace stablehlo;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;

class Raiser {
 public:
  Raiser(WhileOp loop, int64_t length)
      : loop_(loop), body_(loop.getBody().front()), length_(length) {}

  void run() {
    if (length_ > 0) find_rows();
    Dims carries = other_dims(loop_.getNumOperands(), filled_);
    Builder b(loop_);
    const Values xs =
        llvm::map_to_vector(reads_, [](DynamicSliceOp read) -> Value { return read.getOperand(); });
    const Values results = b.scan(
        pick_values(loop_->getOperands(), carries), xs, length_,
        [&](ValueRange arguments) { return move_body(b, arguments, carries); },
        reverse_.value_or(false));
    for (auto [position, result] : llvm::zip_equal(join(carries, filled_), results)) {
      loop_.getResult(position).replaceAllUsesWith(result);
    }
    loop_.erase();
  }

 private:
  // Follows the body's integer arithmetic, where it provably does not wrap.
  void evaluate(Operation* op) {
    if (op->getNumResults() != 1 || rank_of(op->getResult(0)) != 0) return;
    auto operand = [&](int i) { return linear(op->getOperand(i)); };
    std::optional<Linear> value;
    if (llvm::isa<AddOp, SubtractOp, MulOp>(op) && operand(0) && operand(1)) {
      const Linear x = *operand(0), y = *operand(1);
      if (llvm::isa<AddOp>(op)) value = {x.start + y.start, x.step + y.step};
      if (llvm::isa<SubtractOp>(op)) value = {x.start - y.start, x.step - y.step};
      if (llvm::isa<MulOp>(op) && x.step * y.step == 0)
        value = {x.start * y.start, x.start * y.step + x.step * y.start};
    } else if (llvm::isa<ConvertOp>(op)) {
      value = operand(0);
    } else if (auto select = llvm::dyn_cast<SelectOp>(op);
               select && is_never_true(select.getPred())) {
      value = operand(2);
    }
    if (value) record(op->getResult(0), *value);
  }

  void record(Value value, Linear linear) {
    const DType dtype = dtype_of(value);
    if (is_integer(dtype) && fits(linear.start, dtype) && fits(linear.at(length_ - 1), dtype))
      linear_[value] = linear;
  }

  std::optional<Linear> linear(Value value) const {
    if (const auto constant = integer_constant(value)) return Linear{*constant, 0};
    const auto found = linear_.find(value);
    return found == linear_.end() ? std::nullopt : std::optional(found->second);
  }

  // Recognises the test with which a negative index is counted from the end.
  bool is_never_true(Value predicate) const {
    auto test = predicate.getDefiningOp<CompareOp>();
    if (!test || test.getComparisonDirection() != ComparisonDirection::LT) return false;
    const std::optional<Linear> x = linear(test.getLhs()), y = linear(test.getRhs());
    return x && y && x->start >= y->start && x->at(length_ - 1) >= y->at(length_ - 1);
  }

  // Whether the block is the array's row for this step. The first such fixes the scan's direction.
  bool is_row_of_step(Value array, Value block, ValueRange starts) {
    if (shape_of(array) != DimsRef(join(length_, shape_of(block).drop_front(!starts.empty()))) ||
        shape_of(block)[0] != 1)
      return false;
    const std::optional<Linear> row = linear(starts[0]);
    if (!row) return false;
    const bool is_forward = row->start == 0 && row->at(length_ - 1) == length_ - 1;
    const bool is_backward = row->start == length_ - 1 && row->at(length_ - 1) == 0;
    if (!reverse_ && (is_forward || is_backward)) reverse_ = !is_forward;
    return reverse_ && (*reverse_ ? is_backward : is_forward);
  }

  void find_rows() {
    for (mlir::BlockArgument carry : body_.getArguments()) {
      if (const auto counter = counter_at(loop_, carry.getArgNumber())) record(carry, *counter);
    }
    for (Operation& op : body_) evaluate(&op);
    for (mlir::BlockArgument carry : body_.getArguments()) {
      auto write =
          body_.back().getOperand(carry.getArgNumber()).getDefiningOp<DynamicUpdateSliceOp>();
      // Neither the condition nor the body may see the rows so far.
      if (write && write.getOperand() == carry && carry.hasOneUse() && write->hasOneUse() &&
          loop_.getCond().getArgument(carry.getArgNumber()).use_empty() &&
          is_row_of_step(carry, write.getUpdate(), write.getStartIndices())) {
        filled_.push_back(carry.getArgNumber());
      }
    }
    for (DynamicSliceOp read : body_.getOps<DynamicSliceOp>()) {
      if (read.getOperand().getParentBlock() != &body_ &&
          is_row_of_step(read.getOperand(), read, read.getStartIndices())) {
        reads_.push_back(read);
      }
    }
  }

  Values move_body(Builder& b, ValueRange arguments, DimsRef carries) {
    mlir::Block* target = b.getInsertionBlock();
    for (auto [position, argument] : llvm::zip(carries, arguments))
      body_.getArgument(position).replaceAllUsesWith(argument);
    for (auto [read, x] : llvm::zip(reads_, arguments.drop_front(carries.size()))) {
      read.replaceAllUsesWith(b.reshape(x, shape_of(read)));
      read.erase();
    }
    Values next(body_.back().getOperands());
    body_.back().erase();
    target->getOperations().splice(target->end(), body_.getOperations());
    for (const int64_t position : filled_) {
      auto write = next[position].getDefiningOp<DynamicUpdateSliceOp>();
      next[position] = b.reshape(write.getUpdate(), shape_of(write).drop_front());
      write.erase();
    }
    return pick_values(next, join(carries, filled_));
  }

  WhileOp loop_;
  mlir::Block& body_;
  const int64_t length_;
  llvm::DenseMap<Value, Linear> linear_;
  std::optional<bool> reverse_;
  llvm::SmallVector<DynamicSliceOp> reads_;
  Dims filled_;  // The carries that become ys.
};

}  // namespace

mlir::LogicalResult raise_loops(mlir::ModuleOp module, const Options&) {
  // JAX passes constants and xs as carries, from each loop into the next one inside it.
  module.walk([](WhileOp loop) { bypass_unchanged_carries(loop); });
  module.walk([](WhileOp loop) {
    if (const std::optional<int64_t> length = trip_count(loop)) Raiser(loop, *length).run();
  });
  return mlir::success();
}

}  // namespace weft
