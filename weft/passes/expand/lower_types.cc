// Leaves no complex or tiny dtype. A complex tensor becomes a tensor of real parts and one of
// imaginary parts, which then fuse, vectorise and multiply as any others do. A tiny one becomes its
// bits. Arguments, results and calls keep their bytes, in which the parts alternate. Assumes
// `expand` and `inline` have run, and `expand` must follow.

#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/ir/type_splitter.h"
#include "weft/ir/weft/transform_ops.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/expand/complex_math.h"
#include "weft/passes/expand/tiny_types.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::dtype_of;
using ir::TypeSplitter;
using ir::Values;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;

std::optional<TypeSplitter::Types> part_types(mlir::Type type) {
  const auto [dtype, shape] = ir::array_type_of(type);
  if (is_tiny(dtype)) return TypeSplitter::Types{ir::tensor_type(type.getContext(), u8, shape)};
  if (!is_complex(dtype)) return std::nullopt;
  return TypeSplitter::Types(2, ir::tensor_type(type.getContext(), real_dtype(dtype), shape));
}

// The one tensor with the same bytes.
mlir::Type stored_type(mlir::Type type) {
  const ArrayType array = ir::array_type_of(type);
  if (is_tiny(array.dtype)) return part_types(type)->front();
  if (!is_complex(array.dtype)) return type;
  return ir::tensor_type(type.getContext(), real_dtype(array.dtype), {array.element_count(), 2});
}

Value store(Builder& b, Value whole) {
  const Values parts = TypeSplitter::parts_of(whole);
  if (parts.size() == 1) return parts[0];
  const auto column = [&](Value part) { return b.reshape(part, {element_count(part), 1}); };
  return b.concatenate({column(parts[0]), column(parts[1])}, 1);
}

Values load(Builder& b, Value stored, mlir::Type type) {
  const auto [dtype, shape] = ir::array_type_of(type);
  if (!is_complex(dtype)) return {stored};
  const auto column = [&](int64_t i) {
    return b.reshape(b.slice_in_dim(stored, 1, i, i + 1), shape);
  };
  return {column(0), column(1)};
}

void declare(Operation* op, mlir::TypeRange inputs, mlir::TypeRange results) {
  op->setAttr(ir::kDeclaredType,
              mlir::TypeAttr::get(mlir::FunctionType::get(op->getContext(), inputs, results)));
}

Values lower_call(Builder& b, Operation* op) {
  const Values stored =
      llvm::map_to_vector(op->getOperands(), [&](Value x) { return store(b, x); });
  Operation* call = b.clone(*op);
  call->setOperands(stored);
  declare(call, op->getOperandTypes(), op->getResultTypes());
  Values parts;
  for (auto [result, type] : llvm::zip(call->getResults(), op->getResultTypes())) {
    result.setType(stored_type(type));
    parts.append(load(b, result, type));
  }
  return parts;
}

Values lower_constant(Builder& b, ConstantOp op) {
  const mlir::DenseElementsAttr elements = op.getValue();
  const llvm::ArrayRef<char> bytes = elements.getRawData();
  const TypeSplitter::Types types = *part_types(op.getType());
  const size_t size = size_of(dtype_of(types[0]));
  Values parts;
  for (size_t part = 0; part < types.size(); ++part) {
    llvm::SmallVector<char> own;
    for (size_t at = part * size; at < bytes.size(); at += types.size() * size)
      llvm::append_range(own, bytes.slice(at, size));
    parts.push_back(b.constant(
        mlir::DenseElementsAttr::getFromRawBuffer(cast<mlir::ShapedType>(types[0]), own)));
  }
  return parts;
}

// For an op that only moves elements: the same op on each part.
Values lower_move(Builder& b, Operation* op) {
  Values results;
  const TypeSplitter::Types types = *part_types(op->getResult(0).getType());
  for (auto [part, type] : llvm::enumerate(types)) {
    Values operands;
    for (Value operand : op->getOperands()) {
      const Values parts = TypeSplitter::parts_of(operand);
      operands.push_back(parts[std::min(part, parts.size() - 1)]);
    }
    Operation* copy = b.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(type);
    results.push_back(copy->getResult(0));
  }
  return results;
}

Values multiply_complex(Builder& b, DotGeneralOp op, ValueRange parts) {
  const auto times = [&](int left, int right) {
    const Value product = b.dot_general(parts[left], parts[2 + right], op.getDotDimensionNumbers());
    ir::copy_precision(op, product);
    return ir::Expr(b, product);
  };
  return {times(0, 0) - times(1, 1), times(0, 1) + times(1, 0)};
}

// Between a tiny dtype and a complex one.
Values convert_mixed(Builder& b, ConvertOp op, ValueRange parts) {
  const ir::Expr x(b, parts[0]);
  if (is_tiny(dtype_of(op))) return {encode_tiny(x, dtype_of(op))};
  return expand_complex(b, op, decode_tiny(x, dtype_of(op.getOperand())).value());
}

bool holds(Operation* op, bool (*is_wanted)(DType)) {
  return llvm::any_of(llvm::concat<Value>(op->getOperands(), op->getResults()),
                      [&](Value x) { return is_wanted(dtype_of(x)); });
}

// Nothing, for an op that passes the parts on as they are.
std::optional<Values> lower(Builder& b, Operation* op) {
  const Values parts = TypeSplitter::parts_of(op->getOperands());
  if (isa<CustomCallOp, ir::CheckOp, ir::PrintOp>(op)) return lower_call(b, op);
  if (auto constant = dyn_cast<ConstantOp>(op)) return lower_constant(b, constant);
  if (is_view(op) ||
      isa<ConcatenateOp, DynamicUpdateSliceOp, GatherOp, PadOp, SelectOp, ir::EmptyOp>(op))
    return lower_move(b, op);
  if (!is_elementwise(op) && !isa<DotGeneralOp, IotaOp>(op)) return std::nullopt;
  if (!holds(op, is_complex)) return Values{compute_tiny(b, op, parts)};
  if (holds(op, is_tiny)) return convert_mixed(b, cast<ConvertOp>(op), parts);
  if (auto dot = dyn_cast<DotGeneralOp>(op)) return multiply_complex(b, dot, parts);
  auto iota = dyn_cast<IotaOp>(op);
  if (!iota) return expand_complex(b, op, parts);
  const Value counts = b.iota(real_dtype(dtype_of(iota)), shape_of(iota), iota.getIotaDimension());
  return Values{counts, b.zeros_like(counts)};
}

// A comparator takes two scalars of each input, and widening leaves a scalar's parts side by side.
void pair_arguments(mlir::Block& comparator, llvm::ArrayRef<size_t> part_counts) {
  const unsigned count = comparator.getNumArguments();
  unsigned first = 0;
  for (const size_t parts : part_counts) {
    for (size_t i = 0; i < 2 * parts; ++i) {
      mlir::BlockArgument old = comparator.getArgument(first + i % 2 * parts + i / 2);
      old.replaceAllUsesWith(comparator.addArgument(old.getType(), old.getLoc()));
    }
    first += 2 * parts;
  }
  comparator.eraseArguments(0, count);
}

// Indices are read, not moved, so tiny ones are converted first.
void widen_indices(Operation* op) {
  const size_t results = op->getNumResults();
  const auto indices = isa<GatherOp, DynamicSliceOp>(op) ? op->getOpOperands().drop_front()
                       : isa<DynamicUpdateSliceOp>(op)   ? op->getOpOperands().drop_front(2)
                       : isa<ScatterOp>(op)              ? op->getOpOperands().slice(results, 1)
                                                         : op->getOpOperands().take_front(0);
  for (mlir::OpOperand& use : indices)
    use.set(Builder(op).convert(use.get(), working_dtype(dtype_of(use.get()))));
}

void lower_function(mlir::func::FuncOp function) {
  const TypeSplitter splitter(part_types);
  llvm::SmallVector<Operation*> ops;
  function.walk(widen_indices);
  function.getBody().walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    if (splitter.affects(op)) ops.push_back(op);
  });

  const mlir::FunctionType declared = function.getFunctionType();
  Builder b(&function.front().front());
  for (mlir::BlockArgument argument : function.getArguments()) {
    const mlir::Type type = argument.getType();
    if (!splitter.splits(type)) continue;
    const auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
    argument.setType(stored_type(type));
    const Value whole = splitter.join(b, argument.getLoc(), type, load(b, argument, type));
    for (mlir::OpOperand* use : uses) use->set(whole);
  }
  for (Operation* op : ops) {
    Builder here(op);
    if (isa<mlir::func::ReturnOp>(op)) {
      for (mlir::OpOperand& use : op->getOpOperands()) use.set(store(here, use.get()));
    } else if (const std::optional<Values> parts = lower(here, op)) {
      splitter.replace(op, *parts);
    } else {
      const auto counts = llvm::map_to_vector(
          op->getOperands(), [](Value x) { return TypeSplitter::parts_of(x).size(); });
      if (auto sort = dyn_cast<SortOp>(splitter.widen(op)))
        pair_arguments(sort.getComparator().front(), counts);
    }
  }
  function.setType(b.getFunctionType(function.front().getArgumentTypes(),
                                     ir::returned_by(function.getBody()).getTypes()));
  if (function.getFunctionType() != declared)
    declare(function, declared.getInputs(), declared.getResults());
}

}  // namespace

mlir::LogicalResult lower_types(mlir::ModuleOp module, const Options&) {
  for (auto function : module.getOps<mlir::func::FuncOp>()) lower_function(function);
  return TypeSplitter::finish(module);
}

}  // namespace weft
