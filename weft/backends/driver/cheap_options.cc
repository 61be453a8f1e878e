#include "weft/backends/driver/cheap_options.h"

#include "weft/ir/import/parse.h"
#include "weft/passes/analysis/cost.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;

// The reference runtime takes some 20 ns for each, and LLVM no less than 3 ms for a program.
constexpr double kMaxInterpretedElements = 1 << 15;
// Unoptimised code takes some 0.1 ns longer for each, and saves tens of milliseconds of compiling.
constexpr double kMaxQuickWork = 1 << 28;
// A larger program would run slowly for too long, while it is compiled again. It is the user's own
// function, which is called many times, so the more ops it has, the less work it may do.
constexpr double kMaxOpsTimesWork = 16 * kMaxQuickWork;
constexpr int64_t kMaxOps = 1000;

// Whether the reference runtime gives the bits that generated code does. With floats it may not:
// its functions are libm's, it sums in another order, and even its negation flushes denormals.
bool is_exact(Operation* op) {
  const auto holds_floats = [](mlir::Value x) { return is_inexact(ir::dtype_of(x)); };
  if (llvm::none_of(op->getOperands(), holds_floats) &&
      llvm::none_of(op->getResults(), holds_floats))
    return true;
  return is_view(op) ||
         isa<BitcastConvertOp, CompareOp, ConcatenateOp, ConstantOp, DynamicUpdateSliceOp, GatherOp,
             PadOp, ReturnOp, SelectOp, mlir::func::CallOp, mlir::func::ReturnOp>(op);
}

struct Size {
  explicit Size(mlir::ModuleOp module) : functions(module) {}

  void add(Operation* function) {
    function->getRegion(0).walk([&](Operation* op) {
      if (++ops > kMaxOps) return mlir::WalkResult::interrupt();
      if (const mlir::FlatSymbolRefAttr callee = ir::callee_of(op)) {
        add(functions.lookup(callee.getAttr()));
      } else {
        add_work(op);
      }
      is_all_exact &= is_exact(op);
      return mlir::WalkResult::advance();
    });
  }

  void add_work(Operation* op) {
    double most = 0, all = 1;
    for (const mlir::Value x : llvm::concat<mlir::Value>(op->getOperands(), op->getResults())) {
      most = std::max<double>(most, element_count(x));
      all *= element_count(x);
    }
    elements += most;
    // For matrices, the product of the three sizes is the square of the multiply-adds.
    work += isa<DotGeneralOp, ConvolutionOp>(op)                  ? std::sqrt(all)
            : isa<SortOp, ReduceWindowOp, SelectAndScatterOp>(op) ? 64 * most
            : isa<WhileOp, ir::ScanOp>(op) ? INFINITY
                                           : most * std::max<int64_t>(cost_of(op), 1);
  }

  mlir::SymbolTable functions;
  int64_t ops = 0;
  double elements = 0, work = 0;
  bool is_all_exact = true;
};

}  // namespace

std::optional<Options> cheap_options(mlir::ModuleOp module, const Options& options) {
  // Any other option asks about one form of the program.
  const Options plain{.threads = options.threads,
                      .cache = options.cache,
                      .cache_dir = options.cache_dir,
                      .devices = options.devices};
  auto main = module.lookupSymbol<mlir::func::FuncOp>("main");
  if (options != plain || !main || has_shardings(module)) return std::nullopt;
  Size size(module);
  size.add(main);
  if (size.ops > kMaxOps || size.work > std::min(kMaxQuickWork, kMaxOpsTimesWork / size.ops))
    return std::nullopt;
  // Only generated code updates in place.
  const bool donates = llvm::any_of(llvm::seq(main.getNumArguments()),
                                    [&](unsigned i) { return ir::is_donated(main, i); });
  Options cheap = options;
  if (size.is_all_exact && size.elements <= kMaxInterpretedElements && !donates) {
    cheap.runtime = "reference";
  } else {
    cheap.opt = "quick";
  }
  return cheap;
}

}  // namespace weft
