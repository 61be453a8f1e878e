#include "weft/core/parallel.h"

#include "llvm/Support/SaveAndRestore.h"

#include "weft/core/internal/transform.h"
#include "weft/ir/sdy/sharding_ops.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/client/client.h"

namespace weft {

using namespace detail;

namespace {

// Of the pmap that this thread is tracing; zero outside one.
thread_local int mapped_devices = 0;

const Communicator& ranks() {
  return *value_or_throw(Client::of_process().communicators().current(default_options()));
}

using Build = absl::FunctionRef<mlir::Value(ir::Builder&, mlir::Value)>;

Tensor in_trace(const Tensor& x, Build build) {
  Trace& trace = Trace::current();
  const mlir::Value value = trace.value_of(x);
  return trace.wrap(build(trace.builder(), value));
}

Tensor collective(const char* name, const Operand& x, int attribute, Build build) {
  return run_array_op(name, x, {axis_size(), attribute},
                      [&](const Tensor& traced) { return in_trace(traced, build); });
}

Tensor reduce_everywhere(const char* name, const Operand& x, ir::Combiner combiner) {
  return collective(name, x, 0, [&](ir::Builder& b, mlir::Value value) {
    // As in sum, true counts as one.
    const bool counts = combiner == ir::Combiner::kAdd && ir::dtype_of(value) == boolean;
    return ir::all_reduce(b, counts ? b.convert(value, i32) : value, axis_size(), combiner);
  });
}

}  // namespace

int process_index() { return ranks().rank(); }
int process_count() { return ranks().size(); }
int axis_size() { return mapped_devices > 0 ? mapped_devices : process_count(); }

Tensor shard(const Operand& operand, Exact<int> axis) {
  const CallSite site("shard", operand.where());
  const Tensor x = strong(tensor_of(operand));
  axis = normalize_axis(axis, x.rank());
  if (!is_tracing()) {
    check_not_escaped(x);
    TensorImpl marked = TensorImpl::of(x);
    marked.sharded_axis = axis;
    return TensorImpl::make(std::move(marked));
  }
  if (mapped_devices > 0) fail("a tensor within pmap is one device's already");
  return in_trace(
      x, [&](ir::Builder&, mlir::Value value) { return Trace::current().shard(value, axis); });
}

Tensor axis_index(SourceLocation where) {
  return run_program("axis_index", where, {}, {axis_size()}, [](const Tensors&) {
    ir::Builder& b = Trace::current().builder();
    return Tensors{Trace::current().wrap(axis_size() > 1 ? ir::device_index(b) : b.scalar(i32, 0))};
  })[0];
}

Tensor psum(const Operand& x) { return reduce_everywhere("psum", x, ir::Combiner::kAdd); }
Tensor pmax(const Operand& x) { return reduce_everywhere("pmax", x, ir::Combiner::kMax); }
Tensor pmin(const Operand& x) { return reduce_everywhere("pmin", x, ir::Combiner::kMin); }

Tensor pmean(const Operand& x) {
  return run_array_op("pmean", x, {axis_size()}, [](const Tensor& traced) {
    // Sixteen bits might hold the mean, and not the sum.
    const DType dtype = float_dtype(traced.dtype());
    return astype(psum(astype(traced, dtype == f64 ? f64 : f32)) / axis_size(), dtype);
  });
}

Tensor all_gather(const Operand& x, Exact<int> axis) {
  return collective("all_gather", x, axis, [&](ir::Builder& b, mlir::Value value) {
    return ir::all_gather(b, value, axis_size(), normalize_axis(axis, ir::rank_of(value)));
  });
}

Tensor reduce_scatter(const Operand& x, Exact<int> axis) {
  return collective("reduce_scatter", x, axis, [&](ir::Builder& b, mlir::Value value) {
    const int dim = normalize_axis(axis, ir::rank_of(value));
    if (ir::shape_of(value)[dim] % axis_size() != 0) {
      fail("axis ", axis, " of ", ir::array_type_of(value).to_string(), " does not divide between ",
           axis_size(), " devices");
    }
    return ir::reduce_scatter(b, ir::dtype_of(value) == boolean ? b.convert(value, i32) : value,
                              axis_size(), dim);
  });
}

Tensor pbroadcast(const Operand& x, Exact<int> root) {
  return collective("pbroadcast", x, root, [&](ir::Builder& b, mlir::Value value) {
    if (root < 0 || root >= axis_size()) fail("there is no device ", root, " among ", axis_size());
    return ir::broadcast_from(b, value, axis_size(), root);
  });
}

AnyTree detail::pmap(const std::function<AnyTree(AnyTree)>& function, AnyTree arguments,
                     const std::vector<size_t>& leaf_counts, const VmapOptions& options,
                     SourceLocation where) {
  const CallSite site("pmap", where);
  if (mapped_devices > 0) fail("it cannot stand within another; use vmap for the inner one");
  const auto on_devices = [](const Tensors& stacks, int64_t size, TensorFunction one_slice) {
    if (size < 1 || size > sdy::kMaxDevices) fail("cannot run on ", size, " devices");
    Trace& trace = Trace::current();
    const ir::Values inputs = trace.values_of(stacks);
    const llvm::SaveAndRestore mapped(mapped_devices, static_cast<int>(size));
    const auto body = trace.trace_region(stack_types(slice_types(stacks), 1), [&](Tensors shares) {
      for (Tensor& share : shares) share = squeeze(share, 0);
      Tensors results = one_slice(shares);
      for (Tensor& result : results) result = expand_dims(result, 0);
      return results;
    });
    const llvm::SmallVector<int> in_dims(inputs.size()), out_dims(ir::returned_by(*body).size());
    return trace.wrap(
        sdy::build_manual(trace.builder(), size, inputs, in_dims, out_dims, *body).getResults());
  };
  return map_over_axis(function, std::move(arguments), leaf_counts, options, on_devices);
}

}  // namespace weft
