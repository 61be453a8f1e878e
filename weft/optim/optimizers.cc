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

bool is_narrow(const Tensor& parameter) {
  return parameter.dtype() == f16 || parameter.dtype() == bf16;
}

void check_range(const char* option, double value, double limit = INFINITY) {
  if (value >= 0 && value < limit) return;
  std::ostringstream message;
  message << option << " must be in [0, " << limit << "), not " << value;
  throw Error(message.str());
}

// Leaves are paired in order, and broadcasting would let a wrong shape through.
void check_matches(const std::string& what, const FlatTree& params, const FlatTree& other) {
  const auto [mine, theirs] = std::ranges::mismatch(params.names, other.names);
  if (mine != params.names.end() && std::ranges::count(other.names, *mine) == 0) {
    throw_at_call_site(what + " has nothing for the parameter '" + *mine + "'");
  }
  if (theirs != other.names.end()) {
    throw_at_call_site(what + " has '" + *theirs + "' where the parameters do not");
  }
  for (size_t i = 0; i < params.leaves.size(); ++i) {
    if (other.leaves.at(i)->shape() == params.leaves[i]->shape()) continue;
    throw_at_call_site("parameter '" + params.names[i] + "' is " + type_string(*params.leaves[i]) +
                       ", but " + what + " has " + type_string(*other.leaves[i]));
  }
}

std::vector<Tensor> checked_gradient(const FlatTree& params, const FlatTree& gradient) {
  check_matches("the gradient", params, gradient);
  std::vector<Tensor> leaves;
  for (const Tensor* leaf : gradient.leaves) leaves.push_back(*leaf);
  return leaves;
}

// The parameters as the updates have made them, before any rounding to 16 bits.
class ExactParameters {
 public:
  ExactParameters(const FlatTree& params, Remainders& remainders)
      : params_(params), remainders_(remainders) {
    for (const auto& [name, remainder] : remainders) {
      const size_t i = std::ranges::find(params.names, name) - params.names.begin();
      if (i < params.leaves.size() && params.leaves[i]->shape() == remainder.shape()) continue;
      throw_at_call_site("the optimizer's state is for another parameter '" + name + "'");
    }
  }

  Tensor get(size_t i) const {
    const Tensor value = astype(*params_.leaves[i], working_dtype(*params_.leaves[i]));
    const auto remainder = remainders_.find(params_.names[i]);
    return remainder == remainders_.end() ? value : value + remainder->second;
  }

  void set(size_t i, const Tensor& value) const {
    Tensor& parameter = *params_.leaves[i];
    parameter = astype(value, parameter.dtype());
    if (!is_narrow(parameter) && !remainders_.contains(params_.names[i])) return;
    const Tensor remainder = astype(value - astype(parameter, value.dtype()), f32);
    // An infinite parameter would otherwise turn into NaN.
    remainders_[params_.names[i]] = where(isfinite(remainder), remainder, 0);
  }

 private:
  const FlatTree& params_;
  Remainders& remainders_;
};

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

// Integers and bools are left as they are.
bool is_trained(const Tensor& leaf) {
  if (is_complex(leaf.dtype())) {
    throw_at_call_site("a parameter is " + type_string(leaf) +
                       "; keep its real and imaginary parts as two tensors");
  }
  return is_float(leaf.dtype());
}

}  // namespace

Tensor detail::global_norm(const std::vector<Tensor>& leaves) {
  Tensor total = scalar(0.0);
  for (const Tensor& leaf : leaves) {
    if (is_trained(leaf)) total += sum(square(astype(leaf, working_dtype(leaf))));
  }
  return sqrt(total);
}

void detail::clip_by_global_norm(std::vector<Tensor>& leaves, const Operand& limit) {
  const Scope scope("clip");
  const Tensor norm = global_norm(leaves);
  const Tensor factor = where(norm <= limit, 1, limit / norm);
  for (Tensor& leaf : leaves) {
    if (is_trained(leaf)) leaf *= astype(factor, leaf.dtype());
  }
}

Tensor detail::zero_state(const Tensor& parameter) {
  return zeros(parameter.shape(), working_dtype(parameter));
}

Remainders detail::zero_remainders(const FlatTree& params) {
  Remainders remainders;
  for (size_t i = 0; i < params.leaves.size(); ++i) {
    if (!is_narrow(*params.leaves[i])) continue;
    if (!remainders.emplace(params.names[i], zero_state(*params.leaves[i])).second) {
      throw_at_call_site("two parameters have the name '" + params.names[i] + "'");
    }
  }
  return remainders;
}

AdamW::AdamW(AdamWOptions options) : options_(std::move(options)) {
  check_range("AdamW: beta1", options_.beta1, 1);
  check_range("AdamW: beta2", options_.beta2, 1);
  check_range("AdamW: epsilon", options_.epsilon);
  check_range("AdamW: weight_decay", options_.weight_decay);
  check_range("AdamW: clip_norm", options_.clip_norm);
}

void AdamW::apply(const FlatTree& params, const FlatTree& gradient, const FlatTree& means,
                  const FlatTree& mean_squares, Remainders& remainders, Tensor& step,
                  const std::optional<Operand>& learning_rate) const {
  std::vector<Tensor> grads = checked_gradient(params, gradient);
  check_matches("the optimizer's state", params, means);
  check_matches("the optimizer's state", params, mean_squares);
  const ExactParameters exact(params, remainders);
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
    const Tensor& parameter = *params.leaves[i];
    if (!is_trained(parameter)) continue;
    const auto cast = [&](const Tensor& x) { return astype(x, working_dtype(parameter)); };
    const Tensor grad = cast(grads[i]);
    Tensor& mean = *means.leaves[i];
    Tensor& mean_square = *mean_squares.leaves[i];
    mean = options_.beta1 * mean + (1 - options_.beta1) * grad;
    mean_square = options_.beta2 * mean_square + (1 - options_.beta2) * square(grad);
    Tensor value = exact.get(i);
    if (decays(options_, params, i)) value *= cast(kept);
    value -= cast(step_size) * mean / (sqrt(mean_square) + cast(epsilon));
    exact.set(i, value);
  }
}

Sgd::Sgd(SgdOptions options) : options_(std::move(options)) {
  check_range("Sgd: momentum", options_.momentum, 1);
  check_range("Sgd: weight_decay", options_.weight_decay);
  check_range("Sgd: clip_norm", options_.clip_norm);
}

void Sgd::apply(const FlatTree& params, const FlatTree& gradient, const FlatTree& velocities,
                Remainders& remainders, Tensor& step,
                const std::optional<Operand>& learning_rate) const {
  std::vector<Tensor> grads = checked_gradient(params, gradient);
  if (options_.momentum != 0) check_matches("the optimizer's state", params, velocities);
  const ExactParameters exact(params, remainders);
  const Scope scope("optimizer");
  if (options_.clip_norm > 0) detail::clip_by_global_norm(grads, options_.clip_norm);
  const Tensor rate = rate_at(options_, step, learning_rate, params);
  step += 1;

  for (size_t i = 0; i < grads.size(); ++i) {
    const Tensor& parameter = *params.leaves[i];
    if (!is_trained(parameter)) continue;
    const auto cast = [&](const Tensor& x) { return astype(x, working_dtype(parameter)); };
    const Tensor value = exact.get(i);
    Tensor direction = cast(grads[i]);
    if (decays(options_, params, i)) direction += options_.weight_decay * value;
    if (options_.momentum != 0) {
      Tensor& velocity = *velocities.leaves[i];
      velocity = options_.momentum * velocity + direction;
      direction = options_.nesterov ? direction + options_.momentum * velocity : velocity;
    }
    exact.set(i, value - cast(rate) * direction);
  }
}

}  // namespace weft::optim
