#include "weft/ir/weft/transform_ops.h"

#include "weft/ir/stablehlo/syntax.h"
#include "weft/ir/types.h"

#define GET_OP_CLASSES
#include "weft/ir/transform_ops.cc.inc"

namespace weft::ir {
namespace {

using mlir::LogicalResult;
using mlir::TypeRange;

LogicalResult verify_types(mlir::Operation* op, llvm::StringRef what, TypeRange types,
                           TypeRange expected) {
  if (types == expected) return mlir::success();
  return op->emitOpError() << "has " << what << " (" << types << "), but needs (" << expected
                           << ")";
}

LogicalResult verify_region(mlir::Operation* op, TypeRange arguments, TypeRange results) {
  mlir::Region& region = op->getRegion(0);
  if (region.front().empty() || !llvm::isa<stablehlo::ReturnOp>(region.front().back())) {
    return op->emitOpError("has a region that does not end in stablehlo.return");
  }
  if (failed(verify_types(op, "block arguments", region.getArgumentTypes(), arguments))) {
    return mlir::failure();
  }
  return verify_types(op, "returned values", returned_by(region).getTypes(), results);
}

LogicalResult verify_derivative(mlir::Operation* op, mlir::ValueRange watched,
                                mlir::ValueRange seeds, mlir::ValueRange seeded,
                                mlir::ValueRange derived) {
  for (mlir::Value value : watched) {
    if (!value.getDefiningOp<WatchOp>() || value.getParentBlock() != watched[0].getParentBlock()) {
      return op->emitOpError("must differentiate by results of weft.watch in one block");
    }
  }
  if (failed(verify_types(op, "seeds", seeds.getTypes(), seeded.getTypes())))
    return mlir::failure();
  return verify_types(op, "results", op->getResultTypes(), derived.getTypes());
}

}  // namespace

void add_transform_ops(WeftDialect& dialect) {
  dialect.add_ops<
#define GET_OP_LIST
#include "weft/ir/transform_ops.cc.inc"  // NOLINT(readability-duplicate-include)
      >();
}

LogicalResult PullbackOp::verify() {
  return verify_derivative(*this, getWatched(), getSeeds(), getOutputs(), getWatched());
}

LogicalResult PushforwardOp::verify() {
  return verify_derivative(*this, getWatched(), getSeeds(), getWatched(), getOutputs());
}

LogicalResult CustomVjpOp::verifyRegions() {
  if (failed(verify_types(*this, "results", getResultTypes(), getOutputs().getTypes()))) {
    return mlir::failure();
  }
  return verify_region(*this, getResultTypes(), getInputs().getTypes());
}

LogicalResult CheckpointOp::verifyRegions() { return verify_region(*this, {}, getResultTypes()); }

LogicalResult VmapOp::verifyRegions() {
  llvm::SmallVector<mlir::Type> slices;
  for (mlir::Value value : llvm::concat<mlir::Value>(Values(getInputs()), Values(getResults()))) {
    if (rank_of(value) == 0 || shape_of(value)[0] != getSize()) {
      return emitOpError() << "maps over " << getSize() << " slices, but has " << value.getType();
    }
    slices.push_back(type_of(value).clone(shape_of(value).drop_front()));
  }
  if (getSize() < 0) return emitOpError("has a negative size");
  const llvm::ArrayRef<mlir::Type> all = slices;
  return verify_region(*this, all.take_front(getNumOperands()), all.drop_front(getNumOperands()));
}

LogicalResult PrintOp::verify() {
  if (getFormat().count("{}") == getNumOperands()) return mlir::success();
  return emitOpError("needs one {} for each operand");
}

LogicalResult CheckOp::verify() {
  return rank_of(getPredicate()) == 0 ? mlir::success() : emitOpError("needs a scalar predicate");
}

}  // namespace weft::ir
