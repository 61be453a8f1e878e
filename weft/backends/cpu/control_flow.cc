#include "weft/backends/cpu/control_flow.h"

#include "weft/runtime/base/memory.h"
#include "weft/runtime/cpu/imports.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;
using stablehlo::WhileOp;

constexpr size_t kMaxWrittenOutSteps = 128;

Value load_slot(CodeBuilder& b, Value slots, int slot) {
  return b.load(b.advance(slots, b.pointer_type(), slot), b.pointer_type());
}

Value load_predicate(CodeBuilder& b, Value pointer) {
  return b.compare(b.load(pointer, b.integer_type(8)), Relation::ne, 0);
}

// runtime/cpu/thunk.h says where it is.
Value interrupt_flag(CodeBuilder& b, Value scratch) { return load_slot(b, scratch, -1); }

// With the test in a branch of its own, before the loop's, it costs one instruction.
Value unless_interrupted(CodeBuilder& b, Value flag, llvm::function_ref<Value()> condition) {
  const Value is_clear = b.compare(b.load_volatile(flag, b.integer_type(8)), Relation::eq, 0);
  return b.if_else(
      is_clear, is_clear.getType(), [&] { return Values{condition()}; },
      [&] { return Values{is_clear}; })[0];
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
    return step.as<Step::Kernel>() && step.as<Step::Kernel>()->is_serial();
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
    if (const auto* kernel = step.as<Step::Kernel>()) {
      b_.call(kernel->symbol, {b_.advance(slots_, b_.pointer_type(), step.first_slot), b_.index(0),
                               b_.index(1), scratch_});
      return truth();
    }
    const Value selector = load_slot(b_, slots_, step.first_slot);
    if (step.as<Step::Conditional>()) {
      return emit_switch(b_, b_.load(selector, b_.integer_type(32)), step.bodies.size(),
                         truth().getType(),
                         [&](size_t branch) { return Values{emit(step.bodies[branch], true)}; })[0];
    }
    const Value flag = interrupt_flag(b_, scratch_);
    // The carries are whether the loop goes on, and whether the call does.
    return b_.while_loop(
        {truth(), truth()},
        [&](ValueRange now) {
          return unless_interrupted(b_, flag, [&] { return b_.bit_and(now[0], now[1]); });
        },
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

class InlinedCode::Emitter final : FlowEmitter {
 public:
  Emitter(CodeBuilder& b, const InlinedCode& code, const KernelArguments& arguments)
      : FlowEmitter(b),
        code_(code),
        arguments_(arguments),
        flag_(interrupt_flag(b, arguments.scratch)) {}

  void emit_loop() {
    run(arguments_.buffers, code_.root_->getResults(), [&] { emit(code_.root_); });
  }

  void emit_lanes() {
    mlir::Region& body = code_.root_->getRegion(0);
    b_.for_loop(arguments_.begin, arguments_.end, {}, [&](Value task, ValueRange) {
      const Values homes = llvm::map_to_vector(code_.buffer_ids(), [&](int id) {
        const Buffer& buffer = code_.buffers_->buffers[id];
        const mlir::Type byte = b_.integer_type(8);
        if (buffer.space == Buffer::Space::arena)
          return b_.advance(arguments_.scratch, byte, code_.kernel_scratch_ + buffer.position);
        const auto [slot, stride] = LanesSlot(code_.lanes_, buffer);
        return b_.advance(arguments_.buffers[slot], byte, b_.mul(task, stride));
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
    for (auto [id, home] : llvm::zip(code_.buffer_ids(), homes)) {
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

  void emit_kernel(ir::FusionOp fusion) override {
    const KernelPlan& plan = code_.kernels_.at(fusion);
    KernelArguments arguments{
        .begin = b_.index(0), .end = b_.index(plan.tasks), .scratch = arguments_.scratch};
    for (Value operand : fusion->getOperands()) arguments.buffers.push_back(pointer_of(operand));
    for (Value result : fusion->getResults()) arguments.buffers.push_back(pointer_of(result));
    weft::emit_kernel(b_, plan, arguments);
  }

  void emit_copy(Value to, Value from) override {
    b_.copy_bytes(pointer_of(to), pointer_of(from), byte_size(to));
  }

  Value load_selector(Value tensor, int bits) override {
    return b_.load(pointer_of(tensor), b_.integer_type(bits));
  }

  Value goes_on(llvm::function_ref<Value()> condition) override {
    return unless_interrupted(b_, flag_, condition);
  }

  const InlinedCode& code_;
  const KernelArguments& arguments_;
  const Value flag_;
  llvm::DenseMap<int, Value> pointers_;
};

InlinedCode::InlinedCode(Operation* root, const BufferPlan& buffers, const Processor& processor,
                         const Options& options)
    : root_(root), buffers_(&buffers), contents_(root, buffers) {
  for (ir::FusionOp fusion : contents_.kernels) {
    const KernelPlan& plan = kernels_.try_emplace(fusion, fusion, processor, options).first->second;
    kernel_scratch_ =
        std::max<int64_t>(kernel_scratch_, llvm::alignTo(plan.scratch.bytes, kAlignment));
  }
}

std::optional<InlinedCode> InlinedCode::of_loop(WhileOp loop, const BufferPlan& buffers,
                                                const Processor& processor,
                                                const Options& options) {
  InlinedCode code(loop, buffers, processor, options);
  const bool is_serial = llvm::all_of(code.kernels_, [](const auto& kernel) {
    return kernel.second.tasks == 1 && kernel.second.tasks_by_threads.empty();
  });
  return is_serial && code.contents_.can_be_inlined ? std::optional(std::move(code)) : std::nullopt;
}

InlinedCode InlinedCode::of_lanes(ir::LanesOp lanes, const BufferPlan& buffers,
                                  const Processor& processor, const Options& options) {
  InlinedCode code(lanes.function(), buffers, processor, options);
  code.lanes_ = lanes;
  return code;
}

void InlinedCode::emit(CodeBuilder& b, const KernelArguments& arguments) const {
  Emitter emitter(b, *this, arguments);
  if (lanes_) return emitter.emit_lanes();
  emitter.emit_loop();
}

void define_entry(CodeBuilder& b, llvm::StringRef name, llvm::ArrayRef<Step> steps) {
  const mlir::Type pointer = b.pointer_type(), status = b.integer_type(32);
  b.define_function(name, {pointer, pointer, pointer}, status, [&](ValueRange arguments) {
    return b.convert(EntryEmitter(b, arguments).emit(steps, false), status, Sign::is_unsigned);
  });
}

}  // namespace weft
