// Programs that the tests of several back ends share.

#pragma once

#include <cmath>
#include <limits>

#include "tests/compiler/agreement.h"
#include "tests/scratch_folder.h"
#include "weft/runtime/io/file.h"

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

// Skipping leaves no trace in the results, but the dump names each kernel that does it.
inline bool has_a_causal_kernel(const Function& function, const Tensors& inputs, Options options) {
  const ScratchFolder folder;
  options.dump_to = folder / "dump";
  jit(function, options).compile(inputs);
  for (const auto& file : std::filesystem::recursive_directory_iterator(options.dump_to)) {
    if (!file.path().string().ends_with("-schedule.txt")) continue;
    return read_file(file.path()).value().find("_causal") != std::string::npos;
  }
  ADD_FAILURE() << "the dump has no schedule";
  return false;
}

// A NaN or an infinity in the last value reaches every query, as its product with a weight of zero.
inline void expect_masked_values_to_count(const Shape& shape, const Options& options) {
  const Function attend = [](Tensors x) { return Tensors{causal_attention(x)}; };
  const Tensor is_special = (iota(shape, 0) == shape[0] - 1) & (iota(shape, 2) == 0);
  for (float special : {NAN, INFINITY}) {
    const Tensors inputs = {sample(shape), sample(shape),
                            where(is_special, special, sample(shape))};
    EXPECT_TRUE(std::isnan(jit(attend, options)(inputs)[0].to_vector<float>()[0]));
    expect_agreement(attend, inputs, options);
  }
}

// The first queries see only padding, and so weigh all keys alike, those past the diagonal too.
inline void expect_padded_rows_to_see_every_key(const Shape& shape, const Options& options) {
  const auto attend = [](Tensors x) {
    const Tensor scores = einsum("qhd,khd->hqk", x[0], x[1]) * 0.25;
    const Shape square = {scores.dim(1), scores.dim(2)};
    const Tensor is_seen = (iota(square, 0) >= iota(square, 1)) & (x[3] > 0);
    const Tensor weights =
        softmax(where(is_seen, scores, std::numeric_limits<float>::lowest()), -1);
    return einsum("hqk,khd->qhd", weights, x[2]);
  };
  const Tensor is_token = astype(arange(shape[0]) >= 5, f32);
  expect_agreement(with_gradients(attend),
                   {sample(shape), sample(shape), sample(shape), is_token, sample(shape)}, options);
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
    {"mk,kn->mn", {11, 171}, {171, 1003}, {11, 1003}},
    {"mk,nk->mn", {9, 11}, {7001, 11}, {9, 7001}},
    {"mk,nk->mn", {1500, 37}, {83, 37}, {1500, 83}},
    {"mk,kn->mn", {400, 330}, {330, 43}, {400, 43}},
    {"mbk,kbn->bmn", {20, 2, 300}, {300, 2, 230}, {2, 20, 230}},
    {"k,kn->n", {512}, {512, 301}, {301}},
    {"k,nk->n", {203}, {29 * 23, 203}, {29 * 23}},
};

}  // namespace weft
