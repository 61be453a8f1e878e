// Turns a loop over independent lanes into a weft.lanes of the same loop over a few of them. Each
// group keeps its carries in registers, runs on any thread, and stops when its own lanes are done.
// Assumes `optimize-loops` has run.

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/SymbolTable.h"

#include "weft/ir/weft/kernel_ops.h"
#include "weft/passes/analysis/access.h"
#include "weft/passes/analysis/lane_analysis.h"
#include "weft/passes/analysis/loop_notes.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Dims;
using mlir::Operation;
using mlir::Value;

// The whole loop becomes one function, and LLVM's time grows faster than that does.
constexpr int64_t kMaxOps = 1500;
constexpr int64_t kMaxCodeSize = 4000;
// A few vectors in flight hide the latency of a step, and still fit in registers.
constexpr int64_t kGroupBytes = 128;
constexpr int64_t kMatmulRows = 6;

struct Survey {
  int64_t ops = 0, code_size = 0, lane_work = 0, common_work = 0;
  int64_t lane_bytes = 1;  // Of the largest value that a step computes, for one lane.
  bool has_matmul = false;
  bool has_stored_constant = false;  // Only the main function has a table of them.
};

Survey survey(WhileOp loop, const Lanes& lanes) {
  Survey found;
  loop->walk([&](Operation* op) {
    ++found.ops;
    found.code_size += code_size_of(op);
    found.has_stored_constant |= isa<ConstantOp>(op) && !splat_of(op->getResult(0));
    if (op->getNumResults() == 0 || isa<WhileOp, CaseOp, ConstantOp>(op) || is_view(op)) return;
    const Value result = op->getResult(0);
    const Value computed = destinations_of(op).empty()
                               ? result
                               : op->getOperand(isa<ScatterOp>(op) ? op->getNumOperands() - 1 : 1);
    int64_t work = element_count(computed) * cost_of(op);
    if (auto dot = dyn_cast<DotGeneralOp>(op)) {
      work *= product(ir::pick(shape_of(dot.getLhs()),
                               dot.getDotDimensionNumbers().getLhsContractingDimensions())) /
                  2 +
              1;
      found.has_matmul = true;
    }
    const bool has_lanes = lanes.dims.lookup_or(result, kAllLanes) != kAllLanes;
    (has_lanes ? found.lane_work : found.common_work) += work;
    if (has_lanes) found.lane_bytes = std::max(found.lane_bytes, byte_size(computed) / lanes.count);
  });
  return found;
}

// Each lane gets a thread, or a block. That saves a launch for each kernel of each step, which
// matters unless a step keeps the whole GPU busy anyway.
bool pays_on_a_grid(const Survey& found, const Lanes& lanes) {
  const int64_t block_work = found.lane_work / lanes.count + found.common_work;
  return (lanes.is_masked || found.lane_work < 64 * kParallelWork) && block_work < kParallelWork;
}

// How many lanes go together; all of them, if splitting would not pay.
int64_t group_size(WhileOp loop, const Lanes& lanes, const Target& target) {
  const Survey found = survey(loop, lanes);
  if (found.ops > kMaxOps || found.code_size > kMaxCodeSize || found.has_stored_constant) {
    return lanes.count;
  }
  if (target.grid) return pays_on_a_grid(found, lanes) ? 1 : lanes.count;
  int64_t size = std::clamp<int64_t>(
      std::max(kGroupBytes / found.lane_bytes, found.has_matmul ? kMatmulRows : 1), 1, lanes.count);
  while (lanes.count % size != 0) --size;
  if (lanes.is_masked) return size;
  // Lanes that take the same steps gain only threads, which large kernels have anyway. Every group
  // repeats what the lanes have in common.
  const int64_t groups = lanes.count / size;
  const bool has_small_kernels = found.lane_work < 4 * kParallelWork;  // Too few tasks to balance.
  const bool outweighs_a_loop = found.lane_work >= 64 * groups;  // A trip costs some instructions.
  const bool repeats_little = 4 * found.common_work * groups <= found.lane_work;  // A quarter more.
  const bool fills_a_register_tile = !found.has_matmul || size >= 4;
  const bool pays = groups >= 2 && has_small_kernels && outweighs_a_loop && repeats_little &&
                    fills_a_register_tile;
  return pays ? size : lanes.count;
}

// Every group has its own copy of the carries that have no lanes. A few numbers, such as a counter,
// cost nothing. More may not outgrow the lanes' own carries, or memory would grow as a square.
bool repeats_large_carries(WhileOp loop, const Lanes& lanes, int64_t size) {
  constexpr int64_t kFreeBytes = 256;
  int64_t common = 0, own = 0;
  for (Value carry : loop->getResults())
    (lanes.dims.at(carry) == kAllLanes ? common : own) += byte_size(carry);
  return common > std::max(kFreeBytes, std::max(own, kCoreCacheBytes) / (lanes.count / size));
}

class Splitter {
 public:
  Splitter(WhileOp loop, const Lanes& lanes, int64_t size)
      : loop_(loop), lanes_(lanes), size_(size), groups_(lanes.count / size), b_(loop) {}

  // Moves the loop into a new function, and calls that.
  void run(mlir::SymbolTable& symbols) {
    const auto results = llvm::map_to_vector(loop_->getResults(), [&](Value result) {
      return std::tuple(ir::type_of(result), lanes_.dims.at(result),
                        llvm::to_vector(llvm::make_pointer_range(result.getUses())));
    });
    auto function = mlir::func::FuncOp::create(loop_.getLoc(), "lanes", b_.getFunctionType({}, {}));
    function.setPrivate();
    mlir::Block* block = function.addEntryBlock();
    symbols.insert(function);
    b_.setInsertionPointAfter(loop_);
    loop_->moveBefore(block, block->end());

    ir::Values mapped = pass_in(block, /*with_lanes=*/true),
               shared = pass_in(block, /*with_lanes=*/false);
    if (mapped.empty()) {  // Something has to say how many groups there are.
      mapped.push_back(b_.full(boolean, {groups_}, 0));
      block->insertArgument(0U, b_.type(boolean), loop_.getLoc());
    }
    for (auto [value, dim] : lanes_.dims) resize_lanes(value, dim, size_);
    auto inside = mlir::OpBuilder::atBlockEnd(block);
    mlir::func::ReturnOp::create(inside, loop_.getLoc(), loop_->getResults());
    function.setType(b_.getFunctionType(block->getArgumentTypes(), loop_->getResultTypes()));

    const auto stacked = llvm::map_to_vector(loop_->getResults(), [&](Value result) -> mlir::Type {
      return ir::type_of(result).clone(ir::join({groups_}, shape_of(result)));
    });
    auto call = ir::LanesOp::create(b_, stacked, function.getName(), mapped, shared);
    add_note(loop_,
             "split into " + llvm::Twine(groups_) + " groups of " + llvm::Twine(size_) + " lanes");
    call->setAttr(kNotesAttribute, loop_->getAttr(kNotesAttribute));
    for (auto [result, stack] : llvm::zip(results, call.getResults())) {
      const auto& [type, dim, uses] = result;
      const Value whole = b_.reshape(
          dim == kAllLanes ? b_.slice_in_dim(stack, 0, 0, 1) : b_.move_dim(stack, 0, dim),
          type.getShape());
      for (mlir::OpOperand* use : uses) use->set(whole);
    }
  }

 private:
  mlir::RankedTensorType group_type(Value value, int dim) const {
    Dims shape(shape_of(value));
    if (dim != kAllLanes) shape[dim] = size_;
    return ir::type_of(value).clone(shape);
  }

  // Makes arguments of the values from outside that do, or do not, have lanes.
  ir::Values pass_in(mlir::Block* block, bool with_lanes) {
    ir::Values operands;
    llvm::DenseMap<std::pair<Value, int>, Value> passed;
    for (auto [use, dim] : lanes_.outside_uses) {
      if ((dim != kAllLanes) != with_lanes) continue;
      const Value value = use->get();
      Value& inside = passed[{value, dim}];
      if (const mlir::SplatElementsAttr splat = splat_of(value); splat && !inside) {
        inside = ir::Builder(loop_).constant(
            mlir::DenseElementsAttr(splat).resizeSplat(group_type(value, dim)));
      } else if (value.getDefiningOp<ir::EmptyOp>()) {
        inside = ir::Builder(loop_).empty(group_type(value, dim));
      } else if (auto iota = value.getDefiningOp<IotaOp>();
                 iota && iota.getIotaDimension() != dim) {
        // An argmax is known by it.
        inside = ir::Builder(loop_).iota(ir::dtype_of(value), group_type(value, dim).getShape(),
                                         iota.getIotaDimension());
      } else if (!inside) {
        inside = block->addArgument(group_type(value, dim), value.getLoc());
        Dims split(shape_of(inside));
        if (with_lanes) split.insert(split.begin() + dim, groups_);
        operands.push_back(with_lanes ? b_.move_dim(b_.reshape(value, split), dim, 0) : value);
      }
      use->set(inside);
    }
    return operands;
  }

  WhileOp loop_;
  const Lanes& lanes_;
  const int64_t size_, groups_;
  ir::Builder b_;
};

}  // namespace

mlir::LogicalResult split_lanes(mlir::ModuleOp module, const Options& options,
                                const Target& target) {
  if (!is_enabled(options, "lanes")) return mlir::success();
  mlir::SymbolTable symbols(module);
  llvm::SmallVector<WhileOp> pending;
  const auto add_outermost_loops = [&](Operation* parent) {
    parent->walk<mlir::WalkOrder::PreOrder>([&](WhileOp loop) {
      if (loop == parent) return mlir::WalkResult::advance();
      pending.push_back(loop);
      return mlir::WalkResult::skip();
    });
  };
  add_outermost_loops(module);
  while (!pending.empty()) {
    WhileOp loop = pending.pop_back_val();
    const std::optional<Lanes> lanes = find_lanes(loop);
    const int64_t size = lanes ? group_size(loop, *lanes, target) : 0;
    if (lanes && size < lanes->count && !repeats_large_carries(loop, *lanes, size)) {
      Splitter(loop, *lanes, size).run(symbols);
    } else {
      add_outermost_loops(loop);
    }
  }
  return mlir::success();
}

}  // namespace weft
