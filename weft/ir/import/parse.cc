#include "weft/ir/import/parse.h"

#include "absl/strings/str_replace.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

#include "weft/ir/diagnostics.h"
#include "weft/ir/import/booleans.h"
#include "weft/ir/import/import.h"
#include "weft/ir/import/nesting.h"
#include "weft/ir/import/tuples.h"
#include "weft/ir/import/unsupported.h"
#include "weft/ir/ops.h"
#include "weft/ir/sdy/sharding_ops.h"
#include "weft/ir/types.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft::ir {
namespace {

using mlir::LogicalResult;
using mlir::Operation;
using mlir::func::FuncOp;

// Other forms of a program, known by how they start.
absl::Status refuse_other_forms(llvm::StringRef bytes) {
  constexpr std::pair<llvm::StringRef, const char*> kForms[] = {
      {"ML\xEFR", "MLIR bytecode"},
      {"HloModule", "HLO text"},
      {"ENTRY ", "HLO text"},
      {"{ lambda", "a jaxpr"},
  };
  for (const auto& [start, form] : kForms) {
    if (!bytes.ltrim().starts_with(start)) continue;
    return invalid("this is ", form, ", and weft reads StableHLO text; in JAX, write ",
                   "jax.jit(f).lower(x).as_text(debug_info=True) to a file");
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> decode_program(llvm::StringRef bytes) {
  WEFT_RETURN_IF_ERROR(refuse_other_forms(bytes));
  absl::StatusOr<std::string> text = decode_text(bytes);
  if (!text.ok() && bytes.contains("ML\xEFR")) {  // As jax.export's serialize() wraps it.
    return refuse_other_forms("ML\xEFR");
  }
  WEFT_RETURN_IF_ERROR(text.status());
  WEFT_RETURN_IF_ERROR(refuse_other_forms(*text));
  return absl::StrReplaceAll(*text, {{"\u00A0", " "}});  // As in text copied from a web page.
}

LogicalResult verify_declared_type(Operation* op, mlir::TypeRange inputs, mlir::TypeRange results) {
  const mlir::Attribute attribute = op->getDiscardableAttr(kDeclaredType);
  if (!attribute) return mlir::success();
  const auto holder = dyn_cast<mlir::TypeAttr>(attribute);
  const auto declared = holder ? dyn_cast<mlir::FunctionType>(holder.getValue()) : nullptr;
  const auto has_same_bytes = [](mlir::Type a, mlir::Type b) {
    return is_tensor_of(a, kAnyKind) && is_tensor_of(b, kAnyKind) &&
           array_type_of(a).byte_size() == array_type_of(b).byte_size();
  };
  if (declared &&
      std::ranges::equal(declared.getInputs(), llvm::to_vector(inputs), has_same_bytes) &&
      std::ranges::equal(declared.getResults(), llvm::to_vector(results), has_same_bytes)) {
    return mlir::success();
  }
  return op->emitOpError("has a declared type of other sizes than its own");
}

// What the ops' own verifiers cannot see.
class ProgramVerifier {
 public:
  explicit ProgramVerifier(mlir::ModuleOp module) : module_(module), functions_(module) {}

  LogicalResult run() {
    for (Operation& op : module_) {
      auto function = llvm::dyn_cast<FuncOp>(op);
      if (!function) return op.emitOpError("is outside any function");
      if (failed(height_of(function, 0))) return mlir::failure();
    }
    return mlir::success();
  }

 private:
  static constexpr int kInProgress = -1;

  // How many levels of regions and calls lie below an op that is itself `depth` levels down.
  mlir::FailureOr<int> height_of(FuncOp function, int depth) {
    if (const auto [known, is_new] = heights_.try_emplace(function, kInProgress); !is_new) {
      if (known->second != kInProgress) return known->second;
      return function.emitError("@") << function.getName() << " calls itself";
    }
    const auto is_tensor = [](mlir::Type type) { return is_tensor_of(type, kAnyKind); };
    if (!llvm::all_of(function.getArgumentTypes(), is_tensor) ||
        !llvm::all_of(function.getResultTypes(), is_tensor)) {
      return function.emitError("@") << function.getName() << " may take and give only tensors";
    }
    if (!function.getBody().hasOneBlock() ||
        !llvm::isa<mlir::func::ReturnOp>(function.front().back())) {
      return function.emitError("@")
             << function.getName() << " needs a body of one block that ends in `return`";
    }
    if (failed(
            verify_declared_type(function, function.getArgumentTypes(), function.getResultTypes())))
      return mlir::failure();
    const mlir::FailureOr<int> height = height_of_regions(function, depth);
    if (succeeded(height)) heights_[function] = *height;
    return height;
  }

  mlir::FailureOr<int> height_of_regions(Operation* parent, int depth) {
    int height = 0;
    for (mlir::Region& region : parent->getRegions()) {
      for (Operation& op : region.getOps()) {
        const mlir::FailureOr<int> below = depth < kMaxNesting ? height_of(&op, depth + 1) : 0;
        if (failed(below)) return mlir::failure();
        height = std::max(height, *below + 1);
        if (depth + height > kMaxNesting) {
          return op.emitError("regions and calls nest deeper than the limit of ") << kMaxNesting;
        }
      }
    }
    return height;
  }

  mlir::FailureOr<int> height_of(Operation* op, int depth) {
    if (!llvm::isa<mlir::func::CallOp, mlir::func::ReturnOp>(op) &&
        !llvm::isa_and_present<stablehlo::StablehloDialect, chlo::ChloDialect, sdy::SdyDialect,
                               WeftDialect>(op->getDialect())) {
      return op->emitOpError("is not one that weft supports");
    }
    if (failed(verify_declared_type(op, op->getOperandTypes(), op->getResultTypes())))
      return mlir::failure();
    const mlir::FlatSymbolRefAttr name = callee_of(op);
    if (!name) return height_of_regions(op, depth);
    auto callee = functions_.lookup<FuncOp>(name.getAttr());
    if (!callee || op->getOperandTypes() != callee.getArgumentTypes() ||
        op->getResultTypes() != callee.getResultTypes()) {
      return op->emitOpError("needs a function ") << name << " of its own type";
    }
    return height_of(callee, depth);
  }

  mlir::ModuleOp module_;
  mlir::SymbolTable functions_;
  llvm::DenseMap<Operation*, int> heights_;
};

}  // namespace

absl::StatusOr<OwningModule> parse_program(mlir::MLIRContext* context, llvm::StringRef bytes,
                                           llvm::StringRef name) {
  absl::StatusOr<std::string> text = decode_program(bytes);
  if (!text.ok()) return in_file(name.str(), text.status());
  WEFT_RETURN_IF_ERROR(check_nesting(*text, name.str()));
  if (llvm::StringRef(*text).contains("xi1>")) *text = pack_boolean_constants(*text);
  const Diagnostics diagnostics(context);
  const mlir::ParserConfig config(context, /*verifyAfterParse=*/false);
  OwningModule module = mlir::parseSourceString<mlir::ModuleOp>(*text, config, name);
  WEFT_RETURN_IF_ERROR(diagnostics.status(mlir::success(bool(module))));
  WEFT_RETURN_IF_ERROR(diagnostics.status(flatten_tuples(*module)));
  WEFT_RETURN_IF_ERROR(refuse_unsupported(*module));
  WEFT_RETURN_IF_ERROR(diagnostics.status(import_ops(*module)));
  if (llvm::StringRef(*text).contains("sdy.")) {
    WEFT_RETURN_IF_ERROR(diagnostics.status(mlir::verify(*module)));
    WEFT_RETURN_IF_ERROR(diagnostics.status(sdy::resolve_shardings(*module)));
  }
  WEFT_RETURN_IF_ERROR(verify(*module));
  return module;
}

absl::StatusOr<OwningModule> parse_program_file(mlir::MLIRContext* context,
                                                const std::string& path) {
  WEFT_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  return parse_program(context, bytes, path);
}

absl::Status verify(mlir::ModuleOp module) {
  const Diagnostics diagnostics(module.getContext());
  WEFT_RETURN_IF_ERROR(diagnostics.status(mlir::verify(module)));
  return diagnostics.status(ProgramVerifier(module).run());
}

absl::StatusOr<FuncOp> main_function(mlir::ModuleOp module) {
  auto main = module.lookupSymbol<FuncOp>("main");
  if (!main) return invalid("the program has no function @main");
  return main;
}

mlir::FlatSymbolRefAttr callee_of(Operation* op) {
  if (auto call = llvm::dyn_cast<mlir::func::CallOp>(op)) return call.getCalleeAttr();
  auto composite = llvm::dyn_cast<stablehlo::CompositeOp>(op);
  return composite ? composite.getDecompositionAttr() : nullptr;
}

std::string to_text(Operation* op, bool with_locations) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  mlir::OpPrintingFlags flags;
  if (has_boolean_constant(op)) flags.printLargeElementsAttrWithHex(-1);
  op->print(stream, flags.enableDebugInfo(with_locations));
  return text;
}

}  // namespace weft::ir
