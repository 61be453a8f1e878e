#include "weft/backends/cpu/control_flow.h"

#include "weft/runtime/imports.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;
using stablehlo::CaseOp;
using stablehlo::WhileOp;

// LLVM's time on one function grows as about the 1.8th power of its size.
constexpr int64_t kMaxInlinedOps = 3000;
constexpr size_t kMaxWrittenOutSteps = 128;
// Four vectors' worth. A larger buffer is indexed by a loop, and has to be in memory anyway.
constexpr int64_t kMaxRegisterBytes = 256;

Value load_slot(CodeBuilder& b, Value slots, int slot) {
  return b.load(b.advance(slots, b.pointer_type(), slot), b.pointer_type());
}

Value load_predicate(CodeBuilder& b, Value pointer) {
  return b.compare(b.load(pointer, b.integer_type(8)), Relation::ne, 0);
}

// An index that is out of range takes the last branch.
Values emit_switch(CodeBuilder& b, Value index, size_t count, llvm::ArrayRef<mlir::Type> results,
                   llvm::function_ref<Values(size_t)> branch, size_t first = 0) {
  if (count == 1) return branch(first);
  const size_t half = count / 2;
  return b.if_else(
      b.compare(index, Relation::lt, first + half, Sign::is_unsigned), results,
      [&] { return emit_switch(b, index, half, results, branch, first); },
      [&] { return emit_switch(b, index, count - half, results, branch, first + half); });
}

class LoopInliner {
 public:
  LoopInliner(CodeBuilder& b, const InlinedLoop& loop, const KernelArguments& arguments)
      : b_(b), loop_(loop), arguments_(arguments) {}

  void run() {
    llvm::DenseMap<int, Value> homes;
    for (auto [id, home] : llvm::zip(loop_.buffer_ids, arguments_.buffers)) {
      const int64_t bytes = loop_.buffers->buffers[id].bytes;
      pointers_[id] = home;
      if (bytes > kMaxRegisterBytes || bytes == 0) continue;
      homes[id] = home;
      b_.copy_bytes(pointers_[id] = b_.allocate_on_stack(bytes), home, bytes);
    }
    emit(loop_.loop);
    for (Value carry : loop_.loop->getResults()) {
      if (const Value home = homes.lookup(loop_.buffers->buffer_of(carry))) {
        b_.copy_bytes(home, pointer_of(carry), byte_size(carry));
      }
    }
  }

 private:
  Value pointer_of(Value tensor) const { return pointers_.at(loop_.buffers->buffer_of(tensor)); }

  Values emit(mlir::Region& region) {
    for (Operation& op : region.front()) emit(&op);
    return {};
  }

  void emit(Operation* op) {
    if (isa<ir::FusionOp>(op)) {
      KernelArguments arguments{.scratch = arguments_.scratch};
      for (Value operand : op->getOperands()) arguments.buffers.push_back(pointer_of(operand));
      for (Value result : op->getResults()) arguments.buffers.push_back(pointer_of(result));
      emit_kernel(b_, loop_.kernels.at(op), arguments);
    } else if (auto copy = dyn_cast<ir::CopyOp>(op)) {
      b_.copy_bytes(pointer_of(copy), pointer_of(copy.getOperand()), byte_size(copy));
    } else if (auto loop = dyn_cast<WhileOp>(op)) {
      b_.while_loop(
          {},
          [&](ValueRange) {
            emit(loop.getCond());
            return load_predicate(b_, pointer_of(ir::returned_by(loop.getCond())[0]));
          },
          [&](ValueRange) { return emit(loop.getBody()); });
    } else if (auto choice = dyn_cast<CaseOp>(op)) {
      emit_switch(b_, b_.load(pointer_of(choice.getIndex()), b_.integer_type(32)),
                  op->getNumRegions(), {},
                  [&](size_t branch) { return emit(op->getRegion(branch)); });
    }
  }

  CodeBuilder& b_;
  const InlinedLoop& loop_;
  const KernelArguments& arguments_;
  llvm::DenseMap<int, Value> pointers_;
};

// Emits loops and conditionals, and calls serial kernels directly. Every other step goes back to
// the runtime, by its number. Each function here gives an i1 that says whether the call goes on.
class EntryEmitter {
 public:
  EntryEmitter(CodeBuilder& b, ValueRange arguments, const Options& options)
      : b_(b),
        slots_(arguments[0]),
        call_(arguments[1]),
        scratch_(arguments[2]),
        options_(options) {}

  Value emit(llvm::ArrayRef<Step> steps, bool in_loop) {
    // What runs once, or is very long, is not worth LLVM's time.
    const bool writes_out = in_loop && steps.size() <= kMaxWrittenOutSteps && !options_.profile;
    Value goes_on = truth();
    while (!steps.empty()) {
      const auto run = steps.take_while([&](const Step& step) {
        return step.bodies.empty() && !(writes_out && is_direct(step));
      });
      const auto next = [&] { return run.empty() ? emit(steps[0]) : hand_back(run.size()); };
      goes_on = goes_on == truth() ? next()
                                   : b_.if_else(
                                         goes_on, goes_on.getType(), [&] { return Values{next()}; },
                                         [&] { return Values{goes_on}; })[0];
      steps = steps.drop_front(std::max<size_t>(run.size(), 1));
    }
    return goes_on;
  }

 private:
  static bool is_direct(const Step& step) {
    return step.kind == Step::Kind::kernel && step.tasks == 1;
  }
  Value truth() { return b_.constant(b_.integer_type(1), 1); }

  Value hand_back(int64_t count) {
    const int64_t first = std::exchange(next_step_, next_step_ + count);
    return b_.while_loop(
        {b_.index(first), truth()},
        [&](ValueRange now) {
          return b_.bit_and(now[1], b_.compare(now[0], Relation::lt, first + count));
        },
        [&](ValueRange now) -> Values {
          const Value status = b_.call(kExecuteStepImport, {call_, now[0]}, b_.integer_type(32));
          return {b_.add(now[0], 1), b_.compare(status, Relation::ne, 0)};
        })[1];
  }

  Value emit(const Step& step) {
    ++next_step_;
    if (step.kind == Step::Kind::kernel) {
      b_.call(step.text, {b_.advance(slots_, b_.pointer_type(), step.first_slot), b_.index(0),
                          b_.index(1), scratch_});
      return truth();
    }
    const Value selector = load_slot(b_, slots_, step.first_slot);
    if (step.kind == Step::Kind::conditional) {
      return emit_switch(b_, b_.load(selector, b_.integer_type(32)), step.bodies.size(),
                         truth().getType(),
                         [&](size_t branch) { return Values{emit(step.bodies[branch], true)}; })[0];
    }
    // The carries are whether the loop goes on, and whether the call does.
    return b_.while_loop(
        {truth(), truth()}, [&](ValueRange now) { return b_.bit_and(now[0], now[1]); },
        [&](ValueRange) -> Values {
          const Value tested = emit(step.bodies[0], true);
          const Value holds = b_.bit_and(tested, load_predicate(b_, selector));
          return {holds,
                  b_.if_else(
                      holds, holds.getType(), [&] { return Values{emit(step.bodies[1], true)}; },
                      [&] { return Values{tested}; })[0]};
        })[1];
  }

  CodeBuilder& b_;
  Value slots_, call_, scratch_;
  const Options& options_;
  int64_t next_step_ = 0;
};

}  // namespace

void define_kernel(CodeBuilder& b, llvm::StringRef name, int slot_count,
                   llvm::function_ref<void(const KernelArguments&)> body) {
  const mlir::Type pointer = b.pointer_type(), integer = b.integer_type(64);
  b.define_function(name, {pointer, integer, integer, pointer}, {}, [&](ValueRange given) {
    KernelArguments arguments{.begin = given[1], .end = given[2], .scratch = given[3]};
    for (int slot = 0; slot < slot_count; ++slot)
      arguments.buffers.push_back(load_slot(b, given[0], slot));
    body(arguments);
    return Value();
  });
}

std::optional<InlinedLoop> InlinedLoop::create(WhileOp loop, const BufferPlan& buffers,
                                               const Target& target, const Options& options) {
  InlinedLoop inlined{loop, &buffers};
  loop->walk([&](Operation*) { ++inlined.size; });
  if (inlined.size > kMaxInlinedOps || !mlir::isMemoryEffectFree(loop)) return std::nullopt;
  const mlir::WalkResult result = loop->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    for (Value operand : op->getOperands()) inlined.buffer_ids.insert(buffers.buffer_of(operand));
    for (Value value : op->getResults()) inlined.buffer_ids.insert(buffers.buffer_of(value));
    auto fusion = dyn_cast<ir::FusionOp>(op);
    if (!fusion) return mlir::WalkResult::advance();
    const KernelPlan& plan = inlined.kernels.try_emplace(op, fusion, target, options).first->second;
    inlined.scratch_bytes = std::max(inlined.scratch_bytes, plan.scratch_bytes);
    return plan.tasks == 1 ? mlir::WalkResult::skip() : mlir::WalkResult::interrupt();
  });
  if (result.wasInterrupted()) return std::nullopt;
  return inlined;
}

void InlinedLoop::emit(CodeBuilder& b, const KernelArguments& arguments) const {
  LoopInliner(b, *this, arguments).run();
}

void define_entry(CodeBuilder& b, llvm::StringRef name, llvm::ArrayRef<Step> steps,
                  const Options& options) {
  const mlir::Type pointer = b.pointer_type(), status = b.integer_type(32);
  b.define_function(name, {pointer, pointer, pointer}, status, [&](ValueRange arguments) {
    return b.convert(EntryEmitter(b, arguments, options).emit(steps, false), status,
                     Sign::is_unsigned);
  });
}

}  // namespace weft
