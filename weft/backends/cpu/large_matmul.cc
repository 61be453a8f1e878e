// matmul_blocking.h has the loops. The innermost leaves the memory system idle, so it prefetches
// the next panel and whatever the epilogue touches.
//
// A convolution's patches are never stored: the innermost loop reads them from the padded input,
// where each run of the depth has a fixed stride.

#include "weft/backends/cpu/large_matmul.h"

#include "weft/backends/cpu/inner_products.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/cpu/imports.h"

namespace weft {
namespace {

using llvm::divideCeil;
using mlir::Value;
using mlir::ValueRange;
using stablehlo::DotGeneralOp;

constexpr int64_t kChunk = Blocking::kChunk, kUnroll = 2;

// Words in memory.
struct Matrix {
  Value pointer;
  int64_t down, across;
};

class BlockEmitter {
 public:
  BlockEmitter(const KernelContext& k, DotGeneralOp op)
      : k_(k),
        b_(k.b),
        op_(op),
        s_(op, k.plan.processor),
        layout_(s_.layout),
        block_(k, s_),
        left_(k, op, 0, s_, block_.matrix),
        right_(k, op, 1, s_, block_.matrix),
        per_word_(s_.arithmetic.per_word()),
        word_(s_.arithmetic.word_type(b_)),
        sum_(s_.arithmetic.sum_type(b_)) {}

  void call_library() {
    const Value top = b_.mul(block_.first_band, s_.band),
                left = b_.mul(block_.first_panel, s_.panel);
    Values arguments = {b_.sub(b_.min(b_.mul(block_.end_band, s_.band), layout_.m), top),
                        b_.sub(b_.min(b_.mul(block_.end_panel, s_.panel), layout_.n), left),
                        b_.index(layout_.k)};
    const auto add = [&](const Matrix& matrix, int64_t columns) {
      const bool transposed = columns > 1 && matrix.across != 1;
      arguments.append({matrix.pointer,
                        b_.index(transposed ? matrix.across : std::max(matrix.down, columns)),
                        b_.index(transposed)});
    };
    add({left_.address(top, 0), left_.line_stride(), left_.depth_stride()}, layout_.k);
    add({right_.address(left, 0), right_.depth_stride(), right_.line_stride()}, layout_.n);
    const Matrix result{k_.elements.pointer_to(op_, block_.matrix * (layout_.m * layout_.n)),
                        layout_.n, 1};
    arguments.append({at(result, top, left), b_.index(layout_.n)});
    const int64_t bytes = left_.element_bytes();
    b_.call(bytes == 1   ? kMatmulI8Import
            : bytes == 2 ? kMatmulBf16Import
                         : kMatmulImport,
            arguments);
  }

  void generate() {
    sums_ = k_.arguments.scratch;
    if (layout_.takes_inner_products) return take_inner_products();
    panel_ = moved(sums_, s_.sum_words() + s_.line * s_.strip);
    packed_left_ = moved(sums_, s_.sum_words() + s_.panel_words() + s_.line);
    k_.nest.each(0, s_.slabs, [&](Value slab) {
      enter_slab(slab);
      if (packs_left()) pack_left();
      k_.nest.each(block_.first_panel, block_.end_panel, [&](Value panel) {
        const Value next = next_panel(panel);
        if (packs_right()) pack_panel(panel, next);
        k_.nest.each(block_.first_band, block_.end_band,
                     [&](Value band) { emit_band(panel, band, next); });
      });
    });
  }

 private:
  using Step = llvm::function_ref<Value(int64_t row)>;  // Reads the left operand's word of a row.

  Value moved(Value pointer, Arg words) { return b_.advance(pointer, word_, words); }
  Value at(const Matrix& matrix, Arg row, Arg column) {
    return moved(moved(matrix.pointer, b_.mul(row, matrix.down)), b_.mul(column, matrix.across));
  }
  Value top_of(Value band) { return b_.min(b_.mul(band, s_.band), layout_.m - s_.band); }
  Value left_of(Value panel) { return b_.min(b_.mul(panel, s_.panel), layout_.n - s_.panel); }
  Value is_last_slab() { return b_.compare(number_, Relation::eq, s_.slabs - 1); }
  Value packed_strip(Arg strip) {
    return moved(panel_, b_.mul(strip, s_.padded_slab() * s_.strip));
  }
  Value packed_step(Arg strip, Value step) {
    return moved(packed_strip(strip), b_.mul(step, s_.strip));
  }

  void take_inner_products() {
    k_.nest.each(block_.first_panel, block_.end_panel, [&](Value panel) {
      k_.nest.each(block_.first_band, block_.end_band, [&](Value band) {
        k_.nest.each(0, s_.panel / s_.strip, [&](Value strip) {
          const Value column = b_.mul(strip, s_.strip);
          const Values totals =
              inner_products(k_, s_, left_, right_, top_of(band), b_.add(left_of(panel), column));
          for (auto [i, total] : llvm::enumerate(totals))
            b_.store(total, moved(sums_, b_.add(column, i * s_.panel)));
        });
        finish_band(panel, band, sums_);
      });
    });
  }

  void enter_slab(Value number) {
    number_ = number;
    const int64_t span = s_.has_short_runs() ? s_.steps : s_.run;  // What slabs cut up.
    const int64_t count = divideCeil(span, s_.slab);
    const Value offset = b_.mul(span == s_.steps ? number : b_.rem(number, count), s_.slab);
    slab_.start = span == s_.steps ? offset : b_.add(b_.mul(b_.div(number, count), span), offset);
    slab_.steps = span % s_.slab == 0 ? b_.index(s_.slab) : b_.min(b_.sub(span, offset), s_.slab);
  }

  bool is_left_across() const { return left_.depth_stride() != 1 && layout_.k > 1; }
  bool packs_left() const {
    return !layout_.reads_patches && (is_left_across() || !left_.is_stored());
  }
  Matrix packed_band(Value band) {
    const Value pointer =
        moved(packed_left_,
              b_.mul(b_.sub(band, block_.first_band),
                     is_left_across() ? s_.band * s_.slab + s_.line : s_.band * s_.padded_slab()));
    return is_left_across() ? Matrix{pointer, 1, s_.band} : Matrix{pointer, s_.padded_slab(), 1};
  }

  void pack_left() {
    if (!is_left_across()) {
      return k_.nest.each(block_.first_band, block_.end_band, [&](Value band) {
        left_.pack_by_lines(top_of(band), s_.band, slab_, packed_band(band).pointer);
      });
    }
    k_.nest.each(0, slab_.steps, [&](Value i) {
      const Value step = b_.add(slab_.start, i);
      k_.nest.each(block_.first_band, block_.end_band, [&](Value band) {
        constexpr int64_t kStepsAhead = 8;
        for (int64_t j = 0; j < per_word_; ++j)
          b_.prefetch(
              left_.address(top_of(band), b_.add(b_.mul(b_.add(step, kStepsAhead), per_word_), j)));
        left_.pack_step(top_of(band), s_.band, step, at(packed_band(band), 0, i));
      });
    });
  }

  // Few bands do not repay a copy. Narrow strips repay it sooner, where rows share cache sets.
  bool packs_right() const {
    const int64_t few_bands = s_.strip > s_.line ? 6 : 2;
    return s_.bands > few_bands || layout_.m > Blocking::kFewRows || layout_.reads_patches ||
           !right_.is_stored() || right_.line_stride() != 1;
  }

  // A strip's step where it lies. It asks for the same step of the next panel.
  Value step_in_place(Value panel, Value next_panel, Value strip, Value step) {
    const Value column = b_.mul(strip, s_.strip);
    const Matrix next{next_panel, right_.depth_stride(), 1};
    for (int64_t i = 0; i < s_.strip; i += s_.line)
      b_.prefetch(at(next, step, b_.add(column, i)), /*is_urgent=*/true);
    return right_.address(b_.add(left_of(panel), column), b_.add(slab_.start, step));
  }

  // With few bands, the innermost loop is too brief to prefetch a whole panel.
  bool prefetches_in_packing() const { return s_.block_bands <= 16 && right_.line_stride() == 1; }

  // To [strip, step, column].
  void pack_panel(Value panel, Value next) {
    const int64_t strips = s_.panel / s_.strip;
    const auto first_of = [&](Arg strip) {
      return b_.add(left_of(panel), b_.mul(strip, s_.strip));
    };
    if (right_.line_stride() != 1) {
      return k_.nest.each(0, strips, [&](Value strip) {
        right_.pack_by_steps(first_of(strip), s_.strip, slab_, packed_strip(strip));
      });
    }
    k_.nest.each(0, slab_.steps, [&](Value i) {
      if (prefetches_in_packing()) prefetch(panel_stream(next, s_.slab), i);
      for (int64_t strip = 0; strip < strips; ++strip)
        right_.pack_step(first_of(strip), s_.strip, b_.add(slab_.start, i), packed_step(strip, i));
    });
  }

  // Where the panel after this one starts: in this slab, in the next, or in the next block.
  Value next_panel(Value panel) {
    const Value following = b_.add(panel, 1), depth = b_.mul(slab_.start, per_word_);
    const Value next_slab = b_.select(
        is_last_slab(), right_.address(left_of(block_.end_panel), 0),
        right_.address(left_of(block_.first_panel), b_.add(depth, b_.mul(slab_.steps, per_word_))));
    return b_.select(b_.compare(following, Relation::lt, block_.end_panel),
                     right_.address(left_of(following), depth), next_slab);
  }

  // A region that is asked for line by line, over `bursts` bursts.
  struct Stream {
    Value pointer;
    int64_t runs, run_bytes, stride_bytes, bursts;
  };

  Stream panel_stream(Value pointer, int64_t bursts) const {
    const int64_t bytes = right_.element_bytes(), depth = s_.slab * per_word_;
    if (right_.line_stride() == 1)
      return {pointer, depth, s_.panel * bytes, right_.depth_stride() * bytes, bursts};
    return {pointer, s_.panel, depth * bytes, right_.line_stride() * bytes, bursts};
  }

  void prefetch(const Stream& stream, Value burst) {
    constexpr int64_t kLine = kAlignment, kMaxBurst = 16;
    const int64_t lines_per_run = divideCeil(stream.run_bytes, kLine),
                  lines = stream.runs * lines_per_run;
    const int64_t count = std::min<int64_t>(divideCeil(lines, stream.bursts), kMaxBurst);
    for (int64_t i = 0; i < count; ++i) {
      Value line = b_.add(b_.mul(burst, count), i);
      if (count * stream.bursts != lines || stream.bursts != s_.slab)
        line = b_.min(line, lines - 1);
      const Value run = b_.div(line, lines_per_run, Sign::is_unsigned);
      b_.prefetch(b_.advance(
          stream.pointer, b_.integer_type(8),
          b_.add(b_.mul(run, stream.stride_bytes - lines_per_run * kLine), b_.mul(line, kLine))));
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

  Values multiply_step(Step left, Value columns, ValueRange before) {
    const Value right = b_.load(columns, word_, s_.strip);
    Values totals(before);
    for (auto [i, total] : llvm::enumerate(totals))
      total = s_.arithmetic.multiply_add(b_, left(i), right, total);
    return totals;
  }

  Values zeros() { return Values(s_.band, b_.splat(b_.constant(sum_, 0), s_.strip)); }

  // One strip's sums over the slab. `between_chunks` takes the number of each chunk.
  Values multiply_strip(llvm::function_ref<Value(int64_t row, Value step)> left,
                        llvm::function_ref<Value(Value step)> columns,
                        llvm::function_ref<void(Value)> between_chunks) {
    const auto step = [&](Value i, ValueRange before) {
      return multiply_step([&](int64_t row) { return left(row, i); }, columns(i), before);
    };
    const Value whole_chunks = b_.div(slab_.steps, kChunk, Sign::is_unsigned);
    const Values totals =
        s_.slab < kChunk
            ? zeros()
            : k_.nest.each(
                  0, whole_chunks, zeros(),
                  [&](Value chunk, ValueRange before) {
                    between_chunks(chunk);
                    return k_.nest.each(0, kChunk / kUnroll, before, [&](Value i, ValueRange now) {
                      const Value first = b_.add(b_.mul(chunk, kChunk), b_.mul(i, kUnroll));
                      Values next(now);
                      for (int64_t j = 0; j < kUnroll; ++j) next = step(b_.add(first, j), next);
                      return next;
                    });
                  });
    return s_.run % kChunk == 0 && s_.slab >= kChunk
               ? totals
               : k_.nest.each(s_.slab < kChunk ? b_.index(0) : b_.mul(whole_chunks, kChunk),
                              slab_.steps, totals, step);
  }

  // The same for patches, a run at a time.
  Values multiply_patches(Value band, Value strip) {
    const IndexExpr top = k_.nest.variable(top_of(band), {0, layout_.m - s_.band});
    const Value first_run = b_.div(slab_.start, s_.run, Sign::is_unsigned);
    const auto along_run = [&](Value run, ValueRange before) {
      const IndexExpr start =
          k_.nest.variable(b_.add(first_run, run), {0, s_.steps / s_.run - 1}) * s_.run;
      const Value origin = b_.sub(k_.nest.value_of(start), slab_.start);
      const auto step = [&](const IndexExpr& i, ValueRange now) {
        return multiply_step([&](int64_t row) { return left_.across(top + row, start + i); },
                             packed_step(strip, b_.add(origin, k_.nest.value_of(i))), now);
      };
      constexpr int64_t kMaxUnrolled = 4;
      if (s_.run <= s_.slab) return k_.nest.repeat(s_.run, before, step, kMaxUnrolled);
      return k_.nest.loop(b_.sub(0, origin), b_.sub(slab_.steps, origin), {0, s_.run - 1}, before,
                          step);
    };
    if (!s_.has_short_runs()) return along_run(b_.index(0), zeros());
    return k_.nest.each(0, b_.div(slab_.steps, s_.run, Sign::is_unsigned), zeros(), along_run);
  }

  // Adds them to those of the earlier slabs.
  void keep_sums(ValueRange totals, Value sums) {
    const auto keep = [&](bool adds) {
      for (auto [i, total] : llvm::enumerate(totals)) {
        const Value place = moved(sums, i * s_.panel);
        b_.store(adds ? b_.add(b_.load(place, sum_, s_.strip), total) : total, place);
      }
      return Values();
    };
    b_.if_else(
        b_.compare(number_, Relation::eq, 0), {}, [&] { return keep(false); },
        [&] { return keep(true); });
  }

  llvm::SmallVector<Stream> epilogue_streams(Value panel, Value band, int64_t bursts) {
    const IndexExpr top = k_.nest.variable(top_of(band), {0, layout_.m - s_.band});
    const IndexExpr left = k_.nest.variable(left_of(panel), {0, layout_.n - s_.panel});
    llvm::SmallVector<Stream> streams;
    for (Value tensor : epilogue_tensors()) {
      const int64_t bytes = size_of(ir::dtype_of(tensor));
      const Value corner =
          k_.elements.pointer_to(tensor, (block_.matrix * layout_.m + top) * layout_.n + left);
      streams.push_back({corner, s_.band, s_.panel * bytes, layout_.n * bytes, bursts});
    }
    return streams;
  }

  void emit_band(Value panel, Value band, Value next_panel) {
    const Value band_in_block = b_.sub(band, block_.first_band);
    const Value place_in_block =
        b_.add(b_.mul(b_.sub(panel, block_.first_panel), s_.block_bands), band_in_block);
    const Value sums =
        s_.slabs == 1 ? sums_ : moved(sums_, b_.mul(place_in_block, s_.band * s_.panel));
    const Matrix rows = packs_left() ? packed_band(band)
                                     : Matrix{left_.address(top_of(band), slab_.start),
                                              left_.line_stride(), left_.depth_stride()};

    const int64_t strips = s_.panel / s_.strip, bursts = strips * chunks();
    const Stream next_rows{at(rows, s_.band, 0), s_.band, s_.slab * s_.word_bytes,
                           rows.down * s_.word_bytes, bursts};
    // Soon enough for a block that has been cut in two.
    const Stream next_columns = panel_stream(next_panel, bursts * divideCeil(s_.block_bands, 2));
    const llvm::SmallVector<Stream> for_epilogue = epilogue_streams(panel, band, bursts);

    k_.nest.each(0, strips, [&](Value strip) {
      const auto left = [&](int64_t row, Value step) {
        return b_.load(at(rows, row, step), word_);
      };
      const auto right = [&](Value step) {
        return packs_right() ? packed_step(strip, step)
                             : step_in_place(panel, next_panel, strip, step);
      };
      const auto between_chunks = [&](Value chunk) {
        const Value burst = b_.add(b_.mul(strip, chunks()), chunk);
        if (!prefetches_in_packing())
          prefetch(next_columns, b_.add(b_.mul(band_in_block, bursts), burst));
        if (!packs_left()) prefetch(next_rows, burst);
        k_.nest.when(is_last_slab(), [&] {
          for (const Stream& stream : for_epilogue) prefetch(stream, burst);
        });
      };
      keep_sums(layout_.reads_patches ? multiply_patches(band, strip)
                                      : multiply_strip(left, right, between_chunks),
                moved(sums, b_.mul(strip, s_.strip)));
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
                           b_.load(moved(in_row, k_.nest.value_of(k_.nest.split_uniform(j).first)),
                                   sum_, k_.nest.width_of(j));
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
  const Blocking s_;
  const MatmulLayout& layout_;
  const BlockPlace block_;
  const MatmulOperand left_, right_;
  const int64_t per_word_;
  const mlir::Type word_, sum_;
  Value sums_, panel_, packed_left_;  // In scratch memory.
  Value number_;                      // Of the slab.
  Slab slab_;
};

}  // namespace

void plan_large_matmul(KernelPlan& plan) {
  const Blocking blocking(cast<DotGeneralOp>(plan.stages[0].roots[0]), plan.processor);
  const MatmulLayout& layout = blocking.layout;
  plan.tiles = blocking.tasks(blocking.block_for(1));
  // However few the rows, the right operand has to be read.
  const int64_t work = layout.batch * layout.n * layout.k * std::max<int64_t>(layout.m, 4) / 2;
  if (work >= kParallelWork) {
    plan.tasks = plan.tiles;
    for (int threads = 1; threads <= Blocking::kMostThreads; ++threads) {
      const Blocking::Block block = blocking.block_for(threads);
      const int64_t first = blocking.size_number(block) * blocking.numbers_per_size();
      plan.tasks_by_threads.push_back({first, blocking.tasks(block)});
      plan.tiles = std::max(plan.tiles, first + blocking.tasks(block));
    }
  } else if (plan.work >= kParallelWork) {
    plan.tasks = plan.tiles;
  }
  const int64_t packed =
      layout.takes_inner_products ? 0 : blocking.panel_words() + blocking.left_words();
  plan.scratch.bytes = blocking.word_bytes * (blocking.sum_words() + packed);
}

void emit_large_matmul(const KernelContext& k, const Stage& stage) {
  BlockEmitter block(k, cast<DotGeneralOp>(stage.roots[0]));
  if (stage.roots[0]->hasAttr(kLibraryAttribute)) return block.call_library();
  block.generate();
}

}  // namespace weft
