#include "weft/models/layers.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"

#include "weft/core/control_flow.h"
#include "weft/core/ops.h"
#include "weft/core/random.h"
#include "weft/models/internal/refuse.h"
#include "weft/models/internal/support.h"

namespace weft::nn {
namespace {

Tensor widen(const Tensor& x) { return x.dtype() == f64 ? x : astype(x, f32); }

// In a signed dtype that holds any size of a table, and kIgnoredLabel.
Tensor signed_indices(const Tensor& indices) {
  return astype(indices, size_of(indices.dtype()) == 8 || indices.dtype() == u32 ? i64 : i32);
}

// A factor of 1 where an index is valid. An exported program has no checks, so elsewhere it is NaN,
// which reaches both the result and the gradient.
Tensor require_valid(const Tensor& is_valid, const std::string& message) {
  check_that(is_valid, message);
  return where(is_valid, 1.0, NAN);
}

Tensor as_boolean_mask(const Tensor& mask) {
  if (mask.dtype() == boolean) return mask;
  // Among floats, 0 hides a key in a mask of 0 and 1, and shows it in an additive one.
  if (is_float(mask.dtype())) {
    refuse("the mask is ", type_string(mask),
           ", and must be true where a key is seen\nPass an additive mask as attention's bias, or "
           "compare it: mask == 0. For a mask of 0 and 1, use mask == 1.");
  }
  check_that((mask == 0) | (mask == 1),
             "attention: an integer mask must be 1 where a key is seen, and 0 elsewhere");
  return mask == 1;
}

// "h.0.ln_1.Weight" gives {"h", "ln", "weight"}.
std::vector<std::string> path_without_numbers(const std::string& name) {
  std::vector<std::string> parts =
      absl::StrSplit(absl::AsciiStrToLower(name), absl::ByAnyChar("./"));
  for (std::string& part : parts) part.erase(part.find_last_not_of("0123456789_") + 1);
  std::erase(parts, "");
  return parts;
}

// The sum of four uniform numbers, scaled to a variance of 1.
float bell(uint64_t bits) {
  const auto total = static_cast<int32_t>((bits & 0xffff) + (bits >> 16 & 0xffff) +
                                          (bits >> 32 & 0xffff) + (bits >> 48));
  return static_cast<float>(total - 2 * 0xffff) * (std::numbers::sqrt3_v<float> / 0x10000);
}

}  // namespace

Initializer random_initializer(uint64_t seed) {
  return [seed, made = std::make_shared<uint64_t>()](const Shape& shape, float mean, float stddev) {
    double count = 1;
    for (int64_t size : shape) {
      if (size < 0) refuse("a parameter cannot have the negative size ", size);
      count *= size;
    }
    require_memory(2 * count * sizeof(float), "making a parameter");
    std::vector<float> values(count, mean);
    const uint64_t stream = random_bits(seed, (*made)++);
    if (stddev != 0) {
      for (size_t i = 0; i < values.size(); ++i) values[i] += stddev * bell(random_bits(stream, i));
    }
    return tensor(values, shape);
  };
}

Linear init_linear(const Initializer& init, Exact<int64_t> in, Exact<int64_t> out,
                   std::optional<double> stddev) {
  return {init({in, out}, 0, stddev.value_or(1 / std::sqrt(int64_t{in}))), init({out}, 0, 0)};
}

Tensor linear(const Linear& layer, const Operand& input) {
  const CallSite site("linear", input.where());
  const Tensor x = input.value();
  const DType dtype = is_float(x.dtype()) ? x.dtype() : layer.w.dtype();
  return matmul(x, astype(layer.w, dtype)) + astype(layer.b, dtype);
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

LayerNorm init_layer_norm(const Initializer& init, Exact<int64_t> width) {
  return {init({width}, 1, 0), init({width}, 0, 0)};
}

Tensor layer_norm(const LayerNorm& layer, const Operand& input, double epsilon) {
  const CallSite site("layer_norm", input.where());
  const Tensor x = input.value();
  const Tensor wide = widen(x);
  const Tensor centred = wide - mean(wide, -1, /*keepdims=*/true);
  const Tensor scale = rsqrt(mean(square(centred), -1, /*keepdims=*/true) + epsilon);
  return astype(centred * scale * layer.gain + layer.bias, x.dtype());
}

Tensor gelu(const Operand& input, Gelu form) {
  using namespace std::numbers;
  const CallSite site("gelu", input.where());
  const Tensor x = input.value();
  const Tensor wide = widen(x);
  const Tensor rising = form == Gelu::exact
                            ? erf(wide * (1 / sqrt2))
                            : tanh(sqrt2 * inv_sqrtpi * (wide + 0.044715 * (square(wide) * wide)));
  return astype(wide * (0.5 * (1 + rising)), x.dtype());
}

Tensor dropout(const Operand& input, double rate, const Tensor& key) {
  const CallSite site("dropout", input.where());
  const Tensor x = input.value();
  if (!(rate >= 0 && rate < 1)) refuse("the rate must be in [0, 1), not ", rate);
  if (rate == 0) return x;
  return where(random::bernoulli(key, 1 - rate, x.shape()), x * (1 / (1 - rate)), 0);
}

Tensor causal_mask(Exact<int64_t> queries, Exact<int64_t> keys,
                   const std::optional<Tensor>& first_query, SourceLocation where) {
  const CallSite site("causal_mask", where);
  const Tensor query = iota({queries, keys}, 0);
  return (first_query ? query + *first_query : query) >= iota({queries, keys}, 1);
}

Tensor attention(const Operand& queries, const Tensor& keys, const Tensor& values,
                 const std::optional<Tensor>& mask, const std::optional<Tensor>& bias) {
  const CallSite site("attention", queries.where());
  // Finite, so that a query which sees no key gives no NaN.
  constexpr double kUnseen = -0.7 * std::numeric_limits<float>::max();
  Tensor scores = widen(einsum("bqhd,bkhd->bhqk", queries.value(), keys));
  scores *= 1 / std::sqrt(queries.value().dim(-1));
  if (bias) {
    if (!is_float(bias->dtype())) refuse("the bias must have floats, not ", type_string(*bias));
    scores = maximum(scores + astype(*bias, scores.dtype()), kUnseen);
  }
  if (mask) scores = where(as_boolean_mask(*mask), scores, kUnseen);
  return einsum("bhqk,bkhd->bqhd", astype(softmax(scores), values.dtype()), values);
}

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
