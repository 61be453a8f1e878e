// The body of an attention op, as `raise-attention` writes it. Every tensor between the matmuls is
// [batch, queries, keys], and every op between those below is elementwise.

#pragma once

#include "weft/ir/ops.h"

namespace weft {

// On an op of the body: which of the values below it makes or reads.
inline constexpr llvm::StringLiteral kRoleAttribute = "weft.role";

bool is_attention(mlir::Operation* op);
// Whether passes must leave it as it is.
bool is_in_attention(mlir::Operation* op);

struct AttentionBody {
  static constexpr llvm::StringLiteral kScores = "scores", kShift = "shift", kWeights = "weights",
                                       kGradient = "gradient";

  // One result: a function of the values below, summed against `other` over keys or over queries.
  struct Product {
    mlir::Value factor, other;
    bool is_over_keys;
  };

  // A select that every path from the scores to the logits goes through.
  struct Gate {
    mlir::Value predicate;
    bool passes_if;
  };

  explicit AttentionBody(mlir::Operation* op);

  // Whether `value` is computed from the scores other than through the weights or their gradient.
  bool reads_scores(mlir::Value value) const;
  llvm::SmallVector<Gate> gates() const;

  int64_t batch, queries, keys;
  mlir::Value scores, logits, weights;
  mlir::Value gradient;  // Of the logits. Null in the forward pass.
  llvm::SmallVector<Product> products;
};

}  // namespace weft
