// The ops that put elements in other places.

#include <algorithm>

#include "llvm/ADT/TypeSwitch.h"

#include "weft/backends/reference/elements.h"
#include "weft/backends/reference/steps.h"
#include "weft/ir/ops.h"
#include "weft/ir/shapes.h"
#include "weft/runtime/base/status.h"

namespace weft::reference {
namespace {

using namespace stablehlo;
using ir::Dims;
using ir::shape_of;

Layout layout_of(mlir::Value value) { return Layout::row_major(shape_of(value)); }
Layout layout_of(const Array& array) { return Layout::row_major(array.shape()); }
Layout constant_layout(size_t rank) { return {0, Index(rank, 0)}; }

// A step that is never taken may be too large to multiply.
int64_t scaled(int64_t stride, int64_t step, int64_t count) {
  return count > 1 ? stride * step : 0;
}

// result[index] = operand[from(index)]
Kernel view_kernel(mlir::Value result, const Layout& from) {
  return [from, to = layout_of(result)](const Call& call) {
    copy_elements(call.out().shape(), call.out(), to, call.in(), from);
    return absl::OkStatus();
  };
}

Kernel broadcast_kernel(BroadcastInDimOp op) {
  const Layout operand = layout_of(op.getOperand());
  Layout from = constant_layout(ir::rank_of(op));
  for (auto [dim, target] : llvm::enumerate(op.getBroadcastDimensions())) {
    if (shape_of(op.getOperand())[dim] != 1) from.strides[target] = operand.strides[dim];
  }
  return view_kernel(op, from);
}

Kernel transpose_kernel(TransposeOp op) {
  return view_kernel(op, layout_of(op.getOperand()).along(op.getPermutation()));
}

Kernel slice_kernel(SliceOp op) {
  Layout from = layout_of(op.getOperand());
  from.offset = from.position(op.getStartIndices());
  for (auto [stride, step, count] : llvm::zip(from.strides, op.getStrides(), shape_of(op))) {
    stride = scaled(stride, step, count);
  }
  return view_kernel(op, from);
}

Kernel reverse_kernel(ReverseOp op) {
  Layout from = layout_of(op.getOperand());
  for (int64_t dim : op.getDimensions()) {
    from.offset += (shape_of(op)[dim] - 1) * from.strides[dim];
    from.strides[dim] *= -1;
  }
  return view_kernel(op, from);
}

Kernel windows_kernel(ir::WindowsOp op) {
  const Layout operand = layout_of(op.getOperand());
  Layout from;
  for (auto [dim, step] :
       llvm::enumerate(ir::join(op.getWindowStrides(), op.getWindowDilations()))) {
    const int64_t stride = operand.strides[dim % operand.strides.size()];
    from.strides.push_back(scaled(stride, step, shape_of(op)[dim]));
  }
  return view_kernel(op, from);
}

absl::Status run_same_bytes(const Call& call) {
  std::copy_n(call.in().data(), call.in().type().byte_size(), call.out().data());
  return absl::OkStatus();
}

// An element of 4 bits takes a byte by itself, but half of one within a wider element.
absl::Status run_bitcast(const Call& call) {
  const bool from_halves = ir::bits_of(call.in().dtype()) == 4,
             to_halves = ir::bits_of(call.out().dtype()) == 4;
  if (from_halves == to_halves) return run_same_bytes(call);
  const std::byte *from = call.in().data(), low{15};
  for (int64_t i = 0; i < call.out().type().byte_size(); ++i) {
    call.out().data()[i] =
        to_halves ? from[i / 2] >> i % 2 * 4 & low : (from[2 * i] & low) | from[2 * i + 1] << 4;
  }
  return absl::OkStatus();
}

absl::Status run_empty(const Call& call) {
  std::fill_n(call.out().data(), call.out().type().byte_size(), std::byte{0});
  return absl::OkStatus();
}

Kernel iota_kernel(IotaOp op) {
  return [dim = op.getIotaDimension()](const Call& call) {
    const Array& out = call.out();
    for_each_index(out.shape(), [&](IndexRef index, int64_t i) {
      is_inexact(out.dtype()) ? store_real(out, i, index[dim]) : store_bits(out, i, index[dim]);
    });
    return absl::OkStatus();
  };
}

Kernel pad_kernel(PadOp op) {
  return [low = Dims(op.getEdgePaddingLow()),
          interior = Dims(op.getInteriorPadding())](const Call& call) {
    const Shape& shape = call.out().shape();
    const Layout to = layout_of(call.out());
    copy_elements(shape, call.out(), to, call.in(1), constant_layout(shape.size()));
    Index target(shape.size());
    for_each_index(call.in().shape(), [&](IndexRef index, int64_t i) {
      for (size_t dim = 0; dim < shape.size(); ++dim) {
        target[dim] = low[dim] + index[dim] * (interior[dim] + 1);
        if (target[dim] < 0 || target[dim] >= shape[dim]) return;
      }
      copy_element(call.out(), to.position(target), call.in(), i);
    });
    return absl::OkStatus();
  };
}

Kernel concatenate_kernel(ConcatenateOp op) {
  return [dim = op.getDimension()](const Call& call) {
    Layout to = layout_of(call.out());
    for (Slot slot : call.step.inputs) {
      const Array& input = call.frame[slot];
      copy_elements(input.shape(), call.out(), to, input, layout_of(input));
      to.offset += input.shape()[dim] * to.strides[dim];
    }
    return absl::OkStatus();
  };
}

// The box of `sizes` in the first operand, at the start indices that follow the others.
Layout clamped_box(const Call& call, const Shape& sizes) {
  Layout box = layout_of(call.in());
  const size_t first = call.step.inputs.size() - sizes.size();
  for (size_t dim = 0; dim < sizes.size(); ++dim) {
    const int64_t last = call.in().shape()[dim] - sizes[dim];
    box.offset +=
        std::clamp<int64_t>(load_index(call.in(first + dim), 0), 0, last) * box.strides[dim];
  }
  return box;
}

absl::Status run_dynamic_slice(const Call& call) {
  const Array& out = call.out();
  copy_elements(out.shape(), out, layout_of(out), call.in(), clamped_box(call, out.shape()));
  return absl::OkStatus();
}

absl::Status run_dynamic_update_slice(const Call& call) {
  const Array& update = call.in(1);
  WEFT_RETURN_IF_ERROR(run_same_bytes(call));
  copy_elements(update.shape(), call.out(), clamped_box(call, update.shape()), update,
                layout_of(update));
  return absl::OkStatus();
}

// How the slices of a gather's result, or of a scatter's updates, lie in the operand.
class Slices {
 public:
  Slices(GatherDimensionNumbersAttr numbers, mlir::Value operand, mlir::Value indices,
         mlir::Value slices, IndexRef sizes)
      : operand_(layout_of(operand)),
        started_(numbers.getStartIndexMap()),
        batching_(numbers.getOperandBatchingDims()) {
    const int64_t vector_dim = numbers.getIndexVectorDim();
    const Dims batch_dims = ir::other_dims(ir::rank_of(slices), numbers.getOffsetDims());
    batch_shape_ = ir::pick(shape_of(slices), batch_dims);
    batch_in_slices_ = layout_of(slices).along(batch_dims);
    batch_in_indices_ = layout_of(indices).along(ir::other_dims(ir::rank_of(indices), vector_dim));
    if (vector_dim < ir::rank_of(indices)) vector_stride_ = layout_of(indices).strides[vector_dim];
    for (int64_t dim : numbers.getStartIndicesBatchingDims()) {
      batching_sources_.push_back(dim - (dim > vector_dim));
    }
    for (auto [size, taken] : llvm::zip(shape_of(operand), sizes)) last_.push_back(size - taken);
    window_shape_ = ir::pick(shape_of(slices), numbers.getOffsetDims());
    window_in_slices_ = layout_of(slices).along(numbers.getOffsetDims());
    window_in_operand_ =
        operand_.along(ir::other_dims(sizes.size(), numbers.getCollapsedSliceDims(), batching_));
  }

  // A slice that does not fit is moved until it does if `clamps`, and is otherwise skipped.
  void for_each_element(
      const Array& indices, bool clamps,
      llvm::function_ref<void(int64_t in_operand, int64_t in_slices)> visit) const {
    if (llvm::is_contained(window_shape_, 0)) return;
    for_each_index(batch_shape_, [&](IndexRef batch, int64_t) {
      int64_t origin = 0;
      for (auto [k, dim] : llvm::enumerate(started_)) {
        const int64_t start =
            load_index(indices, batch_in_indices_.position(batch) + k * vector_stride_);
        if (!clamps && (start < 0 || start > last_[dim])) return;
        origin += std::clamp<int64_t>(start, 0, last_[dim]) * operand_.strides[dim];
      }
      for (auto [dim, source] : llvm::zip(batching_, batching_sources_)) {
        origin += batch[source] * operand_.strides[dim];
      }
      const int64_t slice = batch_in_slices_.position(batch);
      for_each_index(window_shape_, [&](IndexRef index, int64_t) {
        visit(origin + window_in_operand_.position(index),
              slice + window_in_slices_.position(index));
      });
    });
  }

 private:
  Layout operand_, batch_in_slices_, batch_in_indices_, window_in_slices_, window_in_operand_;
  Dims started_, batching_, batching_sources_, last_, batch_shape_, window_shape_;
  int64_t vector_stride_ = 0;
};

Kernel gather_kernel(GatherOp op) {
  const Slices slices(op.getDimensionNumbers(), op.getOperand(), op.getStartIndices(), op,
                      op.getSliceSizes());
  return [slices](const Call& call) {
    slices.for_each_element(call.in(1), /*clamps=*/true, [&](int64_t from, int64_t to) {
      copy_element(call.out(), to, call.in(), from);
    });
    return absl::OkStatus();
  };
}

Kernel scatter_kernel(ScatterOp op) {
  const mlir::Value input = op.getInputs()[0], update = op.getUpdates()[0];
  const ScatterDimensionNumbersAttr numbers = op.getScatterDimensionNumbers();
  const Slices slices(ir::to_gather(numbers), input, op.getScatterIndices(), update,
                      *ir::scatter_window(shape_of(input), shape_of(op.getScatterIndices()),
                                          shape_of(update), numbers));
  return [slices, count = op.getInputs().size()](const Call& call) {
    absl::Status status;
    if (call.out().type().element_count() == 0) return status;
    for (size_t k = 0; k < count; ++k) {
      std::copy_n(call.in(k).data(), call.in(k).type().byte_size(), call.out(k).data());
    }
    const Routine& body = call.routine();
    slices.for_each_element(call.in(count), /*clamps=*/false, [&](int64_t to, int64_t from) {
      for (size_t k = 0; k < count; ++k) {
        copy_element(call.frame[body.parameters[k]], 0, call.out(k), to);
        copy_element(call.frame[body.parameters[count + k]], 0, call.in(count + 1 + k), from);
      }
      status.Update(body.run(call.frame));
      for (size_t k = 0; k < count; ++k) {
        copy_element(call.out(k), to, call.frame[body.results[k]], 0);
      }
    });
    return status;
  };
}

}  // namespace

Kernel movement_kernel(mlir::Operation* op) {
  return llvm::TypeSwitch<mlir::Operation*, Kernel>(op)
      .Case([](ReshapeOp) { return run_same_bytes; })
      .Case([](BitcastConvertOp) { return run_bitcast; })
      .Case([](ir::EmptyOp) { return run_empty; })
      .Case([](DynamicSliceOp) { return run_dynamic_slice; })
      .Case([](DynamicUpdateSliceOp) { return run_dynamic_update_slice; })
      .Case(broadcast_kernel)
      .Case(transpose_kernel)
      .Case(slice_kernel)
      .Case(reverse_kernel)
      .Case(windows_kernel)
      .Case(iota_kernel)
      .Case(pad_kernel)
      .Case(concatenate_kernel)
      .Case(gather_kernel)
      .Case(scatter_kernel)
      .Default(nullptr);
}

}  // namespace weft::reference
