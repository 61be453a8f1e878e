#include "weft/models/activations.h"

#include <numbers>

#include "weft/models/internal/operands.h"

namespace weft::nn {

// Each comparison is false for NaN, which so passes through.

Tensor relu(const Operand& input) {
  const CallSite site("relu", input.where());
  return where(input.value() <= 0, 0, input);
}

Tensor relu6(const Operand& input) {
  const CallSite site("relu6", input.where());
  return where(input.value() >= 6, 6, relu(input));
}

Tensor leaky_relu(const Operand& input, double slope) {
  return in_wide_floats("leaky_relu", input,
                        [&](const Tensor& x) { return where(x <= 0, slope * x, x); });
}

Tensor elu(const Operand& input, double alpha) {
  return in_wide_floats("elu", input, [&](const Tensor& x) {
    // An overflow on the side that is not chosen would put NaN into the gradient.
    return where(x > 0, x, alpha * expm1(where(x > 0, 0, x)));
  });
}

Tensor selu(const Operand& input) {
  constexpr double kAlpha = 1.6732632423543772, kScale = 1.0507009873554805;
  return in_wide_floats("selu", input, [](const Tensor& x) { return kScale * elu(x, kAlpha); });
}

Tensor gelu(const Operand& input, Gelu form) {
  using namespace std::numbers;
  return in_wide_floats("gelu", input, [&](const Tensor& x) {
    const Tensor rising = form == Gelu::exact
                              ? erf(x * (1 / sqrt2))
                              : tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * (square(x) * x)));
    return x * (0.5 * (1 + rising));
  });
}

Tensor silu(const Operand& input) {
  return in_wide_floats("silu", input, [](const Tensor& x) { return x * sigmoid(x); });
}

Tensor softplus(const Operand& input) {
  return in_wide_floats("softplus", input, [](const Tensor& x) { return logaddexp(x, 0); });
}

Tensor log_sigmoid(const Operand& input) {
  return in_wide_floats("log_sigmoid", input, [](const Tensor& x) { return -softplus(-x); });
}

Tensor mish(const Operand& input) {
  return in_wide_floats("mish", input, [](const Tensor& x) { return x * tanh(softplus(x)); });
}

Tensor hard_sigmoid(const Operand& input) {
  return in_wide_floats("hard_sigmoid", input, [](const Tensor& x) { return relu6(x + 3) / 6; });
}

Tensor hard_swish(const Operand& input) {
  return in_wide_floats("hard_swish", input, [](const Tensor& x) { return x * hard_sigmoid(x); });
}

Tensor glu(const Operand& input, Exact<int> axis) {
  return in_wide_floats("glu", input, [&](const Tensor& x) {
    const std::vector<Tensor> halves = split(x, 2, axis);
    return halves[0] * sigmoid(halves[1]);
  });
}

}  // namespace weft::nn
