#include "weft/backends/cpu/kernel_emitter.h"

#include <numeric>

#include "weft/backends/cpu/large_matmul.h"
#include "weft/backends/cpu/matmul.h"
#include "weft/backends/cpu/reduce.h"
#include "weft/backends/cpu/scatter_sort.h"
#include "weft/backends/emit/vector_math.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;

// Written out element by element, a concatenation or a pad is resolved at compile time.
bool is_worth_unrolling(const KernelPlan& plan, int64_t count) {
  const auto selects = [](Operation& op) {
    return isa<stablehlo::ConcatenateOp, stablehlo::PadOp>(op);
  };
  return count < 4 || (count <= 16 && plan.rows == 1 &&
                       llvm::any_of(plan.fusion->getRegion(0).front(), selects));
}

// Visits the positions of this row, or this range of tasks, of a stage that has one for each
// element.
void for_each_position(const KernelContext& k, const Stage& stage, int64_t width,
                       LoopNest::PlainBody body) {
  const int64_t count = stage.rows / k.plan.rows, run = std::gcd(count, contiguous_run(stage));
  const IndexExpr first = k.row * count;
  if (k.is_cut_short(stage.roots[0])) {
    const int64_t columns = k.plan.triangle->columns;
    return k.nest.repeat(count / columns, [&](const IndexExpr& line) {
      k.for_live_vectors(width, {}, [&](const IndexExpr& i, mlir::ValueRange) {
        return body(first + line * columns + i * width + k.nest.lanes(width)), Values();
      });
    });
  }
  if (k.plan.rows > 1 || k.plan.tasks == 1) {
    if (is_worth_unrolling(k.plan, count)) {
      return k.nest.repeat(count, [&](const IndexExpr& i) { body(first + i); }, count);
    }
    // Without a loop, a small buffer's indices are constants, and it can live in registers.
    if (width > 1 && k.plan.rows == 1 && count * sizeof(float) <= kMaxRegisterBytes / 2) {
      return k.nest.repeat(
          count / run, [&](const IndexExpr& outer) { body(outer * run + k.nest.lanes(run)); },
          /*unroll=*/4);
    }
    return k.nest.repeat(count / run, [&](const IndexExpr& outer) {
      k.nest.for_each_vector(run, width,
                             [&](const IndexExpr& i) { body(first + outer * run + i); });
    });
  }
  const int64_t vectors = run / width, rest = run % width;
  const auto vector_of = [&](Value task) { return k.b.div(k.b.mul(task, vectors), k.plan.tasks); };
  const Value begin = vector_of(k.arguments.begin), end = vector_of(k.arguments.end);
  const Value has_rest = k.b.div(k.arguments.end, k.plan.tasks);  // One for the last task.
  k.nest.repeat(count / run, [&](const IndexExpr& outer) {
    if (vectors > 0) {
      k.nest.loop(begin, end, {0, vectors - 1}, {}, [&](const IndexExpr& i, mlir::ValueRange) {
        return body(outer * run + i * width + k.nest.lanes(width)), Values();
      });
    }
    if (rest == 0) return;
    k.nest.loop(0, has_rest, {0, 0}, {}, [&](const IndexExpr& once, mlir::ValueRange) {
      return body(outer * run + vectors * width + once + k.nest.lanes(rest)), Values();
    });
  });
}

void emit_loop(const KernelContext& k, const Stage& stage) {
  // A reduction's steps wait for each other, so it needs several vectors in flight.
  const bool only_reduces = llvm::all_of(stage.roots, llvm::IsaPred<stablehlo::ReduceOp>);
  const bool reduces = llvm::any_of(stage.roots, llvm::IsaPred<stablehlo::ReduceOp>);
  const int64_t width = k.plan.target.width(only_reduces ? 4
                                            : reduces    ? 2
                                                         : vectors_in_flight(stage));
  for_each_position(k, stage, width,
                    [&](const IndexExpr& position) { emit_position(k, stage, position); });
}

void find_live_columns(KernelContext& k) {
  const Triangle& triangle = *k.plan.triangle;
  const int64_t unit = k.plan.target.width(4);
  // An accumulating matmul takes the columns a tile at a time, and may overshoot.
  const bool overshoots =
      llvm::any_of(k.plan.stages, [](const Stage& stage) { return stage.groups > 0; });
  const IndexExpr needed = triangle.needed_columns(k.nest.space(), k.row, k.plan.rows);
  const IndexExpr live =
      k.nest.space().floor_div(needed + (overshoots ? kMaxTileRows - 1 : 0) + (unit - 1), unit) *
      unit;
  k.needed_columns = k.b.min(k.nest.value_of(needed), triangle.columns);
  k.live_columns = k.b.min(k.nest.value_of(live), triangle.columns);
}

void emit_row(KernelContext k) {
  if (k.plan.triangle) find_live_columns(k);
  for (const Stage& stage : k.plan.stages) {
    for (Operation* root : stage.roots) {
      for (Value result : root->getResults()) {
        const auto offset = k.plan.scratch.offsets.find(result);
        if (offset == k.plan.scratch.offsets.end()) continue;
        const int64_t bytes = byte_size(result) / k.plan.rows,
                      size = element_count(result) / k.plan.rows;
        const Value pointer =
            bytes <= kMaxRegisterBytes
                ? k.b.allocate_on_stack(bytes)
                : k.b.advance(k.arguments.scratch, k.b.integer_type(8), offset->second);
        k.elements.place(result, {pointer, k.row * size, size});
      }
    }
    // In the order of StageKind.
    static constexpr void (*kEmitters[])(const KernelContext&, const Stage&) = {
        emit_loop,   emit_row_reduce,   emit_accumulate, emit_loop,
        emit_matmul, emit_large_matmul, emit_scatter,    emit_sort};
    kEmitters[static_cast<int>(stage.kind)](k, stage);
    if (stage.kind == StageKind::large_matmul) break;
  }
}

}  // namespace

void emit_kernel(CodeBuilder& b, const KernelPlan& plan, const KernelArguments& arguments) {
  LoopNest nest(b);
  ElementEmitter elements(nest, emit_vector_math);
  for (auto [tensor, pointer] : llvm::zip(boundary_of(plan.fusion), arguments.buffers)) {
    elements.place(tensor, {pointer, 0, element_count(tensor)});
  }
  const auto row = [&](const IndexExpr& number) {
    emit_row({{b, nest, elements}, plan, arguments, number});
  };
  if (plan.tasks == 1 || plan.rows == 1) return nest.repeat(plan.rows, row);
  const int64_t rows_per_task = plan.rows / plan.tasks;
  nest.loop(b.mul(arguments.begin, rows_per_task), b.mul(arguments.end, rows_per_task),
            {0, plan.rows - 1}, {},
            [&](const IndexExpr& number, mlir::ValueRange) { return row(number), Values(); });
}

}  // namespace weft
