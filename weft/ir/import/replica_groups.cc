#include "weft/ir/import/replica_groups.h"

#include "llvm/ADT/StringMap.h"

#include "weft/ir/sdy/sharding_ops.h"
#include "weft/ir/stablehlo/collective_ops.h"

namespace weft::ir {
namespace {

using mlir::Operation;
using AxisSizes = llvm::StringMap<int64_t>;

// The mesh is StableHLO's own, or the name of an sdy.mesh.
mlir::FailureOr<AxisSizes> axes_of(mlir::Attribute mesh, Operation* op, mlir::ModuleOp module) {
  AxisSizes sizes;
  if (const auto own = dyn_cast<stablehlo::MeshAttr>(mesh)) {
    const mlir::DenseIntElementsAttr ids = own.getDeviceIds();
    if (ids &&
        !llvm::all_of(llvm::enumerate(ids), [](auto id) { return id.value() == id.index(); }))
      return op->emitOpError("has a mesh whose device_ids are out of order");
    for (stablehlo::MeshAxisAttr axis : own.getAxes()) sizes[axis.getName()] = axis.getSize();
    return sizes;
  }
  const auto name = dyn_cast<mlir::FlatSymbolRefAttr>(mesh);
  auto definition = name ? module.lookupSymbol<sdy::MeshOp>(name.getValue()) : nullptr;
  const sdy::MeshAttr shared = definition ? definition.getMeshAttr() : nullptr;
  if (!shared) return op->emitOpError("names the unknown mesh ") << mesh;
  if (shared.getAxis()) sizes[shared.getAxis()] = shared.getDevices();
  for (mlir::StringAttr idle : shared.getIdle()) sizes[idle] = 1;
  return sizes;
}

llvm::StringRef name_of_axis(mlir::Attribute axis) {
  if (const auto reference = dyn_cast<stablehlo::AxisRefAttr>(axis)) return reference.getName();
  const auto text = dyn_cast<mlir::StringAttr>(axis);
  return text ? text.getValue() : "";
}

mlir::LogicalResult list_devices(Operation* op, stablehlo::ReplicaGroupMeshAxesAttr groups,
                                 mlir::ModuleOp module) {
  const mlir::FailureOr<AxisSizes> sizes = axes_of(groups.getMesh(), op, module);
  if (failed(sizes)) return mlir::failure();
  int64_t devices = 1;
  for (const auto& [name, size] : *sizes) {
    if (size < 1 || size > sdy::kMaxDevices || (size > 1 && devices > 1)) {
      return op->emitOpError("needs a mesh of one axis, with 1 to ")
             << sdy::kMaxDevices << " devices";
    }
    devices *= size;
  }
  int64_t group = 1;
  for (mlir::Attribute axis : groups.getAxes()) {
    const auto found = sizes->find(name_of_axis(axis));
    if (found == sizes->end())
      return op->emitOpError("names an axis that its mesh lacks: ") << axis;
    group = std::max(group, found->second);
  }
  const auto type = tensor_type(op->getContext(), i64, {devices / group, group});
  op->setAttr(kReplicaGroups, mlir::DenseIntElementsAttr::get(type, dim_range(0, devices)));
  return mlir::success();
}

}  // namespace

mlir::LogicalResult list_replica_groups(mlir::ModuleOp module) {
  const mlir::WalkResult result = module.walk([&](Operation* op) -> mlir::WalkResult {
    const auto groups = op->getAttrOfType<stablehlo::ReplicaGroupMeshAxesAttr>(kReplicaGroups);
    return groups ? list_devices(op, groups, module) : mlir::success();
  });
  return mlir::failure(result.wasInterrupted());
}

}  // namespace weft::ir
