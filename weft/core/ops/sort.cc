#include <cmath>

#include "weft/core/internal/primitives.h"

namespace weft {

using namespace detail;

namespace {

// An integer that is in the order of a float, with both zeros equal and every NaN last. Compilers
// know a comparison of keys when they see one.
Tensor sort_key(const Tensor& x) {
  const Tensor bits =
      bitcast(size_of(x.dtype()) == 8 ? x : astype(x, f32), size_of(x.dtype()) == 8 ? i64 : i32);
  const int64_t most = bits.dtype() == i64 ? INT64_MAX : INT32_MAX;
  return where(isnan(x), most, where(x == 0, 0, where(bits < 0, bits ^ most, bits)));
}

// Sorts all the operands by the first.
Tensors sort_by_first(const Tensors& operands, int axis, bool descending) {
  return primitive::sort(operands, axis, [&](const Tensors& elements) {
    const Tensor &a = elements[descending ? 1 : 0], &b = elements[descending ? 0 : 1];
    if (is_float(a.dtype())) return Tensors{sort_key(a) < sort_key(b)};
    return Tensors{is_complex(a.dtype()) ? (a < b) | (isnan(b) & ~isnan(a)) : a < b};
  });
}

void check_indices_fit(int64_t size) {
  if (!fits(Number(size), i32)) fail("the indices do not fit in i32");
}

}  // namespace

Tensor sort(const Operand& x, Exact<int> axis, bool descending) {
  return run_array_op("sort", x, {axis, descending}, [&](const Tensor& v) {
    return sort_by_first({v}, normalize_axis(axis, v.rank()), descending)[0];
  });
}

Tensor argsort(const Operand& x, Exact<int> axis, bool descending) {
  return run_array_op("argsort", x, {axis, descending}, [&](const Tensor& v) {
    const int along = normalize_axis(axis, v.rank());
    check_indices_fit(v.dim(along));
    return sort_by_first({v, primitive::iota(i32, v.shape(), along)}, along, descending)[1];
  });
}

std::pair<Tensor, Tensor> top_k(const Operand& x, Exact<int64_t> k) {
  const Tensors best = run_program("top_k", x.where(), {tensor_of(x)}, k, [&](const Tensors& v) {
    if (k < 0 || k > v[0].dim(-1))
      fail("cannot take ", k, " from the last axis of ", type_string(v[0]));
    if (is_complex(v[0].dtype())) fail("is not defined for ", describe(v[0].dtype()));
    check_indices_fit(v[0].dim(-1));
    // The primitive orders by bits, which would put a NaN with its sign set last.
    const Tensor canonical = is_float(v[0].dtype()) ? where(isnan(v[0]), NAN, v[0]) : v[0];
    return primitive::top_k(canonical, k);
  });
  return {best[0], best[1]};
}

}  // namespace weft
