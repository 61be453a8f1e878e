#include "weft/ir/import/booleans.h"

#include "llvm/ADT/StringExtras.h"

#include "weft/ir/ops.h"
#include "weft/ir/types.h"

namespace weft::ir {
namespace {

// Whether the text after a constant's digits gives it a tensor of this many booleans.
bool is_of_booleans(llvm::StringRef text, uint64_t count) {
  if (!text.consume_front("\"> : tensor<")) return false;
  uint64_t elements = 1;
  for (uint64_t size = 0; !text.consumeInteger(10, size) && text.consume_front("x");)
    elements = llvm::SaturatingMultiply(elements, size);
  return elements == count && text.starts_with("i1>");
}

}  // namespace

std::string pack_boolean_constants(llvm::StringRef text) {
  constexpr llvm::StringLiteral kStart = "dense<\"0x";
  std::string result;
  for (size_t start = 0; (start = text.find(kStart)) != text.npos;) {
    result += text.take_front(start + kStart.size());
    text = text.drop_front(start + kStart.size());
    const llvm::StringRef digits = text.take_front(text.find('"'));
    std::string bytes;
    if (!is_of_booleans(text.drop_front(digits.size()), digits.size() / 2) ||
        !llvm::tryGetFromHex(digits, bytes))
      continue;
    std::vector<uint8_t> bits(llvm::divideCeil(bytes.size(), 8));
    for (auto [i, byte] : llvm::enumerate(bytes)) bits[i / 8] |= (byte != 0) << i % 8;
    result += llvm::toHex(bits);
    text = text.drop_front(digits.size());
  }
  return result += text;
}

bool has_boolean_constant(mlir::Operation* op) {
  const auto visit = [](stablehlo::ConstantOp constant) {
    const bool is_one = !constant.getValue().isSplat() && dtype_of(constant) == boolean;
    return is_one ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return op->walk(visit).wasInterrupted();
}

}  // namespace weft::ir
