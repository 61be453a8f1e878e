#include "weft/backends/cpu/matmul_blocking.h"

#include "weft/backends/cpu/matmul.h"
#include "weft/passes/analysis/matmul_operands.h"
#include "weft/runtime/base/memory.h"

namespace weft {
namespace {

using llvm::divideCeil;
using mlir::Value;

// With this many for each thread, an uneven share costs little.
constexpr int64_t kTasksPerThread = 8;
// A panel's rows are a few cache lines long, and a band's part of a slab fits the first cache.
constexpr int64_t kPanelLines = 4, kMaxSlab = 320, kStreamedSlab = 32;

// The size, a multiple of `unit`, of the fewest equal parts that are no larger than `most`.
int64_t balanced(int64_t size, int64_t most, int64_t unit) {
  return llvm::alignTo(divideCeil(size, divideCeil(size, most)), unit);
}

// Six rows are best. But the last strip overlaps the one before, and with a vector more or fewer it
// may repeat fewer columns.
int64_t choose_strip(int64_t columns, int64_t lanes, int64_t sums) {
  const int64_t usual = balanced(columns, lanes * sums / 6, lanes), wider = lanes * (sums / 6 + 1);
  const auto computed = [&](int64_t strip) { return llvm::alignTo(columns, strip); };
  return std::min(columns, 9 * computed(wider) < 8 * computed(usual) ? wider : usual);
}

}  // namespace

Blocking::Blocking(stablehlo::DotGeneralOp op, const Processor& processor)
    : layout(op),
      arithmetic(op, processor),
      word_bytes(size_of(arithmetic.sum())),
      line(kAlignment / word_bytes),
      steps(divideCeil(layout.k, arithmetic.per_word())),
      run(layout.reads_patches ? layout.depth_run : steps) {
  const int64_t sums = processor.vector_registers * 3 / 4, lanes = arithmetic.lanes();
  if (layout.takes_inner_products) {
    // Each sum takes a register, and each line is a stream from memory.
    strip = std::min({layout.n, kMemoryStreams,
                      layout.m <= layout.n ? std::max<int64_t>(sums / layout.m, 1) : sums});
    band = std::min({layout.m, kMemoryStreams, sums / strip});
    slab = steps;
  } else {
    strip = choose_strip(layout.n, lanes, sums);
    if (arithmetic.per_word() > 1) strip -= strip % lanes;
    band = std::min<int64_t>({layout.m, kMaxTileRows, sums / llvm::divideCeilSigned(strip, lanes)});
    band = balanced(layout.m, band, 1);
    // This alone decides how sums are grouped, so the result does not depend on the threads.
    slab = run <= kMaxSlab ? run * balanced(steps / run, kMaxSlab / run, 1)
                           : balanced(run, kMaxSlab, kChunk);
    // The right operand streams faster a few whole rows at a time.
    if (layout.m <= kFewRows && layout.n > 4 * strip && !layout.reads_patches &&
        run_along(op.getRhs(), ir::rank_of(op) - 1).stride == 1)
      slab = std::min<int64_t>(slab, kStreamedSlab);
  }
  // Nothing is packed for inner products, and narrow panels share out evenly.
  const int64_t widest = layout.takes_inner_products ? line : kPanelLines * line;
  panel = strip * std::min(layout.n / strip, balanced(divideCeil(layout.n, strip),
                                                      std::max<int64_t>(widest / strip, 1), 1));
  slabs = slab >= run ? divideCeil(steps, slab) : steps / run * slabs_per_run();
  bands = divideCeil(layout.m, band);
  panels = divideCeil(layout.n, panel);

  // Each block packs its panels, and perhaps the left operand, for itself. So blocks are as large
  // as the cache allows: the left operand takes a little over half of it, and partial sums the
  // rest.
  const auto fit = [&](int64_t sixteenths, int64_t words) {
    return std::max<int64_t>(processor.cache_bytes * sixteenths / 16 / (words * word_bytes), 1);
  };
  block_bands = balanced(bands, fit(10, slab * band), 1);
  block_panels = slabs == 1 ? panels : balanced(panels, fit(6, block_bands * band * panel), 1);
}

int64_t Blocking::tasks(Block block) const {
  return layout.batch * divideCeil(bands, block.bands) * divideCeil(panels, block.panels);
}

Blocking::Block Blocking::block_for(int64_t threads) const {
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

int64_t Blocking::size_number(Block block) const {
  return (block_bands - block.bands) * block_panels + (block_panels - block.panels);
}

int64_t Blocking::numbers_per_size() const {
  // A cut at most doubles the tasks, and none is made once there are enough.
  return std::max(tasks({block_bands, block_panels}), 2 * kTasksPerThread * kMostThreads);
}

BlockPlace::BlockPlace(const KernelContext& k, const Blocking& s) {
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

}  // namespace weft
