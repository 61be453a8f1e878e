// The ops that combine many elements into one, or put them in order.

#include <algorithm>
#include <cmath>
#include <optional>

#include "llvm/ADT/TypeSwitch.h"

#include "weft/backends/reference/elements.h"
#include "weft/backends/reference/steps.h"
#include "weft/ir/builder.h"
#include "weft/runtime/base/status.h"

namespace weft::reference {
namespace {

using namespace stablehlo;
using ir::Dims;
using ir::shape_of;

// Where an index of a window lies in the operand; nowhere if it falls on padding.
class WindowPlaces {
 public:
  WindowPlaces(ir::Window window, IndexRef operand)
      : window_(std::move(window)), shape_(operand), layout_(Layout::row_major(operand)) {}

  IndexRef sizes() const { return window_.sizes; }

  std::optional<int64_t> position(IndexRef window, IndexRef index) const {
    int64_t position = 0;
    for (size_t dim = 0; dim < index.size(); ++dim) {
      const int64_t place = window[dim] * window_.strides[dim] +
                            index[dim] * window_.dilations[dim] - window_.low[dim];
      const auto [source, gap] = std::lldiv(place, window_.base_dilations[dim]);
      if (place < 0 || gap != 0 || source >= shape_[dim]) return std::nullopt;
      position += source * layout_.strides[dim];
    }
    return position;
  }

 private:
  ir::Window window_;
  Dims shape_;
  Layout layout_;
};

// Neumaier's sum, which keeps what each addition rounds away: its error does not grow with the
// number of terms, even if they are doubles.
class CompensatedSum {
 public:
  explicit CompensatedSum(double first) : sum_(first) {}

  void add(double term) {
    const double next = sum_ + term;
    lost_ += std::abs(sum_) >= std::abs(term) ? (sum_ - next) + term : (term - next) + sum_;
    sum_ = next;
  }
  // Adding nothing must not change a zero's sign, nor an infinity into NaN.
  double total() const { return lost_ != 0 && std::isfinite(sum_) ? sum_ + lost_ : sum_; }

 private:
  double sum_, lost_ = 0;
};

struct ComplexSum {
  explicit ComplexSum(std::complex<double> first) : real(first.real()), imag(first.imag()) {}

  void add(std::complex<double> term) {
    real.add(term.real());
    imag.add(term.imag());
  }
  std::complex<double> total() const { return {real.total(), imag.total()}; }

  CompensatedSum real, imag;
};

// One result of a reduce or reduce_window, built from left to right. It is kept in the outputs,
// except that a sum of floats is kept in doubles.
class Fold {
 public:
  Fold(const Call& call, bool is_float_sum, int64_t target)
      : call_(call), count_(call.step.outputs.size()), target_(target) {
    for (size_t k = 0; k < count_; ++k) copy_element(call.out(k), target, call.in(count_ + k), 0);
    if (is_float_sum) sum_.emplace(load_complex(call.in(1), 0));
  }

  // Takes in the inputs' elements at `position`, or with none, the initial values.
  void add(std::optional<int64_t> position) {
    const size_t first = position ? 0 : count_;
    if (sum_) {
      sum_->add(load_complex(call_.in(first), position.value_or(0)));
      return;
    }
    const Routine& body = call_.routine();
    const Frame& frame = call_.frame;
    for (size_t k = 0; k < count_; ++k) {
      copy_element(frame[body.parameters[k]], 0, call_.out(k), target_);
      copy_element(frame[body.parameters[count_ + k]], 0, call_.in(first + k),
                   position.value_or(0));
    }
    status_.Update(body.run(call_.frame));
    for (size_t k = 0; k < count_; ++k)
      copy_element(call_.out(k), target_, frame[body.results[k]], 0);
  }

  absl::Status finish() {
    if (sum_) store_complex(call_.out(), target_, sum_->total());
    return status_;
  }

 private:
  const Call& call_;
  size_t count_;
  int64_t target_;
  std::optional<ComplexSum> sum_;
  absl::Status status_;
};

// Folds the elements at place(result index, index), over every index of `folded`.
template <typename Place>
Kernel fold_kernel(mlir::Operation* op, Dims folded, Place place) {
  const bool is_float_sum = is_inexact(ir::dtype_of(op->getResult(0))) &&
                            ir::combiner_of(op->getRegion(0)) == ir::Combiner::kAdd;
  return [=](const Call& call) {
    absl::Status status;
    for_each_index(call.out().shape(), [&](IndexRef result, int64_t target) {
      Fold fold(call, is_float_sum, target);
      for_each_index(folded, [&](IndexRef index, int64_t) { fold.add(place(result, index)); });
      status.Update(fold.finish());
    });
    return status;
  };
}

Kernel reduce_kernel(ReduceOp op) {
  const IndexRef shape = shape_of(op.getOperand(0));
  const Dims kept = ir::other_dims(shape.size(), op.getDimensions());
  const Dims reduced = ir::other_dims(shape.size(), kept);
  const Layout outer = Layout::row_major(shape).along(kept);
  const Layout inner = Layout::row_major(shape).along(reduced);
  return fold_kernel(op, ir::pick(shape, reduced), [=](IndexRef result, IndexRef index) {
    return outer.position(result) + inner.position(index);
  });
}

Kernel reduce_window_kernel(ReduceWindowOp op) {
  const WindowPlaces places(ir::window_of(op), shape_of(op.getOperand(0)));
  return fold_kernel(op, Dims(places.sizes()), [=](IndexRef window, IndexRef index) {
    return places.position(window, index);
  });
}

// What a routine of two scalars gives for x[i] and y[j].
const Array& apply(const Call& call, const Routine& routine, const Array& x, int64_t i,
                   const Array& y, int64_t j, absl::Status& status) {
  copy_element(call.frame[routine.parameters[0]], 0, x, i);
  copy_element(call.frame[routine.parameters[1]], 0, y, j);
  status.Update(routine.run(call.frame));
  return call.frame[routine.results[0]];
}

// Padding is never selected.
Kernel select_and_scatter_kernel(SelectAndScatterOp op) {
  const WindowPlaces places(ir::window_of(op), shape_of(op.getOperand()));
  return [places](const Call& call) {
    const Array &operand = call.in(0), &source = call.in(1), &out = call.out();
    copy_elements(out.type().element_count(), out, {0, {1}}, call.in(2), {0, {0}});
    absl::Status status;
    for_each_index(source.shape(), [&](IndexRef window, int64_t ordinal) {
      std::optional<int64_t> best;
      for_each_index(places.sizes(), [&](IndexRef index, int64_t) {
        const std::optional<int64_t> next = places.position(window, index);
        if (!next) return;
        if (!best ||
            !load_bits(apply(call, call.routine(0), operand, *best, operand, *next, status), 0)) {
          best = next;
        }
      });
      if (!best) return;
      copy_element(out, *best, apply(call, call.routine(1), out, *best, source, ordinal, status),
                   0);
    });
    return status;
  };
}

absl::Status run_map(const Call& call) {
  const Routine& body = call.routine();
  for (int64_t i = 0, count = call.out().type().element_count(); i < count; ++i) {
    for (auto [k, parameter] : llvm::enumerate(body.parameters)) {
      copy_element(call.frame[parameter], 0, call.in(k), i);
    }
    WEFT_RETURN_IF_ERROR(body.run(call.frame));
    copy_element(call.out(), i, call.frame[body.results[0]], 0);
  }
  return absl::OkStatus();
}

using Less = llvm::function_ref<bool(int64_t, int64_t)>;

// Stable, and safe whatever `less` answers.
void merge_sort(std::span<int64_t> items, int64_t* scratch, Less less) {
  if (items.size() < 2) return;
  const std::span left = items.first(items.size() / 2), right = items.subspan(left.size());
  merge_sort(left, scratch, less);
  merge_sort(right, scratch, less);
  std::merge(left.begin(), left.end(), right.begin(), right.end(), scratch, less);
  std::copy_n(scratch, items.size(), items.begin());
}

// Gives `take` the positions of each row along `axis`, in the stable order of `less`.
void for_each_sorted_row(IndexRef shape, int64_t axis, Less less,
                         llvm::function_ref<void(int64_t start, IndexRef order)> take) {
  if (llvm::is_contained(shape, 0)) return;
  const Layout layout = Layout::row_major(shape);
  Dims rows(shape), order(shape[axis]), scratch(shape[axis]);
  rows[axis] = 1;
  for_each_index(rows, [&](IndexRef row, int64_t) {
    const int64_t start = layout.position(row);
    for (auto [i, position] : llvm::enumerate(order)) position = start + i * layout.strides[axis];
    merge_sort(order, scratch.data(), less);
    take(start, order);
  });
}

Kernel sort_kernel(SortOp op) {
  const int64_t axis = op.axis();
  const int64_t stride = Layout::row_major(shape_of(op.getOperand(0))).strides[axis];
  return [=, count = op.getNumOperands()](const Call& call) {
    const Routine& comparator = call.routine();
    absl::Status status;
    const auto less = [&](int64_t i, int64_t j) {
      for (size_t k = 0; k < count; ++k) {
        copy_element(call.frame[comparator.parameters[2 * k]], 0, call.in(k), i);
        copy_element(call.frame[comparator.parameters[2 * k + 1]], 0, call.in(k), j);
      }
      status.Update(comparator.run(call.frame));
      return load_bits(call.frame[comparator.results[0]], 0) != 0;
    };
    for_each_sorted_row(call.in().shape(), axis, less, [&](int64_t start, IndexRef order) {
      for (auto [i, position] : llvm::enumerate(order)) {
        for (size_t k = 0; k < count; ++k) {
          copy_element(call.out(k), start + i * stride, call.in(k), position);
        }
      }
    });
    return status;
  };
}

absl::Status run_top_k(const Call& call) {
  const Array& x = call.in();
  const auto greater = [&](int64_t i, int64_t j) {
    if (is_float(x.dtype())) return total_order_key(x, i) > total_order_key(x, j);
    if (is_signed_integer(x.dtype())) return load_index(x, i) > load_index(x, j);
    return load_bits(x, i) > load_bits(x, j);
  };
  int64_t next = 0;
  for_each_sorted_row(x.shape(), x.shape().size() - 1, greater, [&](int64_t start, IndexRef order) {
    for (int64_t position : order.take_front(call.out().shape().back())) {
      copy_element(call.out(0), next, x, position);
      store_bits(call.out(1), next++, position - start);
    }
  });
  return absl::OkStatus();
}

using Complex = std::complex<double>;

// The elements of x, converted to `dtype`, in the order of `dimensions`. T is double for a float.
template <typename T>
absl::StatusOr<Array> arranged(const Array& x, DType dtype, IndexRef dimensions) {
  WEFT_ASSIGN_OR_RETURN(const Array converted, Array::allocate({dtype, x.shape()}));
  const Dims shape = ir::pick(x.shape(), dimensions);
  WEFT_ASSIGN_OR_RETURN(Array result, Array::allocate({dtype_of<T>(), IndexRef(shape).vec()}));
  const Layout from = Layout::row_major(x.shape()).along(dimensions);
  const std::span<T> elements = result.elements<T>();
  for_each_index(shape, [&](IndexRef index, int64_t i) {
    const int64_t position = from.position(index);
    convert_element(converted, x, position);
    if constexpr (std::is_same_v<T, double>) {
      elements[i] = load_real(converted, position);
    } else if constexpr (std::is_same_v<T, Complex>) {
      elements[i] = load_complex(converted, position);
    } else {
      elements[i] = load_bits(converted, position);
    }
  });
  return result;
}

void store_sum(const Array& out, int64_t position, double sum) { store_real(out, position, sum); }
void store_sum(const Array& out, int64_t position, Complex sum) {
  store_complex(out, position, sum);
}
void store_sum(const Array& out, int64_t position, uint64_t sum) { store_bits(out, position, sum); }

DType accumulator_of(mlir::Operation* op) {
  return ir::accumulator_of(ir::dtype_of(op->getOperand(0)), ir::dtype_of(op->getOperand(1)),
                            ir::dtype_of(op->getResult(0)));
}

// [batch, m, k] x [batch, k, n], a row of the result at a time.
template <typename T>
Kernel dot_kernel(DotGeneralOp op) {
  const DotDimensionNumbersAttr numbers = op.getDotDimensionNumbers();
  const IndexRef lhs = shape_of(op.getLhs()), rhs = shape_of(op.getRhs());
  const IndexRef lhs_batch = numbers.getLhsBatchingDimensions();
  const IndexRef rhs_batch = numbers.getRhsBatchingDimensions();
  const IndexRef lhs_summed = numbers.getLhsContractingDimensions();
  const IndexRef rhs_summed = numbers.getRhsContractingDimensions();
  const Dims lhs_free = ir::other_dims(lhs.size(), lhs_batch, lhs_summed);
  const Dims rhs_free = ir::other_dims(rhs.size(), rhs_batch, rhs_summed);
  const Dims lhs_order = ir::join(lhs_batch, lhs_free, lhs_summed);
  const Dims rhs_order = ir::join(rhs_batch, rhs_summed, rhs_free);
  const int64_t batch = ir::product(ir::pick(lhs, lhs_batch));
  const int64_t m = ir::product(ir::pick(lhs, lhs_free)), n = ir::product(ir::pick(rhs, rhs_free));
  const int64_t depth = ir::product(ir::pick(lhs, lhs_summed));
  return [=, dtype = accumulator_of(op)](const Call& call) -> absl::Status {
    if (batch * m * n == 0) return absl::OkStatus();
    WEFT_ASSIGN_OR_RETURN(const Array a, arranged<T>(call.in(0), dtype, lhs_order));
    WEFT_ASSIGN_OR_RETURN(const Array b, arranged<T>(call.in(1), dtype, rhs_order));
    WEFT_ASSIGN_OR_RETURN(const Array row_of_sums, Array::allocate({dtype_of<T>(), {n}}));
    const std::span<T> x = a.elements<T>(), y = b.elements<T>(), sums = row_of_sums.elements<T>();
    for (int64_t row = 0; row < batch * m; ++row) {
      std::ranges::fill(sums, T(0));
      for (int64_t k = 0; k < depth; ++k) {
        const T factor = x[row * depth + k], *terms = &y[(row / m * depth + k) * n];
#pragma GCC unroll 4
        for (int64_t j = 0; j < n; ++j) sums[j] += factor * terms[j];
      }
      for (int64_t j = 0; j < n; ++j) store_sum(call.out(), row * n + j, sums[j]);
    }
    return absl::OkStatus();
  };
}

template <typename T>
Kernel convolution_kernel(ConvolutionOp op) {
  const ConvDimensionNumbersAttr numbers = op.getDimensionNumbers();
  const Dims input_order =
      ir::join(numbers.getInputBatchDimension(), numbers.getInputSpatialDimensions(),
               numbers.getInputFeatureDimension());
  const Dims kernel_order =
      ir::join(numbers.getKernelOutputFeatureDimension(), numbers.getKernelSpatialDimensions(),
               numbers.getKernelInputFeatureDimension());
  const Dims output_order =
      ir::join({numbers.getOutputBatchDimension(), numbers.getOutputFeatureDimension()},
               numbers.getOutputSpatialDimensions());
  const Dims input = ir::pick(shape_of(op.getLhs()), input_order);
  const Dims output = ir::pick(shape_of(op), output_order);
  const IndexRef image = IndexRef(input).drop_front().drop_back();
  const WindowPlaces places(ir::window_of(op), image);
  const int64_t pixels = ir::product(image), taps = ir::product(places.sizes());
  const int64_t depth = shape_of(op.getRhs())[kernel_order.back()];
  const int64_t feature_groups = op.getFeatureGroupCount(), batch_groups = op.getBatchGroupCount();
  const Layout to = Layout::row_major(shape_of(op)).along(output_order);
  Layout tap_layout = Layout::row_major(places.sizes());
  for (auto [dim, reversed] :
       llvm::enumerate(op.getWindowReversal().value_or(llvm::ArrayRef<bool>()))) {
    if (!reversed) continue;
    tap_layout.offset += (places.sizes()[dim] - 1) * tap_layout.strides[dim];
    tap_layout.strides[dim] *= -1;
  }
  return [=, dtype = accumulator_of(op)](const Call& call) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const Array a, arranged<T>(call.in(0), dtype, input_order));
    WEFT_ASSIGN_OR_RETURN(const Array b, arranged<T>(call.in(1), dtype, kernel_order));
    const std::span<T> x = a.elements<T>(), weights = b.elements<T>();
    for_each_index(output, [&](IndexRef result, int64_t) {
      const int64_t feature = result[1];
      const int64_t sample = result[0] + feature / (output[1] / batch_groups) * output[0];
      const int64_t first_channel = feature / (output[1] / feature_groups) * depth;
      T sum = 0;
      for_each_index(places.sizes(), [&](IndexRef tap, int64_t) {
        const std::optional<int64_t> pixel = places.position(result.drop_front(2), tap);
        const int64_t from = (sample * pixels + pixel.value_or(0)) * input.back() + first_channel;
        const int64_t weight = (feature * taps + tap_layout.position(tap)) * depth;
        for (int64_t k = 0; k < depth; ++k)
          sum += (pixel ? x[from + k] : T(0)) * weights[weight + k];
      });
      store_sum(call.out(), to.position(result), sum);
    });
    return absl::OkStatus();
  };
}

}  // namespace

Kernel reduction_kernel(mlir::Operation* op) {
  return llvm::TypeSwitch<mlir::Operation*, Kernel>(op)
      .Case(reduce_kernel)
      .Case(reduce_window_kernel)
      .Case(select_and_scatter_kernel)
      .Case(sort_kernel)
      .Case([](MapOp) { return run_map; })
      .Case([](chlo::TopKOp) { return run_top_k; })
      .Case([](DotGeneralOp op) {
        if (is_complex(accumulator_of(op))) return dot_kernel<Complex>(op);
        return is_float(accumulator_of(op)) ? dot_kernel<double>(op) : dot_kernel<uint64_t>(op);
      })
      .Case([](ConvolutionOp op) {
        if (is_complex(accumulator_of(op))) return convolution_kernel<Complex>(op);
        return is_float(accumulator_of(op)) ? convolution_kernel<double>(op)
                                            : convolution_kernel<uint64_t>(op);
      })
      .Default(nullptr);
}

}  // namespace weft::reference
