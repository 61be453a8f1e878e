// Programs that the tests of several back ends share.

#ifndef WEFT_TESTS_COMPILER_PROGRAMS_H_
#define WEFT_TESTS_COMPILER_PROGRAMS_H_

#include <cmath>

#include "compiler/agreement.h"

namespace weft {

// The function's result, and its gradients for the cotangent that comes last.
inline Function with_gradients(std::function<Tensor(Tensors)> function) {
  return [function = std::move(function)](Tensors inputs) {
    const Tensor cotangent = inputs.back();
    inputs.pop_back();
    auto [result, pullback] = vjp(function, inputs);
    Tensors results = leaves(pullback(cotangent));
    results.push_back(result);
    return results;
  };
}

inline Tensor layer_norm(Tensors x) {
  const Tensor centred = x[0] - mean(x[0], -1, true);
  return tanh(centred * rsqrt(mean(square(centred), -1, true) + 1e-5) * x[1] + x[2]);
}

inline Tensor causal_attention(Tensors x) {
  const Tensor scores = einsum("qhd,khd->hqk", x[0], x[1]) * 0.25;
  const Shape square = {scores.dim(1), scores.dim(2)};
  const Tensor weights = softmax(where(iota(square, 0) >= iota(square, 1), scores, -INFINITY), -1);
  return einsum("hqk,khd->qhd", weights, x[2]);
}

// The backward pass of the first comes long after its forward pass.
inline Tensor two_attention_layers(Tensors x) {
  const Tensor first = causal_attention(x);
  return causal_attention({first, x[1] + first, first});
}

struct MatmulCase {
  const char* formula;
  Shape lhs, rhs, result;
};

// Sizes that leave a ragged tile, panel and slab.
inline const MatmulCase kMatmuls[] = {
    {"mk,kn->mn", {67, 701}, {701, 139}, {67, 139}},
    {"mk,nk->mn", {67, 701}, {139, 701}, {67, 139}},
    {"km,kn->mn", {701, 67}, {701, 139}, {67, 139}},
    {"km,nk->nm", {333, 130}, {257, 333}, {257, 130}},
    {"mk,kn->mn", {3, 9001}, {9001, 11}, {3, 11}},
    {"mk,nk->mn", {1500, 37}, {83, 37}, {1500, 83}},
    {"mk,kn->mn", {400, 330}, {330, 43}, {400, 43}},
    {"mbk,kbn->bmn", {20, 2, 300}, {300, 2, 230}, {2, 20, 230}},
    {"k,kn->n", {512}, {512, 301}, {301}},
    {"k,nk->n", {203}, {29 * 23, 203}, {29 * 23}},
};

}  // namespace weft

#endif  // WEFT_TESTS_COMPILER_PROGRAMS_H_
