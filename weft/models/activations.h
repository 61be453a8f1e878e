// Activations, with PyTorch's definitions. sigmoid, tanh and softmax are among the ops.

#pragma once

#include "weft/core/tensor.h"

namespace weft::nn {

Tensor relu(const Operand& x);  // Its derivative at 0 is 0.
Tensor relu6(const Operand& x);
Tensor leaky_relu(const Operand& x, double slope = 0.01);
Tensor elu(const Operand& x, double alpha = 1);
Tensor selu(const Operand& x);

enum class Gelu { exact, tanh };
Tensor gelu(const Operand& x, Gelu form = Gelu::exact);

Tensor silu(const Operand& x);
Tensor softplus(const Operand& x);
Tensor log_sigmoid(const Operand& x);
Tensor mish(const Operand& x);
Tensor hard_sigmoid(const Operand& x);
Tensor hard_swish(const Operand& x);

// The first half of an axis, times the sigmoid of the second.
Tensor glu(const Operand& x, Exact<int> axis = -1);

}  // namespace weft::nn
