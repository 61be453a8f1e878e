// What a program should give: the reference runtime's results, once the program is in a form that
// the reference runs.

#include "tests/random/test_case.h"
#include "weft/backends/reference/reference.h"
#include "weft/ir/builder.h"
#include "weft/ir/weft/transform_ops.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/status.h"

namespace weft::random_programs {
namespace {

using mlir::Value;
using mlir::ValueRange;

// A slice at a time, which owes nothing to the batching rules.
void map_by_scan(ir::VmapOp op) {
  ir::Builder b(op);
  op->replaceAllUsesWith(b.scan({}, op.getInputs(), op.getSize(), [&](ValueRange slices) {
    return b.inline_region(op.getBody(), slices);
  }));
  op.erase();
}

// The reference takes each window by itself, which for a running total is quadratic. Here each
// round doubles the reach of every total, so that even a sum of f64 is pairwise.
void accumulate_by_doubling(stablehlo::ReduceWindowOp op) {
  constexpr int64_t kMaxByWindows = 64;
  const Value x = op.getInputs()[0];
  const ir::Window window = ir::window_of(op);
  if (ir::product(window.sizes) <= kMaxByWindows) return;
  const int64_t dim = llvm::max_element(window.sizes) - window.sizes.begin();
  const int64_t length = ir::shape_of(x)[dim];
  const std::optional<ir::Combiner> combiner = ir::combiner_of(op.getBody());
  if (!combiner || window.sizes[dim] != length || ir::product(window.sizes) != length ||
      window.low[dim] + window.high[dim] != length - 1 || length <= kMaxByWindows) {
    return;
  }
  ir::Builder b(op);
  const DType dtype = ir::dtype_of(x), wide = is_float(dtype) ? f64 : dtype;
  Value totals = b.convert(x, wide);
  for (int64_t reach = 1; reach < length; reach *= 2) {
    const auto part = [&](int64_t from, int64_t to) {
      return b.slice_in_dim(totals, dim, from, to);
    };
    const Value joined = b.combine(*combiner, part(0, length - reach), part(reach, length));
    totals = window.low[dim] == 0 ? b.concatenate({joined, part(length - reach, length)}, dim)
                                  : b.concatenate({part(0, reach), joined}, dim);
  }
  const Value init = b.broadcast(b.convert(op.getInitValues()[0], wide), ir::shape_of(x));
  op.getResult(0).replaceAllUsesWith(b.convert(b.combine(*combiner, init, totals), dtype));
  op.erase();
}

}  // namespace

absl::StatusOr<std::vector<Array>> expected_results(const TestCase& test) {
  const ir::OwningModule module = test.module.get().clone();
  WEFT_RETURN_IF_ERROR(PassRunner().run(*module, {{"differentiate"}}));
  module.get().walk(map_by_scan);
  module.get().walk(accumulate_by_doubling);
  WEFT_ASSIGN_OR_RETURN(const auto executable, reference::compile(*module));
  std::vector<Array> arguments = test.arguments;
  return executable->call(arguments);
}

}  // namespace weft::random_programs
