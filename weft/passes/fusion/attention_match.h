// Finds attention, and its gradient, however they are spelt and laid out: a matmul whose result
// goes through elementwise ops and a softmax into other matmuls, with nothing else reading what
// lies between. Layouts are relative to the scores, as [batch, queries, keys].

#pragma once

#include "weft/passes/analysis/permuted_layout.h"
#include "weft/passes/analysis/softmax.h"

namespace weft {

class AttentionMatch {
 public:
  using Value = mlir::Value;
  using DotGeneralOp = stablehlo::DotGeneralOp;

  // A matmul, one of whose three tensors has an element for each query and key.
  struct Matmul {
    DotGeneralOp op;
    int side;             // Which operand that is, unless it is the result.
    bool has_keys_first;  // Among its last two dimensions.
    PermutedLayout batch, queries;
  };

  static std::optional<AttentionMatch> of(DotGeneralOp scores);

  bool in_chain(Value value) const { return layouts_.contains(value); }
  const PermutedLayout& layout_of(Value value) const { return layouts_.at(value); }
  bool is_weights(Value value) const { return probe_->is_softmax(value); }
  bool is_gradient(Value value) const { return probe_->is_gradient(value); }
  static bool is_over_keys(const Matmul& product);

  DotGeneralOp scores;
  int64_t batch, queries, keys;
  Value logits;
  std::optional<Matmul> output;     // Of the forward pass.
  std::vector<Matmul> gradients;    // In order.
  std::optional<Matmul> cotangent;  // Of the weights, if there are gradients.

 private:
  explicit AttentionMatch(DotGeneralOp dot);

  bool is_whole(Value value) const { return element_count(value) == batch * queries * keys; }
  bool follow_scores();
  std::optional<PermutedLayout> layout_after(mlir::Operation* op) const;
  std::optional<Matmul> describe(DotGeneralOp op, int side, Value whole,
                                 const PermutedLayout& layout) const;
  bool find_softmax();
  bool find_cotangent();
  bool is_elementwise_in(Value value, bool may_read_softmax) const;

  llvm::MapVector<Value, PermutedLayout> layouts_;  // Of the chain, in order. A row's has no keys.
  std::vector<Matmul> products_;
  std::unique_ptr<SoftmaxProbe> probe_;
};

}  // namespace weft
