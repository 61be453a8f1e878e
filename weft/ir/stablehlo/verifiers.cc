// Whatever passes these is safe to compile and to run: no later stage checks a shape again.

#include "weft/ir/ops.h"
#include "weft/ir/shapes.h"
#include "weft/ir/types.h"
#include "weft/runtime/base/status.h"

using mlir::LogicalResult;
using mlir::Operation;
using mlir::success;
using mlir::TypeRange;
using mlir::Value;
using mlir::ValueRange;
using Types = llvm::SmallVector<mlir::Type>;

namespace weft::ir {
namespace {

// A chain of checks on one op. The first that fails is reported, and those after it do nothing.
class Check {
 public:
  explicit Check(Operation* op) : op_(op) {}
  operator LogicalResult() const { return success(ok_); }
  bool failed() const { return !ok_; }

  Check& that(bool condition, const llvm::Twine& message) {
    if (ok_ && !condition) fail() << message;
    return *this;
  }

  Check& ok(const absl::Status& status) {
    if (ok_ && !status.ok()) fail() << "is invalid: " << std::string(status.message());
    return *this;
  }

  Check& types(const llvm::Twine& what, TypeRange actual, TypeRange wanted) {
    if (ok_ && actual != wanted) {
      fail() << "has " << what << " (" << actual << "), but needs (" << wanted << ")";
    }
    return *this;
  }

  Check& results(TypeRange wanted) { return types("results", op_->getResultTypes(), wanted); }

  // One result of this shape for each of `like`, with its element type.
  Check& results(const ShapeOr& shape, ValueRange like) {
    return ok(shape.status()).failed() ? *this : results(reshaped(like, *shape));
  }

  Check& same_shapes(const llvm::Twine& what, ValueRange values) {
    if (that(!values.empty(), "needs " + what).failed()) return *this;
    return types(what, values, reshaped(values, shape_of(values[0])));
  }

  Check& region(mlir::Region& region, TypeRange arguments, TypeRange returned) {
    mlir::Block& block = region.front();
    that(!block.empty() && llvm::isa<stablehlo::ReturnOp>(block.back()),
         "needs stablehlo.return at the end of each region");
    if (failed()) return *this;
    return types("region arguments", block.getArgumentTypes(), arguments)
        .types("region results", block.back().getOperandTypes(), returned);
  }

  // A region that combines two scalars of each of `inputs` into one.
  Check& combiner(mlir::Region& body, ValueRange inputs) {
    const Types one = reshaped(inputs, {});
    Types two = one;
    two.append(one);
    return region(body, two, one);
  }

  Check& start_indices(Value operand, ValueRange starts, DimsRef sizes) {
    const Dims zeros(sizes.size(), 0), ones(sizes.size(), 1);
    return ok(slice_shape(shape_of(operand), zeros, sizes, ones).status())
        .that(starts.size() == sizes.size(), "needs one start index for each dimension")
        .types("start indices", starts, reshaped(starts, {}))
        .that(llvm::all_equal(starts.getTypes()), "needs start indices of one type");
  }

  Check& padding(mlir::DenseIntElementsAttr edges, int64_t rank) {
    return that(!edges || edges.getType().getShape() == DimsRef{rank, 2},
                "needs a pair of paddings for each dimension of its window");
  }

  Check& precision(mlir::ArrayAttr levels) {
    return that(!levels || levels.empty() || levels.size() == 2, "needs two precisions or none");
  }

  static Types reshaped(ValueRange values, DimsRef shape) {
    Types types;
    for (Value value : values) types.push_back(type_of(value).clone(shape));
    return types;
  }

 private:
  mlir::InFlightDiagnostic fail() {
    ok_ = false;
    return op_->emitOpError();
  }

  Operation* op_;
  bool ok_ = true;
};

Types scalars(ValueRange values) { return Check::reshaped(values, {}); }
mlir::Type scalar(Operation* op, DType dtype) { return tensor_type(op->getContext(), dtype, {}); }

mlir::Type with_dtype(Value like, DType dtype) {
  return tensor_type(like.getContext(), dtype, shape_of(like));
}

LogicalResult verify_real_result(Operation* op) {
  return Check(op).results(with_dtype(op->getOperand(0), real_dtype(dtype_of(op->getOperand(0)))));
}

LogicalResult verify_square(Operation* op) {
  const Value a = op->getOperand(0);
  return Check(op).that(rank_of(a) >= 2 && matrix_rows(a) == shape_of(a).back(),
                        "needs square matrices");
}

using ArrayTypes = std::vector<ArrayType>;

// `factors` gives the results' types for one matrix.
LogicalResult verify_factors(Operation* op, ArrayTypes (*factors)(DType, int64_t m, int64_t n)) {
  const Value a = op->getOperand(0);
  Check check(op);
  if (check.that(rank_of(a) >= 2, "needs matrices").failed()) return check;
  Types wanted;
  for (const auto& [dtype, shape] : factors(dtype_of(a), matrix_rows(a), shape_of(a).back())) {
    wanted.push_back(tensor_type(op->getContext(), dtype, join(shape_of(a).drop_back(2), shape)));
  }
  return check.results(wanted);
}

}  // namespace

LogicalResult verify_elementwise(Operation* op) {
  const mlir::RankedTensorType result = type_of(op->getResult(0));
  for (auto [i, operand] : llvm::enumerate(op->getOperands())) {
    const bool may_be_scalar = (llvm::isa<stablehlo::SelectOp>(op) && i == 0) ||
                               (llvm::isa<stablehlo::ClampOp>(op) && i != 1);
    if (shape_of(operand) != result.getShape() && !(may_be_scalar && rank_of(operand) == 0)) {
      return op->emitOpError("has an operand ")
             << operand.getType() << " that lacks the shape of its result " << result;
    }
  }
  return success();
}

LogicalResult LuOp::verify() {
  return verify_factors(*this, [](DType dtype, int64_t m, int64_t n) {
    return ArrayTypes{{dtype, {m, n}}, {i32, {std::min(m, n)}}};
  });
}

LogicalResult QrOp::verify() {
  return verify_factors(*this, [](DType dtype, int64_t m, int64_t n) {
    return ArrayTypes{{dtype, {m, std::min(m, n)}}, {dtype, {std::min(m, n), n}}};
  });
}

LogicalResult EighOp::verify() {
  if (failed(verify_square(*this))) return mlir::failure();
  return verify_factors(*this, [](DType dtype, int64_t, int64_t n) {
    return ArrayTypes{{real_dtype(dtype), {n}}, {dtype, {n, n}}};
  });
}

LogicalResult SvdOp::verify() {
  return verify_factors(*this, [](DType dtype, int64_t m, int64_t n) {
    const int64_t k = std::min(m, n);
    return ArrayTypes{{dtype, {m, k}}, {real_dtype(dtype), {k}}, {dtype, {k, n}}};
  });
}

LogicalResult ScanOp::verifyRegions() {
  const auto has_length = [&](Value value) {
    return rank_of(value) > 0 && shape_of(value)[0] == getLength();
  };
  Check check(*this);
  check.that(getLength() >= 0 && getUnroll() >= 1, "needs a length of 0 or more, and unroll >= 1")
      .that(getNumResults() >= carry_count(), "needs a result for each carry");
  if (check.failed()) return check;
  check.types("carried results", carries().getTypes(), getInits().getTypes())
      .that(llvm::all_of(getXs(), has_length) && llvm::all_of(ys(), has_length),
            "needs xs and ys whose first dimension is its length");
  if (check.failed()) return check;
  const auto carries_and_slices = [&](ValueRange stacks) {
    Types types(getInits().getTypes());
    for (Value stack : stacks) types.push_back(type_of(stack).clone(shape_of(stack).drop_front()));
    return types;
  };
  return check.region(getBody(), carries_and_slices(getXs()), carries_and_slices(ys()));
}

LogicalResult WindowsOp::verify() {
  const size_t rank = rank_of(getOperand());
  ShapeOr shape = window_counts(shape_of(getOperand()), window_of(*this));
  if (shape.ok()) llvm::append_range(*shape, getWindowDimensions());
  return Check(*this)
      .that(getWindowStrides().size() == rank && getWindowDilations().size() == rank,
            "needs a stride and a dilation for each dimension")
      .results(shape, getOperand());
}

}  // namespace weft::ir

LogicalResult weft::chlo::TopKOp::verify() {
  ir::Dims shape(ir::shape_of(getOperand()));
  if (shape.empty() || getK() < 0 || getK() > shape.back() || shape.back() > INT32_MAX) {
    return emitOpError("cannot take ") << getK() << " from the rows of " << getOperand().getType();
  }
  shape.back() = getK();
  return ir::Check(*this).results(
      Types{getOperand().getType().clone(shape), ir::tensor_type(getContext(), i32, shape)});
}

LogicalResult weft::chlo::ScanOp::verifyRegions() {
  const int64_t dim = getDimension();
  ir::Check check(*this);
  check.that(!getInputs().empty() && getNumResults() >= getInits().size(),
             "needs an input, and a result for each carry");
  if (check.failed()) return check;
  const auto has_length = [&](Value stack) {
    return dim >= 0 && dim < ir::rank_of(stack) &&
           ir::shape_of(stack)[dim] == ir::shape_of(getInputs()[0])[dim];
  };
  check.types("carried results", carries().getTypes(), getInits().getTypes())
      .that(llvm::all_of(getInputs(), has_length) && llvm::all_of(outputs(), has_length),
            "needs inputs and outputs of one length along its dimension");
  if (check.failed()) return check;
  const auto slices_and_carries = [&](ValueRange stacks) {
    Types types;
    for (Value stack : stacks) {
      const ir::Dims others = ir::other_dims(ir::rank_of(stack), dim);
      types.push_back(ir::type_of(stack).clone(ir::pick(ir::shape_of(stack), others)));
    }
    llvm::append_range(types, getInits().getTypes());
    return types;
  };
  return check.region(getBody(), slices_and_carries(getInputs()), slices_and_carries(outputs()));
}

namespace weft::stablehlo {

using namespace ir;

LogicalResult AbsOp::verify() { return verify_real_result(*this); }
LogicalResult RealOp::verify() { return verify_real_result(*this); }
LogicalResult ImagOp::verify() { return verify_real_result(*this); }

LogicalResult ComplexOp::verify() {
  const Types parts(2, with_dtype(getResult(), real_dtype(ir::dtype_of(getResult()))));
  return Check(*this).types("operands", getOperandTypes(), parts);
}

LogicalResult FftOp::verify() {
  const DType from = ir::dtype_of(getOperand()), complex = complex_dtype(from),
              real = real_dtype(complex);
  return Check(*this)
      .that(from == (getFftType() == FftType::RFFT ? real : complex) &&
                ir::dtype_of(getResult()) == (getFftType() == FftType::IRFFT ? real : complex),
            "has element types that do not suit " + stringifyFftType(getFftType()))
      .results(fft_shape(shape_of(getOperand()), getFftType(), getFftLength()), getResult());
}

LogicalResult CholeskyOp::verify() { return verify_square(*this); }

LogicalResult TriangularSolveOp::verify() {
  Check check(*this);
  if (failed(verify_square(*this)) ||
      check.that(rank_of(getB()) == rank_of(getA()), "needs operands of one rank").failed())
    return mlir::failure();
  const int64_t n = getLeftSide() ? matrix_rows(getB()) : shape_of(getB()).back();
  const mlir::Type wanted = type_of(getB()).clone(join(shape_of(getB()).drop_back(2), {n, n}));
  return check.types("a matrix", getA().getType(), wanted).results(getB().getType());
}

LogicalResult RngOp::verify() {
  const DType dtype = ir::dtype_of(getResult());
  return Check(*this)
      .types("parameters", TypeRange(getOperandTypes()).take_front(2),
             Types(2, scalar(*this, dtype)))
      .that(is_float(dtype) ||
                (!is_complex(dtype) && getRngDistribution() == RngDistribution::UNIFORM),
            "cannot draw numbers of its type");
}

LogicalResult SelectOp::verify() {
  return Check(*this).results(getOnTrue().getType()).results(getOnFalse().getType());
}

LogicalResult ClampOp::verify() {
  const Types wanted(3, scalars(getResult())[0]);
  return Check(*this).types("element types", scalars(getOperands()), wanted);
}

LogicalResult CompareOp::verify() {
  const Kinds compared[] = {kAnyKind, kInexact, kFloat, kSigned, Kinds(kUnsigned | kBool)};
  const ComparisonType type = getCompareType().value_or(ComparisonType::NOTYPE);
  return Check(*this)
      .types("a right operand", getRhs().getType(), getLhs().getType())
      .that(is_tensor_of(getLhs().getType(), compared[static_cast<int>(type)]),
            "cannot compare its operands as " + stringifyComparisonType(type));
}

LogicalResult ReducePrecisionOp::verify() {
  return Check(*this).that(
      getExponentBitsAttr().getInt() >= 1 && getMantissaBitsAttr().getInt() >= 0,
      "needs at least 1 exponent bit and 0 mantissa bits");
}

LogicalResult BitcastConvertOp::verify() {
  return Check(*this).results(
      bitcast_shape(shape_of(getOperand()), ir::dtype_of(getOperand()), ir::dtype_of(getResult())),
      getResult());
}

LogicalResult ConstantOp::verify() {
  return Check(*this).results(mlir::Type(getValue().getType()));
}

LogicalResult IotaOp::verify() {
  return Check(*this).ok(validate_dims(getIotaDimension(), getType().getRank()));
}

LogicalResult ReshapeOp::verify() {
  return Check(*this)
      .that(element_count(getOperand()) == element_count(getResult()),
            "changes the number of elements")
      .results(Dims(getType().getShape()), getOperand());
}

LogicalResult BroadcastInDimOp::verify() {
  const DimsRef from = shape_of(getOperand()), to = getType().getShape();
  Check check(*this);
  check.that(getBroadcastDimensions().size() == from.size(), "needs to place each dimension")
      .ok(validate_dims(getBroadcastDimensions(), to.size()));
  if (check.failed()) return check;
  for (auto [size, dim] : llvm::zip(from, getBroadcastDimensions())) {
    if (size != 1 && size != to[dim]) {
      return emitOpError("cannot stretch ") << size << " elements to " << to[dim];
    }
  }
  return check.results(Dims(to), getOperand());
}

LogicalResult TransposeOp::verify() {
  return Check(*this).results(transpose_shape(shape_of(getOperand()), getPermutation()),
                              getOperand());
}

LogicalResult ReverseOp::verify() {
  return Check(*this)
      .ok(validate_dims(getDimensions(), getType().getRank()))
      .results(getOperand().getType());
}

LogicalResult SliceOp::verify() {
  return Check(*this).results(
      slice_shape(shape_of(getOperand()), getStartIndices(), getLimitIndices(), getStrides()),
      getOperand());
}

LogicalResult PadOp::verify() {
  return Check(*this)
      .types("a padding value", getPaddingValue().getType(), scalars(getOperand()))
      .results(pad_shape(shape_of(getOperand()), getEdgePaddingLow(), getEdgePaddingHigh(),
                         getInteriorPadding()),
               getOperand());
}

LogicalResult ConcatenateOp::verify() {
  return Check(*this)
      .that(llvm::all_equal(scalars(getInputs())), "needs inputs of one element type")
      .results(concatenate_shape(getInputs(), getDimension()), getInputs().take_front());
}

LogicalResult DynamicSliceOp::verify() {
  return Check(*this)
      .start_indices(getOperand(), getStartIndices(), getSliceSizes())
      .results(Dims(getSliceSizes()), getOperand());
}

LogicalResult DynamicUpdateSliceOp::verify() {
  return Check(*this)
      .start_indices(getOperand(), getStartIndices(), shape_of(getUpdate()))
      .results(getOperand().getType())
      .results(Dims(getType().getShape()), getUpdate());
}

LogicalResult GatherOp::verify() {
  return Check(*this)
      .results(gather_shape(shape_of(getOperand()), shape_of(getStartIndices()),
                            getDimensionNumbers(), getSliceSizes()),
               getOperand())
      .that(element_count(getResult()) == 0 || !llvm::is_contained(getSliceSizes(), 0),
            "cannot take elements from an empty slice");
}

LogicalResult OptimizationBarrierOp::verify() { return Check(*this).results(getOperandTypes()); }

LogicalResult RngBitGeneratorOp::verify() {
  const ArrayType state = array_type_of(getInitialState());
  const bool has_wide_counter =
      state == ArrayType{u64, {3}} && getRngAlgorithm() != RngAlgorithm::THREE_FRY;
  return Check(*this)
      .that(state == ArrayType{u64, {2}} || has_wide_counter,
            "needs a state of two ui64, or three for PHILOX")
      .that(is_integer(ir::dtype_of(getOutput())), "makes only integers")
      .types("an output state", getOutputState().getType(), getInitialState().getType());
}

LogicalResult DotGeneralOp::verify() {
  return Check(*this)
      .precision(getPrecisionConfigAttr())
      .results(dot_shape(shape_of(getLhs()), shape_of(getRhs()), getDotDimensionNumbers()),
               getResult());
}

LogicalResult ConvolutionOp::verify() {
  const DimsRef spatial = getDimensionNumbers().getKernelSpatialDimensions();
  Check check(*this);
  check.ok(validate_dims(spatial, rank_of(getRhs())))
      .padding(getPaddingAttr(), spatial.size())
      .precision(getPrecisionConfigAttr())
      .that(!getWindowReversal() || getWindowReversal()->size() == spatial.size(),
            "needs a reversal flag for each spatial dimension");
  if (check.failed()) return check;
  return check.results(
      convolution_shape(shape_of(getLhs()), shape_of(getRhs()), getDimensionNumbers(),
                        window_of(*this), getFeatureGroupCount(), getBatchGroupCount()),
      getResult());
}

namespace {

// What reduce and reduce_window have in common.
template <typename Op>
Check check_reduction(Op op) {
  return Check(op)
      .that(op.getNumOperands() % 2 == 0, "needs an initial value for each input")
      .same_shapes("inputs", op.getInputs())
      .types("initial values", op.getInitValues().getTypes(), scalars(op.getInputs()))
      .combiner(op.getBody(), op.getInputs());
}

ShapeOr pooled_shape(Value operand, const Window& window) {
  if (llvm::is_contained(window.sizes, 0)) return invalid("a window may not be empty");
  return window_counts(shape_of(operand), window);
}

}  // namespace

LogicalResult ReduceOp::verifyRegions() {
  Check check = check_reduction(*this);
  if (check.failed()) return check;
  return check.results(reduce_shape(shape_of(getOperand(0)), getDimensions()), getInputs());
}

LogicalResult ReduceWindowOp::verifyRegions() {
  Check check = check_reduction(*this).padding(getPaddingAttr(), getWindowDimensions().size());
  if (check.failed()) return check;
  return check.results(pooled_shape(getOperand(0), window_of(*this)), getInputs());
}

LogicalResult SelectAndScatterOp::verifyRegions() {
  const mlir::Type element = scalars(getOperand())[0];
  Check check(*this);
  check.padding(getPaddingAttr(), rank_of(getOperand()))
      .types("an initial value", getInitValue().getType(), element)
      .region(getSelect(), Types(2, element), scalar(*this, boolean))
      .combiner(getScatter(), getOperand())
      .results(getOperand().getType());
  if (check.failed()) return check;
  const ShapeOr pooled = pooled_shape(getOperand(), window_of(*this));
  if (check.ok(pooled.status()).failed()) return check;
  return check.types("a source", getSource().getType(), Check::reshaped(getOperand(), *pooled));
}

LogicalResult ScatterOp::verifyRegions() {
  Check check(*this);
  check.that(getNumOperands() % 2 == 1, "needs an update for each input")
      .same_shapes("inputs", getInputs())
      .same_shapes("updates", getUpdates());
  if (check.failed()) return check;
  return check.types("updates of", scalars(getUpdates()), scalars(getInputs()))
      .ok(scatter_window(shape_of(getInputs()[0]), shape_of(getScatterIndices()),
                         shape_of(getUpdates()[0]), getScatterDimensionNumbers())
              .status())
      .combiner(getUpdateComputation(), getInputs())
      .results(getInputs().getTypes());
}

LogicalResult SortOp::verifyRegions() {
  Check check(*this);
  if (check.same_shapes("inputs", getInputs()).failed()) return check;
  Types pairs;
  for (mlir::Type element : scalars(getInputs())) pairs.append(2, element);
  return check.ok(validate_dims(axis(), rank_of(getOperand(0))))
      .region(getComparator(), pairs, scalar(*this, boolean))
      .results(getOperandTypes());
}

LogicalResult MapOp::verifyRegions() {
  const DimsRef shape = getType().getShape();
  return Check(*this)
      .types("inputs", getOperandTypes(), Check::reshaped(getInputs(), shape))
      .that(dim_range(0, shape.size()) == getDimensions(), "must map every dimension, in order")
      .region(getComputation(), scalars(getInputs()), scalars(getResult()));
}

LogicalResult WhileOp::verifyRegions() {
  return Check(*this)
      .results(getOperandTypes())
      .region(getCond(), getOperandTypes(), scalar(*this, boolean))
      .region(getBody(), getOperandTypes(), getOperandTypes());
}

LogicalResult IfOp::verifyRegions() {
  return Check(*this)
      .types("a predicate", getPred().getType(), scalar(*this, boolean))
      .region(getTrueBranch(), {}, getResultTypes())
      .region(getFalseBranch(), {}, getResultTypes());
}

LogicalResult CaseOp::verifyRegions() {
  Check check(*this);
  check.types("an index", getIndex().getType(), scalar(*this, i32))
      .that(!getBranches().empty(), "needs a branch");
  for (mlir::Region& branch : getBranches()) check.region(branch, {}, getResultTypes());
  return check;
}

}  // namespace weft::stablehlo
