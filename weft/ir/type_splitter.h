#pragma once

#include "weft/ir/builder.h"

namespace weft::ir {

// Replaces each value of some types by several parts, one op at a time and definitions first. Until
// finish(), a placeholder with the old type stands for the parts.
class TypeSplitter {
 public:
  using Types = llvm::SmallVector<mlir::Type>;

  // `part_types` gives nothing for a type that stays.
  explicit TypeSplitter(std::optional<Types> (*part_types)(mlir::Type)) : part_types_(part_types) {}

  bool splits(mlir::Type type) const { return part_types_(type).has_value(); }
  // Whether an operand, a result or a region's argument is split.
  bool affects(mlir::Operation* op) const;
  Types part_types(mlir::TypeRange types) const;

  // A value that stays is its own part.
  static Values parts_of(mlir::ValueRange values);
  mlir::Value join(mlir::OpBuilder& builder, mlir::Location location, mlir::Type type,
                   mlir::ValueRange parts) const;

  // Erases the op. `parts` are those of all its results.
  void replace(mlir::Operation* op, mlir::ValueRange parts) const;
  // For an op that passes values on: gives its operands, its results and its regions' arguments a
  // place for each part. Returns the op that then takes its place.
  mlir::Operation* widen(mlir::Operation* op) const;

  // Erases the placeholders. Fails if something that was not rewritten still reads one.
  static mlir::LogicalResult finish(mlir::Operation* root);

 private:
  void split_arguments(mlir::Block& block) const;

  std::optional<Types> (*part_types_)(mlir::Type);
};

}  // namespace weft::ir
