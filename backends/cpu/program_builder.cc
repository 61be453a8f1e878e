#include "weft/backends/cpu/program_builder.h"

#include <unordered_map>

#include "absl/strings/str_format.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"

#include "weft/backends/cpu/control_flow.h"
#include "weft/backends/cpu/horizontal.h"
#include "weft/backends/cpu/kernel_info.h"
#include "weft/ir/diagnostics.h"
#include "weft/ir/location.h"
#include "weft/ir/transform_ops.h"
#include "weft/passes/loop_notes.h"
#include "weft/runtime/memory.h"
#include "weft/runtime/optimizations.h"
#include "weft/runtime/status.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::OperationEquivalence;
using mlir::Value;

size_t hash_kernel(ir::FusionOp fusion) {
  llvm::hash_code hash = llvm::hash_combine_range(fusion->getOperandTypes());
  fusion.getBody().walk([&](Operation* op) {
    hash = llvm::hash_combine(
        hash, OperationEquivalence::computeHash(op, OperationEquivalence::ignoreHashValue,
                                                OperationEquivalence::ignoreHashValue,
                                                OperationEquivalence::IgnoreLocations));
  });
  return hash;
}

bool are_equal_kernels(ir::FusionOp a, ir::FusionOp b) {
  return a.getRows() == b.getRows() &&
         OperationEquivalence::isRegionEquivalentTo(&a.getBody(), &b.getBody(),
                                                    OperationEquivalence::IgnoreLocations);
}

// The ops that tell this kernel from others: "reduce_exponential", "dot_general".
std::string summary_of(const KernelPlan& plan) {
  constexpr size_t kMaxNames = 3;
  llvm::SmallSetVector<llvm::StringRef, kMaxNames> names;
  for (Operation& op : plan.fusion->getRegion(0).front()) {
    const bool is_telling =
        cost_of(&op) > 1 || (op.hasAttr(kStageAttribute) && !is_elementwise(&op));
    if (is_telling && names.size() < kMaxNames) names.insert(op.getName().stripDialect());
  }
  if (plan.triangle) names.insert("causal");
  return names.empty() ? plan.stages.back().roots.back()->getName().stripDialect().str()
                       : llvm::join(names, "_");
}

KernelInfo info_of(Operation* op, std::string name) {
  const ir::Origin origin = ir::origin_of(op->getLoc());
  KernelInfo info{.name = std::move(name), .scope = origin.scope, .backward = origin.is_backward};
  Value largest = op->getResult(0);
  for (Value result : op->getResults()) {
    info.bytes += byte_size(result);
    if (byte_size(result) > byte_size(largest)) largest = result;
  }
  for (Value operand : op->getOperands()) info.bytes += byte_size(operand);
  info.result = ir::array_type_of(largest).to_string();
  return info;
}

class ProgramBuilder {
 public:
  ProgramBuilder(mlir::func::FuncOp main, const BufferPlans& plans, ControlFlow control_flow,
                 const Target& target, const Options& options)
      : plans_(plans),
        buffers_(plans.at(main)),
        control_flow_(control_flow),
        target_(target),
        options_(options) {}

  absl::StatusOr<ProgramOutline> build(mlir::func::FuncOp function) {
    const ir::Diagnostics diagnostics(function.getContext());
    for (auto each : function->getBlock()->getOps<mlir::func::FuncOp>()) {
      if (plans_.contains(each)) WEFT_RETURN_IF_ERROR(diagnostics.status(verify_and_count(each)));
    }
    program_.signature = buffers_.signature;
    program_.buffers = buffers_.buffers;
    program_.stats.temp_bytes = program_.arena_bytes = buffers_.arena_bytes;
    for (mlir::DenseElementsAttr constant : buffers_.constants) {
      WEFT_ASSIGN_OR_RETURN(program_.constants.emplace_back(), ir::to_array(constant));
    }
    program_.steps = steps_of(function.getBody());
    // With no loop or conditional left, native code would only hand every step back.
    if (control_flow_ == ControlFlow::native &&
        llvm::any_of(program_.steps, [](const Step& step) { return !step.bodies.empty(); })) {
      program_.entry = "main";
      functions_.push_back({std::ssize(program_.slots), [steps = program_.steps](CodeBuilder& b) {
                              define_entry(b, "main", steps);
                            }});
    }
    return std::move(outline_);
  }

 private:
  struct Kernel {
    KernelPlan plan;
    std::string symbol;
  };

  mlir::LogicalResult verify_and_count(mlir::func::FuncOp function) {
    using namespace stablehlo;
    const mlir::WalkResult result =
        function.getBody().walk<mlir::WalkOrder::PreOrder>([&](Operation* op) -> mlir::WalkResult {
          program_.stats.copies += isa<ir::CopyOp>(op);
          if (auto fusion = dyn_cast<ir::FusionOp>(op)) {
            ++program_.stats.kernels;
            program_.stats.matmuls += llvm::range_size(fusion.getBody().getOps<DotGeneralOp>());
            return failed(verify_emittable(fusion.getBody())) ? mlir::WalkResult::interrupt()
                                                              : mlir::WalkResult::skip();
          }
          if (isa<WhileOp, CaseOp, ReturnOp, mlir::func::ReturnOp, ConstantOp, ReshapeOp,
                  ir::CopyOp, ir::EmptyOp, ir::LanesOp, ir::PrintOp, ir::CheckOp>(op)) {
            return mlir::WalkResult::advance();
          }
          return op->emitOpError("cannot be compiled for the CPU");
        });
    return mlir::failure(result.wasInterrupted());
  }

  Step make_step(Step::Kind kind, mlir::ValueRange read, mlir::ValueRange written = {}) {
    Step step{kind, static_cast<int>(program_.slots.size()), static_cast<int>(read.size()),
              static_cast<int>(written.size())};
    for (mlir::ValueRange values : {read, written}) {
      for (Value value : values) program_.slots.push_back(buffers_.buffer_of(value));
    }
    return step;
  }

  void reserve_scratch(int64_t bytes) {
    program_.scratch_bytes =
        std::max<int64_t>(program_.scratch_bytes, llvm::alignTo(bytes, kAlignment));
  }

  void add_function(const Step& step, const std::string& name, int64_t size,
                    std::function<void(CodeBuilder&, const KernelArguments&)> emit) {
    const auto ids =
        llvm::to_vector(llvm::ArrayRef(program_.slots)
                            .slice(step.first_slot, step.read_slots + step.written_slots));
    functions_.push_back(
        {size, [name, ids, emit = std::move(emit), &options = options_](CodeBuilder& b) {
           const auto body = [&](const KernelArguments& arguments) { emit(b, arguments); };
           if (options.vectorize != "llvm") return define_kernel(b, name, ids.size(), body);
           // Within a loop, two buffers can take turns in the same memory.
           define_kernel_for_llvm(b, name, ids, options.alias_metadata && !name.ends_with("_while"),
                                  body);
         }});
  }

  const Kernel& kernel_for(ir::FusionOp fusion, const Step& step) {
    const size_t hash = hash_kernel(fusion);
    for (const auto& [unused, kernel] : llvm::make_range(kernels_.equal_range(hash))) {
      // Code for LLVM's vectoriser is made for one launch's buffers.
      if (options_.vectorize != "llvm" && are_equal_kernels(kernel->plan.fusion, fusion))
        return *kernel;
    }
    auto kernel = std::make_shared<Kernel>(Kernel{{fusion, target_, options_}});
    kernel->symbol = absl::StrCat("k", functions_.size(), "_", summary_of(kernel->plan));
    reserve_scratch(kernel->plan.scratch_bytes);
    const int64_t size = fusion.getBody().front().getOperations().size() +
                         8 * kernel->plan.stages.size() +
                         100 * llvm::range_size(fusion.getBody().getOps<stablehlo::DotGeneralOp>());
    add_function(step, kernel->symbol, size,
                 [kernel](CodeBuilder& b, const KernelArguments& arguments) {
                   emit_kernel(b, kernel->plan, arguments);
                 });
    return *kernels_.emplace(hash, kernel)->second;
  }

  Step kernel_step(ir::FusionOp fusion) {
    Step step = make_step(Step::Kind::kernel, fusion->getOperands(), fusion->getResults());
    const Kernel& kernel = kernel_for(fusion, step);
    step.text = kernel.symbol;
    step.tasks = kernel.plan.tasks;
    step.info = info_of(fusion, kernel.symbol);
    count_work(kernel.plan, step.info);
    if (step.info.matmul.empty()) mergeable_.insert(step.text);
    return step;
  }

  Step inlined_step(Step step, mlir::Operation* op, const InlinedCode& code) {
    step.text = absl::StrCat("k", functions_.size(), "_", op->getName().stripDialect().str());
    step.info = info_of(op, step.text);
    reserve_scratch(code.scratch_bytes());
    add_function(
        step, step.text, 2 * code.size(),
        [code](CodeBuilder& b, const KernelArguments& arguments) { code.emit(b, arguments); });
    return step;
  }

  Step lanes_step(ir::LanesOp lanes) {
    const BufferPlan& buffers = plans_.at(lanes.function());
    Step step = make_step(Step::Kind::kernel, lanes->getOperands(), lanes->getResults());
    step.tasks = lanes.count();
    return inlined_step(std::move(step), lanes,
                        InlinedCode::of_lanes(lanes, buffers, target_, options_));
  }

  Step loop_step(stablehlo::WhileOp loop) {
    std::optional<InlinedCode> code;
    if (control_flow_ == ControlFlow::native && is_enabled(options_, "inline-loops") &&
        loop->getNumResults() > 0) {
      code = InlinedCode::of_loop(loop, buffers_, target_, options_);
    }
    if (!code) return control_step(Step::Kind::loop, ir::returned_by(loop.getCond())[0], loop);
    Step step = make_step(Step::Kind::kernel, {});
    llvm::append_range(program_.slots, code->buffer_ids());
    step.written_slots = code->buffer_ids().size();
    add_note(loop, "one native loop, with its kernels inlined");
    return inlined_step(std::move(step), loop, *code);
  }

  Step message_step(Step::Kind kind, Operation* op, llvm::StringRef text, mlir::ValueRange shown) {
    Step step = make_step(kind, op->getOperands());
    step.text = text;
    for (Value value : shown) step.types.push_back(ir::array_type_of(value));
    step.info.name = op->getName().stripDialect();
    return step;
  }

  Step control_step(Step::Kind kind, Value selector, Operation* op) {
    Step step = make_step(kind, selector);
    for (mlir::Region& region : op->getRegions()) step.bodies.push_back(steps_of(region));
    return step;
  }

  std::vector<Step> steps_of(mlir::Region& region) {
    std::vector<Step> steps;
    for (Operation& op : region.front()) {
      if (auto fusion = dyn_cast<ir::FusionOp>(op)) {
        steps.push_back(kernel_step(fusion));
      } else if (isa<ir::CopyOp>(op) && byte_size(op.getResult(0)) > 0) {
        steps.emplace_back(make_step(Step::Kind::copy, op.getOperands(), op.getResults())).info =
            info_of(&op, "copy");
      } else if (auto choice = dyn_cast<stablehlo::CaseOp>(op)) {
        steps.push_back(control_step(Step::Kind::conditional, choice.getIndex(), choice));
      } else if (auto loop = dyn_cast<stablehlo::WhileOp>(op)) {
        steps.push_back(loop_step(loop));
      } else if (auto lanes = dyn_cast<ir::LanesOp>(op)) {
        steps.push_back(lanes_step(lanes));
      } else if (auto print = dyn_cast<ir::PrintOp>(op)) {
        steps.push_back(
            message_step(Step::Kind::print, print, print.getFormat(), print.getInputs()));
      } else if (auto check = dyn_cast<ir::CheckOp>(op)) {
        steps.push_back(
            message_step(Step::Kind::check, check, check.getMessage(), check.getInputs()));
      }
    }
    if (options_.fusion && is_enabled(options_, "horizontal")) {
      const auto may_merge = [&](const Step& step) {
        return step.kind == Step::Kind::kernel && mergeable_.contains(step.text);
      };
      merge_independent_launches(steps, may_merge, outline_);
    }
    return steps;
  }

  const BufferPlans& plans_;
  const BufferPlan& buffers_;
  const ControlFlow control_flow_;
  const Target& target_;
  const Options& options_;
  ProgramOutline outline_;
  Program& program_ = outline_.program;
  std::vector<PendingFunction>& functions_ = outline_.functions;
  llvm::StringSet<> mergeable_;
  std::unordered_multimap<size_t, std::shared_ptr<const Kernel>> kernels_;
};

void describe(const Program& program, const std::vector<Step>& steps, const std::string& indent,
              std::string& text) {
  static constexpr const char* kKinds[] = {"kernel", "copy", "while", "case", "print", "check"};
  for (const Step& step : steps) {
    const auto buffers = [&](int first, int count) {
      return absl::StrJoin(llvm::ArrayRef(program.slots).slice(step.first_slot + first, count), " ",
                           [](std::string* out, int id) { absl::StrAppend(out, "b", id); });
    };
    absl::StrAppend(
        &text, indent,
        step.kind == Step::Kind::kernel ? step.text : kKinds[static_cast<int>(step.kind)], " (",
        buffers(0, step.read_slots), ")");
    if (step.written_slots > 0) {
      absl::StrAppendFormat(&text, " -> (%s)  %s, %d tasks  %s",
                            buffers(step.read_slots, step.written_slots), step.info.result,
                            step.tasks, step.info.scope);
    }
    text += "\n";
    for (const std::vector<Step>& body : step.bodies) {
      absl::StrAppend(&text, indent, "{\n");
      describe(program, body, indent + "  ", text);
      absl::StrAppend(&text, indent, "}\n");
    }
  }
}

}  // namespace

absl::StatusOr<ProgramOutline> outline_program(mlir::func::FuncOp function,
                                               const BufferPlans& plans, ControlFlow control_flow,
                                               const Target& target, const Options& options) {
  return ProgramBuilder(function, plans, control_flow, target, options).build(function);
}

std::string describe_steps(const Program& program) {
  std::string text;
  describe(program, program.steps, "", text);
  return text;
}

}  // namespace weft
