// Builds graph IR with result types inferred. The API, the derivative rules and the passes share
// it.
//
// It checks nothing: an op that breaks its shape rule is made all the same, and fails verification.
// To explain a user's mistake, call the rule in shapes.h first. An op that would do nothing, such
// as a reshape to the same shape, is not made, and its operand is returned.

#pragma once

#include <optional>

#include "weft/ir/ops.h"
#include "weft/ir/shapes.h"
#include "weft/ir/types.h"

namespace weft::ir {

// The common bodies of reduce, reduce_window and scatter. kReplace returns its second argument.
enum class Combiner { kAdd, kMul, kMax, kMin, kAnd, kOr, kXor, kReplace };

// What `body` computes, if it is one of those.
std::optional<Combiner> combiner_of(mlir::Region& body);
// The same for one op that makes `result` from x and y. It is never kReplace.
std::optional<Combiner> combiner_of(mlir::Value result, mlir::Value x, mlir::Value y);
// The initial value that leaves a reduction unchanged.
Number identity_of(Combiner combiner, DType dtype);

// Gives the dot or convolution that makes `product` the precision and algorithm of `model`.
void copy_precision(mlir::Operation* model, mlir::Value product);

// The form of a triangular_solve: transpose(a) x = b, or x transpose(a) = b.
struct Triangular {
  bool is_left = true, is_lower = true, has_unit_diagonal = false;
  stablehlo::Transpose transpose = stablehlo::Transpose::NO_TRANSPOSE;
};
Triangular triangular_of(stablehlo::TriangularSolveOp op);

class Builder : public mlir::ImplicitLocOpBuilder {
 public:
  using Value = mlir::Value;
  using ValueRange = mlir::ValueRange;
  using Direction = stablehlo::ComparisonDirection;
  // Builds a region's ops with this same builder, and gives what the region returns.
  using Body = llvm::function_ref<Values(ValueRange arguments)>;

  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  // Inserts before `op`, at its location.
  explicit Builder(mlir::Operation* op) : ImplicitLocOpBuilder(op->getLoc(), op) {}

  mlir::RankedTensorType type(DType dtype, DimsRef shape = {});

  // Constants. Those of one value are splats, which take no memory.
  Value constant(mlir::DenseElementsAttr elements);
  Value constant(const Array& array);
  Value full(mlir::Type type, Number value);
  Value full(DType dtype, DimsRef shape, Number value);
  Value scalar(DType dtype, Number value) { return full(dtype, {}, value); }
  Value full_like(Value like, Number value) { return full(like.getType(), value); }
  Value zeros_like(Value like) { return full_like(like, 0); }
  Value iota(DType dtype, DimsRef shape, int64_t dimension);
  Value empty(mlir::Type type);

  // Elementwise ops. Here and in compare, select and clamp, a scalar operand is broadcast.
  template <typename Op>
  Value unary(Value x) {
    return elementwise(Op::getOperationName(), x);
  }
  template <typename Op>
  Value binary(Value x, Value y) {
    return elementwise(Op::getOperationName(), {x, y});
  }
  // Any op whose operands and result have one type, by its full name.
  Value elementwise(llvm::StringRef name, ValueRange operands);
  Value add(Value x, Value y) { return binary<stablehlo::AddOp>(x, y); }
  Value sub(Value x, Value y) { return binary<stablehlo::SubtractOp>(x, y); }
  Value mul(Value x, Value y) { return binary<stablehlo::MulOp>(x, y); }
  Value div(Value x, Value y) { return binary<stablehlo::DivOp>(x, y); }
  Value max(Value x, Value y) { return binary<stablehlo::MaxOp>(x, y); }
  Value min(Value x, Value y) { return binary<stablehlo::MinOp>(x, y); }
  Value neg(Value x) { return unary<stablehlo::NegOp>(x); }
  Value combine(Combiner combiner, Value x, Value y);
  Value compare(Direction direction, Value x, Value y, bool total_order = false);
  Value select(Value predicate, Value on_true, Value on_false);
  Value clamp(Value low, Value x, Value high);
  Value is_finite(Value x);
  Value real(Value x);
  Value imag(Value x);
  Value complex(Value real, Value imag);
  Value conj(Value x);
  Value convert(Value x, DType dtype);
  Value bitcast(Value x, DType dtype);

  // Ops that move elements. Empty strides and interior paddings take their defaults.
  Value broadcast_in_dim(Value x, DimsRef shape, DimsRef dimensions);
  Value broadcast(Value x, DimsRef shape);  // Aligns the last dimensions, as NumPy does.
  Value reshape(Value x, DimsRef shape);
  Value transpose(Value x, DimsRef permutation);
  Value move_dim(Value x, int64_t from, int64_t to);
  Value transpose_matrices(Value x);  // The last two dimensions.
  Value reverse(Value x, DimsRef dimensions);
  Value slice(Value x, DimsRef starts, DimsRef limits, DimsRef strides = {});
  Value slice_in_dim(Value x, int64_t dimension, int64_t start, int64_t limit, int64_t stride = 1);
  Value pad(Value x, Value padding, DimsRef low, DimsRef high, DimsRef interior = {});
  Value concatenate(ValueRange inputs, int64_t dimension);
  Value dynamic_slice(Value x, ValueRange starts, DimsRef sizes);
  Value dynamic_update_slice(Value x, Value update, ValueRange starts);
  Value gather(Value x, Value indices, stablehlo::GatherDimensionNumbersAttr numbers,
               DimsRef slice_sizes);
  Value scatter(Value x, Value indices, Value updates,
                stablehlo::ScatterDimensionNumbersAttr numbers, Combiner combiner,
                bool unique_indices = false);
  Values scatter(ValueRange inputs, Value indices, ValueRange updates,
                 stablehlo::ScatterDimensionNumbersAttr numbers, Body body,
                 bool unique_indices = false);
  Value windows(Value x, DimsRef sizes, DimsRef strides = {}, DimsRef dilations = {});

  // Contractions. The result has the element type of `lhs` unless told otherwise.
  Value dot_general(Value lhs, Value rhs, stablehlo::DotDimensionNumbersAttr numbers,
                    std::optional<DType> dtype = {});
  Value dot_general(Value lhs, Value rhs, DimsRef lhs_batching, DimsRef rhs_batching,
                    DimsRef lhs_contracting, DimsRef rhs_contracting,
                    std::optional<DType> dtype = {});
  Value convolution(Value lhs, Value rhs, stablehlo::ConvDimensionNumbersAttr numbers,
                    Window window, int64_t feature_groups = 1, int64_t batch_groups = 1,
                    std::optional<DType> dtype = {});

  // Reductions. With a Combiner, the initial value is its identity.
  Value reduce(Value x, DimsRef dimensions, Combiner combiner);
  Values reduce(ValueRange inputs, ValueRange inits, DimsRef dimensions, Body body);
  Value sum(Value x, DimsRef dimensions) { return reduce(x, dimensions, Combiner::kAdd); }
  Value reduce_window(Value x, const Window& window, Combiner combiner);
  Values reduce_window(ValueRange inputs, ValueRange inits, const Window& window, Body body);
  // Adds each element of `source` to the place in its window that `direction` prefers.
  Value select_and_scatter(Value x, Value source, const Window& window, Direction direction);
  // `less` takes a pair of scalars from each input.
  Values sort(ValueRange inputs, int64_t dimension, Body less);
  Values top_k(Value x, int64_t k);

  // Ops on the last dimensions, for each index of the others.
  Value fft(Value x, stablehlo::FftType kind, DimsRef lengths);
  Value cholesky(Value a, bool is_lower = true);
  Value triangular_solve(Value a, Value b, Triangular form);

  // Control flow.
  Values while_loop(ValueRange inits, Body condition, Body body);
  Values case_of(Value index, int64_t count, llvm::function_ref<Values(int64_t branch)> body);
  Values scan(ValueRange inits, ValueRange xs, int64_t length, Body body, bool reverse = false,
              int64_t unroll = 1);

  // Gives an empty region its block, which ends in stablehlo.return.
  void build_region(mlir::Region& region, mlir::TypeRange arguments, Body body);
  // Copies a region's ops to here, and gives what it returns for these arguments.
  Values inline_region(mlir::Region& region, ValueRange arguments);

 private:
  Values broadcast_scalars(ValueRange operands);
  void build_combiner(mlir::Region& region, ValueRange inputs, Body body);
};

}  // namespace weft::ir
