// Losses, in at least f32. Each is of one example or element: take their mean.

#pragma once

#include "weft/core/tensor.h"

namespace weft::nn {

// The label of a position that has no loss, as in PyTorch.
inline constexpr int kIgnoredLabel = -100;

// The loss of each example: logits [..., classes] and integer labels [...] give [...]. It is 0 for
// kIgnoredLabel. Any other label outside [0, classes) makes the call throw.
Tensor cross_entropy(const Operand& logits, const Tensor& labels);
// Its mean over the examples that are not ignored; 0 if all are.
Tensor mean_cross_entropy(const Operand& logits, const Tensor& labels);

// The same against a distribution over the last axis, as smoothed or mixed labels are.
Tensor soft_cross_entropy(const Operand& logits, const Tensor& probabilities);
// From the distribution of `logits` to that of `target_logits`, over the last axis: the sum of
// target * log(target / predicted).
Tensor kl_divergence(const Operand& logits, const Tensor& target_logits);

// Of each element. Both arguments must have one shape.
Tensor binary_cross_entropy(const Operand& logits, const Tensor& probabilities);
Tensor squared_error(const Operand& predictions, const Tensor& targets);
Tensor absolute_error(const Operand& predictions, const Tensor& targets);
// Half the squared error up to `delta`, and a straight line from there.
Tensor huber_loss(const Operand& predictions, const Tensor& targets, double delta = 1);

Tensor mean_squared_error(const Operand& predictions, const Tensor& targets);

}  // namespace weft::nn
