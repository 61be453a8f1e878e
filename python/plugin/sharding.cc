#include "python/plugin/sharding.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

#include "weft/ir/sdy/sharding_ops.h"
#include "weft/ir/types.h"
#include "weft/runtime/base/status.h"

namespace weft::pjrt {
namespace {

std::string mlir_type(const Placement& placement) {
  std::string text = "tensor<";
  for (const int64_t size : placement.share_type().shape) absl::StrAppend(&text, size, "x");
  return text.append(describe_dtype(placement.type.dtype).mlir) + ">";
}

std::string hlo_sharding(const Placement& placement) {
  if (placement.split.dim < 0) return "{replicated}";
  Shape tiles(placement.type.shape.size(), 1);
  tiles[placement.split.dim] = placement.devices;
  return absl::StrFormat("{devices=[%s]<=[%d]}", absl::StrJoin(tiles, ","), placement.devices);
}

template <typename Describe>
std::string list(const std::vector<Placement>& placements, Describe describe) {
  std::vector<std::string> items;
  for (const Placement& placement : placements) items.push_back(describe(placement, items.size()));
  return absl::StrJoin(items, ", ");
}

}  // namespace

ArrayType Placement::share_type() const {
  ArrayType share = type;
  if (split.dim >= 0) share.shape[split.dim] /= devices;
  return share;
}

Array Placement::join(std::vector<Array> shares) const {
  return Array::on_device(type, std::make_shared<Shards>(split, std::move(shares)));
}

absl::StatusOr<std::vector<Array>> Placement::cut(Array whole) const {
  if (Shards* shards = Shards::of(whole, split, devices)) return shards->arrays;
  std::vector<Array> shares(devices);
  for (int device = 0; device < devices; ++device) {
    Array& share = shares[device];
    WEFT_ASSIGN_OR_RETURN(share, shard_of(whole, split, share_type(), device));
    if (share.is_borrowed()) {
      WEFT_ASSIGN_OR_RETURN(share, Array::copy_of(share.type(), share.data()));
    }
  }
  return shares;
}

Placements::Placements(mlir::func::FuncOp main, int devices) {
  // Reading a program turns the shardings of its arguments and results into constraints.
  const auto place = [&](mlir::Value value, mlir::Operation* neighbour) {
    Placement placement{ir::array_type_of(value), {}, devices};
    auto constraint = llvm::dyn_cast_if_present<sdy::ShardingConstraintOp>(neighbour);
    const int dim = constraint ? constraint.getSharding().dim() : -1;
    if (dim >= 0 && placement.type.shape[dim] % devices == 0)
      placement.split = {dim, placement.type.shape[dim]};
    is_prescribed.push_back(constraint != nullptr);
    return placement;
  };
  for (const mlir::Value argument : main.getArguments())
    arguments.push_back(place(argument, argument.hasOneUse() ? *argument.user_begin() : nullptr));
  for (const mlir::Value result : ir::returned_by(main.getBody()))
    results.push_back(place(result, result.getDefiningOp()));
}

void Placements::complete(const Partition& chosen) {
  if (chosen.devices == 0) return;
  for (auto [placement, split, is_fixed] : llvm::zip_equal(
           llvm::concat<Placement>(arguments, results),
           llvm::concat<const Partition::Split>(chosen.arguments, chosen.results), is_prescribed)) {
    if (!is_fixed && split.size % placement.devices == 0) placement.split = split;
  }
}

std::string Placements::to_mlir() const {
  const auto type = [](const Placement& p, size_t) { return mlir_type(p); };
  const auto sharding = [](const Placement& p, size_t) { return hlo_sharding(p); };
  const auto quoted = [](const Placement& p, size_t) { return '"' + hlo_sharding(p) + '"'; };
  const auto argument = [](const Placement& p, size_t i) {
    return absl::StrCat("%arg", i, ": ", mlir_type(p));
  };
  const auto result = [](const Placement&, size_t i) { return absl::StrCat("%results#", i); };
  const std::string shardings = list(results, sharding), types = list(results, type);
  const std::string body =
      results.empty()
          ? "return"
          : absl::StrFormat(
                "%%results:%d = stablehlo.custom_call @weft() : () -> (%s) return %s : %s",
                results.size(), types, list(results, result), types);
  return absl::StrFormat(
      R"(module attributes {mhlo.spmd_parameters_shardings = [%s], mhlo.spmd_output_sharding = "%s"} {
           func.func @main(%s) -> (%s) { %s }
         })",
      list(arguments, quoted), results.size() == 1 ? shardings : "{" + shardings + "}",
      list(arguments, argument), types, body);
}

}  // namespace weft::pjrt
