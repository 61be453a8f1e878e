// A convolution as a pad, a view of its windows, and a matmul of that view. The input keeps its
// layout, and the windows' dimensions follow the order of its memory, so that a kernel can read
// them in place.

#include "weft/ir/expr.h"
#include "weft/passes/expand/expand.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::dim_range;
using ir::Dims;
using ir::DimsRef;
using ir::dtype_of;
using ir::Expr;
using ir::join;
using ir::pick;
using ir::shape_of;
using ir::Values;
using ir::Window;
using mlir::Value;

class Convolver {
 public:
  Convolver(Builder& b, ConvolutionOp op, DType sum)
      : b_(b),
        op_(op),
        numbers_(op.getDimensionNumbers()),
        spatial_(numbers_.getInputSpatialDimensions()),
        kernel_spatial_(numbers_.getKernelSpatialDimensions()),
        rank_(ir::rank_of(op)),
        groups_(op.getBatchGroupCount() * op.getFeatureGroupCount()),
        sum_(sum) {}

  Value convolve(Value input, Value kernel) {
    const Window window = ir::window_of(op_);
    const auto is_one = [](int64_t n) { return n == 1; };
    constexpr int64_t kMaxPhases = 16;
    const bool has_phases =
        llvm::all_of(window.strides, is_one) && llvm::all_of(window.dilations, is_one) &&
        !llvm::all_of(window.base_dilations, is_one) &&
        llvm::all_of(window.base_dilations, [](int64_t n) { return n <= kMaxPhases; }) &&
        ir::product(window.base_dilations) <= kMaxPhases && ir::element_count(input) > 0;
    if (has_phases) return by_phases(input, kernel, window);
    Dims interior = window.base_dilations;
    for (int64_t& between : interior) --between;
    return correlate(pad(input, window.low, window.high, interior), kernel, window.strides,
                     window.dilations);
  }

 private:
  // One number for each of a tensor's dimensions, from those for its spatial ones.
  Dims spread(DimsRef numbers, DimsRef dims, Dims others) const {
    for (auto [dim, number] : llvm::zip(dims, numbers)) others[dim] = number;
    return others;
  }
  Dims on_input(DimsRef numbers, int64_t otherwise) const {
    return spread(numbers, spatial_, Dims(rank_, otherwise));
  }
  Value pad(Value input, DimsRef low, DimsRef high, DimsRef interior = {}) {
    return b_.pad(input, b_.scalar(dtype_of(input), 0), on_input(low, 0), on_input(high, 0),
                  on_input(interior, 0));
  }

  // Where the input is dilated, a result meets data at only some of the taps. The results at the
  // same offset from the data are a *phase*, and each phase is a convolution of the input as it is.
  Value by_phases(Value input, Value kernel, const Window& window) {
    const int64_t n = spatial_.size();
    const Dims places = pick(shape_of(op_), numbers_.getOutputSpatialDimensions());
    const DimsRef periods = window.base_dilations;
    const auto first_tap = [&](int64_t d, int64_t phase) {
      return (window.low[d] - phase) -
             llvm::divideFloorSigned(window.low[d] - phase, periods[d]) * periods[d];
    };
    // The range of the input that a phase reads.
    const auto begin = [&](int64_t d, int64_t phase) {
      return (phase + first_tap(d, phase) - window.low[d]) / periods[d];
    };
    const auto end = [&](int64_t d, int64_t phase) {
      const int64_t taps =
          llvm::divideCeilSigned(window.sizes[d] - first_tap(d, phase), periods[d]);
      return begin(d, phase) + llvm::divideCeilSigned(places[d], periods[d]) + taps - 1;
    };
    Dims low(n), high(n);
    for (int64_t d = 0; d < n; ++d) {
      for (int64_t phase = 0; phase < periods[d]; ++phase) {
        low[d] = std::max(low[d], -begin(d, phase));
        high[d] = std::max(high[d], end(d, phase) - shape_of(input)[spatial_[d]]);
      }
    }
    const Value padded = pad(input, low, high);

    const auto one_phase = [&](DimsRef phases) {
      Dims taps(n), starts(n), limits(n), counts(n);
      for (int64_t d = 0; d < n; ++d) {
        taps[d] = std::min(first_tap(d, phases[d]), window.sizes[d]);
        starts[d] = low[d] + begin(d, phases[d]);
        limits[d] = low[d] + end(d, phases[d]);
        counts[d] = llvm::divideCeilSigned(places[d], periods[d]);
      }
      const Dims shape = spread(counts, numbers_.getOutputSpatialDimensions(), Dims(shape_of(op_)));
      const Value part =
          b_.slice(kernel, spread(taps, kernel_spatial_, Dims(rank_, 0)), shape_of(kernel),
                   spread(periods, kernel_spatial_, Dims(rank_, 1)));
      const Value sums = ir::element_count(part) == 0
                             ? b_.full(sum_, shape, 0)
                             : correlate(b_.slice(padded, on_input(starts, 0),
                                                  spread(limits, spatial_, Dims(shape_of(padded)))),
                                         part, Dims(n, 1), Dims(n, 1));
      return is_inexact(sum_) ? b_.add(sums, skipped_terms(kernel, taps, periods, shape)) : sums;
    };
    return interleave(periods, {}, one_phase);
  }

  // What the taps outside a phase would have added: zero, or NaN if one of them is not finite.
  Value skipped_terms(Value kernel, DimsRef first_taps, DimsRef periods, DimsRef shape) {
    const Expr weights(b_, b_.convert(kernel, sum_));
    Expr is_taken(b_, b_.full(boolean, shape_of(kernel), 1));
    for (auto [dim, first, period] : llvm::zip(kernel_spatial_, first_taps, periods))
      is_taken = is_taken & eq(weights.with(b_.iota(i32, shape_of(kernel), dim)) % period, first);
    const Value terms = b_.sum(select(is_taken, 0, weights * 0),
                               ir::other_dims(rank_, numbers_.getKernelOutputFeatureDimension()));
    return b_.broadcast_in_dim(terms, shape, numbers_.getOutputFeatureDimension());
  }

  // Joins the phases that start with `chosen`.
  Value interleave(DimsRef periods, DimsRef chosen, llvm::function_ref<Value(DimsRef)> one_phase) {
    if (chosen.size() == periods.size()) return one_phase(chosen);
    const int64_t dim = numbers_.getOutputSpatialDimensions()[chosen.size()];
    Values pieces;
    Dims shape;
    for (int64_t phase = 0; phase < periods[chosen.size()]; ++phase) {
      const Value piece = interleave(periods, join(chosen, phase), one_phase);
      shape = Dims(shape_of(piece));
      pieces.push_back(b_.reshape(
          piece, join(DimsRef(shape).take_front(dim + 1), 1, DimsRef(shape).drop_front(dim + 1))));
    }
    shape[dim] *= pieces.size();
    return b_.slice_in_dim(b_.reshape(b_.concatenate(pieces, dim + 1), shape), dim, 0,
                           shape_of(op_)[dim]);
  }

  // Of an input that needs no more padding.
  Value correlate(Value input, Value kernel, DimsRef strides, DimsRef dilations) {
    const Dims taps = pick(shape_of(kernel), kernel_spatial_);
    const bool is_depthwise =
        groups_ > 1 && shape_of(kernel)[numbers_.getKernelInputFeatureDimension()] == 1 &&
        op_.getBatchGroupCount() == 1 &&
        shape_of(kernel)[numbers_.getKernelOutputFeatureDimension()] == groups_;
    constexpr int64_t kMaxWrittenOut = 64;
    if (is_depthwise && ir::product(taps) <= kMaxWrittenOut && (sum_ == f32 || sum_ == f64))
      return tap_by_tap(input, kernel, strides, dilations);
    return contract(input, kernel, strides, dilations);
  }

  Dims places_of(Value input, DimsRef taps, DimsRef strides, DimsRef dilations) const {
    Dims places;
    for (auto [dim, size, stride, dilation] : llvm::zip(spatial_, taps, strides, dilations))
      places.push_back((shape_of(input)[dim] - (size - 1) * dilation - 1) / stride + 1);
    return places;
  }

  // What the tap at `offsets` meets.
  Value under_tap(Value input, DimsRef offsets, DimsRef places, DimsRef strides) {
    Dims limits(offsets);
    for (auto [limit, count, stride] : llvm::zip(limits, places, strides))
      limit += (count - 1) * stride + 1;
    return b_.slice(input, on_input(offsets, 0), spread(limits, spatial_, Dims(shape_of(input))),
                    on_input(strides, 1));
  }

  // From a tensor whose dimensions are these of the output.
  Value to_output(Value x, int64_t batch, DimsRef spatial, int64_t feature) {
    const Dims own = join(batch, spatial, feature);
    const Dims wanted =
        join(numbers_.getOutputBatchDimension(), numbers_.getOutputSpatialDimensions(),
             numbers_.getOutputFeatureDimension());
    return b_.transpose(x, pick(own, ir::invert_permutation(wanted)));
  }

  // A depthwise convolution is elementwise, and fuses with whatever follows it.
  Value tap_by_tap(Value input, Value kernel, DimsRef strides, DimsRef dilations) {
    const Dims taps = pick(shape_of(kernel), kernel_spatial_),
               places = places_of(input, taps, strides, dilations);
    const Value weights = b_.reshape(
        b_.transpose(kernel, join(kernel_spatial_, {numbers_.getKernelInputFeatureDimension(),
                                                    numbers_.getKernelOutputFeatureDimension()})),
        {ir::product(taps), groups_});
    Value sums;
    for (int64_t tap = 0; tap < ir::product(taps); ++tap) {
      Dims offsets(taps.size());
      for (int64_t d = taps.size() - 1, rest = tap; d >= 0; rest /= taps[d--])
        offsets[d] = rest % taps[d] * dilations[d];
      const Value x = b_.convert(under_tap(input, offsets, places, strides), sum_);
      const Value w = b_.convert(
          b_.broadcast_in_dim(b_.reshape(b_.slice_in_dim(weights, 0, tap, tap + 1), groups_),
                              shape_of(x), numbers_.getInputFeatureDimension()),
          sum_);
      sums = sums ? b_.elementwise(FmaOp::getOperationName(), {x, w, sums}) : b_.mul(x, w);
    }
    return to_output(sums, numbers_.getInputBatchDimension(), spatial_,
                     numbers_.getInputFeatureDimension());
  }

  Value contract(Value input, Value kernel, DimsRef strides, DimsRef dilations) {
    const int64_t n = spatial_.size(), batch = numbers_.getInputBatchDimension(),
                  feature = numbers_.getInputFeatureDimension();
    const Dims taps = pick(shape_of(kernel), kernel_spatial_),
               places = places_of(input, taps, strides, dilations);
    // The input's dimensions, and then its taps.
    const Dims windowed = join(spread(places, spatial_, Dims(shape_of(input))), on_input(taps, 1));
    Value patches =
        ir::product(taps) == 1
            ? b_.reshape(under_tap(input, Dims(n, 0), places, strides), windowed)
            : b_.windows(input, on_input(taps, 1), on_input(strides, 1), on_input(dilations, 1));

    // Kernels do best with a long run innermost. Few taps are none, wherever the features lie.
    constexpr int64_t kLongRun = 8;
    const int64_t depth = shape_of(kernel)[numbers_.getKernelInputFeatureDimension()];
    const bool has_features_last =
        n == 0 || feature == rank_ - 1 || (taps.back() < kLongRun && depth > taps.back());
    const auto summed = [&](DimsRef tap_dims, int64_t feature_dim) {
      return has_features_last ? join(tap_dims, feature_dim) : join(feature_dim, tap_dims);
    };
    const Dims kept = ir::other_dims(rank_, feature);
    const Dims tap_dims = llvm::map_to_vector(spatial_, [&](int64_t dim) { return rank_ + dim; });
    // A single feature is a reduction, whose vectors should run along the input's rows.
    const int64_t features = shape_of(kernel)[numbers_.getKernelOutputFeatureDimension()];
    const bool sums_first =
        features == 1 && n > 0 && spatial_.back() == rank_ - 1 && places.back() > taps.back();
    const Dims order =
        sums_first ? join(summed(tap_dims, feature), kept) : join(kept, summed(tap_dims, feature));
    patches = b_.reshape(b_.transpose(patches, join(order, {rank_ + batch, rank_ + feature})),
                         pick(windowed, order));

    // The groups get a dimension of their own, first or, if that is where they are in memory, last.
    const int64_t grouped = op_.getBatchGroupCount() > 1 ? batch : feature;
    const int64_t at = llvm::find(order, grouped) - order.begin();
    Dims shape(shape_of(patches));
    shape[at] /= groups_;
    const bool has_groups_last = groups_ > 1 && grouped == rank_ - 1 && shape[at] == 1;
    const int64_t first = has_groups_last ? 0 : 1, group_dim = has_groups_last ? shape.size() : 0;
    patches = b_.move_dim(b_.reshape(patches, join(DimsRef(shape).take_front(at), groups_,
                                                   DimsRef(shape).drop_front(at))),
                          at, group_dim);

    // [summed..., group, output feature]
    kernel = b_.transpose(kernel,
                          join(summed(kernel_spatial_, numbers_.getKernelInputFeatureDimension()),
                               numbers_.getKernelOutputFeatureDimension()));
    kernel = b_.reshape(kernel, join(shape_of(kernel).drop_back(), {groups_, features / groups_}));

    // [group, kept..., output feature]
    const int64_t first_summed = sums_first ? first : first + n + 1;
    const Value sums =
        b_.dot_general(patches, kernel, group_dim, n + 1,
                       dim_range(first_summed, first_summed + n + 1), dim_range(0, n + 1), sum_);
    ir::copy_precision(op_, sums);
    const auto place_of = [&](int64_t dim) -> int64_t {
      return llvm::find(kept, dim) - kept.begin();
    };
    return to_output(
        b_.reshape(b_.move_dim(sums, 0, n + 1),
                   join(DimsRef(shape).slice(sums_first ? n + 1 : 0, n + 1), features)),
        place_of(batch), llvm::map_to_vector(spatial_, place_of), n + 1);
  }

  Builder& b_;
  ConvolutionOp op_;
  const ConvDimensionNumbersAttr numbers_;
  const DimsRef spatial_, kernel_spatial_;
  const int64_t rank_, groups_;
  const DType sum_;
};

}  // namespace

Expansion expand_convolution(Builder& b, ConvolutionOp op, const Target& target) {
  if (ir::element_count(op) == 0 || ir::element_count(op.getRhs()) == 0)
    return Values{b.zeros_like(op)};
  Dims reversed;
  for (auto [i, dim] : llvm::enumerate(op.getDimensionNumbers().getKernelSpatialDimensions())) {
    if (op.getWindowReversal() && (*op.getWindowReversal())[i]) reversed.push_back(dim);
  }
  Value input = op.getLhs(), kernel = b.reverse(op.getRhs(), reversed);
  const DType sum = ir::accumulator_of(dtype_of(input), dtype_of(kernel), dtype_of(op));
  // Each element is converted once, and not once for each tap.
  if (!target.matmuls.convert_operands) {
    input = b.convert(input, sum);
    kernel = b.convert(kernel, sum);
  }
  return Values{b.convert(Convolver(b, op, sum).convolve(input, kernel), dtype_of(op))};
}

}  // namespace weft
