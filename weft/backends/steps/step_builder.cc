#include "weft/backends/steps/step_builder.h"

#include "absl/strings/str_format.h"

#include "weft/backends/emit/element_emitter.h"
#include "weft/backends/steps/kernel_info.h"
#include "weft/ir/diagnostics.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/ir/weft/transform_ops.h"
#include "weft/passes/analysis/loop_notes.h"
#include "weft/passes/distribute/distribute.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::OperationEquivalence;
using mlir::Value;

constexpr llvm::StringLiteral kStepAttribute = "weft.step";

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
  return a.getTiles() == b.getTiles() &&
         OperationEquivalence::isRegionEquivalentTo(&a.getBody(), &b.getBody(),
                                                    OperationEquivalence::IgnoreLocations);
}

Step::Call message(const char* name, llvm::StringRef format, Operation* op) {
  return {.name = name,
          .attributes = {{"format", format.str()}},
          .types = ir::declared_types(op),
          .has_effect = true};
}

std::string name_of(const Step& step) {
  if (const auto* kernel = step.as<Step::Kernel>()) return kernel->symbol;
  if (step.as<Step::Loop>()) return "while";
  return step.as<Step::Conditional>() ? "case" : step.info.name;
}

void describe(const Program& program, const std::vector<Step>& steps, const std::string& indent,
              std::string& text) {
  for (const Step& step : steps) {
    const auto buffers = [&](int first, int count) {
      return absl::StrJoin(llvm::ArrayRef(program.slots).slice(step.first_slot + first, count), " ",
                           [](std::string* out, int id) { absl::StrAppend(out, "b", id); });
    };
    absl::StrAppend(&text, indent, name_of(step), " (", buffers(0, step.read_slots), ")");
    if (step.written_slots > 0) {
      absl::StrAppendFormat(&text, " -> (%s)  %s, %d tasks  %s",
                            buffers(step.read_slots, step.written_slots), step.info.result,
                            tasks_of(step), step.info.scope);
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

absl::StatusOr<ProgramOutline> StepBuilder::build() {
  const ir::Diagnostics diagnostics(main_.getContext());
  for (auto each : main_->getBlock()->getOps<mlir::func::FuncOp>()) {
    if (plans_.contains(each)) WEFT_RETURN_IF_ERROR(diagnostics.status(verify_and_count(each)));
  }
  program_.signature = buffers_.signature;
  WEFT_ASSIGN_OR_RETURN(program_.partition, partition_of(main_));
  program_.buffers = buffers_.buffers;
  program_.arena_bytes = buffers_.arena_bytes;
  for (mlir::DenseElementsAttr constant : buffers_.constants) {
    WEFT_ASSIGN_OR_RETURN(program_.constants.emplace_back(), ir::to_array(constant));
  }
  program_.steps = steps_of(main_.getBody());
  finish();
  program_.stats.temp_bytes = program_.arena_bytes;
  return std::move(outline_);
}

mlir::LogicalResult StepBuilder::verify_and_count(mlir::func::FuncOp function) {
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
        if (isa<WhileOp, CaseOp, CustomCallOp, ReturnOp, mlir::func::ReturnOp, ConstantOp,
                ReshapeOp, ir::CopyOp, ir::EmptyOp, ir::LanesOp, ir::PrintOp, ir::CheckOp,
                ir::CollectiveOp, ir::AwaitOp>(op)) {
          return mlir::WalkResult::advance();
        }
        return op->emitOpError("cannot be compiled");
      });
  return mlir::failure(result.wasInterrupted());
}

std::vector<Step> StepBuilder::steps_of(mlir::Region& region) {
  std::vector<Step> steps;
  for (Operation& op : region.front()) {
    const size_t first = steps.size();
    if (auto fusion = dyn_cast<ir::FusionOp>(op)) {
      add_kernel_steps(fusion, steps);
    } else if (isa<ir::CopyOp>(op) && byte_size(op.getResult(0)) > 0) {
      steps.emplace_back(make_step(Step::Copy(), op.getOperands(), op.getResults())).info =
          info_of(&op, "copy");
    } else if (auto choice = dyn_cast<stablehlo::CaseOp>(op)) {
      steps.push_back(control_step(Step::Conditional(), choice.getIndex(), choice));
    } else if (auto loop = dyn_cast<stablehlo::WhileOp>(op)) {
      steps.push_back(loop_step(loop));
    } else if (auto lanes = dyn_cast<ir::LanesOp>(op)) {
      steps.push_back(lanes_step(lanes));
    } else if (auto custom = dyn_cast<stablehlo::CustomCallOp>(op)) {
      steps.push_back(call_step(custom, custom.describe()));
    } else if (isa<ir::CollectiveOp, ir::AwaitOp>(op)) {
      steps.push_back(collective_step(&op));
    } else if (auto print = dyn_cast<ir::PrintOp>(op)) {
      steps.push_back(call_step(print, message(Step::Call::kPrint, print.getFormat(), print)));
    } else if (auto check = dyn_cast<ir::CheckOp>(op)) {
      steps.push_back(call_step(check, message(Step::Call::kCheck, check.getMessage(), check)));
    }
    if (first < steps.size()) {
      const Step& step = steps.back();
      outline_.launches[&op] = {symbol_of(step), step.first_slot};
    }
  }
  revise(steps);
  return steps;
}

Step StepBuilder::make_step(Step::Action action, mlir::ValueRange read, mlir::ValueRange written) {
  Step step{std::move(action), static_cast<int>(program_.slots.size()),
            static_cast<int>(read.size()), static_cast<int>(written.size())};
  for (mlir::ValueRange values : {read, written}) {
    for (Value value : values) program_.slots.push_back(buffers_.buffer_of(value));
  }
  return step;
}

Step StepBuilder::call_step(Operation* op, Step::Call call) {
  Step step = make_step(call, op->getOperands(), op->getResults());
  if (op->getNumResults() == 0) {
    step.info.name = op->getName().stripDialect();
  } else {
    step.info = info_of(op, call.name);
    ++program_.stats.kernels;
  }
  return step;
}

Step StepBuilder::collective_step(Operation* op) {
  if (auto await = dyn_cast<ir::AwaitOp>(op)) {
    Step step =
        make_step(Step::Await{static_cast<int>(await.getInFlight())}, {}, await.getInputs());
    step.info.name = "await";
    return step;
  }
  auto collective = cast<ir::CollectiveOp>(op);
  Step::Communicate communicate{collective.describe()};
  for (Value input : op->getOperands()) communicate.types.push_back(ir::array_type_of(input));
  Step step = make_step(communicate, op->getOperands(), op->getResults());
  step.info = info_of(op, std::string(communicate.collective.name()));
  program_.stats.collectives += op->getNumOperands() > 0;
  program_.stats.collective_bytes += collective.bytes();
  return step;
}

Step StepBuilder::control_step(Step::Action action, Value selector, Operation* op) {
  Step step = make_step(std::move(action), selector);
  for (mlir::Region& region : op->getRegions()) step.bodies.push_back(steps_of(region));
  return step;
}

Step StepBuilder::interpreted_loop(stablehlo::WhileOp loop) {
  return control_step(Step::Loop(), ir::returned_by(loop.getCond())[0], loop);
}

Step StepBuilder::inlined_loop(stablehlo::WhileOp loop, llvm::ArrayRef<int> buffer_ids) {
  Step step = make_step(Step::Kernel(), {});
  llvm::append_range(program_.slots, buffer_ids);
  step.written_slots = buffer_ids.size();
  add_note(loop, "one native loop, with its kernels inlined");
  return step;
}

ir::FusionOp StepBuilder::first_equal(ir::FusionOp fusion) {
  const size_t hash = hash_kernel(fusion);
  for (const auto& [unused, known] : llvm::make_range(kernels_by_hash_.equal_range(hash))) {
    if (are_equal_kernels(known, fusion)) return known;
  }
  return kernels_by_hash_.emplace(hash, fusion)->second;
}

std::string StepBuilder::new_symbol(llvm::StringRef summary) {
  return absl::StrCat("k", symbols_++, "_", summary.str());
}

void note_steps(const ProgramOutline& outline) {
  std::map<int, NotedStep> by_first_slot;
  int64_t number = 0;
  for_each_step(outline.program.steps, [&](const Step& step) {
    if (step.slot_count() > 0) by_first_slot[step.first_slot] = {number, tasks_of(step)};
    ++number;
  });
  for (const auto& [op, launch] : outline.launches) {
    // A launch that was merged with others lies within the slots of the merged step.
    const auto after = by_first_slot.upper_bound(launch.first_slot);
    if (after == by_first_slot.begin() || (is_control_flow(op) && launch.symbol.empty())) continue;
    const NotedStep step = std::prev(after)->second;
    op->setAttr(kStepAttribute,
                mlir::DenseI64ArrayAttr::get(op->getContext(), {step.number, step.tasks}));
  }
}

std::optional<NotedStep> noted_step(Operation* op) {
  const auto noted = op->getAttrOfType<mlir::DenseI64ArrayAttr>(kStepAttribute);
  return noted && noted.size() == 2 ? std::optional(NotedStep{noted[0], noted[1]}) : std::nullopt;
}

std::string symbol_of(const Step& step) {
  return step.as<Step::Kernel>() ? step.as<Step::Kernel>()->symbol : "";
}

int64_t tasks_of(const Step& step) {
  const auto* kernel = step.as<Step::Kernel>();
  if (kernel == nullptr) return 1;
  return kernel->tasks_by_threads.empty() ? kernel->tasks : kernel->tasks_by_threads.back().count;
}

std::string describe_steps(const Program& program) {
  std::string text;
  describe(program, program.steps, "", text);
  return text;
}

}  // namespace weft
