// LoRA among parameters that go by name: NAME.adapter.left and .right change the matrix NAME.w.

#pragma once

#include "weft/models/layers.h"

namespace weft::models {

inline bool is_adapter(const std::string& name) { return name.find(".adapter.") != name.npos; }

// The names of a matrix's two factors. For any other parameter they name nothing.
inline std::pair<std::string, std::string> adapter_names(const std::string& matrix) {
  const std::string layer = matrix.ends_with(".w") ? matrix.substr(0, matrix.size() - 2) : matrix;
  return {layer + ".adapter.left", layer + ".adapter.right"};
}

inline Tensor merged(const Tensor& matrix, const nn::Adapter& adapter) {
  return astype(matrix, f32) + matmul(adapter.left, adapter.right);
}

// The parameter of this name, with its adapter added if it has one.
inline Tensor merged(const std::map<std::string, Tensor>& parameters, const std::string& name) {
  const auto [left, right] = adapter_names(name);
  if (!parameters.contains(left)) return parameters.at(name);
  return merged(parameters.at(name), {parameters.at(left), parameters.at(right)});
}

}  // namespace weft::models
