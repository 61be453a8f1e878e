#include "weft/backends/reference/reference.h"

#include <algorithm>

#include "llvm/ADT/TypeSwitch.h"

#include "weft/backends/reference/elements.h"
#include "weft/backends/reference/steps.h"
#include "weft/ir/import/parse.h"
#include "weft/ir/location.h"
#include "weft/ir/ops.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/ir/types.h"
#include "weft/ir/weft/kernel_ops.h"
#include "weft/ir/weft/transform_ops.h"
#include "weft/runtime/base/interrupt.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/fft/fft.h"
#include "weft/runtime/calls/registry.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/io/print.h"

namespace weft::reference {

Frame::Frame(std::span<const ArrayType> types)
    : types_(types), scalars_(types.size()), arrays_(types.size()) {
  for (size_t slot = 0; slot < types.size(); ++slot) {
    if (types[slot].shape.empty()) arrays_[slot] = Array::borrow(types[slot], &scalars_[slot]);
  }
}

absl::Status Frame::allocate(Slot slot) {
  if (types_[slot].shape.empty()) return absl::OkStatus();
  WEFT_ASSIGN_OR_RETURN(arrays_[slot], Array::allocate(types_[slot]));
  return absl::OkStatus();
}

void Frame::release(Slot slot) {
  if (!types_[slot].shape.empty()) arrays_[slot] = {};
}

void Frame::assign(Slot slot, const Array& value) {
  if (types_[slot].shape.empty()) return copy_element(arrays_[slot], 0, value, 0);
  arrays_[slot] = value;
}

void Frame::assign(std::span<const Slot> to, std::span<const Slot> from) {
  for (size_t i = 0; i < to.size(); ++i) assign(to[i], arrays_[from[i]]);
}

std::vector<Array> Frame::arrays(std::span<const Slot> slots) const {
  std::vector<Array> values;
  for (Slot slot : slots) values.push_back(arrays_[slot]);
  return values;
}

absl::Status Routine::run(Frame& frame) const {
  for (const Step& step : steps) {
    if (!step.assigns_outputs) {
      for (Slot slot : step.outputs) WEFT_RETURN_IF_ERROR(frame.allocate(slot));
    }
    WEFT_RETURN_IF_ERROR(step.kernel({frame, step}));
    if (step.watcher) {
      WEFT_RETURN_IF_ERROR(step.watcher(frame.arrays(step.inputs), frame.arrays(step.outputs)));
    }
    for (Slot slot : step.last_used) frame.release(slot);
  }
  return absl::OkStatus();
}

namespace {

absl::Status run_into_outputs(const Call& call, const Routine& routine,
                              std::span<const Slot> arguments) {
  call.frame.assign(routine.parameters, arguments);
  WEFT_RETURN_IF_ERROR(routine.run(call.frame));
  call.frame.assign(call.step.outputs, routine.results);
  return absl::OkStatus();
}

absl::Status run_identity(const Call& call) {
  call.frame.assign(call.step.outputs, call.step.inputs);
  return absl::OkStatus();
}

absl::Status run_call(const Call& call) {
  return run_into_outputs(call, call.routine(), call.step.inputs);
}

absl::Status run_if(const Call& call) {
  return run_into_outputs(call, call.routine(load_bits(call.in(), 0) ? 0 : 1), {});
}

absl::Status run_case(const Call& call) {
  const uint64_t last = call.step.routines.size() - 1;
  return run_into_outputs(call, call.routine(std::min(load_bits(call.in(), 0), last)), {});
}

absl::Status run_while(const Call& call) {
  const Routine& condition = call.routine(0);
  call.frame.assign(call.step.outputs, call.step.inputs);
  while (true) {
    WEFT_RETURN_IF_ERROR(InterruptScope::status());
    call.frame.assign(condition.parameters, call.step.outputs);
    WEFT_RETURN_IF_ERROR(condition.run(call.frame));
    if (!load_bits(call.frame[condition.results[0]], 0)) return absl::OkStatus();
    WEFT_RETURN_IF_ERROR(run_into_outputs(call, call.routine(1), call.step.outputs));
  }
}

absl::Status run_scan(const Call& call, size_t carry_count, int64_t length, bool reverse) {
  Frame& frame = call.frame;
  const Routine& body = call.routine();
  const std::span<const Slot> outputs = call.step.outputs, carries = outputs.first(carry_count);
  frame.assign(carries, call.step.inputs);
  for (Slot stack : outputs.subspan(carry_count)) WEFT_RETURN_IF_ERROR(frame.allocate(stack));
  for (int64_t trip = 0; trip < length; ++trip) {
    const int64_t index = reverse ? length - 1 - trip : trip;
    frame.assign(std::span(body.parameters).first(carry_count), carries);
    for (size_t i = carry_count; i < body.parameters.size(); ++i) {
      WEFT_RETURN_IF_ERROR(frame.allocate(body.parameters[i]));
      const Array& slice = frame[body.parameters[i]];
      const int64_t bytes = slice.type().byte_size();
      std::copy_n(call.in(i).data() + index * bytes, bytes, slice.data());
    }
    WEFT_RETURN_IF_ERROR(body.run(frame));
    frame.assign(carries, body.results);
    for (size_t i = carry_count; i < outputs.size(); ++i) {
      const Array& slice = frame[body.results[i]];
      const int64_t bytes = slice.type().byte_size();
      std::copy_n(slice.data(), bytes, call.out(i).data() + index * bytes);
    }
  }
  return absl::OkStatus();
}

Kernel print_kernel(ir::PrintOp op) {
  return [format = op.getFormat().str()](const Call& call) {
    print_line(format, call.frame.arrays(call.step.inputs));
    return absl::OkStatus();
  };
}

Kernel check_kernel(ir::CheckOp op) {
  return [message = op.getMessage().str()](const Call& call) {
    if (load_bits(call.in(), 0)) return absl::OkStatus();
    const std::vector<Array> arrays = call.frame.arrays(std::span(call.step.inputs).subspan(1));
    return absl::FailedPreconditionError(format_line(message, arrays));
  };
}

absl::StatusOr<Kernel> library_kernel(mlir::Operation* op, weft::Step::Call action) {
  const auto step = std::make_shared<weft::Step>(
      weft::Step{.action = std::move(action),
                 .read_slots = static_cast<int>(op->getNumOperands()),
                 .written_slots = static_cast<int>(op->getNumResults())});
  WEFT_ASSIGN_OR_RETURN(Handler handler, bind_on_host(*step));
  auto custom = llvm::dyn_cast<stablehlo::CustomCallOp>(op);
  const auto aliases = llvm::map_to_vector(llvm::seq(op->getNumResults()), [&](unsigned i) {
    return custom ? custom.aliased_operand(i) : std::nullopt;
  });
  return [step, aliases, handler = std::move(handler)](const Call& call) {
    std::vector<Array> operands = call.frame.arrays(call.step.inputs);
    const std::vector<Array> results = call.frame.arrays(call.step.outputs);
    for (const auto& [alias, result] : llvm::zip(aliases, results)) {
      if (!alias) continue;
      std::copy_n(operands[*alias].data(), result.type().byte_size(), result.data());
      operands[*alias] = result;
    }
    return run_on_arrays(handler, operands, results);
  };
}

// By the definition it would take the square of the length, so this one shares the library.
absl::StatusOr<Kernel> fft_kernel(stablehlo::FftOp op) {
  if (ir::element_count(op) == 0) return [](const Call&) { return absl::OkStatus(); };
  const bool is_inverse =
      op.getFftType() == stablehlo::FftType::IFFT || op.getFftType() == stablehlo::FftType::IRFFT;
  return library_kernel(
      op, {kFftCall,
           {{"inverse", int64_t{is_inverse}}, {"rank", std::ssize(op.getFftLength())}},
           ir::declared_types(op)});
}

Kernel collective_kernel(ir::CollectiveOp op, const Options& options) {
  return [collective = op.describe(), options](const Call& call) -> absl::Status {
    std::vector<ArrayType> types;
    std::vector<void*> inputs, results;
    for (Slot slot : call.step.inputs) {
      types.push_back(call.frame[slot].type());
      inputs.push_back(call.frame[slot].data());
    }
    for (Slot slot : call.step.outputs) results.push_back(call.frame[slot].data());
    WEFT_ASSIGN_OR_RETURN(Communicator * ranks,
                          Client::of_process().communicators().current(options));
    return ranks->finish(ranks->start({collective, types, inputs.data(), results.data()}));
  };
}

Kernel control_kernel(mlir::Operation* op) {
  using namespace stablehlo;
  return llvm::TypeSwitch<mlir::Operation*, Kernel>(op)
      .Case<OptimizationBarrierOp, ir::StopGradientOp, ir::CopyOp>(
          [](mlir::Operation*) { return run_identity; })
      .Case<mlir::func::CallOp, CompositeOp, ir::FusionOp>(
          [](mlir::Operation*) { return run_call; })
      .Case(print_kernel)
      .Case(check_kernel)
      .Case([](IfOp) { return run_if; })
      .Case([](CaseOp) { return run_case; })
      .Case([](WhileOp) { return run_while; })
      .Case([](ir::ScanOp scan) {
        return std::bind(run_scan, std::placeholders::_1, scan.carry_count(), scan.getLength(),
                         scan.getReverse());
      })
      .Default(nullptr);
}

// A splat is kept as one element.
absl::StatusOr<Kernel> constant_kernel(mlir::DenseElementsAttr value) {
  const bool is_splat = value.isSplat();
  if (is_splat) value = value.resizeSplat(value.getType().clone(ir::DimsRef()));
  WEFT_ASSIGN_OR_RETURN(const Array elements, ir::to_array(value));
  return [=](const Call& call) {
    const int64_t count = call.out().type().element_count();
    copy_elements(count, call.out(), {0, {1}}, elements, {0, {is_splat ? 0 : 1}});
    return absl::OkStatus();
  };
}

class Translator {
 public:
  Translator(mlir::ModuleOp module, const std::function<Watcher(mlir::Operation*)>& watch,
             const Options& options)
      : functions_(module), watch_(watch), options_(options) {}

  std::vector<ArrayType> take_slot_types() { return std::move(types_); }

  absl::StatusOr<std::shared_ptr<const Routine>> translate(mlir::Region& region) {
    if (auto known = routines_.lookup(&region)) return known;
    auto routine = std::make_shared<Routine>();
    routine->parameters = slots(region.getArguments());
    for (mlir::Operation& op : region.front().without_terminator()) {
      WEFT_ASSIGN_OR_RETURN(routine->steps.emplace_back(), translate(&op));
    }
    routine->results = slots(ir::returned_by(region));
    note_last_uses(region.front(), *routine);
    return routines_[&region] = routine;
  }

 private:
  absl::StatusOr<Step> translate(mlir::Operation* op) {
    Step step{.kernel = control_kernel(op),
              .inputs = slots(op->getOperands()),
              .outputs = slots(op->getResults()),
              .watcher = watch_ ? watch_(op) : nullptr};
    step.assigns_outputs = step.kernel != nullptr;
    if (auto constant = llvm::dyn_cast<stablehlo::ConstantOp>(op)) {
      WEFT_ASSIGN_OR_RETURN(step.kernel, constant_kernel(constant.getValue()));
    } else if (auto custom = llvm::dyn_cast<stablehlo::CustomCallOp>(op)) {
      WEFT_ASSIGN_OR_RETURN(step.kernel, library_kernel(op, custom.describe()));
    } else if (auto fft = llvm::dyn_cast<stablehlo::FftOp>(op)) {
      WEFT_ASSIGN_OR_RETURN(step.kernel, fft_kernel(fft));
    } else if (auto collective = llvm::dyn_cast<ir::CollectiveOp>(op)) {
      step.kernel = collective_kernel(collective, options_);
    }
    for (auto* make : {complex_kernel, elementwise_kernel, linalg_kernel, movement_kernel,
                       reduction_kernel, random_bits_kernel}) {
      if (!step.kernel) step.kernel = make(op);
    }
    if (!step.kernel) {
      return invalid(ir::origin_of(op->getLoc()).source(), ": the reference runtime cannot run ",
                     op->getName().getStringRef().str());
    }
    const mlir::FlatSymbolRefAttr callee = ir::callee_of(op);
    for (mlir::Region& region : (callee ? functions_.lookup(callee.getAttr()) : op)->getRegions()) {
      WEFT_ASSIGN_OR_RETURN(step.routines.emplace_back(), translate(region));
    }
    return step;
  }

  void note_last_uses(mlir::Block& block, Routine& routine) {
    llvm::DenseSet<mlir::Value> needed(llvm::from_range, block.back().getOperands());
    for (auto [op, step] :
         llvm::zip(llvm::reverse(block.without_terminator()), llvm::reverse(routine.steps))) {
      const auto note = [&](mlir::Value value) {
        if (value.getParentBlock() != &block || !needed.insert(value).second) return;
        step.last_used.push_back(slots_.at(value));
      };
      llvm::for_each(op.getResults(), note);
      op.walk([&](mlir::Operation* user) { llvm::for_each(user->getOperands(), note); });
    }
  }

  std::vector<Slot> slots(mlir::ValueRange values) {
    std::vector<Slot> slots;
    for (mlir::Value value : values) {
      const auto [entry, is_new] = slots_.try_emplace(value, types_.size());
      if (is_new) types_.push_back(ir::array_type_of(value));
      slots.push_back(entry->second);
    }
    return slots;
  }

  mlir::SymbolTable functions_;
  const std::function<Watcher(mlir::Operation*)>& watch_;
  const Options& options_;
  llvm::DenseMap<mlir::Region*, std::shared_ptr<const Routine>> routines_;
  llvm::DenseMap<mlir::Value, Slot> slots_;
  std::vector<ArrayType> types_;
};

class ReferenceExecutable : public LocalExecutable {
 public:
  ReferenceExecutable(Signature signature, std::shared_ptr<const Routine> main,
                      std::vector<ArrayType> slot_types)
      : LocalExecutable(std::move(signature), {.kernels = std::ssize(main->steps)}),
        main_(std::move(main)),
        slot_types_(std::move(slot_types)) {}

 private:
  absl::Status run(std::span<const Array> arguments,
                   std::span<const Array> results) const override {
    Frame frame(slot_types_);
    for (auto [slot, argument] : llvm::zip(main_->parameters, arguments)) {
      // After `lower-types`, the program sees the same bytes as another type.
      frame.assign(slot, Array::borrow(slot_types_[slot], argument.data()));
    }
    WEFT_RETURN_IF_ERROR(main_->run(frame));
    for (auto [slot, result] : llvm::zip(main_->results, results)) {
      std::copy_n(frame[slot].data(), result.type().byte_size(), result.data());
    }
    return absl::OkStatus();
  }

  std::shared_ptr<const Routine> main_;
  std::vector<ArrayType> slot_types_;
};

class ReferenceBackend : public Backend {
  absl::StatusOr<std::shared_ptr<Executable>> compile(mlir::ModuleOp module, const Options& options,
                                                      Dump&) const override {
    return reference::compile(module, nullptr, options);
  }
};

}  // namespace

absl::StatusOr<std::unique_ptr<Executable>> compile(
    mlir::ModuleOp module, const std::function<Watcher(mlir::Operation*)>& watch,
    const Options& options) {
  WEFT_ASSIGN_OR_RETURN(mlir::func::FuncOp main, ir::main_function(module));
  Translator translator(module, watch, options);
  WEFT_ASSIGN_OR_RETURN(auto routine, translator.translate(main.getBody()));
  return std::make_unique<ReferenceExecutable>(ir::signature_of(main), std::move(routine),
                                               translator.take_slot_types());
}

std::unique_ptr<Backend> make_backend() { return std::make_unique<ReferenceBackend>(); }

}  // namespace weft::reference
