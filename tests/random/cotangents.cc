#include "tests/random/cotangents.h"

#include "weft/ir/builder.h"
#include "weft/ir/weft/transform_ops.h"
#include "weft/passes/analysis/dataflow.h"

namespace weft::random_programs {
namespace {

using namespace ir;
using namespace stablehlo;
using ir::dtype_of;
using llvm::dyn_cast;
using llvm::isa;
using mlir::Operation;
using mlir::Value;

// Nothing stands for a cotangent on which runtimes may differ without limit.
using Cotangent = std::optional<Facts>;

// A rule may round several times, which `rounded` allows for only in f32 and wider.
Cotangent rounded_to(DType dtype, const Facts& facts, int64_t roundings) {
  const Facts result = rounded(facts, dtype, roundings + 4);
  return result.error > 0 && dtype < f32 ? Cotangent() : result;
}

// One sweep of reverse mode, over facts.
class Sweep {
 public:
  explicit Sweep(const KnownFacts& known) : known_(known) {}

  void add(Value value, Cotangent more) {
    if (!is_float(dtype_of(value))) return;
    const auto [entry, is_new] = cotangents_.try_emplace(value, more);
    if (is_new || !entry->second) return;
    entry->second = more ? rounded_to(dtype_of(value), sum_of(*entry->second, *more), 1) : more;
  }

  bool reaches(Value value) const { return cotangents_.contains(value); }
  Cotangent of(Value value) const { return cotangents_.lookup_or(value, Facts()); }

  void run(mlir::Block& block) {
    for (Operation& op : llvm::reverse(block)) {
      if (llvm::any_of(op.getResults(), [&](Value result) { return reaches(result); })) visit(&op);
    }
  }

 private:
  void visit(Operation* op) {
    if (isa<StopGradientOp, FloorOp, CeilOp, RoundOp, RoundNearestEvenOp, SignOp>(op)) return;
    if (auto scan = dyn_cast<ScanOp>(op)) {
      repeat(op, scan.getBody(), scan.carry_count(), scan.getLength());
    } else if (auto vmap = dyn_cast<VmapOp>(op)) {
      repeat(op, vmap.getBody(), 0, vmap.getSize());
    } else if (auto steps = op->getAttrOfType<mlir::IntegerAttr>(kMaxSteps)) {
      repeat(op, op->getRegion(1), op->getNumOperands(), steps.getInt());
    } else if (isa<IfOp, CaseOp>(op)) {
      for (mlir::Region& branch : op->getRegions()) repeat(op, branch, 0, 1);
    } else {
      for (Value result : op->getResults()) {
        if (!reaches(result)) continue;
        const Cotangent g = of(result);
        for (mlir::OpOperand& use : op->getOpOperands()) {
          if (is_float(dtype_of(use.get()))) add(use.get(), g ? through(use, *g) : g);
        }
      }
      for (Value captured : captured_by(op)) add(captured, {});
    }
  }

  // Up to `trips` times. A sum of facts also holds for any one of its terms.
  void repeat(Operation* op, mlir::Region& body, size_t carries, int64_t trips) {
    llvm::SmallVector<std::pair<size_t, Cotangent>> seeds;
    for (mlir::OpResult result : op->getResults()) {
      if (reaches(result)) seeds.emplace_back(result.getResultNumber(), of(result));
    }
    for (int64_t trip = 0;; ++trip) {
      for (const auto& [i, seed] : seeds) {
        if (i < carries) add(op->getOperand(i), seed);
      }
      if (trip == trips) return;
      for (const auto& [i, seed] : seeds) add(returned_by(body)[i], seed);
      run(body.front());
      llvm::erase_if(seeds, [&](const auto& seed) { return seed.first < carries; });
      for (auto [i, argument] : llvm::enumerate(body.getArguments())) {
        if (!reaches(argument)) continue;
        if (i < carries) {
          seeds.emplace_back(i, of(argument));
        } else {
          add(op->getOperand(i), of(argument));
        }
        cotangents_.erase(argument);
      }
      for (Operation& inner : body.front()) {
        for (Value result : inner.getResults()) cotangents_.erase(result);
      }
    }
  }

  // The values without facts are views and clamps of those with.
  bool is_exact(Value value) const {
    if (!is_float(dtype_of(value))) return true;
    if (known_.contains(value)) return known_.at(value).error == 0;
    return has_exact_operands(value.getDefiningOp());
  }

  bool has_exact_operands(Operation* op) const {
    return llvm::all_of(op->getOperands(), [&](Value operand) { return is_exact(operand); });
  }

  // What an op whose result has the cotangent `g` gives to one operand.
  Cotangent through(mlir::OpOperand& use, const Facts& g) const {
    Operation* op = use.getOwner();
    const Value x = use.get(), y = op->getResult(0);
    const DType dtype = is_float(dtype_of(y)) ? std::min(dtype_of(x), dtype_of(y)) : dtype_of(x);
    const auto sum = [&](const Facts& terms, int64_t count) {
      return rounded_to(dtype, sum_of(terms, std::max<int64_t>(count, 1)), count);
    };
    const auto times = [&](const Facts& slope, int64_t count = 1) {
      // An error could change the sign of a product with infinity.
      if ((g.error > 0 && slope.infinite) || (slope.error > 0 && g.infinite)) return Cotangent();
      return sum(product_of(g, slope), count);
    };
    const auto times_other = [&](int64_t count) {
      const auto other = known_.find(op->getOperand(1 - use.getOperandNumber()));
      return other == known_.end() ? Cotangent() : times(other->second, count);
    };
    // How many elements of y one of x reaches, if x is a scalar or is broadcast.
    const int64_t copies = element_count(y) / std::max<int64_t>(element_count(x), 1);
    const int64_t reach = rank_of(x) == 0 || isa<BroadcastInDimOp>(op) ? copies : 1;

    if (isa<AddOp, SubtractOp, NegOp, SelectOp, ConvertOp, WatchOp, OptimizationBarrierOp,
            BroadcastInDimOp, ReshapeOp, TransposeOp, ReverseOp, SliceOp, PadOp, ConcatenateOp,
            DynamicSliceOp, DynamicUpdateSliceOp, SortOp, chlo::TopKOp>(op)) {
      return sum(g, reach);
    }
    // A scatter rounds after each term, which in a narrow type can double the sum.
    if (isa<GatherOp>(op)) return sum(g, 2 * element_count(y));
    if (isa<MulOp>(op)) return times_other(1);
    if (isa<ConvolutionOp>(op)) return times_other(element_count(y));
    if (auto dot = dyn_cast<DotGeneralOp>(op)) {
      const DimsRef summed = dot.getDotDimensionNumbers().getLhsContractingDimensions();
      const int64_t terms = element_count(y) * product(pick(shape_of(dot.getLhs()), summed));
      return times_other(terms / std::max<int64_t>(element_count(x), 1));
    }
    if (isa<ExpOp>(op) && known_.contains(y)) return times(known_.at(y));
    if (isa<TanhOp, LogisticOp, SineOp, CosineOp, chlo::ErfOp>(op)) {
      return times({.bound = 2, .error = 4 * known_.at(y).error});
    }
    const std::optional<Combiner> combiner =
        isa<ReduceOp, ReduceWindowOp, ScatterOp>(op) ? combiner_of(op->getRegion(0)) : std::nullopt;
    if (combiner == Combiner::kAdd || combiner == Combiner::kReplace) {
      auto pool = dyn_cast<ReduceWindowOp>(op);
      return sum(g, pool ? product(window_of(pool).sizes) : reach);
    }

    // The slope of the rest jumps, so runtimes must agree on where. Ties share it.
    if (!has_exact_operands(op)) return {};
    if (isa<AbsOp, MaxOp, MinOp, ClampOp>(op) || (isa<RemOp>(op) && use.getOperandNumber() == 0)) {
      const int halvings = isa<ClampOp>(op) ? 2 : isa<MaxOp, MinOp>(op);
      return times({.bound = 1, .fraction_bits = halvings}, reach);
    }
    if (isa<ReduceOp>(op) && combiner && splat_value(op->getOperand(1))) {
      return times({.bound = 1, .error = 64 * epsilon_of(dtype)}, reach);
    }
    return {};
  }

  const KnownFacts& known_;
  llvm::DenseMap<Value, Cotangent> cotangents_;
};

}  // namespace

std::optional<std::vector<Facts>> cotangent_facts(Value output, const Facts& seed,
                                                  mlir::ValueRange watched,
                                                  const KnownFacts& known) {
  Sweep sweep(known);
  sweep.add(output, seed);
  sweep.run(*output.getParentBlock());
  if (llvm::none_of(watched, [&](Value x) { return sweep.reaches(x); })) return std::nullopt;
  std::vector<Facts> gradients;
  for (Value x : watched) {
    const Cotangent g = sweep.of(x);
    if (!g || g->error > 1e-3 * g->bound || g->bound > 0x1p40) return std::nullopt;
    gradients.push_back(*g);
    gradients.back().loose_zero = true;
  }
  return gradients;
}

}  // namespace weft::random_programs
