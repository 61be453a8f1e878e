#include "weft/backends/emit/guarded_tiles.h"

#include <numeric>

namespace weft {
namespace {

using mlir::Value;
using mlir::ValueRange;

constexpr int64_t kNone = -1;

Value passes(CodeBuilder& b, const Guard& guard, Value x) {
  switch (guard.test) {
    case Guard::Test::at_least:
      return b.compare(x, Relation::ge, guard.limit);
    case Guard::Test::magnitude_at_least:
      return b.compare(b.unary(Unary::abs, x), Relation::ge, guard.limit);
    case Guard::Test::magnitude_at_most:
      return b.compare(b.unary(Unary::abs, x), Relation::le, guard.limit);
  }
  llvm_unreachable("every test is handled");
}

}  // namespace

GuardedTiles::GuardedTiles(CodeBuilder& b, const Triangle& triangle, llvm::ArrayRef<Stage> stages,
                           int64_t tiles)
    : b_(b),
      triangle_(triangle),
      stages_(stages),
      tiles_(tiles),
      counter_type_(b.integer_type(tiles <= INT32_MAX ? 32 : 64)),
      failed_stage_(b.allocate_on_stack(sizeof(int64_t))) {
  for (size_t i = 0; i < triangle.guards.size(); ++i) {
    clear(passed_parts_.emplace_back(b.allocate_on_stack(sizeof(int64_t))));
  }
}

void GuardedTiles::clear(Value pointer) const {
  b_.store(b_.constant(counter_type_, kNone), pointer);
}

// The tensor is cut into as many parts as can be, with all that a tile reads in one of them.
int64_t GuardedTiles::parts_of(const Guard& guard) const {
  return std::gcd(tiles_, guard.matrices);
}

void GuardedTiles::when(Value condition, llvm::function_ref<void()> body) const {
  b_.if_else(condition, {}, [&] {
    body();
    return Values();
  });
}

// The tiles that share a matrix follow each other, so a thread tests it once.
void GuardedTiles::test_guard(size_t number, Value tile, const Emitters& emit) const {
  const Guard& guard = triangle_.guards[number];
  const auto test = [&] {
    const Value holds = emit.holds(guard);
    b_.store(b_.select(holds, load(failed_stage_), guard.stage), failed_stage_);
    return holds;
  };
  if (parts_of(guard) == tiles_) {
    test();
    return;
  }
  const Value part = b_.div(b_.convert(tile, counter_type_), tiles_ / parts_of(guard));
  when(b_.compare(part, Relation::ne, load(passed_parts_[number])),
       [&] { b_.store(b_.select(test(), part, kNone), passed_parts_[number]); });
}

void GuardedTiles::emit_tile(Value tile, const Emitters& emit) const {
  const auto has_failed = [&] { return b_.compare(load(failed_stage_), Relation::ne, kNone); };
  const auto attempt = [&](Value is_short) {
    const auto goes_on_short = [&] { return b_.bit_and(is_short, b_.bit_xor(has_failed(), 1)); };
    for (int64_t number = 0; number <= std::ssize(stages_); ++number) {
      if (emit.barrier) emit.barrier();
      when(goes_on_short(), [&] {
        for (auto [i, guard] : llvm::enumerate(triangle_.guards)) {
          if (guard.stage == number) test_guard(i, tile, emit);
        }
      });
      if (number == std::ssize(stages_)) break;
      // What a stage has added to a sum over rows before the failure is right, and stays.
      const Stage& stage = stages_[number];
      Value runs_long = b_.bit_xor(is_short, 1);
      if (stage.groups % tiles_ != 0)
        runs_long = b_.bit_and(runs_long, b_.compare(load(failed_stage_), Relation::le, number));
      when(b_.bit_or(goes_on_short(), runs_long), [&] { emit.stage(stage, is_short); });
    }
  };
  clear(failed_stage_);
  b_.for_loop(0, 2, {}, [&](Value turn, ValueRange) {
    const Value is_short = b_.compare(turn, Relation::eq, 0);
    when(b_.bit_or(is_short, has_failed()), [&] { attempt(is_short); });
    return Values();
  });
}

Value GuardedTiles::finds_failure(const StageContext& k, const Guard& guard, const IndexExpr& tile,
                                  int64_t width, Fold fold) const {
  const int64_t count = element_count(guard.tensor) / guard.stride / parts_of(guard);
  const IndexExpr first = k.nest.space().floor_div(tile, tiles_ / parts_of(guard)) * count;
  width = std::gcd(width, count);
  if (guard.stride == 1)
    width = std::gcd(width, contiguous_run(guard.tensor, is_inlined_in_fusion));
  const DType stored = ir::dtype_of(guard.tensor), working = stored == f64 ? f64 : f32;
  // A lane turns to one if it fails. As floats, the lanes stay in vector registers.
  const Value none = b_.splat(k.elements.ops().constant(working, 0), width);
  const auto test = [&](const IndexExpr& i, ValueRange failed) -> Values {
    const IndexExpr position = (first + i * width + k.nest.lanes(width)) * guard.stride;
    const Value element = k.elements.element(guard.tensor, k.index_of(guard.tensor, position));
    return {b_.select(passes(b_, guard, k.elements.ops().convert(element, stored, working)),
                      failed[0], 1)};
  };
  return b_.any(b_.compare(fold(count / width, none, test)[0], Relation::ne, 0));
}

}  // namespace weft
