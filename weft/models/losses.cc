#include "weft/models/losses.h"

#include "weft/models/activations.h"
#include "weft/models/internal/operands.h"
#include "weft/models/internal/refuse.h"

namespace weft::nn {
namespace {

// Broadcasting [n, 1] against [n] would give a plausible loss of the wrong pairs.
template <typename Loss>
Tensor of_pairs(const char* name, const Operand& predictions, const Tensor& targets, Loss loss) {
  const CallSite site(name, predictions.where());
  const Tensor x = predictions.value();
  if (x.shape() != targets.shape())
    refuse(type_string(x), " and its targets ", type_string(targets), " differ in shape");
  if (is_complex(x.dtype()) || is_complex(targets.dtype())) refuse("takes real numbers");
  return loss(widen(x), widen(targets));
}

}  // namespace

Tensor cross_entropy(const Operand& scores, const Tensor& labels) {
  const CallSite site("cross_entropy", scores.where());
  const Tensor logits = scores.value();
  if (logits.rank() == 0 || !is_integer(labels.dtype()) ||
      labels.shape() != Shape(logits.shape().begin(), logits.shape().end() - 1)) {
    refuse("logits ", type_string(logits), " need one integer label for each row, not ",
           type_string(labels));
  }
  const Tensor label = signed_indices(labels);
  const Tensor is_ignored = label == kIgnoredLabel;
  const int64_t classes = logits.dim(-1);
  const Tensor factor =
      require_valid(is_ignored | ((label >= 0) & (label < classes)),
                    absl::StrCat("cross_entropy: a label is outside [0, ", classes,
                                 "), and is not the ", kIgnoredLabel, " that skips a position"));
  // Comparing with an iota keeps the gradient elementwise, where a gather's would be a scatter.
  const Tensor wide = widen(logits);
  const Tensor chosen = iota(logits.shape(), logits.rank() - 1) == expand_dims(label, -1);
  return where(is_ignored, 0, (logsumexp(wide, -1) - sum(where(chosen, wide, 0), -1)) * factor);
}

Tensor mean_cross_entropy(const Operand& logits, const Tensor& labels) {
  const CallSite site("mean_cross_entropy", logits.where());
  const Tensor total = sum(cross_entropy(logits, labels));
  return total / maximum(sum(signed_indices(labels) != kIgnoredLabel), 1);
}

Tensor soft_cross_entropy(const Operand& logits, const Tensor& probabilities) {
  return of_pairs("soft_cross_entropy", logits, probabilities,
                  [](const Tensor& x, const Tensor& p) {
                    const Tensor logs = log_softmax(x);
                    return -sum(p * where((p == 0) & isinf(logs), 0, logs), -1);
                  });
}

Tensor kl_divergence(const Operand& logits, const Tensor& target_logits) {
  return of_pairs("kl_divergence", logits, target_logits, [](const Tensor& x, const Tensor& y) {
    const Tensor logs = log_softmax(y), p = exp(logs);
    return sum(p * where(p == 0, 0, logs - log_softmax(x)), -1);
  });
}

Tensor binary_cross_entropy(const Operand& logits, const Tensor& probabilities) {
  return of_pairs(
      "binary_cross_entropy", logits, probabilities,
      [](const Tensor& x, const Tensor& p) { return p * softplus(-x) + (1 - p) * softplus(x); });
}

Tensor squared_error(const Operand& predictions, const Tensor& targets) {
  return of_pairs("squared_error", predictions, targets,
                  [](const Tensor& x, const Tensor& y) { return square(x - y); });
}

Tensor absolute_error(const Operand& predictions, const Tensor& targets) {
  return of_pairs("absolute_error", predictions, targets,
                  [](const Tensor& x, const Tensor& y) { return (x - y) * sign(x - y); });
}

Tensor huber_loss(const Operand& predictions, const Tensor& targets, double delta) {
  return of_pairs("huber_loss", predictions, targets, [&](const Tensor& x, const Tensor& y) {
    if (!(delta > 0)) refuse("delta must be positive, not ", delta);
    const Tensor distance = abs(x - y);
    return where(distance <= delta, 0.5 * square(x - y), delta * (distance - 0.5 * delta));
  });
}

Tensor mean_squared_error(const Operand& predictions, const Tensor& targets) {
  const CallSite site("mean_squared_error", predictions.where());
  return mean(squared_error(predictions, targets));
}

}  // namespace weft::nn
