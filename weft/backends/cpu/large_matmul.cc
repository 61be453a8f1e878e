// The loops, from the outside in:
//
//   block    of the result: one task
//   slab     of the depth. The left operand's part stays in cache, packed if it is transposed.
//   panel    of the right operand's columns, packed
//   band     a few rows across the panel, which the epilogue takes while they are in cache
//   strip    as many of the band's columns as fit in registers
//
// The innermost loop leaves the memory system idle, so it prefetches the next panel and whatever
// the epilogue touches. A ragged edge is covered by a last band or panel that overlaps the one
// before.
//
// The best size of a block depends on the threads, which are known only when the program is loaded.
// So a task's number says the size of its block too, and the step lists the tasks for each count.

#include "weft/backends/cpu/large_matmul.h"

#include "weft/backends/cpu/matmul.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/cpu/imports.h"

namespace weft {
namespace {

using llvm::divideCeil;
using mlir::Value;
using mlir::ValueRange;
using stablehlo::DotGeneralOp;

constexpr int64_t kCacheLine = kAlignment / sizeof(float);
// Steps of the depth between two bursts of prefetches.
constexpr int64_t kChunk = 64;
constexpr int64_t kUnroll = 2;
// More threads than these take the same tasks. With this many each, an uneven share costs little.
constexpr int64_t kMostThreads = 64, kTasksPerThread = 8;

// The size, a multiple of `unit`, of the fewest equal parts that are no larger than `most`.
int64_t balanced(int64_t size, int64_t most, int64_t unit) {
  return llvm::alignTo(divideCeil(size, divideCeil(size, most)), unit);
}

struct Blocking {
  Blocking(const MatmulLayout& layout, const Processor& processor) : layout(layout) {
    // A panel's rows are a few cache lines long, and a band's part of a slab fits the first cache.
    constexpr int64_t kPanel = 64, kMaxSlab = 320;
    const int64_t sums = processor.vector_registers * 3 / 4, lanes = processor.lanes();
    // The last panel overlaps the one before, so equal parts repeat the fewest columns.
    strip = std::min(layout.n, balanced(layout.n, lanes * sums / 6, lanes));
    band = std::min<int64_t>({layout.m, kMaxTileRows, sums / llvm::divideCeilSigned(strip, lanes)});
    panel = strip *
            std::min(layout.n / strip, balanced(divideCeil(layout.n, strip), kPanel / strip, 1));
    // This alone decides how sums are grouped, so the result does not depend on the threads.
    slab = std::min(layout.k, balanced(layout.k, kMaxSlab, kChunk));
    slabs = divideCeil(layout.k, slab);
    bands = divideCeil(layout.m, band);
    panels = divideCeil(layout.n, panel);

    // Each block packs its panels, and a transposed left operand, for itself. So blocks are as
    // large as the cache allows: the left operand takes a little over half of it, and partial sums
    // the rest.
    const auto fit = [&](int64_t sixteenths, int64_t floats) {
      return std::max<int64_t>(processor.cache_bytes * sixteenths / 16 / (floats * sizeof(float)),
                               1);
    };
    block_bands = balanced(bands, fit(10, slab * band), 1);
    block_panels = slabs == 1 ? panels : balanced(panels, fit(6, block_bands * band * panel), 1);
  }

  struct Block {
    int64_t bands, panels;
  };

  int64_t tasks(Block block) const {
    return layout.batch * divideCeil(bands, block.bands) * divideCeil(panels, block.panels);
  }

  // Cuts blocks until every thread gets as many, or there are too many for that to matter.
  Block block_for(int64_t threads) const {
    Block block{block_bands, block_panels};
    while (tasks(block) % threads != 0 && tasks(block) < kTasksPerThread * threads &&
           block.bands * block.panels > 1) {
      const int64_t columns = block.panels * panel * (layout.lhs_transposed ? 1 : 4);
      const bool cuts_columns =
          block.bands == 1 || (block.panels > 1 && columns >= block.bands * band);
      int64_t& side = cuts_columns ? block.panels : block.bands;
      side = balanced(cuts_columns ? panels : bands, side - 1, 1);
    }
    return block;
  }

  // A task's number is size_number * numbers_per_size + the place of its block. The largest size is
  // 0.
  int64_t size_number(Block block) const {
    return (block_bands - block.bands) * block_panels + (block_panels - block.panels);
  }
  int64_t numbers_per_size() const {
    // A cut at most doubles the tasks, and none is made once there are enough.
    return std::max(tasks({block_bands, block_panels}), 2 * kTasksPerThread * kMostThreads);
  }

  // In floats. The padding keeps the packed bands in different cache sets.
  int64_t packed_band() const { return slab * band + kCacheLine; }
  int64_t panel_floats() const { return llvm::alignTo(slab * panel, kCacheLine); }
  int64_t sum_floats() const {
    return llvm::alignTo(band * panel * (slabs > 1 ? block_bands * block_panels : 1), kCacheLine);
  }

  MatmulLayout layout;
  int64_t band, strip, panel, slab;  // In elements.
  int64_t bands, panels, slabs;
  int64_t block_bands, block_panels;  // Of the largest block.
};

// The part of the result that one task computes.
struct BlockPlace {
  BlockPlace(const KernelContext& k, const Blocking& s) {
    CodeBuilder& b = k.b;
    const auto quotient = [&](Value x, Arg y) { return b.div(x, y, Sign::is_unsigned); };
    const auto remainder = [&](Value x, Arg y) { return b.rem(x, y, Sign::is_unsigned); };
    const Value task = b.convert(k.nest.value_of(k.tile), b.integer_type(64));
    const Value size = quotient(task, s.numbers_per_size()),
                place = remainder(task, s.numbers_per_size());
    const Value bands = b.sub(b.index(s.block_bands), quotient(size, s.block_panels));
    const Value panels = b.sub(b.index(s.block_panels), remainder(size, s.block_panels));
    const Value down = quotient(b.add(bands, s.bands - 1), bands);
    const Value across = quotient(b.add(panels, s.panels - 1), panels);
    const Value band = quotient(place, across);
    matrix = s.layout.batch == 1 ? IndexExpr(0)
                                 : k.nest.variable(quotient(band, down), {0, s.layout.batch - 1});
    first_band = b.mul(remainder(band, down), bands);
    end_band = b.min(b.add(first_band, bands), s.bands);
    first_panel = b.mul(remainder(place, across), panels);
    end_panel = b.min(b.add(first_panel, panels), s.panels);
  }

  IndexExpr matrix;
  Value first_band, end_band, first_panel, end_panel;
};

// An operand in memory.
struct Matrix {
  Value pointer;
  int64_t down, across;
};

Matrix locate_matrix(const KernelContext& k, DotGeneralOp op, int position,
                     const IndexExpr& batch) {
  const Value operand = op->getOperand(position);
  const int i = k.nest.space().add_variable({0, ir::matrix_rows(operand) - 1});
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
        s_(layout_, k.plan.processor),
        block_(k, s_),
        left_(locate_matrix(k, op, 0, block_.matrix)),
        right_(locate_matrix(k, op, 1, block_.matrix)) {}

  void call_library() {
    const Value top = b_.mul(block_.first_band, s_.band),
                left = b_.mul(block_.first_panel, s_.panel);
    Values arguments = {b_.sub(b_.min(b_.mul(block_.end_band, s_.band), layout_.m), top),
                        b_.sub(b_.min(b_.mul(block_.end_panel, s_.panel), layout_.n), left),
                        b_.index(layout_.k)};
    const auto add = [&](const Matrix& matrix, Arg row, Arg column, int64_t columns) {
      const bool transposed = columns > 1 && matrix.across != 1;
      arguments.append({at(matrix, row, column),
                        b_.index(transposed ? matrix.across : std::max(matrix.down, columns)),
                        b_.index(transposed)});
    };
    add(left_, top, 0, layout_.k);
    add(right_, 0, left, layout_.n);
    const Matrix result{k_.elements.pointer_to(op_, block_.matrix * (layout_.m * layout_.n)),
                        layout_.n, 1};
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
      each(block_.first_panel, block_.end_panel, [&](Value panel) {
        pack_panel(panel);
        const Value next = next_panel(panel);
        each(block_.first_band, block_.end_band, [&](Value band) { emit_band(panel, band, next); });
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
    each(begin, end, {}, [&](Value i, ValueRange) {
      body(i);
      return Values();
    });
  }

  Value moved(Value pointer, Arg floats) { return b_.advance(pointer, b_.float_type(32), floats); }
  Value load(Value pointer, int64_t width = 1) {
    return b_.load(pointer, b_.float_type(32), width);
  }
  Value at(const Matrix& matrix, Arg row, Arg column) {
    return moved(moved(matrix.pointer, b_.mul(row, matrix.down)), b_.mul(column, matrix.across));
  }
  Value top_of(Value band) { return b_.min(b_.mul(band, s_.band), layout_.m - s_.band); }
  Value left_of(Value panel) { return b_.min(b_.mul(panel, s_.panel), layout_.n - s_.panel); }
  Value is_last_slab() { return b_.compare(slab_, Relation::eq, s_.slabs - 1); }
  bool packs_left() const { return left_.across != 1 && layout_.k > 1; }
  Value packed(Value band) {
    return moved(packed_left_, b_.mul(b_.sub(band, block_.first_band), s_.packed_band()));
  }

  void pack_left() {
    each(0, depth_, [&](Value step) {
      const Value depth = b_.add(depth_start_, step);
      each(block_.first_band, block_.end_band, [&](Value band) {
        constexpr int64_t kStepsAhead = 8;
        const Value from = at(left_, top_of(band), depth);
        b_.prefetch(moved(from, kStepsAhead * left_.across));
        b_.store(load(from, s_.band), moved(packed(band), b_.mul(step, s_.band)));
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
    const int64_t lanes = k_.plan.processor.lanes();
    each(0, strips, [&](Value strip) {
      const Matrix part{at(from, 0, b_.mul(strip, s_.strip)), from.down, from.across};
      const Value squares = s_.strip % lanes == 0 ? b_.div(depth_, lanes) : b_.index(0);
      for (int64_t column = 0; s_.strip % lanes == 0 && column < s_.strip; column += lanes) {
        each(0, squares, [&](Value square) {
          const Value step = b_.mul(square, lanes);
          Values rows;
          for (int64_t i = 0; i < lanes; ++i)
            rows.push_back(load(at(part, step, column + i), lanes));
          for (auto [i, row] : llvm::enumerate(transpose_square(b_, rows)))
            b_.store(row, to(strip, b_.add(step, i), column));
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
        b_.select(is_last_slab(), at(right_, 0, left_of(block_.end_panel)),
                  at(right_, b_.add(depth_start_, s_.slab), left_of(block_.first_panel)));
    return b_.select(b_.compare(following, Relation::lt, block_.end_panel),
                     at(right_, depth_start_, left_of(following)), next_slab);
  }

  // A region that is asked for line by line, over `bursts` bursts.
  struct Stream {
    Value pointer;
    int64_t runs, run_floats, stride, bursts;
  };

  void prefetch(const Stream& stream, Value burst) {
    const int64_t lines_per_run = divideCeil(stream.run_floats, kCacheLine),
                  lines = stream.runs * lines_per_run;
    constexpr int64_t kMaxBurst = 16;
    const int64_t count = std::min<int64_t>(divideCeil(lines, stream.bursts), kMaxBurst);
    for (int64_t i = 0; i < count; ++i) {
      const Value line = b_.min(b_.add(b_.mul(burst, count), i), lines - 1);
      const Value run = b_.div(line, lines_per_run, Sign::is_unsigned);
      b_.prefetch(
          moved(stream.pointer, b_.add(b_.mul(run, stream.stride - lines_per_run * kCacheLine),
                                       b_.mul(line, kCacheLine))));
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
      const Value right = load(moved(columns, b_.mul(depth, s_.strip)), s_.strip);
      Values totals(before);
      for (auto [i, total] : llvm::enumerate(totals))
        total = b_.fma(load(at(rows, i, depth)), right, total);
      return totals;
    };
    const Value whole_chunks = b_.div(depth_, kChunk, Sign::is_unsigned);
    const Values zeros(s_.band, b_.splat(b_.constant(b_.float_type(32), 0), s_.strip));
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

  llvm::SmallVector<Stream> epilogue_streams(Value panel, Value band, int64_t bursts) {
    const IndexExpr top = k_.nest.variable(top_of(band), {0, layout_.m - s_.band});
    const IndexExpr left = k_.nest.variable(left_of(panel), {0, layout_.n - s_.panel});
    llvm::SmallVector<Stream> streams;
    for (Value tensor : epilogue_tensors()) {
      if (size_of(ir::dtype_of(tensor)) != sizeof(float)) continue;
      const Value corner =
          k_.elements.pointer_to(tensor, (block_.matrix * layout_.m + top) * layout_.n + left);
      streams.push_back({corner, s_.band, s_.panel, layout_.n, bursts});
    }
    return streams;
  }

  void emit_band(Value panel, Value band, Value next_panel) {
    const Value band_in_block = b_.sub(band, block_.first_band);
    const Value place_in_block =
        b_.add(b_.mul(b_.sub(panel, block_.first_panel), s_.block_bands), band_in_block);
    const Value sums =
        s_.slabs == 1 ? sums_ : moved(sums_, b_.mul(place_in_block, s_.band * s_.panel));
    const Matrix rows =
        packs_left() ? Matrix{packed(band), 1, s_.band}
                     : Matrix{at(left_, top_of(band), depth_start_), left_.down, left_.across};

    const int64_t strips = s_.panel / s_.strip, bursts = strips * chunks();
    const Stream next_rows{at(rows, s_.band, 0), s_.band, s_.slab, rows.down, bursts};
    // Soon enough for a block that has been cut in two.
    const int64_t panel_bursts = bursts * divideCeil(s_.block_bands, 2);
    Stream next_columns{next_panel, s_.slab, s_.panel, right_.down, panel_bursts};
    if (right_.across != 1)
      next_columns = {next_panel, s_.panel, s_.slab, right_.across, next_columns.bursts};
    const llvm::SmallVector<Stream> for_epilogue = epilogue_streams(panel, band, bursts);

    each(0, strips, [&](Value strip) {
      const Values totals =
          multiply_strip(rows, moved(panel_, b_.mul(strip, s_.slab * s_.strip)), [&](Value chunk) {
            const Value burst = b_.add(b_.mul(strip, chunks()), chunk);
            prefetch(next_columns, b_.add(b_.mul(band_in_block, bursts), burst));
            if (!packs_left()) prefetch(next_rows, burst);
            k_.nest.when(is_last_slab(), [&] {
              for (const Stream& stream : for_epilogue) prefetch(stream, burst);
            });
          });
      keep_sums(totals, moved(sums, b_.mul(strip, s_.strip)));
    });
    k_.nest.when(is_last_slab(), [&] { finish_band(panel, band, sums); });
  }

  // Takes the elements that no earlier band or panel has covered through the epilogue.
  void finish_band(Value panel, Value band, Value sums) {
    const Value top = top_of(band);
    const int64_t width = k_.plan.processor.lanes() * vectors_in_flight(k_.plan.stages.back());
    const auto finish = [&](const IndexExpr& left, int64_t count) {
      k_.nest.loop(b_.mul(band, s_.band), b_.add(top, s_.band), {0, layout_.m - 1}, {},
                   [&](const IndexExpr& row, ValueRange) {
                     const Value in_row =
                         moved(sums, b_.add(b_.mul(b_.sub(k_.nest.value_of(row), top), s_.panel),
                                            s_.panel - count));
                     k_.nest.for_each_vector(count, width, [&](const IndexExpr& j) {
                       const IndexExpr position =
                           (block_.matrix * layout_.m + row) * layout_.n + left + j;
                       const Value sum =
                           load(moved(in_row, k_.nest.value_of(k_.nest.split_uniform(j).first)),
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
  const BlockPlace block_;
  const Matrix left_, right_;
  Value panel_, sums_, packed_left_;  // In scratch memory.
  Value slab_, depth_start_, depth_;
};

}  // namespace

void plan_large_matmul(KernelPlan& plan) {
  const MatmulLayout layout(cast<DotGeneralOp>(plan.stages[0].roots[0]));
  const Blocking blocking(layout, plan.processor);
  plan.tiles = blocking.tasks(blocking.block_for(1));
  if (layout.batch * layout.m * layout.n * layout.k / 2 >= kParallelWork) {
    plan.tasks = plan.tiles;
    for (int threads = 1; threads <= kMostThreads; ++threads) {
      const Blocking::Block block = blocking.block_for(threads);
      const int64_t first = blocking.size_number(block) * blocking.numbers_per_size();
      plan.tasks_by_threads.push_back({first, blocking.tasks(block)});
      plan.tiles = std::max(plan.tiles, first + blocking.tasks(block));
    }
  } else if (plan.work >= kParallelWork) {
    plan.tasks = plan.tiles;
  }
  plan.scratch.bytes = sizeof(float) * (blocking.panel_floats() + blocking.sum_floats() +
                                        blocking.block_bands * blocking.packed_band());
}

void emit_large_matmul(const KernelContext& k, const Stage& stage) {
  BlockEmitter block(k, cast<DotGeneralOp>(stage.roots[0]));
  if (stage.roots[0]->hasAttr(kLibraryAttribute)) return block.call_library();
  block.generate();
}

}  // namespace weft
