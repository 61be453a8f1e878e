#include "weft/models/layers.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

#include "weft/core/random.h"
#include "weft/models/internal/operands.h"
#include "weft/models/internal/refuse.h"

namespace weft::nn {
namespace {

// A parameter in the dtype that the layer computes in.
Tensor to_suit(const Tensor& x, const Tensor& parameter) {
  return is_float(x.dtype()) ? astype(parameter, x.dtype()) : parameter;
}

Tensor with_bias(const Tensor& y, const std::optional<Tensor>& bias) {
  return bias ? y + astype(*bias, y.dtype()) : y;
}

// "h.0.ln_1.Weight" gives {"h", "ln", "weight"}.
std::vector<std::string> path_without_numbers(const std::string& name) {
  std::vector<std::string> parts =
      absl::StrSplit(absl::AsciiStrToLower(name), absl::ByAnyChar("./"));
  for (std::string& part : parts) part.erase(part.find_last_not_of("0123456789_") + 1);
  std::erase(parts, "");
  return parts;
}

}  // namespace

Linear init_linear(const Initializer& init, Exact<int64_t> in, Exact<int64_t> out,
                   std::optional<double> stddev) {
  return {init_linear_without_bias(init, in, out, stddev).w, init({out}, 0, 0)};
}

Tensor linear(const Linear& layer, const Operand& x) {
  const CallSite site("linear", x.where());
  return with_bias(linear(LinearWithoutBias{layer.w}, x), layer.b);
}

LinearWithoutBias init_linear_without_bias(const Initializer& init, Exact<int64_t> in,
                                           Exact<int64_t> out, std::optional<double> stddev) {
  return {init({in, out}, 0, stddev.value_or(1 / std::sqrt(int64_t{in})))};
}

Tensor linear(const LinearWithoutBias& layer, const Operand& x) {
  const CallSite site("linear", x.where());
  return matmul(x, to_suit(x.value(), layer.w));
}

Tensor project(const Projection& layer, const Operand& input) {
  const CallSite site("project", input.where());
  const auto times = [](const Tensor& x, const Tensor& w) {
    return einsum("...i,oi->...o", x, to_suit(x, w));
  };
  const Tensor x = input.value();
  if (x.rank() == 0 || layer.w.rank() != 2 || x.dim(-1) != layer.w.dim(1))
    refuse(type_string(x), " does not suit the matrix ", type_string(layer.w),
           ", which is [out, in]");
  Tensor y = times(x, layer.w);
  if (layer.adapter) y += times(times(x, layer.adapter->right), layer.adapter->left);
  return with_bias(y, layer.b);
}

Conv init_conv(const Initializer& init, const Shape& window, Exact<int64_t> in, Exact<int64_t> out,
               const ConvLayout& layout) {
  if (layout.groups < 1 || in % layout.groups != 0 || out % layout.groups != 0) {
    refuse(int64_t{in}, " and ", int64_t{out}, " channels cannot both be divided into ",
           layout.groups, " groups");
  }
  Shape shape = window;
  shape.push_back(in / layout.groups);
  const double inputs = std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies());
  shape.push_back(out);
  Conv layer{init(shape, 0, std::sqrt(2 / inputs))};
  if (layout.bias) layer.b = init({out}, 0, 0);
  return layer;
}

Tensor conv(const Conv& layer, const Operand& x, const ConvOptions& options) {
  const CallSite site("conv", x.where());
  return with_bias(weft::conv(x, to_suit(x.value(), layer.w), options), layer.b);
}

Tensor conv_transpose(const Conv& layer, const Operand& x, const ConvTransposeOptions& options) {
  const CallSite site("conv_transpose", x.where());
  return with_bias(weft::conv_transpose(x, to_suit(x.value(), layer.w), options), layer.b);
}

Embedding init_embedding(const Initializer& init, Exact<int64_t> count, Exact<int64_t> width,
                         double stddev) {
  return {init({count, width}, 0, stddev)};
}

Tensor embed(const Embedding& layer, const Operand& ids) {
  const CallSite site("embed", ids.where());
  const Tensor rows = take(layer.table, ids.value(), 0);
  const Tensor index = signed_indices(ids.value());
  const int64_t count = layer.table.dim(0);
  const Tensor factor = require_valid((index >= 0) & (index < count),
                                      absl::StrCat("embed: an id is outside [0, ", count, ")"));
  if (!is_float(rows.dtype())) return rows;
  Shape shape = index.shape();
  shape.resize(rows.rank(), 1);
  return rows * reshape(astype(factor, rows.dtype()), shape);
}

Tensor dropout(const Operand& input, double rate, const Tensor& key) {
  const CallSite site("dropout", input.where());
  const Tensor x = input.value();
  if (!(rate >= 0 && rate < 1)) refuse("the rate must be in [0, 1), not ", rate);
  if (rate == 0) return x;
  return where(random::bernoulli(key, 1 - rate, x.shape()), x * (1 / (1 - rate)), 0);
}

bool is_weight(const std::string& name, const Tensor& parameter) {
  // A rank's share of a parameter is flat, so these two go by name alone.
  const std::string last = name.substr(name.rfind('.') + 1);
  if (last == "w" || last == "table") return true;
  if (parameter.rank() < 2) return false;
  // Stacked layers give their gains and biases a second axis too.
  const std::vector<std::string> path = path_without_numbers(name);
  if (path.empty()) return true;
  const std::string& field = path.back();
  const std::string& layer = path.size() > 1 ? path[path.size() - 2] : field;
  const auto is_norm = [](const std::string& part) {
    return absl::StrContains(part, "norm") || part == "ln" || part.starts_with("ln_");
  };
  constexpr std::string_view kExempt[] = {"bias", "gain", "scale", "gamma", "beta", "token"};
  return !is_norm(layer) && !is_norm(field) && field != "b" && field != "g" &&
         std::ranges::count(kExempt, field.substr(field.rfind('_') + 1)) == 0;
}

}  // namespace weft::nn
