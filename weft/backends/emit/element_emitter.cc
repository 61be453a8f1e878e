#include "weft/backends/emit/element_emitter.h"

#include <numeric>

#include "llvm/ADT/TypeSwitch.h"

#include "weft/passes/analysis/attention.h"
#include "weft/passes/analysis/layouts.h"
#include "weft/passes/analysis/matmul_operands.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

// Up to this stride, loading every element in between and shuffling beats a gather.
constexpr int64_t kMaxShuffledStride = 8;

}  // namespace

Slicing::Slicing(GatherOp op)
    : indices(op.getStartIndices()), shape(shape_of(op.getOperand())), sizes(op.getSliceSizes()) {
  const auto numbers = op.getDimensionNumbers();
  window_dims = numbers.getOffsetDims();
  batching_dims = numbers.getOperandBatchingDims();
  indices_batching_dims = numbers.getStartIndicesBatchingDims();
  indexed_dims = numbers.getStartIndexMap();
  vector_dim = numbers.getIndexVectorDim();
  sliced_dims = ir::other_dims(shape.size(), numbers.getCollapsedSliceDims(), batching_dims);
  for (int64_t& size : sizes) size = std::max<int64_t>(size, 1);  // A collapsed one may say zero.
}

Slicing::Slicing(ScatterOp op)
    : indices(op.getScatterIndices()), shape(shape_of(op.getResult(0))), sizes(shape.size(), 1) {
  const auto numbers = op.getScatterDimensionNumbers();
  window_dims = numbers.getUpdateWindowDims();
  batching_dims = numbers.getInputBatchingDims();
  indices_batching_dims = numbers.getScatterIndicesBatchingDims();
  indexed_dims = numbers.getScatterDimsToOperandDims();
  vector_dim = numbers.getIndexVectorDim();
  sliced_dims = ir::other_dims(shape.size(), numbers.getInsertedWindowDims(), batching_dims);
  for (auto [d, from] : llvm::zip(sliced_dims, window_dims))
    sizes[d] = shape_of(op.getUpdates()[0])[from];
}

mlir::LogicalResult verify_emittable(mlir::Region& fusion_body) {
  const mlir::WalkResult result = fusion_body.walk([&](Operation* op) -> mlir::WalkResult {
    if (is_elementwise(op) && !ScalarOps::supports(op))
      return op->emitOpError("has no kernel code");
    if (op->getParentRegion() == &fusion_body || is_in_attention(op) || isa<ReturnOp>(op))
      return mlir::WalkResult::advance();
    const auto is_scalar = [](Value value) { return element_count(value) == 1; };
    if ((is_elementwise(op) || isa<ConstantOp, ReshapeOp, CaseOp>(op)) &&
        llvm::all_of(op->getOperands(), is_scalar) && llvm::all_of(op->getResults(), is_scalar)) {
      return mlir::WalkResult::advance();
    }
    return op->emitOpError(
        "cannot be compiled in the body of a reduction, scatter or sort, "
        "which may hold only elementwise ops and conditionals on scalars");
  });
  return mlir::failure(result.wasInterrupted());
}

void ElementEmitter::remember(Value tensor, const IndexExpr& position, Value element) {
  loaded_[{tensor.getAsOpaquePointer(), {{position}}}] = element;
}

Value ElementEmitter::compute(Operation* op, const Index& index) {
  const Value result = op->getResult(0);
  const auto known = !isa<TransposeOp>(op)
                         ? loaded_.end()
                         : loaded_.find({result.getAsOpaquePointer(),
                                         {{nest_.space().linearize(index, shape_of(result))}}});
  return known != loaded_.end() ? known->second : compute(op, Point{index});
}

Value ElementEmitter::evaluate(Value tensor, const Point& at) {
  const IndexExpr position = nest_.space().linearize(at.index, shape_of(tensor));
  const void* id = tensor.getAsOpaquePointer();
  if (const auto known = loaded_.find({id, {{position}}}); known != loaded_.end())
    return known->second;
  if (is_placed(tensor)) {
    Value& element = loaded_[{id, {{position}, at.may_be_outside}}];
    const LoopNest::Hoist hoist(nest_, nest_.scope_of(position));
    return element ? element : element = load(tensor, position, at.may_be_outside);
  }
  Value& element = computed_[{id, at}];
  const LoopNest::Hoist hoist(nest_, nest_.scope_of(at.index));
  return element ? element : element = compute(tensor.getDefiningOp(), at);
}

Value ElementEmitter::compute(Operation* op, const Point& at) {
  if (is_view(op))
    return evaluate(op->getOperand(0), {view_index(op, at.index), at.may_be_outside});
  return llvm::TypeSwitch<Operation*, Value>(op)
      .Case([&](ConstantOp constant) { return ops_.constant(splat_of(constant)); })
      .Case([&](IotaOp iota) {
        const Value count = nest_.value_of(at.index[iota.getIotaDimension()]);
        return ops_.convert(count, scalar_type_of(count).isInteger(32) ? i32 : i64,
                            ir::dtype_of(iota));
      })
      .Case([&](PadOp padding) { return pad(padding, at); })
      .Case([&](ConcatenateOp joined) { return concatenate(joined, at); })
      .Case([&](GatherOp gather) {
        const Index index = locate_in_slice(Slicing(gather), at);
        const Value element =
            gather->hasAttr(kPairAttribute) ? gather_with_neighbour(gather, at, index) : Value();
        return element ? element : evaluate(gather.getOperand(), {index, at.may_be_outside});
      })
      .Default([&](Operation*) {
        return ops_.apply(
            op, llvm::map_to_vector(op->getOperands(), [&](Value x) { return evaluate(x, at); }));
      });
}

Value ElementEmitter::gather_with_neighbour(GatherOp op, const Point& at, const Index& index) {
  Value source = op.getOperand();
  while (!is_placed(source) && is_view(source.getDefiningOp()))
    source = source.getDefiningOp()->getOperand(0);
  if (!is_placed(source) || at.may_be_outside || memory_.at(source).size > INT32_MAX)
    return nullptr;
  const IndexExpr position = locate(op.getOperand(), index).second;
  if (nest_.lane_stride(position) || memory_.at(source).size != element_count(source))
    return nullptr;

  const mlir::Type type = ops_.memory_type(ir::dtype_of(op)), word = b_.integer_type(32);
  const Value start = memory_.at(source).pointer,
              place = b_.convert(nest_.value_of(position), word);
  const int64_t mark = op->getAttrOfType<mlir::IntegerAttr>(kPairAttribute).getInt();
  Neighbours& pair = neighbours_[{mark / 2, {source.getAsOpaquePointer(), at}}];
  const bool is_first = !pair.place;
  if (is_first) {
    pair.place = b_.min(b_.max(b_.sub(place, mark % 2), 0), element_count(source) - 2);
    const Value both =
        b_.gather(b_.advance(start, type, pair.place), b_.integer_type(64), {}, /*alignment=*/4);
    pair.elements = {
        b_.bitcast(b_.convert(both, word), type),
        b_.bitcast(b_.convert(b_.shift_right(both, 32, Sign::is_unsigned), word), type)};
  }
  const Value distance = b_.sub(place, pair.place);
  const Value near =
      b_.select(b_.compare(distance, Relation::eq, 0), pair.elements[0], pair.elements[1]);
  if (is_first) return near;
  const Value is_far = b_.compare(distance, Relation::gt, 1, Sign::is_unsigned);
  const auto gather_far = [&] {
    return Values{b_.select(is_far, b_.gather(b_.advance(start, type, place), type), near)};
  };
  return b_.if_else(b_.any(is_far), near.getType(), gather_far, [&] { return Values{near}; })[0];
}

Index ElementEmitter::view_index(Operation* view, const Index& index) {
  Index result = operand_index(nest_.space(), view, index);
  if (auto slice = dyn_cast<DynamicSliceOp>(view)) {
    for (auto [d, start] : llvm::enumerate(slice.getStartIndices())) {
      const int64_t limit = shape_of(slice.getOperand())[d] - slice.getSliceSizes()[d];
      result[d] = (slice.getSliceSizes()[d] == 1 ? 0 : result[d]) + clamped(start, {}, limit);
    }
  }
  return result;
}

// An index that all lanes share is cheaper to clamp than the loads are to mask.
void ElementEmitter::stay_inside(Point& at, int64_t dim, int64_t size) {
  if (nest_.width_of(at.index[dim]) == 1) {
    at.index[dim] = nest_.space().clamp(at.index[dim], size);
  } else {
    at.may_be_outside = true;
  }
}

Value ElementEmitter::pad(PadOp op, const Point& at) {
  const Value padding = element(op.getPaddingValue(), {});
  Point inner = at;
  Value is_inside;
  for (auto [d, size] : llvm::enumerate(shape_of(op.getOperand()))) {
    const int64_t step = size == 1 ? 1 : op.getInteriorPadding()[d] + 1;
    const IndexExpr offset = at.index[d] - op.getEdgePaddingLow()[d];
    const Interval range = nest_.space().range_of(offset);
    if (range.max < 0 || range.min > (size - 1) * step) return padding;
    inner.index[d] = size == 1 ? 0 : nest_.space().floor_div(offset, step);
    if (op.getEdgePaddingLow()[d] > 0 || op.getEdgePaddingHigh()[d] > 0) {
      const Value is_within = nest_.test_within(offset, 0, (size - 1) * step);
      if (is_within && size > 1) stay_inside(inner, d, size);
      is_inside = b_.both(is_inside, is_within);
    }
    if (step > 1)
      is_inside = b_.both(is_inside, nest_.test_within(offset - inner.index[d] * step, 0, 0));
  }
  const Value inside = evaluate(op.getOperand(), inner);
  return is_inside ? b_.select(is_inside, inside, padding) : inside;
}

Value ElementEmitter::concatenate(ConcatenateOp op, const Point& at) {
  const int64_t axis = op.getDimension();
  const Interval range = nest_.space().range_of(at.index[axis]);
  Value result;
  int64_t end = 0;
  for (Value piece : op.getInputs()) {
    const int64_t size = shape_of(piece)[axis], begin = std::exchange(end, end + size);
    if (range.max < begin || range.min >= end) continue;
    Point inner = at;
    inner.index[axis] = size == 1 ? 0 : at.index[axis] - begin;
    if (size > 1 && !range.is_within(begin, end - 1)) stay_inside(inner, axis, size);
    const Value element = evaluate(piece, inner);
    result = result
                 ? b_.select(nest_.test_within(at.index[axis], begin, range.max), element, result)
                 : element;
  }
  return result ? result : ops_.constant(ir::dtype_of(op), 0);
}

IndexExpr ElementEmitter::clamped(Value integers, const Point& at, int64_t limit, Value* in_range) {
  if (const std::optional<ir::Number> known = ir::splat_value(integers); known && !in_range) {
    return static_cast<int64_t>(std::clamp<ir::Number>(*known, 0, limit));
  }
  if (limit == 0 && !in_range) return 0;
  const DType dtype = ir::dtype_of(integers);
  const Sign sign{is_signed_integer(dtype)};
  const Value given = evaluate(integers, at);
  const bool is_narrow = size_of(dtype) <= 4 && limit <= std::numeric_limits<int32_t>::max();
  const LoopNest::Scope* scope = nest_.scope_of(at.index);
  const LoopNest::Hoist hoist(nest_, scope);
  const Value start = b_.convert(given, b_.integer_type(is_narrow ? 32 : 64), sign);
  if (in_range != nullptr) {
    *in_range = b_.both(*in_range, b_.compare(start, Relation::le, limit, Sign::is_unsigned));
  }
  if (limit == 0) return 0;
  const auto [entry, is_new] = clamped_.try_emplace({scope, given.getAsOpaquePointer(), limit});
  if (is_new)
    entry->second = nest_.variable(b_.min(b_.max(start, 0, sign), limit, sign), {0, limit});
  return entry->second;
}

Index ElementEmitter::locate_in_slice(const Slicing& slicing, const Point& at, Value* in_range) {
  const bool has_vector_dim = slicing.vector_dim < ir::rank_of(slicing.indices);
  Point start{.may_be_outside = at.may_be_outside};
  for (int64_t d : ir::other_dims(at.index.size(), slicing.window_dims))
    start.index.push_back(at.index[d]);
  if (has_vector_dim) start.index.insert(start.index.begin() + slicing.vector_dim, 0);

  Index result(slicing.sizes.size());
  for (auto [d, from] : llvm::zip(slicing.sliced_dims, slicing.window_dims))
    result[d] = at.index[from];
  for (auto [d, from] : llvm::zip(slicing.batching_dims, slicing.indices_batching_dims)) {
    result[d] = start.index[from];
  }
  for (auto [i, d] : llvm::enumerate(slicing.indexed_dims)) {
    if (has_vector_dim) start.index[slicing.vector_dim] = i;
    const int64_t limit = slicing.shape[d] - slicing.sizes[d];
    result[d] = result[d] + clamped(slicing.indices, start, limit, in_range);
  }
  return result;
}

std::pair<Value, IndexExpr> ElementEmitter::locate(Value tensor, Index index) {
  for (; !is_placed(tensor); tensor = main_input(tensor.getDefiningOp())) {
    if (is_view(tensor.getDefiningOp())) index = view_index(tensor.getDefiningOp(), index);
  }
  return {tensor, nest_.space().linearize(index, shape_of(tensor))};
}

Values ElementEmitter::apply(mlir::Region& region, mlir::ValueRange arguments) {
  llvm::DenseMap<Value, Value> values;
  for (auto [argument, value] : llvm::zip(region.getArguments(), arguments))
    values[argument] = value;
  const auto value_of = [&](Value x) {
    return region.isAncestor(x.getParentRegion()) ? values.at(x)
                                                  : element(x, Index(ir::rank_of(x)));
  };
  region.walk([&](Operation* op) {
    if (auto choice = dyn_cast<CaseOp>(op)) {  // Every branch is computed, and one selected.
      for (auto [i, result] : llvm::enumerate(op->getResults())) {
        Value chosen = value_of(ir::returned_by(op->getRegions().back())[i]);
        for (auto [number, branch] : llvm::enumerate(op->getRegions().drop_back())) {
          const Value is_taken = b_.compare(value_of(choice.getIndex()), Relation::eq, number);
          chosen = b_.select(is_taken, value_of(ir::returned_by(branch)[i]), chosen);
        }
        values[result] = chosen;
      }
    } else if (!isa<ReturnOp>(op)) {
      const Values operands = llvm::map_to_vector(op->getOperands(), value_of);
      values[op->getResult(0)] = isa<ConstantOp>(op)  ? ops_.constant(splat_of(op->getResult(0)))
                                 : isa<ReshapeOp>(op) ? operands[0]
                                                      : ops_.apply(op, operands);
    }
  });
  return llvm::map_to_vector(ir::returned_by(region), value_of);
}

Value ElementEmitter::pointer_to(Value tensor, const IndexExpr& position) {
  const Memory& memory = memory_.at(tensor);
  return b_.advance(memory.pointer, ops_.memory_type(ir::dtype_of(tensor)),
                    nest_.value_of(position - memory.origin));
}

int ElementEmitter::alignment_at(Value tensor, const IndexExpr& position) const {
  const Memory& memory = memory_.at(tensor);
  const IndexExpr offset = position - memory.origin;
  const int64_t element_bytes = size_of(ir::dtype_of(tensor));
  int64_t elements =
      std::gcd(std::max<int64_t>(memory.alignment / element_bytes, 1), offset.constant());
  for (const IndexExpr::Term& term : offset.terms())
    elements = std::gcd(elements, term.coefficient);
  return elements * element_bytes;
}

Value ElementEmitter::load(Value tensor, const IndexExpr& position, bool may_be_outside) {
  const Memory& memory = memory_.at(tensor);
  const DType dtype = ir::dtype_of(tensor);
  const mlir::Type type = ops_.memory_type(dtype);
  const IndexExpr offset = position - memory.origin;
  const Value mask = may_be_outside ? nest_.test_within(offset, 0, memory.size - 1) : Value();
  const auto [uniform, varying] = nest_.split_uniform(position);
  const int64_t width = nest_.width_of(position), stride = nest_.lane_stride(position).value_or(0);

  Value loaded;
  if (width == 1) {
    const Value safe = mask ? b_.select(mask, nest_.value_of(offset), 0) : nest_.value_of(offset);
    loaded = b_.load(b_.advance(memory.pointer, type, safe), type, 1, {},
                     alignment_at(tensor, position));
  } else if (stride == 1 && mask) {
    // A processor is slow to find that no lane needs an address which is not mapped.
    const IndexExpr first = uniform - memory.origin;
    const Value is_near = nest_.test_within(first, 1 - width, memory.size - 1);
    const Value safe =
        is_near ? b_.select(is_near, nest_.value_of(first), 0) : nest_.value_of(first);
    loaded = b_.load(b_.advance(memory.pointer, type, safe), type, width, b_.splat(mask, width));
  } else if (stride == 1) {
    loaded = b_.load(pointer_to(tensor, uniform), type, width, {}, alignment_at(tensor, uniform));
  } else if (stride != 0 && std::abs(stride) <= kMaxShuffledStride && !mask) {
    const int64_t lowest = std::min<int64_t>(0, stride * (width - 1));
    const Value all =
        b_.load(pointer_to(tensor, uniform + lowest), type, std::abs(stride) * (width - 1) + 1);
    loaded = b_.shuffle(all, all, llvm::map_to_vector(llvm::seq(width), [&](int64_t lane) {
                          return lane * stride - lowest;
                        }));
  } else {
    loaded = b_.gather(b_.advance(pointer_to(tensor, uniform), type, nest_.value_of(varying)), type,
                       mask ? b_.splat(mask, width) : mask);
  }
  return dtype == boolean ? b_.compare(loaded, Relation::ne, 0) : loaded;
}

void ElementEmitter::store(Value tensor, const IndexExpr& position, Value element) {
  const int64_t width = nest_.width_of(position);
  element = b_.convert(element, ops_.memory_type(ir::dtype_of(tensor)), Sign::is_unsigned);
  element = b_.splat(element, width);
  if (width == 1 || nest_.lane_stride(position) == 1) {
    const IndexExpr first = nest_.split_uniform(position).first;
    return b_.store(element, pointer_to(tensor, first), alignment_at(tensor, first));
  }
  const Value pointers = pointer_to(tensor, position);
  for (int64_t lane = 0; lane < width; ++lane) {
    b_.store(b_.shuffle(element, element, lane), b_.shuffle(pointers, pointers, lane));
  }
}

}  // namespace weft
