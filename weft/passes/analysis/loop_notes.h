// What the passes did to a loop, kept on the op so that dumps show it.

#pragma once

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/Operation.h"

namespace weft {

inline constexpr llvm::StringLiteral kNotesAttribute = "weft.notes";

inline std::string notes_of(mlir::Operation* loop) {
  const auto notes = loop->getAttrOfType<mlir::StringAttr>(kNotesAttribute);
  return notes ? notes.str() : "";
}

inline void add_note(mlir::Operation* loop, const llvm::Twine& note) {
  const std::string before = notes_of(loop);
  loop->setAttr(
      kNotesAttribute,
      mlir::StringAttr::get(loop->getContext(), before + (before.empty() ? "" : "; ") + note));
}

}  // namespace weft
