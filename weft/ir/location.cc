#include "weft/ir/location.h"

#include "mlir/IR/BuiltinAttributes.h"

namespace weft::ir {
namespace {

// Reads one part of a name stack: a scope inside any number of transforms, as in jvp(block3).
void add_scope(llvm::StringRef part, Origin& origin) {
  for (bool peeled = true; peeled && part.ends_with(")");) {
    const auto [transform, inner] = part.drop_back().split('(');
    if (transform == "jit" || transform == "pjit") return;
    origin.is_backward |= transform == "transpose";
    peeled = transform == "transpose" || transform == "jvp" || transform == "vmap";
    if (peeled) part = inner;
  }
  if (part.empty()) return;
  origin.scope += (origin.scope.empty() ? "" : "/") + part.str();
}

// What follows the last slash is the name of JAX's primitive, and no scope.
void add_name_stack(llvm::StringRef stack, Origin& origin) {
  size_t start = 0;
  int depth = 0;
  for (size_t i = 0; i < stack.size(); ++i) {
    depth += (stack[i] == '(') - (stack[i] == ')');
    if (stack[i] != '/' || depth > 0) continue;
    add_scope(stack.slice(start, i), origin);
    start = i + 1;
  }
}

bool is_installed(llvm::StringRef file) {
  return file.contains("/site-packages/") || file.contains("/dist-packages/") ||
         file.contains("/lib/python3");
}

// Outermost first, so that scopes nest and the innermost line of the user's own wins.
void add_location(mlir::Location location, Origin& origin) {
  if (auto source = llvm::dyn_cast<mlir::FileLineColRange>(location)) {
    if (is_installed(source.getFilename()) && !origin.file.empty() && !is_installed(origin.file))
      return;
    origin.file = source.getFilename().str();
    origin.line = source.getStartLine();
  } else if (auto named = llvm::dyn_cast<mlir::NameLoc>(location)) {
    add_name_stack(named.getName().getValue(), origin);
    add_location(named.getChildLoc(), origin);
  } else if (auto call = llvm::dyn_cast<mlir::CallSiteLoc>(location)) {
    add_location(call.getCaller(), origin);
    add_location(call.getCallee(), origin);
  } else if (auto fused = llvm::dyn_cast<mlir::FusedLoc>(location)) {
    if (!fused.getLocations().empty()) add_location(fused.getLocations().front(), origin);
  }
}

}  // namespace

std::string Origin::source() const { return file.empty() ? "" : file + ":" + std::to_string(line); }

mlir::Location make_location(mlir::MLIRContext* context, llvm::StringRef scope,
                             llvm::StringRef file, int line) {
  const mlir::Location source = mlir::FileLineColLoc::get(context, file, line, 0);
  if (scope.empty()) return source;
  return mlir::NameLoc::get(mlir::StringAttr::get(context, scope + "/"), source);
}

mlir::Location backward_location(mlir::Location forward) {
  return mlir::NameLoc::get(mlir::StringAttr::get(forward.getContext(), "transpose(jvp())/"),
                            forward);
}

Origin origin_of(mlir::Location location) {
  Origin origin;
  add_location(location, origin);
  return origin;
}

}  // namespace weft::ir
