// Reverse rules of dot_general and convolution.

#include "weft/passes/analysis/index_ops.h"
#include "weft/passes/transforms/differentiate/reverse.h"

namespace weft {
namespace {

using namespace ir;
using namespace stablehlo;
using mlir::Value;

// One operand of a dot_general, with its dimensions by role.
struct Factor {
  Factor(Value value, DimsRef batch, DimsRef contracting)
      : value(value),
        batch(batch),
        contracting(contracting),
        free(other_dims(rank_of(value), batch, contracting)) {}

  Value value;
  Dims batch, contracting, free;
};

// The cotangent of `own`. The free dimensions of `other` start at `offset` in g.
Value dot_cotangent(Builder& b, DotGeneralOp op, Value g, const Factor& own, const Factor& other,
                    int64_t offset) {
  Dims surviving;  // The contracted dimensions come out in the order in which `other` has them.
  for (const int64_t d : other_dims(rank_of(other.value), other.batch, other.free)) {
    surviving.push_back(
        own.contracting[llvm::find(other.contracting, d) - other.contracting.begin()]);
  }
  const Dims g_batch = dim_range(0, own.batch.size());
  const Dims g_contracting = dim_range(offset, offset + other.free.size());
  const Value factor = b.convert(other.value, dtype_of(g));
  // Of the two orders of the product, take the one that leaves the innermost dimension last, which
  // for plain matrices needs no transpose at all.
  const bool g_first = !llvm::is_contained(own.free, rank_of(own.value) - 1);
  const Value product =
      g_first ? b.dot_general(g, factor, g_batch, other.batch, g_contracting, other.free)
              : b.dot_general(factor, g, other.batch, g_batch, other.free, g_contracting);
  copy_precision(op, product);
  const Dims order =
      g_first ? join(own.batch, own.free, surviving) : join(own.batch, surviving, own.free);
  return b.convert(b.transpose(product, invert_permutation(order)), dtype_of(own.value));
}

void dot_rule(Sweep& s, DotGeneralOp op) {
  const DotDimensionNumbersAttr numbers = op.getDotDimensionNumbers();
  const Factor lhs(op.getLhs(), numbers.getLhsBatchingDimensions(),
                   numbers.getLhsContractingDimensions());
  const Factor rhs(op.getRhs(), numbers.getRhsBatchingDimensions(),
                   numbers.getRhsContractingDimensions());
  const Value g = s.cotangent(op);
  s.add(lhs.value,
        [&] { return dot_cotangent(s.b, op, g, lhs, rhs, lhs.batch.size() + lhs.free.size()); });
  s.add(rhs.value, [&] { return dot_cotangent(s.b, op, g, rhs, lhs, lhs.batch.size()); });
}

// Where one tensor of a convolution has its dimensions. For a kernel, `outer` is the output feature
// and `inner` the input feature; otherwise they are the batch and the feature.
struct Layout {
  int64_t outer, inner;
  DimsRef spatial;

  Layout swapped() const { return {inner, outer, spatial}; }
};

ConvDimensionNumbersAttr numbers_of(Builder& b, Layout input, Layout kernel, Layout output) {
  return ConvDimensionNumbersAttr::get(b.getContext(), input.outer, input.inner, input.spatial,
                                       kernel.inner, kernel.outer, kernel.spatial, output.outer,
                                       output.inner, output.spatial);
}

int64_t dilated(int64_t size, int64_t dilation) { return (size - 1) * dilation + 1; }

// Takes `groups` as the major part of dimension `from`, and makes it the major part of `to`.
Value move_groups(Builder& b, Value x, int64_t groups, int64_t from, int64_t to) {
  return groups == 1 ? x : fold_leading_into(b, split_to_leading(b, x, from, groups), to);
}

// Both cotangents are convolutions, in which strides and dilations change roles.
void convolution_rule(Sweep& s, ConvolutionOp op) {
  Builder& b = s.b;
  const ConvDimensionNumbersAttr n = op.getDimensionNumbers();
  const Layout input{n.getInputBatchDimension(), n.getInputFeatureDimension(),
                     n.getInputSpatialDimensions()};
  const Layout kernel{n.getKernelOutputFeatureDimension(), n.getKernelInputFeatureDimension(),
                      n.getKernelSpatialDimensions()};
  const Layout output{n.getOutputBatchDimension(), n.getOutputFeatureDimension(),
                      n.getOutputSpatialDimensions()};
  const int64_t feature_groups = op.getFeatureGroupCount(), batch_groups = op.getBatchGroupCount();
  const Value g = s.cotangent(op), x = op.getLhs(), w = op.getRhs();
  if (element_count(x) == 0 || element_count(w) == 0) return;

  const Window window = window_of(op);
  Window to_input{.strides = window.base_dilations,
                  .base_dilations = window.strides,
                  .dilations = window.dilations};
  Window to_kernel{.strides = window.dilations,
                   .low = window.low,
                   .base_dilations = window.base_dilations,
                   .dilations = window.strides};
  Dims reversed, not_reversed;
  for (size_t i = 0; i < window.sizes.size(); ++i) {
    const int64_t input_span = dilated(shape_of(x)[input.spatial[i]], window.base_dilations[i]);
    const int64_t kernel_span = dilated(window.sizes[i], window.dilations[i]);
    const int64_t output_span = dilated(shape_of(g)[output.spatial[i]], window.strides[i]);
    to_input.low.push_back(kernel_span - 1 - window.low[i]);
    to_input.high.push_back(input_span - output_span + window.low[i]);
    to_kernel.high.push_back(output_span - input_span + to_input.low[i]);
    const bool is_reversed =
        op.getWindowReversal() && !op.getWindowReversal()->empty() && (*op.getWindowReversal())[i];
    (is_reversed ? reversed : not_reversed).push_back(kernel.spatial[i]);
  }

  s.add(x, [&] {
    const int64_t groups = feature_groups * batch_groups;
    const Value flipped = b.reverse(b.convert(w, dtype_of(g)), not_reversed);
    const Value result =
        b.convolution(g, move_groups(b, flipped, groups, kernel.outer, kernel.inner),
                      numbers_of(b, output, kernel.swapped(), input), to_input, groups);
    copy_precision(op, result);
    return b.convert(move_groups(b, result, batch_groups, input.inner, input.outer), dtype_of(x));
  });
  s.add(w, [&] {
    const auto numbers = numbers_of(b, input.swapped(), output.swapped(), kernel.swapped());
    const Value result =
        b.convolution(b.convert(x, dtype_of(g)), g, numbers, to_kernel,
                      /*feature_groups=*/batch_groups, /*batch_groups=*/feature_groups);
    copy_precision(op, result);
    return b.convert(b.reverse(result, reversed), dtype_of(w));
  });
}

}  // namespace

void add_product_rules(Rules& rules) { rules.add(dot_rule, convolution_rule); }

}  // namespace weft
