#include "weft/backends/cpu/interleave.h"

#include <numeric>

#include "weft/backends/emit/tiles.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;

// Longer runs fill enough of a vector by themselves.
constexpr int64_t kMaxLength = 7;
constexpr int64_t kMinRow = 16;

// Whether it has an op that now takes a run with one load, and would then have to gather.
bool would_gather(Operation* op) {
  bool found = isa<stablehlo::GatherOp, stablehlo::PadOp, stablehlo::ReduceOp>(op);
  for_each_input(op, [&](Value input, Access) {
    found = found || (is_inlined_in_fusion(input) && would_gather(input.getDefiningOp()));
  });
  return found;
}

// Shortens `row` until no address jumps within it, in any column that `op` joins to others.
int64_t within_columns(Operation* op, int64_t row) {
  const bool joins = isa<stablehlo::ConcatenateOp>(op);
  if (!joins && !is_elementwise(op) && !isa<stablehlo::ReshapeOp>(op)) return row;
  for_each_input(op, [&](Value input, Access access) {
    if (!is_inlined_in_fusion(input)) return;
    if (!joins) row = within_columns(input.getDefiningOp(), row);
    if (access.makes_runs_of > 0 && joins)
      row = std::gcd(row, contiguous_run(input, is_inlined_in_fusion));
  });
  return row;
}

}  // namespace

std::optional<Interleaving> Interleaving::of(const Stage& stage) {
  if (stage.kind != StageKind::loop) return std::nullopt;
  const int64_t length = contiguous_run(stage);
  if (length < 2 || length > kMaxLength || llvm::any_of(stage.roots, would_gather))
    return std::nullopt;
  ir::Dims shape(shape_of(stage.roots[0]->getResult(0)));
  llvm::erase(shape, 1);
  const int64_t last = shape.pop_back_val();
  const int64_t row = last > length && last % length == 0 ? last / length
                      : last == length && !shape.empty()  ? shape.back()
                                                          : 0;
  if (row < kMinRow) return std::nullopt;
  int64_t even = row;
  for (Operation* root : stage.roots) even = within_columns(root, even);
  return Interleaving{length, even >= kMinRow / 2 ? even : row};
}

void Interleaving::emit(const StageContext& k, const Stage& stage, const IndexExpr& runs) const {
  const int64_t width = k.nest.width_of(runs);
  std::vector<Elements> places;
  for (int64_t i = 0; i < length; ++i)
    places.push_back(compute_position(k, stage, runs * length + i));
  const IndexExpr position =
      k.nest.split_uniform(runs).first * length + k.nest.lanes(width * length);
  const auto order = llvm::map_to_vector(llvm::seq(width * length), [&](int64_t lane) {
    return lane % length * width + lane / length;
  });
  for (size_t i = 0; i < places[0].size(); ++i) {
    const Value joined = k.b.concatenate(llvm::map_to_vector(
        places, [&](const Elements& place) { return k.b.splat(place[i].second, width); }));
    k.produce(places[0][i].first, position, k.b.shuffle(joined, joined, order));
  }
}

}  // namespace weft
