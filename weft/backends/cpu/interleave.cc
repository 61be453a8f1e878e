#include "weft/backends/cpu/interleave.h"

#include "weft/backends/emit/tiles.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;

// Loads of a longer stride are gathers.
constexpr int64_t kMaxLength = 4;
constexpr int64_t kMinRow = 16;

}  // namespace

std::optional<Interleaving> Interleaving::of(const Stage& stage) {
  using namespace stablehlo;
  // These would be gathered, where they now take a run with one load.
  const bool gathers =
      llvm::any_of(*stage.roots[0]->getBlock(), llvm::IsaPred<GatherOp, PadOp, ReduceOp>);
  const int64_t length = contiguous_run(stage);
  if (stage.kind != StageKind::loop || gathers || length < 2 || length > kMaxLength)
    return std::nullopt;
  ir::Dims shape(shape_of(stage.roots[0]->getResult(0)));
  llvm::erase(shape, 1);
  const int64_t last = shape.pop_back_val();
  const int64_t row = last > length && last % length == 0 ? last / length
                      : last == length && !shape.empty()  ? shape.back()
                                                          : 0;
  if (row < kMinRow) return std::nullopt;
  return Interleaving{length, row};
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
