#include "weft/optim/optimizers.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "weft/core/ops.h"
#include "weft/core/scope.h"

namespace weft::optim {
namespace {

using detail::FlatTree;

// Sixteen bits would lose most of a small update.
DType working_dtype(const Tensor& parameter) { return parameter.dtype() == f64 ? f64 : f32; }

void check_range(const char* option, double value, double limit = INFINITY) {
  if (value >= 0 && value < limit) return;
  std::ostringstream message;
  message << option << " must be in [0, " << limit << "), not " << value;
  throw Error(message.str());
}

// Broadcasting would otherwise let a wrong shape through.
void check_matches(const char* what, const FlatTree& params, const std::vector<Tensor>& others) {
  if (others.size() != params.leaves.size()) {
    throw Error("update: there are " + std::to_string(params.leaves.size()) + " parameters, but " +
                what + " has " + std::to_string(others.size()) + " leaves");
  }
  for (size_t i = 0; i < others.size(); ++i) {
    if (others[i].shape() == params.leaves[i]->shape()) continue;
    throw Error("update: parameter '" + params.names[i] + "' is " + type_string(*params.leaves[i]) +
                ", but " + what + " has " + type_string(others[i]));
  }
}

void check_state(const FlatTree& params, const FlatTree& state) {
  std::vector<Tensor> leaves;
  for (const Tensor* leaf : state.leaves) leaves.push_back(*leaf);
  check_matches("the optimizer's state", params, leaves);
}

// In the widest dtype that any parameter needs.
template <typename Options>
Tensor rate_at(const Options& options, const Tensor& step, const std::optional<Operand>& chosen,
               const FlatTree& params) {
  const bool wide = std::ranges::any_of(params.leaves, [](Tensor* p) { return p->dtype() == f64; });
  return astype(chosen ? *chosen : Operand(options.learning_rate(step)), wide ? f64 : f32);
}

template <typename Options>
bool decays(const Options& options, const FlatTree& params, size_t i) {
  return options.weight_decay != 0 &&
         (!options.decay_mask || options.decay_mask(params.names[i], *params.leaves[i]));
}

}  // namespace

Tensor detail::global_norm(const std::vector<Tensor>& leaves) {
  Tensor total = scalar(0.0);
  for (const Tensor& leaf : leaves) {
    if (is_float(leaf.dtype())) total += sum(square(astype(leaf, working_dtype(leaf))));
  }
  return sqrt(total);
}

void detail::clip_by_global_norm(std::vector<Tensor>& leaves, const Operand& limit) {
  const Scope scope("clip");
  const Tensor norm = global_norm(leaves);
  const Tensor factor = where(norm <= limit, 1, limit / norm);
  for (Tensor& leaf : leaves) {
    if (is_float(leaf.dtype())) leaf *= astype(factor, leaf.dtype());
  }
}

Tensor detail::zero_state(const Tensor& parameter) {
  return zeros(parameter.shape(), working_dtype(parameter));
}

AdamW::AdamW(AdamWOptions options) : options_(std::move(options)) {
  check_range("AdamW: beta1", options_.beta1, 1);
  check_range("AdamW: beta2", options_.beta2, 1);
  check_range("AdamW: epsilon", options_.epsilon);
  check_range("AdamW: weight_decay", options_.weight_decay);
  check_range("AdamW: clip_norm", options_.clip_norm);
}

void AdamW::apply(const FlatTree& params, std::vector<Tensor> grads, const FlatTree& means,
                  const FlatTree& mean_squares, Tensor& step,
                  const std::optional<Operand>& learning_rate) const {
  check_matches("the gradient", params, grads);
  check_state(params, means);
  check_state(params, mean_squares);
  const Scope scope("optimizer");
  if (options_.clip_norm > 0) detail::clip_by_global_norm(grads, options_.clip_norm);

  // Both bias corrections are folded into scalars, which leaves one division for each element.
  const Tensor rate = rate_at(options_, step, learning_rate, params);
  step += 1;
  const auto correction = [count = astype(step, rate.dtype())](double beta) {
    return -expm1(count * std::log(beta));  // 1 - beta^count, without the cancellation.
  };
  const Tensor root = sqrt(correction(options_.beta2));
  const Tensor step_size = rate * root / correction(options_.beta1);
  const Tensor epsilon = options_.epsilon * root;
  const Tensor kept = 1 - rate * options_.weight_decay;

  for (size_t i = 0; i < grads.size(); ++i) {
    Tensor& parameter = *params.leaves[i];
    if (!is_float(parameter.dtype())) continue;
    const auto cast = [&](const Tensor& x) { return astype(x, working_dtype(parameter)); };
    const Tensor grad = cast(grads[i]);
    Tensor& mean = *means.leaves[i];
    Tensor& mean_square = *mean_squares.leaves[i];
    mean = options_.beta1 * mean + (1 - options_.beta1) * grad;
    mean_square = options_.beta2 * mean_square + (1 - options_.beta2) * square(grad);
    Tensor value = cast(parameter);
    if (decays(options_, params, i)) value *= cast(kept);
    value -= cast(step_size) * mean / (sqrt(mean_square) + cast(epsilon));
    parameter = astype(value, parameter.dtype());
  }
}

Sgd::Sgd(SgdOptions options) : options_(std::move(options)) {
  check_range("Sgd: momentum", options_.momentum, 1);
  check_range("Sgd: weight_decay", options_.weight_decay);
  check_range("Sgd: clip_norm", options_.clip_norm);
}

void Sgd::apply(const FlatTree& params, std::vector<Tensor> grads, const FlatTree& velocities,
                Tensor& step, const std::optional<Operand>& learning_rate) const {
  check_matches("the gradient", params, grads);
  if (options_.momentum != 0) check_state(params, velocities);
  const Scope scope("optimizer");
  if (options_.clip_norm > 0) detail::clip_by_global_norm(grads, options_.clip_norm);
  const Tensor rate = rate_at(options_, step, learning_rate, params);
  step += 1;

  for (size_t i = 0; i < grads.size(); ++i) {
    Tensor& parameter = *params.leaves[i];
    if (!is_float(parameter.dtype())) continue;
    const auto cast = [&](const Tensor& x) { return astype(x, working_dtype(parameter)); };
    Tensor direction = cast(grads[i]);
    if (decays(options_, params, i)) direction += options_.weight_decay * cast(parameter);
    if (options_.momentum != 0) {
      Tensor& velocity = *velocities.leaves[i];
      velocity = options_.momentum * velocity + direction;
      direction = options_.nesterov ? direction + options_.momentum * velocity : velocity;
    }
    parameter = astype(cast(parameter) - cast(rate) * direction, parameter.dtype());
  }
}

}  // namespace weft::optim
