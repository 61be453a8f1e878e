// How ops are written: a body over traced tensors, which joins the current trace if there is one,
// and otherwise becomes a cached program of its own.

#pragma once

#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"

#include "weft/core/internal/tensor_impl.h"
#include "weft/core/ops.h"
#include "weft/core/tree.h"

namespace weft::detail {

// Calls a function of the user's.
template <typename F>
auto as_user(const F& function) {
  const CallSite::Suspended suspended;
  return function();
}

std::string describe(SourceLocation where);  // main.cc:12
std::string describe(const Shape& shape);    // [2, 3]
inline std::string describe(DType dtype) { return std::string(name_of(dtype)); }

// The integer in an Exact; anything else as it is.
template <typename T>
const T& unwrapped(const T& value) {
  return value;
}
template <typename T>
T unwrapped(Exact<T> value) {
  return value;
}

// "op: message (file:line)".
std::string at_call_site(const std::string& message);
template <typename... Pieces>
[[noreturn]] void fail(const Pieces&... pieces) {
  throw_at_call_site(absl::StrCat(unwrapped(pieces)...));
}
void fail_if_error(const absl::Status& status);

// Everything besides the operands' types on which a body depends.
class Attributes {
 public:
  template <typename... Values>
  Attributes(const Values&... values) {
    (flat_.add(unwrapped(values)), ...);
  }
  const std::string& key() const { return flat_.structure; }

 private:
  FlatTree flat_;
};

using TensorFunction = absl::FunctionRef<Tensors(const Tensors&)>;

bool is_tracing();
// Throws if the tensor is traced, but not by a function that this thread is still inside.
void check_not_escaped(const Tensor& tensor);
Tensor tensor_of(const Operand& operand);
Tensors tensors_of(std::span<const Operand> operands);

// Refuses a leaf that holds nothing. `role` says in the message what the tree is.
Tensors checked_leaves(const AnyTree& tree, const char* role);
// "the carry" or "the carry (state.h)".
std::string describe_leaf(const AnyTree& tree, size_t leaf, const char* role);
// Refuses trees that differ in structure or in the type of a leaf.
void check_alike(const AnyTree& tree, const char* role, const AnyTree& model,
                 const char* model_role);
// The tree with its weak leaves converted to the dtypes of the model's leaves, if those suit.
AnyTree resolve_weak_leaves(const AnyTree& tree, const Tensors& model);

// `name` identifies the body.
Tensors run_program(const char* name, SourceLocation where, const Tensors& operands,
                    const Attributes& attributes, TensorFunction body);

// The same for a body with one parameter for each operand, and one result.
template <size_t kCount, typename Body>
Tensor run_op(const char* name, const Operand (&operands)[kCount], const Attributes& attributes,
              const Body& body) {
  auto unpack = [&]<size_t... kIndex>(const Tensors& traced, std::index_sequence<kIndex...>) {
    return Tensors{body(traced[kIndex]...)};
  };
  return run_program(
      name, operands[0].where(), tensors_of(operands), attributes,
      [&](const Tensors& traced) { return unpack(traced, std::make_index_sequence<kCount>()); })[0];
}

// For one operand, which arrives strong.
Tensor run_array_op(const char* name, const Operand& x, const Attributes& attributes,
                    absl::FunctionRef<Tensor(const Tensor&)> body);

// Type promotion.

// The dtype in which the tensors combine, unless all are weak and the result stays so.
DType common_dtype(const Tensors& tensors);
// The dtype itself if it is inexact, and otherwise the float that holds it.
DType float_dtype(DType dtype);
// Refuses a weak integer that does not fit: now if it is known, and otherwise when the program
// runs. The result is strong.
Tensor cast(const Tensor& x, DType dtype);
// A weak scalar as f32 or i32; anything else as it is.
Tensor strong(const Tensor& x);
Tensors strong(Tensors tensors);
// Whether x is a weak scalar that may take the dtype; and x, having taken it if so.
bool weak_suits(const Tensor& x, DType dtype);
Tensor resolve_weak(const Tensor& x, DType dtype);
bool fits(Number number, DType dtype);

// Shapes and axes.

Shape broadcast_shapes(const Tensors& tensors);
// NumPy's broadcasting of `x` to exactly `shape`.
Tensor broadcast(const Tensor& x, const Shape& shape);
int normalize_axis(int axis, int rank);
// In the order given, and without repeats.
std::vector<int64_t> normalize_axes(const Axes& axes, int rank);
// [begin, end), except those in `omitted`.
std::vector<int64_t> axis_range(int64_t begin, int64_t end, std::span<const int64_t> omitted = {});

}  // namespace weft::detail
