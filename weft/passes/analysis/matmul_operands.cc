#include "weft/passes/analysis/matmul_operands.h"

#include "weft/ir/builder.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::dtype_of;
using mlir::Operation;
using mlir::Value;

bool is_repeated(Value x) { return x.getDefiningOp<BroadcastInDimOp>() || splat_of(x); }

// The op that makes the elements which `operand` is a view of. It may be null.
Operation* under_views(Value operand) {
  Operation* op = operand.getDefiningOp();
  while (op != nullptr && is_view(op)) op = op->getOperand(0).getDefiningOp();
  return op;
}

}  // namespace

bool is_widening(Operation* op) {
  return isa<ConvertOp>(op) &&
         size_of(dtype_of(op->getOperand(0))) < size_of(dtype_of(op->getResult(0)));
}

bool is_scaling(Operation* op) {
  return isa<AddOp, MulOp, SubtractOp>(op) &&
         is_repeated(op->getOperand(0)) != is_repeated(op->getOperand(1));
}

Value main_input(Operation* op) {
  return op->getOperand(is_scaling(op) && is_repeated(op->getOperand(0)));
}

bool is_widened(Value operand) {
  Operation* op = under_views(operand);
  return op != nullptr && (is_widening(op) || (is_scaling(op) && is_widened(main_input(op))));
}

DType narrow_dtype(Value operand) {
  auto convert = dyn_cast_if_present<ConvertOp>(under_views(operand));
  return dtype_of(convert ? convert.getOperand() : operand);
}

Value before_widening(mlir::OpBuilder& b, Value operand) {
  Operation* op = operand.getDefiningOp();
  if (!is_view(op)) return op->getOperand(0);
  const Value inner = before_widening(b, op->getOperand(0));
  Operation* copy = b.clone(*op);
  copy->setOperand(0, inner);
  copy->getResult(0).setType(ir::type_of(inner).clone(ir::shape_of(operand)));
  return copy->getResult(0);
}

bool holds_bf16(Value operand) {
  return dtype_of(operand) != bf16 && narrow_dtype(operand) == bf16;
}

bool fits_tensor_cores(Value operand) {
  constexpr int kTf32MantissaBits = 10;
  auto rounding = dyn_cast_if_present<ReducePrecisionOp>(under_views(operand));
  return dtype_of(operand) == f32 &&
         (rounding ? rounding.getMantissaBits() <= kTf32MantissaBits
                   : narrow_dtype(operand) == bf16 || narrow_dtype(operand) == f16);
}

std::optional<Interval> narrow_range(Value operand) {
  constexpr int64_t kMaxShift = 1 << 16;
  Operation* op = under_views(operand);
  if (op == nullptr || dtype_of(operand) != i32) return std::nullopt;
  if (auto add = dyn_cast<AddOp>(op)) {
    const std::optional<ir::Number> shift = ir::splat_value(add.getRhs());
    if (!shift || std::abs(*shift) > kMaxShift) return std::nullopt;
    const std::optional<Interval> range = narrow_range(add.getLhs());
    if (!range) return std::nullopt;
    return Interval{range->min + int64_t(*shift), range->max + int64_t(*shift)};
  }
  if (!is_widening(op) || !is_integer(dtype_of(op->getOperand(0)))) return std::nullopt;
  const auto limit = [&](ir::Combiner combiner) {
    return static_cast<int64_t>(ir::identity_of(combiner, dtype_of(op->getOperand(0))));
  };
  return Interval{limit(ir::Combiner::kMax), limit(ir::Combiner::kMin)};
}

bool has_library_narrows(DotGeneralOp op) {
  const auto is_of = [](Value operand, DType dtype) {
    auto convert = dyn_cast_if_present<ConvertOp>(under_views(operand));
    return convert && dtype_of(convert.getOperand()) == dtype && !reads_patches(operand);
  };
  const DType narrow = dtype_of(op) == f32 ? bf16 : i8;
  return (dtype_of(op) == f32 || dtype_of(op) == i32) && is_of(op.getLhs(), narrow) &&
         is_of(op.getRhs(), narrow);
}

bool reads_patches(Value operand) {
  Operation* op = operand.getDefiningOp();
  return op != nullptr && is_view(op) &&
         (isa<ir::WindowsOp>(op) || reads_patches(op->getOperand(0)));
}

Run run_along(Value operand, int64_t dim) {
  const int64_t size = shape_of(operand)[dim];
  for (const int64_t length : divisors_descending(size)) {
    IndexSpace space;
    Index index = space.add_variables(shape_of(operand));
    const int within = space.add_variable({0, length - 1});
    index[dim] = IndexExpr::of_atom(space.add_variable({0, size / length - 1})) * length +
                 IndexExpr::of_atom(within);
    Value source = operand;
    for (Operation* op; (op = source.getDefiningOp()) && (is_view(op) || is_widened(source));
         source = main_input(op)) {
      if (is_view(op)) index = operand_index(space, op, index);
    }
    const IndexExpr address = space.linearize(index, shape_of(source));
    if (!space.divides(address, within)) return {length, address.coefficient_of(within)};
  }
  return {1, 0};
}

}  // namespace weft
