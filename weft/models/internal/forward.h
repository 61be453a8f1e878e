// What the models' forward passes share.

#pragma once

#include "weft/core/random.h"
#include "weft/models/internal/refuse.h"
#include "weft/models/transformer.h"

namespace weft::nn {

inline constexpr int64_t kMaxLayers = 4096;

// The same options, with a key of their own.
inline ForwardOptions fork(ForwardOptions options, const Operand& index) {
  if (options.dropout != 0) options.key = random::fold_in(options.key, index);
  return options;
}

inline Tensor drop(const Tensor& x, const ForwardOptions& options) {
  return dropout(x, options.dropout, options.key);
}

inline void check_tokens(const Tensor& tokens, int64_t context, const Embedding& embedding) {
  if (tokens.rank() != 2 || !is_integer(tokens.dtype()))
    refuse("expected integer tokens [batch, length], not ", type_string(tokens));
  if (tokens.dim(1) > context)
    refuse(tokens.dim(1), " tokens are more than the model's context of ", context);
  if (!is_float(embedding.table.dtype()))
    refuse("the weights are quantized: pass the model's float_params(), inside jit");
}

// Of x[batch, length, width], for one index or one for each text.
inline Tensor row_at(const Tensor& x, const Tensor& index) {
  return index.rank() == 0 ? take(x, index, 1) : x[{arange(x.dim(0)), index}];
}

}  // namespace weft::nn
