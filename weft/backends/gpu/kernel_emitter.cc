#include "weft/backends/gpu/kernel_emitter.h"

#include "weft/backends/emit/guarded_tiles.h"
#include "weft/backends/emit/solvers.h"
#include "weft/backends/emit/vector_math.h"
#include "weft/backends/gpu/stages.h"
#include "weft/runtime/gpu/kernel_abi.h"

namespace weft::gpu {
namespace {

using mlir::Value;

void emit_pointwise(const KernelContext& k, const Stage& stage) {
  const int64_t count = position_count(stage) / k.plan.tiles;
  const int64_t width = width_for(k.plan, stage, count, contiguous_run(stage), k.team.size());
  const int64_t vectors = count / width;
  const IndexExpr first = k.tile * count;
  const auto emit_vector = [&](const IndexExpr& i) {
    emit_position(k, stage, first + i * width + k.nest.lanes(width));
  };
  k.team.distribute(vectors, [&](const IndexExpr& i) {
    if (!k.is_cut_short(stage.roots[0])) return emit_vector(i);
    const int64_t columns = k.plan.triangle->columns;
    const IndexExpr column = k.nest.space().mod(i * width, columns);
    when_below(k.nest, i, vectors, k.nest.test_within(k.live_columns - column, 1, columns),
               emit_vector);
  });
  if (count % width == 0) return;
  k.team.distribute(count % width,
                    [&](const IndexExpr& i) { emit_position(k, stage, i + vectors * width); });
}

// A thread to each matrix, or to each column of a right side.
void emit_solvers(const KernelContext& k, const Stage& stage) {
  const int64_t columns = solver_columns(stage.roots[0]);
  k.team.distribute(stage.extent * columns, [&](const IndexExpr& i) {
    const IndexExpr matrix = k.nest.space().floor_div(i, columns);
    emit_solver(k, stage.roots[0], matrix, i - matrix * columns);
  });
}

void emit_transposing(const KernelContext& k, const Stage& stage) {
  constexpr int64_t kSide = Tiling::kSide;
  Tiling tiling = *k.plan.tiling;
  const ir::DimsRef shape = shape_of(tiling.op);
  const Value source = tiling.op.getOperand();
  const DType dtype = ir::dtype_of(source);
  const Index corner = k.nest.space().delinearize(k.tile, tiling.tiles);
  // Neighbouring threads move along `inner`. `body` also gets the element's place in the tile.
  const auto sweep = [&](int64_t inner, int64_t outer, auto body) {
    k.team.distribute(kSide * kSide, [&](const IndexExpr& i) {
      const IndexExpr y = k.nest.space().floor_div(i, kSide), x = i - y * kSide;
      const IndexExpr place =
          inner == tiling.read_dim ? y * Tiling::kPitch + x : x * Tiling::kPitch + y;
      Index index = corner;
      when_below(k.nest, corner[outer] * kSide + y, shape[outer], nullptr, [&](const IndexExpr& v) {
        when_below(k.nest, corner[inner] * kSide + x, shape[inner], nullptr,
                   [&](const IndexExpr& u) {
                     index[outer] = v, index[inner] = u;
                     body(index, operand_index(k.nest.space(), tiling.op, index), place);
                   });
      });
    });
  };
  sweep(tiling.read_dim, tiling.written_dim,
        [&](const Index&, const Index& from, const IndexExpr& place) {
          k.put(k.elements.element(source, from), dtype, place);
        });
  k.team.wait_for_all();
  sweep(tiling.written_dim, tiling.read_dim,
        [&](const Index& to, const Index& from, const IndexExpr& place) {
          const IndexExpr position = k.nest.space().linearize(from, shape_of(source));
          k.elements.remember(source, position, k.take(dtype, place));
          emit_position(k, stage, k.nest.space().linearize(to, shape));
        });
}

class KernelEmitter {
 public:
  KernelEmitter(CodeBuilder& b, const Thread& thread, const KernelPlan& plan,
                const KernelArguments& arguments)
      : b_(b), thread_(thread), plan_(plan), arguments_(arguments) {
    const auto memory = [&](int64_t offset, int64_t bytes) {
      if (plan.launch.threads == 1) return b.allocate_on_stack(bytes);
      return b.advance(arguments.block_memory, b.integer_type(8), offset);
    };
    for (mlir::Operation& op : plan.fusion->getRegion(0).front()) {
      for (Value result : op.getResults()) {
        const auto offset = plan.scratch.offsets.find(result);
        if (offset == plan.scratch.offsets.end()) continue;
        scratch_.emplace_back(result, memory(offset->second, byte_size(result) / plan.tiles));
      }
    }
    if (const int64_t own_bytes = plan.launch.block_bytes - plan.scratch.bytes; own_bytes > 0)
      own_memory_ = memory(plan.scratch.bytes, own_bytes);
    if (plan.triangle) guarded_.emplace(b, *plan.triangle, plan.stages, plan.tiles);
  }

  void emit() {
    const int64_t tiles_each = plan_.is_flat ? 1 : plan_.tiles / plan_.launch.blocks;
    if (tiles_each == 1) return emit_tile(arguments_.block);
    const Value first = plan_.launch.blocks == 1
                            ? b_.index(0)
                            : b_.mul(b_.convert(arguments_.block, b_.integer_type(64)), tiles_each);
    b_.for_loop(first, b_.add(first, tiles_each), {}, [&](Value tile, mlir::ValueRange) {
      emit_tile(tile);
      wait_for_block();
      return Values();
    });
  }

 private:
  void wait_for_block() {
    if (plan_.launch.threads > 1) thread_.barrier();
  }

  void emit_tile(Value tile) {
    if (guarded_) {
      return guarded_->emit_tile(
          tile,
          {.holds = [&](const Guard& guard) { return holds(guard, tile); },
           .stage = [&](const Stage& stage, Value is_short) { emit_stage(stage, tile, is_short); },
           .barrier = [&] { wait_for_block(); }});
    }
    for (const Stage& stage : plan_.stages) {
      if (&stage != plan_.stages.data()) wait_for_block();
      emit_stage(stage, tile, /*is_short=*/nullptr);
    }
  }

  // Each warp tests all the elements, so that the block agrees without a word between them.
  Value holds(const Guard& guard, Value tile) {
    Value fails;
    afresh(tile, plan_.launch.threads, [&](const KernelContext& k) {
      const int64_t size = std::min<int64_t>(k.team.size(), kWarpSize);
      const Team warp(k.nest, thread_, k.nest.space().mod(k.team.member(), size), size);
      const Value own =
          guarded_->finds_failure(k, guard, k.tile, plan_.width,
                                  [&](int64_t count, mlir::ValueRange inits, LoopNest::Body body) {
                                    return warp.fold(count, count, inits, body);
                                  });
      fails = warp.across_warp(b_.convert(own, b_.integer_type(32), Sign::is_unsigned),
                               [&](Value x, Value y) { return b_.bit_or(x, y); });
    });
    return b_.compare(fails, Relation::eq, 0);
  }

  void emit_stage(const Stage& stage, Value tile, Value is_short) {
    const auto emit_for = [&](int64_t threads) {
      afresh(tile, threads, [&](KernelContext& k) {
        if (is_short) k.live_columns = live_columns(k.nest, k.tile, is_short);
        emit_work(k, stage);
      });
      return Values();
    };
    // A lone element has no index, and so nothing to keep its code from running ahead of a test.
    if (plan_.launch.threads > 1 && is_pointwise(stage) && position_count(stage) == plan_.tiles) {
      b_.if_else(b_.compare(thread_.id(), Relation::eq, 0), {}, [&] { return emit_for(1); });
    } else {
      emit_for(plan_.launch.threads);
    }
  }

  // Nothing that a stage reads may be loaded before the barrier, so each has its own loop nest.
  void afresh(Value tile_number, int64_t threads, llvm::function_ref<void(KernelContext&)> body) {
    LoopNest nest(b_, LoopNest::Scalars::narrow_if_possible);
    const auto variable = [&](auto value, int64_t count) {
      return count == 1 ? IndexExpr(0) : nest.variable(value, {0, count - 1});
    };
    const int64_t blocks = plan_.launch.blocks;
    IndexExpr tile = variable(tile_number, plan_.is_flat ? blocks : plan_.tiles);
    const IndexExpr thread = variable(thread_.id(), threads);
    const Team team =
        plan_.is_flat && !plan_.tiling
            ? Team(nest, thread_, std::exchange(tile, 0) * threads + thread, blocks * threads)
            : Team(nest, thread_, thread, threads);

    ElementEmitter elements(nest, emit_vector_math, {.rounding_to_bf16 = true});
    for (auto [tensor, pointer] : llvm::zip(boundary_of(plan_.fusion), arguments_.buffers)) {
      elements.place(tensor, {pointer.address, 0, element_count(tensor), pointer.alignment});
    }
    for (auto [tensor, address] : scratch_) {
      const int64_t size = element_count(tensor) / plan_.tiles;
      elements.place(tensor, {address, tile * size, size, kBufferAlignment});
    }
    KernelContext k{{b_, nest, elements}, plan_, team, tile, own_memory_};
    body(k);
  }

  void emit_work(const KernelContext& k, const Stage& stage) const {
    if (plan_.tiling) return emit_transposing(k, stage);
    if (is_pointwise(stage) || (plan_.is_flat && stage.kind == StageKind::accumulate))
      return emit_pointwise(k, stage);
    // In the order of StageKind.
    static constexpr void (*kEmitters[])(const KernelContext&, const Stage&) = {
        emit_pointwise, emit_row_reduce, emit_accumulate, emit_pointwise, emit_matmul,
        emit_matmul,    emit_scatter,    emit_sort,       emit_solvers};
    kEmitters[static_cast<int>(stage.kind)](k, stage);
  }

  IndexExpr live_columns(LoopNest& nest, const IndexExpr& tile, Value is_short) {
    const IndexExpr needed = plan_.triangle->needed_columns(nest.space(), tile, plan_.tiles);
    const IndexExpr units = nest.space().floor_div(needed + (kTriangleUnit - 1), kTriangleUnit);
    const int64_t all = plan_.triangle->columns / kTriangleUnit;
    const Value live = b_.select(is_short, b_.min(nest.value_of(units), all), all);
    return nest.variable(live, {1, all}) * kTriangleUnit;
  }

  CodeBuilder& b_;
  const Thread& thread_;
  const KernelPlan& plan_;
  const KernelArguments& arguments_;
  llvm::SmallVector<std::pair<Value, Value>> scratch_;
  Value own_memory_;
  std::optional<GuardedTiles> guarded_;
};

}  // namespace

void KernelContext::put(Value element, DType dtype, const IndexExpr& position) const {
  const mlir::Type type = elements.ops().memory_type(dtype);
  b.store(b.convert(element, type, Sign::is_unsigned),
          b.advance(own_memory, type, nest.value_of(position)));
}

Value KernelContext::take(DType dtype, const IndexExpr& position) const {
  const mlir::Type type = elements.ops().memory_type(dtype);
  return b.convert(b.load(b.advance(own_memory, type, nest.value_of(position)), type),
                   elements.ops().register_type(dtype));
}

void emit_kernel(CodeBuilder& b, const Thread& thread, const KernelPlan& plan,
                 const KernelArguments& arguments) {
  KernelEmitter(b, thread, plan, arguments).emit();
}

}  // namespace weft::gpu
