// A plug-in for clang-tidy. Checks that ask for a node's parent make it map the whole syntax tree,
// all of MLIR's headers included, and that is most of its time. It reports nothing in system
// headers, so this leaves them out of the tree that it walks.

#include <memory>
#include <string>
#include <vector>

#include "clang/AST/ASTConsumer.h"
#include "clang/AST/ASTContext.h"
#include "clang/Basic/SourceManager.h"
#include "clang/Frontend/FrontendPluginRegistry.h"

namespace {

class NarrowScope : public clang::ASTConsumer {
 public:
  void HandleTranslationUnit(clang::ASTContext& context) override {
    std::vector<clang::Decl*> scope;
    // What is still in a precompiled header is a system header's.
    for (clang::Decl* declaration : context.getTranslationUnitDecl()->noload_decls()) {
      const clang::SourceLocation where = declaration->getLocation();
      if (where.isValid() && !context.getSourceManager().isInSystemHeader(where))
        scope.push_back(declaration);
    }
    context.setTraversalScope(scope);
  }
};

class NarrowScopeAction : public clang::PluginASTAction {
 public:
  std::unique_ptr<clang::ASTConsumer> CreateASTConsumer(clang::CompilerInstance&,
                                                        llvm::StringRef) override {
    return std::make_unique<NarrowScope>();
  }
  bool ParseArgs(const clang::CompilerInstance&, const std::vector<std::string>&) override {
    return true;
  }
  ActionType getActionType() override { return AddBeforeMainAction; }
};

const clang::FrontendPluginRegistry::Add<NarrowScopeAction> registration(
    "tidy-scope", "Leaves system headers out of clang-tidy's walk");

}  // namespace
