#include "weft/backends/cpu/control_flow.h"

#include "weft/runtime/imports.h"
#include "weft/runtime/memory.h"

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

// Emits loops and conditionals, and calls serial kernels directly. Every other step goes back to
// the runtime, by its number. Each function here gives an i1 that says whether the call goes on.
class EntryEmitter {
 public:
  EntryEmitter(CodeBuilder& b, ValueRange arguments)
      : b_(b), slots_(arguments[0]), call_(arguments[1]), scratch_(arguments[2]) {}

  Value emit(llvm::ArrayRef<Step> steps, bool in_loop) {
    // What runs once, or is very long, is not worth LLVM's time.
    const bool writes_out = in_loop && steps.size() <= kMaxWrittenOutSteps;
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

void define_kernel_for_llvm(CodeBuilder& b, llvm::StringRef name, llvm::ArrayRef<int> buffer_ids,
                            bool tells_distinct,
                            llvm::function_ref<void(const KernelArguments&)> body) {
  const std::string inner = (name + "_body").str();
  llvm::SmallVector<mlir::Type> types(2, b.integer_type(64));
  types.append(1 + buffer_ids.size(), b.pointer_type());
  b.define_function(inner, types, {}, [&](ValueRange given) {
    KernelArguments arguments{.begin = given[0], .end = given[1], .scratch = given[2]};
    for (int id : buffer_ids)
      arguments.buffers.push_back(given[3 + (llvm::find(buffer_ids, id) - buffer_ids.begin())]);
    body(arguments);
    return Value();
  });
  if (tells_distinct) b.mark_pointers_distinct();
  define_kernel(b, name, buffer_ids.size(), [&](const KernelArguments& arguments) {
    Values given = {arguments.begin, arguments.end, arguments.scratch};
    given.append(arguments.buffers);
    b.call(inner, given);
  });
}

class InlinedCode::Emitter {
 public:
  Emitter(CodeBuilder& b, const InlinedCode& code, const KernelArguments& arguments)
      : b_(b), code_(code), arguments_(arguments) {}

  void emit_loop() {
    run(arguments_.buffers, code_.root_->getResults(), [&] { emit(code_.root_); });
  }

  void emit_lanes() {
    ir::LanesOp lanes = code_.lanes_;
    mlir::Region& body = code_.root_->getRegion(0);
    b_.for_loop(arguments_.begin, arguments_.end, {}, [&](Value task, ValueRange) {
      const Values homes = llvm::map_to_vector(code_.buffer_ids_, [&](int id) {
        const auto [space, position, bytes] = code_.buffers_->buffers[id];
        const mlir::Type byte = b_.integer_type(8);
        if (space == Buffer::Space::arena)
          return b_.advance(arguments_.scratch, byte, code_.kernel_scratch_ + position);
        const int64_t slot =
            position + (space == Buffer::Space::result ? lanes->getNumOperands() : 0);
        const bool is_shared =
            space == Buffer::Space::argument && position >= lanes.getMapped().size();
        return is_shared ? arguments_.buffers[slot]
                         : b_.advance(arguments_.buffers[slot], byte, b_.mul(task, bytes));
      });
      run(homes, ir::returned_by(body), [&] { emit(body); });
      return Values();
    });
  }

 private:
  // Small buffers move to the stack for the duration. LLVM drops the loads of those that start
  // dead.
  void run(ValueRange homes, ValueRange results, llvm::function_ref<void()> body) {
    llvm::DenseMap<int, Value> moved;
    for (auto [id, home] : llvm::zip(code_.buffer_ids_, homes)) {
      const int64_t bytes = code_.buffers_->buffers[id].bytes;
      pointers_[id] = home;
      if (bytes > kMaxRegisterBytes || bytes == 0) continue;
      moved[id] = home;
      b_.copy_bytes(pointers_[id] = b_.allocate_on_stack(bytes), home, bytes);
    }
    body();
    for (Value result : results) {
      if (const Value home = moved.lookup(code_.buffers_->buffer_of(result)))
        b_.copy_bytes(home, pointer_of(result), byte_size(result));
    }
  }

  Value pointer_of(Value tensor) const { return pointers_.at(code_.buffers_->buffer_of(tensor)); }

  Values emit(mlir::Region& region) {
    for (Operation& op : region.front()) emit(&op);
    return {};
  }

  void emit(Operation* op) {
    if (isa<ir::FusionOp>(op)) {
      const KernelPlan& plan = code_.kernels_.at(op);
      KernelArguments arguments{
          .begin = b_.index(0), .end = b_.index(plan.tasks), .scratch = arguments_.scratch};
      for (Value operand : op->getOperands()) arguments.buffers.push_back(pointer_of(operand));
      for (Value result : op->getResults()) arguments.buffers.push_back(pointer_of(result));
      emit_kernel(b_, plan, arguments);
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
  const InlinedCode& code_;
  const KernelArguments& arguments_;
  llvm::DenseMap<int, Value> pointers_;
};

InlinedCode::InlinedCode(Operation* root, const BufferPlan& buffers, const Target& target,
                         const Options& options)
    : root_(root), buffers_(&buffers) {
  root->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    for (Value operand : op->getOperands()) buffer_ids_.insert(buffers.buffer_of(operand));
    for (Value result : op->getResults()) buffer_ids_.insert(buffers.buffer_of(result));
    auto fusion = dyn_cast<ir::FusionOp>(op);
    if (!fusion) return mlir::WalkResult::advance();
    const KernelPlan& plan = kernels_.try_emplace(op, fusion, target, options).first->second;
    kernel_scratch_ =
        std::max<int64_t>(kernel_scratch_, llvm::alignTo(plan.scratch_bytes, kAlignment));
    size_ += fusion.getBody().front().getOperations().size();
    return mlir::WalkResult::skip();
  });
}

std::optional<InlinedCode> InlinedCode::of_loop(WhileOp loop, const BufferPlan& buffers,
                                                const Target& target, const Options& options) {
  const auto interrupt = [](ir::LanesOp) { return mlir::WalkResult::interrupt(); };
  if (!mlir::isMemoryEffectFree(loop) || loop->walk(interrupt).wasInterrupted())
    return std::nullopt;
  InlinedCode code(loop, buffers, target, options);
  const bool is_serial =
      llvm::all_of(code.kernels_, [](const auto& kernel) { return kernel.second.tasks == 1; });
  return is_serial && code.size_ <= kMaxInlinedOps ? std::optional(std::move(code)) : std::nullopt;
}

InlinedCode InlinedCode::of_lanes(ir::LanesOp lanes, const BufferPlan& buffers,
                                  const Target& target, const Options& options) {
  InlinedCode code(lanes.function(), buffers, target, options);
  code.lanes_ = lanes;
  return code;
}

void InlinedCode::emit(CodeBuilder& b, const KernelArguments& arguments) const {
  Emitter emitter(b, *this, arguments);
  lanes_ ? emitter.emit_lanes() : emitter.emit_loop();
}

void define_entry(CodeBuilder& b, llvm::StringRef name, llvm::ArrayRef<Step> steps) {
  const mlir::Type pointer = b.pointer_type(), status = b.integer_type(32);
  b.define_function(name, {pointer, pointer, pointer}, status, [&](ValueRange arguments) {
    return b.convert(EntryEmitter(b, arguments).emit(steps, false), status, Sign::is_unsigned);
  });
}

}  // namespace weft
