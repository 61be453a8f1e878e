// The loops, from the outside in:
//
//   block    of the result: one task
//   slab     of the depth. The left operand's part stays in cache, packed if it is transposed.
//   panel    of the right operand's columns, packed
//   tile     a few rows across the panel, which the epilogue takes while they are in cache
//   strip    as many of the tile's columns as fit in registers
//
// The innermost loop leaves the memory system idle, so it prefetches the next panel and whatever
// the epilogue touches. A ragged edge is covered by a last tile or panel that overlaps the one
// before.

#include "weft/backends/cpu/large_matmul.h"

#include "weft/backends/cpu/matmul.h"
#include "weft/runtime/imports.h"
#include "weft/runtime/memory.h"
#include "weft/runtime/thread_pool.h"

namespace weft {
namespace {

using llvm::divideCeil;
using mlir::Value;
using mlir::ValueRange;
using stablehlo::DotGeneralOp;

constexpr int64_t kLine = kAlignment / sizeof(float);
// Steps of the depth between two bursts of prefetches.
constexpr int64_t kChunk = 64;
constexpr int64_t kUnroll = 2;

// The size, a multiple of `unit`, of the fewest equal parts that are no larger than `most`.
int64_t balanced(int64_t size, int64_t most, int64_t unit) {
  return llvm::alignTo(divideCeil(size, divideCeil(size, most)), unit);
}

struct Blocking {
  Blocking(const MatmulLayout& layout, const Target& target, const Options& options) {
    // A panel's rows are a few cache lines long, and a tile's part of a slab fits the first cache.
    constexpr int64_t kPanel = 64, kMaxSlab = 320;
    const int64_t sums = target.vector_registers * 3 / 4, lanes = target.lanes();
    // The last panel overlaps the one before, so equal parts repeat the fewest columns.
    strip = std::min(layout.n, balanced(layout.n, lanes * sums / 6, lanes));
    tile = std::min<int64_t>({layout.m, kMaxTileRows, sums / llvm::divideCeilSigned(strip, lanes)});
    panel = strip *
            std::min(layout.n / strip, balanced(divideCeil(layout.n, strip), kPanel / strip, 1));
    // This alone decides how sums are grouped, so the result does not depend on the threads.
    slab = std::min(layout.k, balanced(layout.k, kMaxSlab, kChunk));
    slabs = divideCeil(layout.k, slab);
    tiles = divideCeil(layout.m, tile);
    panels = divideCeil(layout.n, panel);

    // Each block packs its panels, and a transposed left operand, for itself. So blocks are as
    // large as the cache allows: the left operand takes a little over half of it, and partial sums
    // the rest.
    const auto fit = [&](int64_t sixteenths, int64_t floats) {
      return std::max<int64_t>(target.cache_bytes * sixteenths / 16 / (floats * sizeof(float)), 1);
    };
    block_tiles = balanced(tiles, fit(10, slab * tile), 1);
    block_panels = slabs == 1 ? panels : balanced(panels, fit(6, block_tiles * tile * panel), 1);
    if (layout.batch * layout.m * layout.n * layout.k / 2 < kParallelWork) return;
    share_between(options.threads > 0 ? options.threads : available_cores(), layout);
  }

  // Cuts blocks until every thread gets as many, or there are too many for that to matter.
  void share_between(int64_t threads, const MatmulLayout& layout) {
    while (tasks(layout) % threads != 0 && tasks(layout) < 8 * threads &&
           block_tiles * block_panels > 1) {
      const int64_t columns = block_panels * panel * (layout.lhs_transposed ? 1 : 4);
      const bool cuts_columns =
          block_tiles == 1 || (block_panels > 1 && columns >= block_tiles * tile);
      int64_t& side = cuts_columns ? block_panels : block_tiles;
      side = balanced(cuts_columns ? panels : tiles, side - 1, 1);
    }
  }

  int64_t down() const { return divideCeil(tiles, block_tiles); }
  int64_t across() const { return divideCeil(panels, block_panels); }
  int64_t tasks(const MatmulLayout& layout) const { return layout.batch * down() * across(); }

  // In floats. The padding keeps the packed tiles in different cache sets.
  int64_t packed_tile() const { return slab * tile + kLine; }
  int64_t panel_floats() const { return llvm::alignTo(slab * panel, kLine); }
  int64_t sum_floats() const {
    return llvm::alignTo(tile * panel * (slabs > 1 ? block_tiles * block_panels : 1), kLine);
  }

  int64_t tile, strip, panel, slab;  // In elements.
  int64_t tiles, panels, slabs, block_tiles, block_panels;
};

// An operand in memory.
struct Matrix {
  Value pointer;
  int64_t down, across;
};

Matrix locate_matrix(const KernelContext& k, DotGeneralOp op, int position,
                     const IndexExpr& batch) {
  const Value operand = op->getOperand(position);
  const int i = k.nest.space().add_variable({0, shape_of(operand).end()[-2] - 1});
  const int j = k.nest.space().add_variable({0, shape_of(operand).back() - 1});
  const auto [buffer, at] = k.elements.locate(
      operand, k.matrix_index(operand, batch, IndexExpr::of_atom(i), IndexExpr::of_atom(j)));
  Matrix matrix{k.elements.pointer_to(buffer, at.without(i).without(j)), at.coefficient_of(i),
                at.coefficient_of(j)};
  if (position == 0 && MatmulLayout(op).lhs_transposed) std::swap(matrix.down, matrix.across);
  return matrix;
}

class BlockEmitter {
 public:
  BlockEmitter(const KernelContext& k, DotGeneralOp op)
      : k_(k),
        b_(k.b),
        op_(op),
        layout_(op),
        s_(layout_, k.plan.target, k.plan.options),
        block_(k.nest.space().delinearize(k.row, {{layout_.batch, s_.down(), s_.across()}})),
        left_(locate_matrix(k, op, 0, block_[0])),
        right_(locate_matrix(k, op, 1, block_[0])),
        first_tile_(k.nest.value_of(block_[1] * s_.block_tiles)),
        end_tile_(b_.min(b_.add(first_tile_, s_.block_tiles), s_.tiles)),
        first_panel_(k.nest.value_of(block_[2] * s_.block_panels)),
        end_panel_(b_.min(b_.add(first_panel_, s_.block_panels), s_.panels)) {}

  void call_library() {
    const Value top = b_.mul(first_tile_, s_.tile), left = b_.mul(first_panel_, s_.panel);
    Values arguments = {b_.sub(b_.min(b_.mul(end_tile_, s_.tile), layout_.m), top),
                        b_.sub(b_.min(b_.mul(end_panel_, s_.panel), layout_.n), left),
                        b_.index(layout_.k)};
    const auto add = [&](const Matrix& matrix, Arg row, Arg column, int64_t columns) {
      const bool transposed = columns > 1 && matrix.across != 1;
      arguments.append({at(matrix, row, column),
                        b_.index(transposed ? matrix.across : std::max(matrix.down, columns)),
                        b_.index(transposed)});
    };
    add(left_, top, 0, layout_.k);
    add(right_, 0, left, layout_.n);
    const Matrix result{k_.elements.pointer_to(op_, block_[0] * (layout_.m * layout_.n)), layout_.n,
                        1};
    arguments.append({at(result, top, left), b_.index(layout_.n)});
    b_.call(kMatmulImport, arguments);
  }

  void generate() {
    panel_ = k_.arguments.scratch;
    sums_ = moved(panel_, s_.panel_floats());
    packed_left_ = moved(sums_, s_.sum_floats());
    each(0, s_.slabs, [&](Value slab) {
      slab_ = slab;
      depth_start_ = b_.mul(slab, s_.slab);
      depth_ = layout_.k % s_.slab == 0 ? b_.index(s_.slab)
                                        : b_.min(b_.sub(layout_.k, depth_start_), s_.slab);
      if (packs_left()) pack_left();
      each(first_panel_, end_panel_, [&](Value panel) {
        pack_panel(panel);
        const Value next = next_panel(panel);
        each(first_tile_, end_tile_, [&](Value tile) { emit_tile(panel, tile, next); });
      });
    });
  }

 private:
  // Loops go through the nest, so that the epilogue knows what is invariant in them.
  Values each(Arg begin, Arg end, ValueRange inits,
              llvm::function_ref<Values(Value, ValueRange)> body) {
    return k_.nest.loop(
        begin, end, {0, kMaxElements}, inits,
        [&](const IndexExpr& i, ValueRange now) { return body(k_.nest.value_of(i), now); });
  }
  void each(Arg begin, Arg end, llvm::function_ref<void(Value)> body) {
    each(begin, end, {}, [&](Value i, ValueRange) { return body(i), Values(); });
  }

  Value moved(Value pointer, Arg floats) { return b_.advance(pointer, b_.float_type(32), floats); }
  Value load(Value pointer, int64_t width = 1) {
    return b_.load(pointer, b_.float_type(32), width);
  }
  Value at(const Matrix& matrix, Arg row, Arg column) {
    return moved(moved(matrix.pointer, b_.mul(row, matrix.down)), b_.mul(column, matrix.across));
  }
  Value top_of(Value tile) { return b_.min(b_.mul(tile, s_.tile), layout_.m - s_.tile); }
  Value left_of(Value panel) { return b_.min(b_.mul(panel, s_.panel), layout_.n - s_.panel); }
  Value is_last_slab() { return b_.compare(slab_, Relation::eq, s_.slabs - 1); }
  bool packs_left() const { return left_.across != 1 && layout_.k > 1; }
  Value packed(Value tile) {
    return moved(packed_left_, b_.mul(b_.sub(tile, first_tile_), s_.packed_tile()));
  }

  void pack_left() {
    each(0, depth_, [&](Value step) {
      const Value depth = b_.add(depth_start_, step);
      each(first_tile_, end_tile_, [&](Value tile) {
        constexpr int64_t kStepsAhead = 8;
        const Value from = at(left_, top_of(tile), depth);
        b_.prefetch(moved(from, kStepsAhead * left_.across));
        b_.store(load(from, s_.tile), moved(packed(tile), b_.mul(step, s_.tile)));
      });
    });
  }

  // To [strip, depth, column].
  void pack_panel(Value panel) {
    const Matrix from{at(right_, depth_start_, left_of(panel)), right_.down, right_.across};
    const auto to = [&](Arg strip, Arg step, int64_t column) {
      return moved(panel_, b_.add(b_.mul(b_.add(b_.mul(strip, s_.slab), step), s_.strip), column));
    };
    const int64_t strips = s_.panel / s_.strip;
    if (from.across == 1) {
      return each(0, depth_, [&](Value step) {
        for (int64_t strip = 0; strip < strips; ++strip) {
          b_.store(load(at(from, step, strip * s_.strip), s_.strip), to(strip, step, 0));
        }
      });
    }
    const int64_t lanes = k_.plan.target.lanes();
    each(0, strips, [&](Value strip) {
      const Matrix part{at(from, 0, b_.mul(strip, s_.strip)), from.down, from.across};
      const Value squares = s_.strip % lanes == 0 ? b_.div(depth_, lanes) : b_.index(0);
      for (int64_t column = 0; s_.strip % lanes == 0 && column < s_.strip; column += lanes) {
        each(0, squares, [&](Value square) {
          const Value step = b_.mul(square, lanes);
          Values lines;
          for (int64_t i = 0; i < lanes; ++i)
            lines.push_back(load(at(part, step, column + i), lanes));
          for (auto [i, line] : llvm::enumerate(transpose_square(b_, lines)))
            b_.store(line, to(strip, b_.add(step, i), column));
        });
      }
      each(b_.mul(squares, lanes), depth_, [&](Value step) {
        each(0, s_.strip,
             [&](Value j) { b_.store(load(at(part, step, j)), moved(to(strip, step, 0), j)); });
      });
    });
  }

  // Where the panel after this one starts: in this slab, in the next, or in the next block.
  Value next_panel(Value panel) {
    const Value following = b_.add(panel, 1);
    const Value next_slab =
        b_.select(is_last_slab(), at(right_, 0, left_of(end_panel_)),
                  at(right_, b_.add(depth_start_, s_.slab), left_of(first_panel_)));
    return b_.select(b_.compare(following, Relation::lt, end_panel_),
                     at(right_, depth_start_, left_of(following)), next_slab);
  }

  // A region that is asked for line by line, over `bursts` bursts.
  struct Stream {
    Value pointer;
    int64_t runs, run_floats, stride, bursts;
  };

  void prefetch(const Stream& stream, Value burst) {
    const int64_t lines_per_run = divideCeil(stream.run_floats, kLine),
                  lines = stream.runs * lines_per_run;
    constexpr int64_t kMaxBurst = 16;
    const int64_t count = std::min<int64_t>(divideCeil(lines, stream.bursts), kMaxBurst);
    for (int64_t i = 0; i < count; ++i) {
      const Value line = b_.min(b_.add(b_.mul(burst, count), i), lines - 1);
      const Value run = b_.div(line, lines_per_run, Sign::is_unsigned);
      b_.prefetch(moved(stream.pointer, b_.add(b_.mul(run, stream.stride - lines_per_run * kLine),
                                               b_.mul(line, kLine))));
    }
  }

  // The tensors of the result's size that the epilogue reads or writes, element for element.
  llvm::SetVector<Value> epilogue_tensors() const {
    llvm::SetVector<Value> tensors;
    for (const Stage& stage : llvm::drop_begin(k_.plan.stages)) {
      for (mlir::Operation* root : stage.roots) {
        for_each_leaf(root, is_inlined_in_fusion, [&](Value leaf, Access access) {
          if (access.identity && !leaf.getDefiningOp()) tensors.insert(leaf);
        });
      }
    }
    for (Value result : ir::returned_by(k_.plan.fusion->getRegion(0))) {
      if (destinations_of(result.getDefiningOp()).empty()) tensors.insert(result);
    }
    return tensors;
  }

  int64_t chunks() const { return std::max<int64_t>(s_.slab / kChunk, 1); }

  // One strip's sums over the slab. `between_chunks` takes the number of each chunk.
  Values multiply_strip(const Matrix& rows, Value columns,
                        llvm::function_ref<void(Value)> between_chunks) {
    const auto step = [&](Value depth, ValueRange before) {
      const Value line = load(moved(columns, b_.mul(depth, s_.strip)), s_.strip);
      Values totals(before);
      for (auto [i, total] : llvm::enumerate(totals))
        total = b_.fma(load(at(rows, i, depth)), line, total);
      return totals;
    };
    const Value whole_chunks = b_.div(depth_, kChunk, Sign::is_unsigned);
    const Values zeros(s_.tile, b_.splat(b_.constant(b_.float_type(32), 0), s_.strip));
    const Values totals = each(0, whole_chunks, zeros, [&](Value chunk, ValueRange before) {
      between_chunks(chunk);
      return each(0, kChunk / kUnroll, before, [&](Value i, ValueRange now) {
        const Value first = b_.add(b_.mul(chunk, kChunk), b_.mul(i, kUnroll));
        Values next(now);
        for (int64_t j = 0; j < kUnroll; ++j) next = step(b_.add(first, j), next);
        return next;
      });
    });
    return layout_.k % kChunk == 0 ? totals
                                   : each(b_.mul(whole_chunks, kChunk), depth_, totals, step);
  }

  // Adds them to those of the earlier slabs.
  void keep_sums(ValueRange totals, Value sums) {
    const auto keep = [&](bool adds) {
      for (auto [i, total] : llvm::enumerate(totals)) {
        const Value place = moved(sums, i * s_.panel);
        b_.store(adds ? b_.add(load(place, s_.strip), total) : total, place);
      }
      return Values();
    };
    b_.if_else(
        b_.compare(slab_, Relation::eq, 0), {}, [&] { return keep(false); },
        [&] { return keep(true); });
  }

  llvm::SmallVector<Stream> epilogue_streams(Value panel, Value tile, int64_t bursts) {
    const IndexExpr top = k_.nest.variable(top_of(tile), {0, layout_.m - s_.tile});
    const IndexExpr left = k_.nest.variable(left_of(panel), {0, layout_.n - s_.panel});
    llvm::SmallVector<Stream> streams;
    for (Value tensor : epilogue_tensors()) {
      if (size_of(ir::dtype_of(tensor)) != sizeof(float)) continue;
      const Value corner =
          k_.elements.pointer_to(tensor, (block_[0] * layout_.m + top) * layout_.n + left);
      streams.push_back({corner, s_.tile, s_.panel, layout_.n, bursts});
    }
    return streams;
  }

  void emit_tile(Value panel, Value tile, Value next_panel) {
    const Value tile_in_block = b_.sub(tile, first_tile_);
    const Value place_in_block =
        b_.add(b_.mul(b_.sub(panel, first_panel_), s_.block_tiles), tile_in_block);
    const Value sums =
        s_.slabs == 1 ? sums_ : moved(sums_, b_.mul(place_in_block, s_.tile * s_.panel));
    const Matrix rows =
        packs_left() ? Matrix{packed(tile), 1, s_.tile}
                     : Matrix{at(left_, top_of(tile), depth_start_), left_.down, left_.across};

    const int64_t strips = s_.panel / s_.strip, bursts = strips * chunks();
    const Stream next_rows{at(rows, s_.tile, 0), s_.tile, s_.slab, rows.down, bursts};
    Stream next_columns{next_panel, s_.slab, s_.panel, right_.down, bursts * s_.block_tiles};
    if (right_.across != 1)
      next_columns = {next_panel, s_.panel, s_.slab, right_.across, next_columns.bursts};
    const llvm::SmallVector<Stream> for_epilogue = epilogue_streams(panel, tile, bursts);

    each(0, strips, [&](Value strip) {
      const Values totals =
          multiply_strip(rows, moved(panel_, b_.mul(strip, s_.slab * s_.strip)), [&](Value chunk) {
            const Value burst = b_.add(b_.mul(strip, chunks()), chunk);
            prefetch(next_columns, b_.add(b_.mul(tile_in_block, bursts), burst));
            if (!packs_left()) prefetch(next_rows, burst);
            k_.nest.when(is_last_slab(), [&] {
              for (const Stream& stream : for_epilogue) prefetch(stream, burst);
            });
          });
      keep_sums(totals, moved(sums, b_.mul(strip, s_.strip)));
    });
    k_.nest.when(is_last_slab(), [&] { finish_tile(panel, tile, sums); });
  }

  // Takes the elements that no earlier tile or panel has covered through the epilogue.
  void finish_tile(Value panel, Value tile, Value sums) {
    const Value top = top_of(tile);
    const int64_t width = k_.plan.target.lanes() * vectors_in_flight(k_.plan.stages.back());
    const auto finish = [&](const IndexExpr& left, int64_t count) {
      k_.nest.loop(
          b_.mul(tile, s_.tile), b_.add(top, s_.tile), {0, layout_.m - 1}, {},
          [&](const IndexExpr& row, ValueRange) {
            const Value line = moved(
                sums,
                b_.add(b_.mul(b_.sub(k_.nest.value_of(row), top), s_.panel), s_.panel - count));
            k_.nest.for_each_vector(count, width, [&](const IndexExpr& j) {
              const IndexExpr position = (block_[0] * layout_.m + row) * layout_.n + left + j;
              const Value sum = load(moved(line, k_.nest.value_of(k_.nest.split_uniform(j).first)),
                                     k_.nest.width_of(j));
              k_.elements.remember(op_, position, sum);
              for (const Stage& stage : llvm::drop_begin(k_.plan.stages))
                emit_position(k_, stage, position);
              k_.produce(op_, position, sum);
            });
            return Values();
          });
    };
    const int64_t whole = layout_.n / s_.panel, rest = layout_.n % s_.panel;
    const Value is_whole = b_.compare(panel, Relation::lt, whole);
    k_.nest.when(is_whole,
                 [&] { finish(k_.nest.variable(panel, {0, whole - 1}) * s_.panel, s_.panel); });
    if (rest > 0) k_.nest.when(b_.bit_xor(is_whole, 1), [&] { finish(whole * s_.panel, rest); });
  }

  const KernelContext& k_;
  CodeBuilder& b_;
  DotGeneralOp op_;
  const MatmulLayout layout_;
  const Blocking s_;
  const Index block_;  // Batch, down, across.
  const Matrix left_, right_;
  const Value first_tile_, end_tile_, first_panel_, end_panel_;
  Value panel_, sums_, packed_left_;  // In scratch memory.
  Value slab_, depth_start_, depth_;
};

}  // namespace

void plan_large_matmul(KernelPlan& plan) {
  const MatmulLayout layout(cast<DotGeneralOp>(plan.stages[0].roots[0]));
  const Blocking blocking(layout, plan.target, plan.options);
  plan.rows = blocking.tasks(layout);
  plan.tasks = plan.work >= kParallelWork ? plan.rows : 1;
  plan.scratch.bytes = sizeof(float) * (blocking.panel_floats() + blocking.sum_floats() +
                                        blocking.block_tiles * blocking.packed_tile());
}

void emit_large_matmul(const KernelContext& k, const Stage& stage) {
  BlockEmitter block(k, cast<DotGeneralOp>(stage.roots[0]));
  stage.roots[0]->hasAttr(kLibraryAttribute) ? block.call_library() : block.generate();
}

}  // namespace weft
