#include "weft/backends/cpu/kernel_emitter.h"

#include <numeric>

#include "weft/backends/cpu/attention.h"
#include "weft/backends/cpu/large_matmul.h"
#include "weft/backends/cpu/matmul.h"
#include "weft/backends/cpu/reduce.h"
#include "weft/backends/cpu/running_total.h"
#include "weft/backends/cpu/scatter.h"
#include "weft/backends/cpu/solver.h"
#include "weft/backends/cpu/sort.h"
#include "weft/backends/emit/guarded_tiles.h"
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
  return count < 4 || (count <= 16 && plan.tiles == 1 &&
                       llvm::any_of(plan.fusion->getRegion(0).front(), selects));
}

// Visits the positions of this tile, or this range of tasks, of a stage that has one for each
// element.
void for_each_position(const KernelContext& k, const Stage& stage, int64_t width,
                       LoopNest::PlainBody body) {
  const auto [first, count, step] = k.part_of(k.plan.positions(stage));
  const int64_t run =
      k.plan.run(stage) == k.plan.positions(stage) ? count : std::gcd(count, k.plan.run(stage));
  if (k.is_cut_short(stage.roots[0])) {
    const int64_t columns = k.plan.triangle->columns;
    return k.nest.repeat(count / columns, [&](const IndexExpr& row) {
      k.for_live_vectors(width, {}, [&](const IndexExpr& i, mlir::ValueRange) {
        body(first + row * columns + i * width + k.nest.lanes(width));
        return Values();
      });
    });
  }
  if (k.plan.tiles > 1 || k.plan.tasks == 1) {
    if (is_worth_unrolling(k.plan, count)) {
      return k.nest.repeat(count, [&](const IndexExpr& i) { body(first + i); }, count);
    }
    // Without a loop, a small buffer's indices are constants, and it can live in registers.
    if (width > 1 && k.plan.tiles == 1 && count * sizeof(float) <= kMaxRegisterBytes / 2) {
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
        body(outer * run + i * width + k.nest.lanes(width));
        return Values();
      });
    }
    if (rest == 0) return;
    k.nest.loop(0, has_rest, {0, 0}, {}, [&](const IndexExpr& once, mlir::ValueRange) {
      body(outer * run + vectors * width + once + k.nest.lanes(rest));
      return Values();
    });
  });
}

void emit_loop(const KernelContext& k, const Stage& stage) {
  if (k.plan.transposition) return k.plan.transposition->emit_block(k, stage, k.tile);
  if (const Interleaving* interleaving = k.plan.interleaving(stage)) {
    return for_each_position(k, stage, k.plan.processor.width(1),
                             [&](const IndexExpr& runs) { interleaving->emit(k, stage, runs); });
  }
  // A reduction's steps wait for each other, so it needs several vectors in flight.
  const bool only_reduces = llvm::all_of(stage.roots, llvm::IsaPred<stablehlo::ReduceOp>);
  const bool reduces = llvm::any_of(stage.roots, llvm::IsaPred<stablehlo::ReduceOp>);
  const int64_t width = k.plan.processor.width(only_reduces ? 4
                                               : reduces    ? 2
                                                            : vectors_in_flight(stage));
  for_each_position(k, stage, width,
                    [&](const IndexExpr& position) { emit_position(k, stage, position); });
}

void find_live_columns(KernelContext& k, Value is_short) {
  const Triangle& triangle = *k.plan.triangle;
  const int64_t unit = k.plan.processor.width(4);
  // An accumulating matmul takes the columns a tile at a time, and may overshoot.
  const bool overshoots =
      llvm::any_of(k.plan.stages, [](const Stage& stage) { return stage.groups > 0; });
  const IndexExpr needed = triangle.needed_columns(k.nest.space(), k.tile, k.plan.tiles);
  const IndexExpr live =
      k.nest.space().floor_div(needed + (overshoots ? kMaxTileRows - 1 : 0) + (unit - 1), unit) *
      unit;
  const auto capped = [&](const IndexExpr& columns) {
    return k.b.select(is_short, k.b.min(k.nest.value_of(columns), triangle.columns),
                      triangle.columns);
  };
  k.needed_columns = capped(needed);
  k.live_columns = capped(live);
}

void emit_stage(const KernelContext& k, const Stage& stage) {
  // In the order of StageKind.
  static constexpr void (*kEmitters[])(const KernelContext&, const Stage&) = {
      emit_loop,    emit_row_reduce,    emit_accumulate, emit_loop,
      emit_matmul,  emit_large_matmul,  emit_scatter,    emit_sort,
      emit_solvers, emit_running_total, emit_attention};
  kEmitters[static_cast<int>(stage.kind)](k, stage);
}

class KernelEmitter {
 public:
  KernelEmitter(CodeBuilder& b, const KernelPlan& plan, const KernelArguments& arguments)
      : b_(b), plan_(plan), arguments_(arguments) {
    for (Operation& op : plan.fusion->getRegion(0).front()) {
      for (Value result : op.getResults()) {
        const auto offset = plan.scratch.offsets.find(result);
        if (offset == plan.scratch.offsets.end()) continue;
        const int64_t bytes = byte_size(result) / plan.tiles;
        scratch_.emplace_back(
            result, bytes <= kMaxRegisterBytes
                        ? b.allocate_on_stack(bytes)
                        : b.advance(arguments.scratch, b.integer_type(8), offset->second));
      }
    }
  }

  void emit() const {
    LoopNest nest(b_);
    if (plan_.triangle) {
      const GuardedTiles guarded(b_, *plan_.triangle, plan_.stages, plan_.tiles);
      return for_each_tile(
          nest, [&](const IndexExpr& tile) { emit_guarded_tile(guarded, nest.value_of(tile)); });
    }
    const auto emit_stages = [&](const KernelContext& k) {
      for (const Stage& stage : plan_.stages) {
        emit_stage(k, stage);
        if (stage.kind == StageKind::large_matmul) break;  // The rest is its epilogue.
      }
    };
    for_each_tile(nest, [&](const IndexExpr& tile) { in_tile(nest, tile, emit_stages); });
    if (!plan_.ragged || plan_.ragged->rows % plan_.ragged->rows_each == 0) return;
    nest.when(plan_.tasks > 1 ? b_.compare(arguments_.end, Relation::eq, plan_.tasks) : Value(),
              [&] {
                in_tile(nest, nest.variable(b_.index(plan_.tiles), {plan_.tiles, plan_.tiles}),
                        emit_stages, /*is_rest=*/true);
              });
  }

 private:
  using TileBody = llvm::function_ref<void(KernelContext&)>;

  void for_each_tile(LoopNest& nest, LoopNest::PlainBody body) const {
    const bool is_cut_at_load = !plan_.tasks_by_threads.empty();
    if (!is_cut_at_load && (plan_.tasks == 1 || plan_.tiles == 1))
      return nest.repeat(plan_.tiles, body);
    const int64_t tiles_per_task = is_cut_at_load || plan_.ragged ? 1 : plan_.tiles / plan_.tasks;
    const Value end = b_.mul(arguments_.end, tiles_per_task);
    nest.loop(b_.mul(arguments_.begin, tiles_per_task),
              plan_.ragged ? b_.min(end, plan_.tiles) : end, {0, plan_.tiles - 1}, {},
              [&](const IndexExpr& tile, mlir::ValueRange) {
                body(tile);
                return Values();
              });
  }

  void in_tile(LoopNest& nest, const IndexExpr& tile, TileBody body, bool is_rest = false) const {
    ElementEmitter elements(nest, emit_vector_math, {.f64_vectors = true});
    KernelContext k{{b_, nest, elements}, plan_, arguments_, tile};
    k.is_rest = is_rest;
    for (auto [tensor, pointer] : llvm::zip(boundary_of(plan_.fusion), arguments_.buffers)) {
      elements.place(tensor, {pointer, 0, element_count(tensor)});
    }
    for (auto [tensor, pointer] : scratch_) {
      const KernelContext::Part part = k.part_of(element_count(tensor));
      elements.place(tensor, {pointer, part.first, part.count});
    }
    body(k);
  }

  void emit_guarded_tile(const GuardedTiles& guarded, Value tile) const {
    const auto afresh = [&](TileBody body) {
      LoopNest nest(b_);
      in_tile(nest, nest.variable(tile, {0, plan_.tiles - 1}), body);
    };
    const auto holds = [&](const Guard& guard) {
      Value fails;
      afresh([&](const KernelContext& k) {
        fails =
            guarded.finds_failure(k, guard, k.tile, plan_.processor.width(4),
                                  [&](int64_t count, mlir::ValueRange inits, LoopNest::Body body) {
                                    return k.nest.repeat(count, inits, body);
                                  });
      });
      return b_.bit_xor(fails, 1);
    };
    const auto stage = [&](const Stage& next, Value is_short) {
      afresh([&](KernelContext& k) {
        find_live_columns(k, is_short);
        emit_stage(k, next);
      });
    };
    guarded.emit_tile(tile, {holds, stage});
  }

  CodeBuilder& b_;
  const KernelPlan& plan_;
  const KernelArguments& arguments_;
  llvm::SmallVector<std::pair<Value, Value>> scratch_;  // Each tensor, and its address.
};

}  // namespace

void emit_kernel(CodeBuilder& b, const KernelPlan& plan, const KernelArguments& arguments) {
  KernelEmitter(b, plan, arguments).emit();
}

}  // namespace weft
