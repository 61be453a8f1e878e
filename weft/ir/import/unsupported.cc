#include "weft/ir/import/unsupported.h"

#include "absl/strings/str_join.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/Support/FormatVariadic.h"

#include "weft/ir/import/import.h"
#include "weft/ir/import/nesting.h"
#include "weft/ir/import/parse.h"
#include "weft/ir/location.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/ir/types.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/registry.h"

namespace weft::ir {
namespace {

using Refuse = llvm::function_ref<void(const std::string& what)>;

void check_type(mlir::Type type, Refuse refuse) {
  const auto tensor = dyn_cast<mlir::TensorType>(type);
  if (!tensor || !find_dtype(tensor.getElementType()))
    refuse(llvm::formatv("the type {0}", tensor ? tensor.getElementType() : type));
  if (!tensor) return;
  if (!tensor.hasStaticShape()) return refuse("a dynamic shape");
  const absl::Status fits = validate_shape(tensor.getShape());
  if (!fits.ok()) refuse(absl::StrCat("a tensor whose ", fits.message()));
}

void check_op(mlir::Operation* op, Refuse refuse) {
  if (!op->isRegistered()) refuse(op->getName().getStringRef().str());
  auto call = dyn_cast<stablehlo::CustomCallOp>(op);
  if (const mlir::StringAttr target = call ? call.getCallTargetNameAttr() : nullptr;
      target && !is_builtin_call(target) && !find_call(Platform::host, target.str()).ok()) {
    refuse("the custom call @" + target.str());
  }
  const auto check_sharding = [&](mlir::Attribute attribute) {
    const auto text = dyn_cast_if_present<mlir::StringAttr>(attribute);
    if (text && text.getValue().starts_with("{devices"))
      refuse("a sharding in the form that JAX writes without Shardy (mhlo.sharding)");
  };
  check_sharding(op->getDiscardableAttr("mhlo.sharding"));
  if (auto function = dyn_cast<mlir::func::FuncOp>(op)) {
    for (mlir::ArrayAttr all : {function.getArgAttrsAttr(), function.getResAttrsAttr()}) {
      if (all)
        all.walk([&](mlir::DictionaryAttr own) { check_sharding(own.get("mhlo.sharding")); });
    }
  }
  for (const mlir::Type type : op->getResultTypes()) check_type(type, refuse);
  for (mlir::Region& region : op->getRegions()) {
    for (const mlir::Value argument : region.getArguments()) check_type(argument.getType(), refuse);
  }
}

// JAX traces the functions of its own library once, with no line of the user's. Their calls have
// one.
std::string source_of(mlir::Operation* op, const llvm::StringMap<mlir::Operation*>& calls) {
  for (int depth = 0; op != nullptr && depth < kMaxNesting; ++depth) {
    if (std::string source = origin_of(op->getLoc()).source(); !source.empty()) return source;
    auto function = dyn_cast<mlir::func::FuncOp>(op);
    op = function && function.getSymNameAttr() ? calls.lookup(function.getName())
                                               : op->getParentOp();
  }
  return "";
}

}  // namespace

absl::Status refuse_unsupported(mlir::ModuleOp module) {
  constexpr size_t kPlacesShown = 3;
  llvm::StringMap<mlir::Operation*> calls;  // The first of each function.
  module.walk([&](mlir::Operation* op) {
    if (const mlir::FlatSymbolRefAttr callee = callee_of(op))
      calls.try_emplace(callee.getValue(), op);
  });
  llvm::MapVector<std::string, std::vector<std::string>, std::map<std::string, unsigned>> refused;
  module.walk<mlir::WalkOrder::PreOrder>([&](mlir::Operation* op) {
    check_op(op, [&](const std::string& what) {
      std::vector<std::string>& places = refused[what];
      const std::string source = source_of(op, calls);
      const std::string name = op->getName().getStringRef().str();
      const bool names_op = what.starts_with("the type") && !name.starts_with("func.");
      const std::string place =
          absl::StrCat(names_op ? " in " + name : "", source.empty() ? "" : " at ", source);
      if (place.empty() || places.size() > kPlacesShown || llvm::is_contained(places, place))
        return;
      places.push_back(places.size() < kPlacesShown ? place : " and elsewhere");
    });
  });
  if (refused.empty()) return absl::OkStatus();
  const auto describe = [](std::string* out, const auto& item) {
    absl::StrAppend(out, item.first, absl::StrJoin(item.second, ","));
  };
  return invalid("weft does not support ", absl::StrJoin(refused, "; ", describe));
}

}  // namespace weft::ir
