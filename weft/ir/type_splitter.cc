#include "weft/ir/type_splitter.h"

namespace weft::ir {

using mlir::Operation;
using mlir::Value;
using Placeholder = mlir::UnrealizedConversionCastOp;

bool TypeSplitter::affects(Operation* op) const {
  const auto any_splits = [&](mlir::TypeRange types) {
    return llvm::any_of(types, [&](mlir::Type type) { return splits(type); });
  };
  return any_splits(op->getOperandTypes()) || any_splits(op->getResultTypes()) ||
         llvm::any_of(op->getRegions(),
                      [&](mlir::Region& region) { return any_splits(region.getArgumentTypes()); });
}

TypeSplitter::Types TypeSplitter::part_types(mlir::TypeRange types) const {
  Types parts;
  for (const mlir::Type type : types) parts.append(part_types_(type).value_or(Types{type}));
  return parts;
}

Values TypeSplitter::parts_of(mlir::ValueRange values) {
  Values parts;
  for (const Value value : values) {
    auto placeholder = value.getDefiningOp<Placeholder>();
    llvm::append_range(parts, placeholder ? mlir::ValueRange(placeholder.getInputs()) : value);
  }
  return parts;
}

Value TypeSplitter::join(mlir::OpBuilder& builder, mlir::Location location, mlir::Type type,
                         mlir::ValueRange parts) const {
  return splits(type) ? Placeholder::create(builder, location, type, parts).getResult(0) : parts[0];
}

void TypeSplitter::replace(Operation* op, mlir::ValueRange parts) const {
  mlir::OpBuilder builder(op);
  for (Value result : op->getResults()) {
    const size_t count = part_types(result.getType()).size();
    result.replaceAllUsesWith(
        join(builder, op->getLoc(), result.getType(), parts.take_front(count)));
    parts = parts.drop_front(count);
  }
  op->erase();
}

void TypeSplitter::split_arguments(mlir::Block& block) const {
  auto builder = mlir::OpBuilder::atBlockBegin(&block);
  const unsigned count = block.getNumArguments();
  for (unsigned i = 0; i < count; ++i) {
    mlir::BlockArgument whole = block.getArgument(i);
    const Values parts = llvm::map_to_vector(
        part_types(whole.getType()),
        [&](mlir::Type type) -> Value { return block.addArgument(type, whole.getLoc()); });
    whole.replaceAllUsesWith(join(builder, whole.getLoc(), whole.getType(), parts));
  }
  block.eraseArguments(0, count);
}

Operation* TypeSplitter::widen(Operation* op) const {
  mlir::OperationState state(op->getLoc(), op->getName(), parts_of(op->getOperands()),
                             part_types(op->getResultTypes()), op->getAttrs());
  for (mlir::Region& region : op->getRegions()) {
    for (mlir::Block& block : region) split_arguments(block);
    state.addRegion()->takeBody(region);
  }
  Operation* wide = mlir::OpBuilder(op).create(state);
  if (auto scan = llvm::dyn_cast<ScanOp>(op)) {
    const int carries = parts_of(scan.getInits()).size();
    llvm::cast<ScanOp>(wide).getProperties().operandSegmentSizes = {
        carries, static_cast<int>(wide->getNumOperands()) - carries};
  }
  replace(op, wide->getResults());
  return wide;
}

mlir::LogicalResult TypeSplitter::finish(Operation* root) {
  const mlir::WalkResult result = root->walk([](Placeholder op) -> mlir::WalkResult {
    if (!op->use_empty())
      return op->user_begin()->emitOpError("cannot take ") << op->getResultTypes();
    op.erase();
    return mlir::WalkResult::advance();
  });
  return mlir::failure(result.wasInterrupted());
}

}  // namespace weft::ir
