#include "weft/ir/builder.h"

#include <cmath>

#include "mlir/IR/IRMapping.h"

namespace weft::ir {
namespace {

using namespace stablehlo;
using mlir::Value;
using mlir::ValueRange;
using Types = llvm::SmallVector<mlir::Type>;

// In the order of Combiner.
constexpr llvm::StringLiteral kCombinerOps[] = {
    AddOp::getOperationName(), MulOp::getOperationName(), MaxOp::getOperationName(),
    MinOp::getOperationName(), AndOp::getOperationName(), OrOp::getOperationName(),
    XorOp::getOperationName()};

// If the rule was broken any type will do, since the verifier applies the same rule.
mlir::RankedTensorType shaped(Value like, const ShapeOr& shape) {
  return shape.ok() ? type_of(like).clone(*shape) : type_of(like);
}

Types all_shaped(ValueRange values, const ShapeOr& shape) {
  Types types;
  for (Value value : values) types.push_back(shaped(value, shape));
  return types;
}

Dims or_filled(DimsRef dims, Value like, int64_t value) {
  return dims.empty() ? Dims(rank_of(like), value) : Dims(dims);
}

}  // namespace

std::optional<Combiner> combiner_of(mlir::Region& body) {
  if (body.getNumArguments() != 2 || returned_by(body).size() != 1) return std::nullopt;
  const Value x = body.getArgument(0), y = body.getArgument(1), result = returned_by(body)[0];
  return result == y ? Combiner::kReplace : combiner_of(result, x, y);
}

std::optional<Combiner> combiner_of(Value result, Value x, Value y) {
  mlir::Operation* op = result.getDefiningOp();
  if (!op || op->getNumOperands() != 2 || !llvm::is_contained(op->getOperands(), x) ||
      !llvm::is_contained(op->getOperands(), y)) {
    return std::nullopt;
  }
  const auto* found = llvm::find(kCombinerOps, op->getName().getStringRef());
  if (found == std::end(kCombinerOps)) return std::nullopt;
  return static_cast<Combiner>(found - kCombinerOps);
}

Number identity_of(Combiner combiner, DType dtype) {
  const int bits = dtype == boolean ? 1 : bits_of(dtype) - is_signed_integer(dtype);
  const FloatFormat& format = describe_dtype(dtype).format;
  const Number highest = !is_inexact(dtype) ? std::ldexp(Number{1}, bits) - 1
                         : format.specials == FloatFormat::Specials::ieee
                             ? INFINITY
                             : from_bits(dtype, format.largest());
  switch (combiner) {
    case Combiner::kMul:
      return 1;
    case Combiner::kMax:
      if (is_float(dtype) && !format.is_signed()) return from_bits(dtype, 0);
      return is_inexact(dtype) ? -highest : is_signed_integer(dtype) ? -highest - 1 : 0;
    case Combiner::kMin:
      return highest;
    case Combiner::kAnd:
      return is_signed_integer(dtype) ? -1 : highest;
    default:
      return 0;
  }
}

Triangular triangular_of(TriangularSolveOp op) {
  return {op.getLeftSide(), op.getLower(), op.getUnitDiagonal(), op.getTransposeA()};
}

void copy_precision(mlir::Operation* model, Value product) {
  for (const char* name : {"precision_config", "algorithm"}) {
    if (const mlir::Attribute value = model->getAttr(name))
      product.getDefiningOp()->setAttr(name, value);
  }
}

mlir::RankedTensorType Builder::type(DType dtype, DimsRef shape) {
  return tensor_type(getContext(), dtype, shape);
}

Value Builder::constant(mlir::DenseElementsAttr elements) {
  return ConstantOp::create(*this, elements);
}

Value Builder::constant(const Array& array) { return constant(to_attribute(getContext(), array)); }

Value Builder::full(mlir::Type type, Number value) {
  return constant(splat_attribute(llvm::cast<mlir::RankedTensorType>(type), value));
}

Value Builder::full(DType dtype, DimsRef shape, Number value) {
  return full(type(dtype, shape), value);
}

Value Builder::iota(DType dtype, DimsRef shape, int64_t dimension) {
  return IotaOp::create(*this, type(dtype, shape), dimension);
}

Value Builder::empty(mlir::Type type) { return EmptyOp::create(*this, type); }

Values Builder::broadcast_scalars(ValueRange operands) {
  Values values(operands);
  const auto* full = llvm::find_if(values, [](Value value) { return rank_of(value) > 0; });
  if (full == values.end()) return values;
  for (Value& value : values) {
    if (rank_of(value) == 0) value = broadcast(value, shape_of(*full));
  }
  return values;
}

Value Builder::elementwise(llvm::StringRef name, ValueRange operands) {
  const Values values = broadcast_scalars(operands);
  const DType dtype = dtype_of(values[0]);
  const mlir::Type result =
      type(name == AbsOp::getOperationName() ? real_dtype(dtype) : dtype, shape_of(values[0]));
  return OpBuilder::create(getLoc(), getStringAttr(name), values, result)->getResult(0);
}

Value Builder::combine(Combiner combiner, Value x, Value y) {
  if (combiner == Combiner::kReplace) return y;
  return elementwise(kCombinerOps[static_cast<int>(combiner)], {x, y});
}

Value Builder::compare(Direction direction, Value x, Value y, bool total_order) {
  const Values values = broadcast_scalars({x, y});
  ComparisonTypeAttr order;
  if (total_order && is_float(dtype_of(x))) {
    order = ComparisonTypeAttr::get(getContext(), ComparisonType::TOTALORDER);
  }
  return CompareOp::create(*this, type(boolean, shape_of(values[0])), values[0], values[1],
                           direction, order);
}

Value Builder::select(Value predicate, Value on_true, Value on_false) {
  const Values values = broadcast_scalars({predicate, on_true, on_false});
  return SelectOp::create(*this, values[1].getType(), values[0], values[1], values[2]);
}

Value Builder::clamp(Value low, Value x, Value high) {
  return elementwise(ClampOp::getOperationName(), {low, x, high});
}

Value Builder::is_finite(Value x) {
  return IsFiniteOp::create(*this, type(boolean, shape_of(x)), x);
}

Value Builder::real(Value x) {
  if (!is_complex(dtype_of(x))) return x;
  return RealOp::create(*this, type(real_dtype(dtype_of(x)), shape_of(x)), x);
}

Value Builder::imag(Value x) {
  if (!is_complex(dtype_of(x))) return zeros_like(x);
  return ImagOp::create(*this, type(real_dtype(dtype_of(x)), shape_of(x)), x);
}

Value Builder::complex(Value real, Value imag) {
  return ComplexOp::create(*this, type(complex_dtype(dtype_of(real)), shape_of(real)), real, imag);
}

Value Builder::conj(Value x) {
  if (!is_complex(dtype_of(x))) return x;
  const Value same = real(x);
  return complex(same, neg(imag(x)));
}

Value Builder::convert(Value x, DType dtype) {
  if (dtype_of(x) == dtype) return x;
  return ConvertOp::create(*this, type(dtype, shape_of(x)), x);
}

Value Builder::bitcast(Value x, DType dtype) {
  if (dtype_of(x) == dtype) return x;
  const Dims shape = bitcast_shape(shape_of(x), dtype_of(x), dtype).value_or(Dims());
  return BitcastConvertOp::create(*this, type(dtype, shape), x);
}

Value Builder::broadcast_in_dim(Value x, DimsRef shape, DimsRef dimensions) {
  if (shape == shape_of(x) && dim_range(0, shape.size()) == dimensions) return x;
  return BroadcastInDimOp::create(*this, type_of(x).clone(shape), x, dimensions);
}

Value Builder::broadcast(Value x, DimsRef shape) {
  const int64_t rank = shape.size();
  return broadcast_in_dim(x, shape, dim_range(rank - rank_of(x), rank));
}

Value Builder::reshape(Value x, DimsRef shape) {
  if (shape == shape_of(x)) return x;
  return ReshapeOp::create(*this, type_of(x).clone(shape), x);
}

Value Builder::transpose(Value x, DimsRef permutation) {
  if (dim_range(0, rank_of(x)) == permutation) return x;
  return TransposeOp::create(*this, shaped(x, transpose_shape(shape_of(x), permutation)), x,
                             permutation);
}

Value Builder::move_dim(Value x, int64_t from, int64_t to) {
  Dims permutation = other_dims(rank_of(x), from);
  permutation.insert(permutation.begin() + to, from);
  return transpose(x, permutation);
}

Value Builder::transpose_matrices(Value x) { return move_dim(x, rank_of(x) - 1, rank_of(x) - 2); }

Value Builder::reverse(Value x, DimsRef dimensions) {
  if (dimensions.empty()) return x;
  return ReverseOp::create(*this, x.getType(), x, dimensions);
}

Value Builder::slice(Value x, DimsRef starts, DimsRef limits, DimsRef strides) {
  const Dims steps = or_filled(strides, x, 1);
  const ShapeOr shape = slice_shape(shape_of(x), starts, limits, steps);
  if (shape.ok() && *shape == shape_of(x)) return x;
  return SliceOp::create(*this, shaped(x, shape), x, starts, limits, steps);
}

Value Builder::slice_in_dim(Value x, int64_t dimension, int64_t start, int64_t limit,
                            int64_t stride) {
  Dims starts(rank_of(x), 0), limits(shape_of(x)), strides(rank_of(x), 1);
  starts[dimension] = start;
  limits[dimension] = limit;
  strides[dimension] = stride;
  return slice(x, starts, limits, strides);
}

Value Builder::pad(Value x, Value padding, DimsRef low, DimsRef high, DimsRef interior) {
  const Dims between = or_filled(interior, x, 0), zeros(rank_of(x), 0);
  if (zeros == low && zeros == high && zeros == between) return x;
  return PadOp::create(*this, shaped(x, pad_shape(shape_of(x), low, high, between)), x, padding,
                       low, high, between);
}

Value Builder::concatenate(ValueRange inputs, int64_t dimension) {
  if (inputs.size() == 1) return inputs[0];
  return ConcatenateOp::create(*this, shaped(inputs[0], concatenate_shape(inputs, dimension)),
                               inputs, dimension);
}

Value Builder::dynamic_slice(Value x, ValueRange starts, DimsRef sizes) {
  return DynamicSliceOp::create(*this, type_of(x).clone(sizes), x, starts, sizes);
}

Value Builder::dynamic_update_slice(Value x, Value update, ValueRange starts) {
  return DynamicUpdateSliceOp::create(*this, x.getType(), x, update, starts);
}

Value Builder::gather(Value x, Value indices, GatherDimensionNumbersAttr numbers,
                      DimsRef slice_sizes) {
  const ShapeOr shape = gather_shape(shape_of(x), shape_of(indices), numbers, slice_sizes);
  return GatherOp::create(*this, shaped(x, shape), x, indices, numbers,
                          getDenseI64ArrayAttr(slice_sizes), mlir::BoolAttr());
}

Value Builder::scatter(Value x, Value indices, Value updates, ScatterDimensionNumbersAttr numbers,
                       Combiner combiner, bool unique_indices) {
  const auto body = [&](ValueRange pair) { return Values{combine(combiner, pair[0], pair[1])}; };
  return scatter(ValueRange(x), indices, ValueRange(updates), numbers, body, unique_indices)[0];
}

Values Builder::scatter(ValueRange inputs, Value indices, ValueRange updates,
                        ScatterDimensionNumbersAttr numbers, Body body, bool unique_indices) {
  auto op = ScatterOp::create(*this, inputs.getTypes(), inputs, indices, updates, numbers,
                              mlir::BoolAttr(), unique_indices ? getBoolAttr(true) : nullptr);
  build_combiner(op.getUpdateComputation(), inputs, body);
  return op.getResults();
}

Value Builder::windows(Value x, DimsRef sizes, DimsRef strides, DimsRef dilations) {
  const Window window{.sizes = Dims(sizes),
                      .strides = or_filled(strides, x, 1),
                      .dilations = or_filled(dilations, x, 1)};
  const Dims shape = join(window_counts(shape_of(x), window).value_or(Dims()), sizes);
  return WindowsOp::create(*this, type_of(x).clone(shape), x, sizes, window.strides,
                           window.dilations);
}

Value Builder::dot_general(Value lhs, Value rhs, DotDimensionNumbersAttr numbers,
                           std::optional<DType> dtype) {
  const Dims shape = dot_shape(shape_of(lhs), shape_of(rhs), numbers).value_or(Dims());
  return DotGeneralOp::create(*this, type(dtype.value_or(dtype_of(lhs)), shape), lhs, rhs, numbers,
                              nullptr, nullptr);
}

Value Builder::dot_general(Value lhs, Value rhs, DimsRef lhs_batching, DimsRef rhs_batching,
                           DimsRef lhs_contracting, DimsRef rhs_contracting,
                           std::optional<DType> dtype) {
  const auto numbers = DotDimensionNumbersAttr::get(getContext(), lhs_batching, rhs_batching,
                                                    lhs_contracting, rhs_contracting);
  return dot_general(lhs, rhs, numbers, dtype);
}

Value Builder::convolution(Value lhs, Value rhs, ConvDimensionNumbersAttr numbers, Window window,
                           int64_t feature_groups, int64_t batch_groups,
                           std::optional<DType> dtype) {
  window.sizes.resize(numbers.getKernelSpatialDimensions().size());
  window = window.with_defaults();
  const ShapeOr shape = convolution_shape(shape_of(lhs), shape_of(rhs), numbers, window,
                                          feature_groups, batch_groups);
  return ConvolutionOp::create(
      *this, type(dtype.value_or(dtype_of(lhs)), shape.value_or(Dims())), lhs, rhs,
      getDenseI64ArrayAttr(window.strides), window.padding(getContext()),
      getDenseI64ArrayAttr(window.base_dilations), getDenseI64ArrayAttr(window.dilations), nullptr,
      numbers, feature_groups, batch_groups, nullptr);
}

Value Builder::reduce(Value x, DimsRef dimensions, Combiner combiner) {
  if (dimensions.empty()) return x;
  const Value init = scalar(dtype_of(x), identity_of(combiner, dtype_of(x)));
  const auto body = [&](ValueRange pair) { return Values{combine(combiner, pair[0], pair[1])}; };
  return reduce(x, init, dimensions, body)[0];
}

Values Builder::reduce(ValueRange inputs, ValueRange inits, DimsRef dimensions, Body body) {
  const Types types = all_shaped(inputs, reduce_shape(shape_of(inputs[0]), dimensions));
  auto op = ReduceOp::create(*this, types, inputs, inits, dimensions);
  build_combiner(op.getBody(), inputs, body);
  return op.getResults();
}

Value Builder::reduce_window(Value x, const Window& window, Combiner combiner) {
  const Value init = scalar(dtype_of(x), identity_of(combiner, dtype_of(x)));
  const auto body = [&](ValueRange pair) { return Values{combine(combiner, pair[0], pair[1])}; };
  return reduce_window(x, init, window, body)[0];
}

Values Builder::reduce_window(ValueRange inputs, ValueRange inits, const Window& window,
                              Body body) {
  const Window full = window.with_defaults();
  auto op = ReduceWindowOp::create(
      *this, all_shaped(inputs, window_counts(shape_of(inputs[0]), full)), inputs, inits,
      full.sizes, getDenseI64ArrayAttr(full.strides), getDenseI64ArrayAttr(full.base_dilations),
      getDenseI64ArrayAttr(full.dilations), full.padding(getContext()));
  build_combiner(op.getBody(), inputs, body);
  return op.getResults();
}

Value Builder::select_and_scatter(Value x, Value source, const Window& window,
                                  Direction direction) {
  const Window full = window.with_defaults();
  auto op = SelectAndScatterOp::create(
      *this, x.getType(), x, source, scalar(dtype_of(x), 0), getDenseI64ArrayAttr(full.sizes),
      getDenseI64ArrayAttr(full.strides), full.padding(getContext()));
  build_combiner(op.getSelect(), x,
                 [&](ValueRange pair) { return Values{compare(direction, pair[0], pair[1])}; });
  build_combiner(op.getScatter(), x,
                 [&](ValueRange pair) { return Values{add(pair[0], pair[1])}; });
  return op;
}

Values Builder::sort(ValueRange inputs, int64_t dimension, Body less) {
  auto op = SortOp::create(*this, inputs.getTypes(), inputs, dimension, /*is_stable=*/true);
  Types pairs;
  for (Value input : inputs) pairs.append(2, type(dtype_of(input)));
  build_region(op.getComparator(), pairs, less);
  return op.getResults();
}

Values Builder::top_k(Value x, int64_t k) {
  const Dims shape = join(shape_of(x).drop_back(rank_of(x) > 0), k);
  return chlo::TopKOp::create(*this, type_of(x).clone(shape), type(i32, shape), x, k, nullptr)
      .getResults();
}

Value Builder::fft(Value x, FftType kind, DimsRef lengths) {
  const DType dtype = kind == FftType::IRFFT ? real_dtype(dtype_of(x)) : complex_dtype(dtype_of(x));
  return FftOp::create(*this, type(dtype, fft_shape(shape_of(x), kind, lengths).value_or(Dims())),
                       x, kind, lengths);
}

Value Builder::cholesky(Value a, bool is_lower) {
  return CholeskyOp::create(*this, a.getType(), a, is_lower);
}

Value Builder::triangular_solve(Value a, Value b, Triangular form) {
  return TriangularSolveOp::create(*this, b.getType(), a, b, form.is_left, form.is_lower,
                                   form.has_unit_diagonal, form.transpose);
}

Values Builder::while_loop(ValueRange inits, Body condition, Body body) {
  auto op = WhileOp::create(*this, inits.getTypes(), inits);
  build_region(op.getCond(), inits.getTypes(), condition);
  build_region(op.getBody(), inits.getTypes(), body);
  return op.getResults();
}

// The regions of a case and a scan are built first, since they decide the op's result types.
Values Builder::case_of(Value index, int64_t count, llvm::function_ref<Values(int64_t)> body) {
  std::vector<mlir::Region> branches(count);
  for (int64_t i = 0; i < count; ++i) {
    build_region(branches[i], {}, [&](ValueRange) { return body(i); });
  }
  auto op = CaseOp::create(*this, returned_by(branches[0]).getTypes(), index, count);
  for (int64_t i = 0; i < count; ++i) op.getBranches()[i].takeBody(branches[i]);
  return op.getResults();
}

Values Builder::scan(ValueRange inits, ValueRange xs, int64_t length, Body body, bool reverse,
                     int64_t unroll) {
  Types arguments(inits.getTypes()), results(inits.getTypes());
  for (Value x : xs) arguments.push_back(type_of(x).clone(shape_of(x).drop_front()));
  mlir::Region region;
  build_region(region, arguments, body);
  for (Value y : returned_by(region).drop_front(inits.size())) {
    results.push_back(type_of(y).clone(join(length, shape_of(y))));
  }
  auto op = ScanOp::create(*this, results, inits, xs, length, reverse, unroll);
  op.getBody().takeBody(region);
  return op.getResults();
}

void Builder::build_region(mlir::Region& region, mlir::TypeRange arguments, Body body) {
  const InsertionGuard guard(*this);
  const mlir::Location location = getLoc();
  const llvm::SmallVector<mlir::Location> locations(arguments.size(), location);
  const Values results = body(createBlock(&region, {}, arguments, locations)->getArguments());
  setLoc(location);
  ReturnOp::create(*this, results);
}

void Builder::build_combiner(mlir::Region& region, ValueRange inputs, Body body) {
  Types arguments = all_shaped(inputs, Dims());
  arguments.append(Types(arguments));
  build_region(region, arguments, body);
}

Values Builder::inline_region(mlir::Region& region, ValueRange arguments) {
  mlir::IRMapping mapping;
  mapping.map(region.getArguments(), arguments);
  for (mlir::Operation& op : region.front().without_terminator()) clone(op, mapping);
  Values results;
  for (Value value : returned_by(region)) results.push_back(mapping.lookupOrDefault(value));
  return results;
}

}  // namespace weft::ir
