#include "weft/backends/steps/launch_graph.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/StringExtras.h"
#include "mlir/IR/AsmState.h"

#include "weft/backends/steps/kernel_info.h"
#include "weft/ir/location.h"
#include "weft/passes/analysis/loop_notes.h"
#include "weft/passes/debug/page/page.h"
#include "weft/passes/debug/source_files.h"
#include "weft/passes/fusion/kernel_graph.h"
#include "weft/passes/memory/buffers.h"

namespace weft {
namespace {

using llvm::json::Object;
using mlir::Operation;
using mlir::Value;
using List = llvm::json::Array;

constexpr auto text = DumpPage::text;

bool is_returned(Value value) {
  return llvm::any_of(value.getUsers(), [](Operation* user) {
    return isa<stablehlo::ReshapeOp>(user) ? is_returned(user->getResult(0))
                                           : user->hasTrait<mlir::OpTrait::IsTerminator>();
  });
}

class LaunchGraph {
 public:
  LaunchGraph(mlir::func::FuncOp main, const BufferPlan& buffers, const ProgramOutline& outline)
      : buffers_(buffers),
        outline_(outline),
        names_(main->getParentOp(), DumpPage::printing_flags()) {
    add_steps(outline.program.steps);
    add_nodes(main.getBody(), -1);
  }

  List steps, nodes;

 private:
  // In the order of their numbers, which profiles use too.
  void add_steps(const std::vector<Step>& list) {
    for (const Step& step : list) {
      steps.push_back(Object{{"name", text(step.info.name)},
                             {"symbol", text(symbol_of(step))},
                             {"result", step.info.result},
                             {"scope", text(step.info.scope)},
                             {"tasks", tasks_of(step)},
                             {"flops", step.info.flops},
                             {"bytes", step.info.bytes},
                             {"matmul", step.info.matmul}});
      for (const std::vector<Step>& body : step.bodies) add_steps(body);
    }
  }

  void add_nodes(mlir::Region& region, int parent) {
    for (Operation& op : region.front().without_terminator()) {
      if (isa<stablehlo::ConstantOp, stablehlo::ReshapeOp, ir::EmptyOp>(op)) continue;
      const int id = ids_[&op] = nodes.size();
      nodes.push_back(describe(&op, parent));
      if (auto lanes = dyn_cast<ir::LanesOp>(op)) {
        ids_[lanes.function()] = id;
        add_nodes(lanes.function().getBody(), id);
      } else if (is_control_flow(&op)) {
        for (mlir::Region& inner : op.getRegions()) add_nodes(inner, id);
      }
    }
  }

  Object describe(Operation* op, int parent) {
    const ir::Origin origin = ir::origin_of(op->getLoc());
    const std::string reason = reason_for_copy(op);
    std::string ir;
    llvm::raw_string_ostream stream(ir);
    op->print(stream, names_);
    List reads, writes;
    for (mlir::OpOperand& use : op->getOpOperands()) reads.push_back(describe(use));
    for (Value result : op->getResults()) {
      Object tensor = describe(result);
      tensor["returned"] = is_returned(result);
      writes.push_back(std::move(tensor));
    }
    auto fusion = dyn_cast<ir::FusionOp>(op);
    Object node{{"op", op->getName().stripDialect().str()},
                {"summary", fusion ? summary_of(fusion, /*is_causal=*/false) : ""},
                {"parent", parent},
                {"scope", text(origin.scope)},
                {"backward", origin.is_backward},
                {"note", text(reason.empty() ? notes_of(op) : reason)},
                {"ir", text(ir)},
                {"sources", sources_of(op)},
                {"reads", std::move(reads)},
                {"writes", std::move(writes)}};
    if (const auto launch = outline_.launches.find(op); launch != outline_.launches.end())
      node["symbol"] = text(launch->second.symbol);
    if (const std::optional<NotedStep> step = noted_step(op)) node["step"] = step->number;
    return node;
  }

  Object describe(Value value) const {
    Object tensor{{"type", ir::array_type_of(value).to_string()}, {"bytes", byte_size(value)}};
    const auto id = buffers_.ids.find(strip_reshapes(value));
    if (id != buffers_.ids.end()) tensor["buffer"] = id->second;
    return tensor;
  }

  Object describe(mlir::OpOperand& use) const {
    Object tensor = describe(use.get());
    const Value source = strip_reshapes(use.get());
    const auto argument = dyn_cast<mlir::BlockArgument>(source);
    Operation* maker = argument ? argument.getOwner()->getParentOp() : source.getDefiningOp();
    if (const auto id = ids_.find(maker); id != ids_.end()) {
      tensor["from"] = id->second;
    } else {
      tensor["given"] = argument ? absl::StrCat("argument ", argument.getArgNumber())
                                 : maker->getName().stripDialect().str();
    }
    const auto reasons = use.getOwner()->getAttrOfType<mlir::ArrayAttr>(kApartAttribute);
    if (reasons && reasons.size() == use.getOwner()->getNumOperands()) {
      const auto reason = dyn_cast<mlir::StringAttr>(reasons[use.getOperandNumber()]);
      if (reason) tensor["why"] = text(reason);
    }
    return tensor;
  }

  List sources_of(Operation* op) {
    using Place = std::pair<std::string, int>;
    llvm::MapVector<Place, llvm::SetVector<llvm::StringRef>, std::map<Place, unsigned>> ops_at;
    const auto add = [&](Operation& part) {
      const ir::Origin origin = ir::origin_of(part.getLoc());
      if (origin.file.empty() || isa<stablehlo::ConstantOp>(part)) return;
      ops_at[{origin.file, origin.line}].insert(part.getName().stripDialect());
    };
    auto fusion = dyn_cast<ir::FusionOp>(op);
    if (fusion) {
      llvm::for_each(fusion.getBody().front().without_terminator(), add);
    } else {
      add(*op);
    }
    List sources;
    for (const auto& [place, names] : ops_at) {
      sources.push_back(Object{{"file", text(place.first)},
                               {"line", place.second},
                               {"text", text(files_.line(place.first, place.second))},
                               {"ops", llvm::join(names, ", ")}});
    }
    return sources;
  }

  const BufferPlan& buffers_;
  const ProgramOutline& outline_;
  mlir::AsmState names_;
  SourceFiles files_;
  llvm::DenseMap<Operation*, int> ids_;
};

}  // namespace

void show_launches(mlir::func::FuncOp main, const BufferPlan& buffers,
                   const ProgramOutline& outline, DumpPage& page) {
  LaunchGraph graph(main, buffers, outline);
  page.set("steps", std::move(graph.steps));
  page.set("nodes", std::move(graph.nodes));
  List list;
  for (const auto [buffer, life] : llvm::zip_equal(buffers.buffers, buffers.lives)) {
    constexpr const char* kSpaces[] = {"argument", "result", "constant", "arena"};
    list.push_back(Object{{"space", kSpaces[static_cast<int>(buffer.space)]},
                          {"position", buffer.position},
                          {"bytes", buffer.bytes},
                          {"born", life.begin},
                          {"dies", life.end}});
  }
  page.set("buffers", std::move(list));
  page.set("arena", buffers.arena_bytes);
}

}  // namespace weft
