// A sort whose comparator is an order on keys needs no comparator: its keys become unsigned
// integers. Long lines of those go to the runtime's vector sort, or on a grid to a merge sort, and
// short ones are ranked by counting, across the lines. Gathers then move the operands. Assumes
// `expand` and `inline` have run.

#include "weft/ir/expr.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/expand/expand.h"
#include "weft/passes/expand/grid_sorts.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"
#include "weft/runtime/calls/sort.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::Dims;
using ir::dtype_of;
using ir::Expr;
using ir::Values;
using mlir::Operation;
using mlir::Value;

// Up to this length, comparing every pair costs less than a call of vqsort does.
constexpr int64_t kMaxCounted = 32;

// The keys that a comparator orders by, the most significant first.
class KeyOrder {
 public:
  struct Key {
    Value value;  // Within the comparator, of either side.
    bool descends;
  };

  // Empty if it is anything else.
  static std::vector<Key> of(mlir::Region& comparator) {
    KeyOrder order;
    const auto is_plain = [](Operation& op) { return is_elementwise(&op) || isa<ConstantOp>(op); };
    const bool matches = llvm::all_of(comparator.front().without_terminator(), is_plain) &&
                         order.match(ir::returned_by(comparator)[0]);
    return matches ? order.keys_ : std::vector<Key>();
  }

 private:
  // a < b, or else a == b and the same of the next key.
  bool match(Value less) {
    auto either = less.getDefiningOp<OrOp>();
    if (!either) return match_key(less.getDefiningOp<CompareOp>());
    auto first = either.getLhs().getDefiningOp<CompareOp>();
    auto both = either.getRhs().getDefiningOp<AndOp>();
    auto tie = both ? both.getLhs().getDefiningOp<CompareOp>() : nullptr;
    return tie && match_key(first) && tie.getComparisonDirection() == ComparisonDirection::EQ &&
           tie->getOperands() == first->getOperands() &&
           tie.is_total_order() == first.is_total_order() && match(both.getRhs());
  }

  bool match_key(CompareOp op) {
    using enum ComparisonDirection;
    if (!op || !llvm::is_contained({LT, GT}, op.getComparisonDirection()) ||
        (is_float(dtype_of(op.getLhs())) && !op.is_total_order())) {
      return false;
    }
    const bool is_swapped = !mirrors(op.getLhs(), op.getRhs(), op->getBlock());
    if (is_swapped && !mirrors(op.getRhs(), op.getLhs(), op->getBlock())) return false;
    keys_.push_back({op.getLhs(), is_swapped != (op.getComparisonDirection() == GT)});
    return true;
  }

  // Whether `right` is the same function of the right-hand elements as `left` is of the others.
  bool mirrors(Value left, Value right, mlir::Block* body) {
    if (left.getParentBlock() != body || right.getParentBlock() != body) return left == right;
    if (auto x = dyn_cast<mlir::BlockArgument>(left))
      return x.getArgNumber() % 2 == 0 && right == body->getArgument(x.getArgNumber() + 1);
    if (mirrored_.contains({left, right})) return true;
    Operation *x = left.getDefiningOp(), *y = right.getDefiningOp();
    if (y == nullptr || x->getName() != y->getName() || left.getType() != right.getType() ||
        x->getAttrDictionary() != y->getAttrDictionary() ||
        !llvm::all_of_zip(x->getOperands(), y->getOperands(),
                          [&](Value a, Value b) { return mirrors(a, b, body); })) {
      return false;
    }
    mirrored_.insert({left, right});
    return true;
  }

  std::vector<Key> keys_;
  llvm::DenseSet<std::pair<Value, Value>> mirrored_;
};

ir::Number sign_bit(DType dtype) { return std::ldexp(ir::Number{1}, ir::bits_of(dtype) - 1); }

// An unsigned integer of 32 or 64 bits that ascends as `x` does, or as it descends.
Expr encode(Expr x, bool descends) {
  const DType dtype = x.dtype();
  Expr bits = dtype == boolean ? x.to(u8) : x.bitcast(ir::unsigned_of(dtype));
  if (is_float(dtype)) bits = select(bits < sign_bit(dtype), bits ^ sign_bit(dtype), ~bits);
  if (is_signed_integer(dtype)) bits = bits ^ sign_bit(dtype);
  return (descends ? ~bits : bits).to(size_of(dtype) == 8 ? u64 : u32);
}

Expr decode(Expr key, DType dtype, bool descends) {
  Expr bits = key.to(dtype == boolean ? u8 : ir::unsigned_of(dtype));
  if (descends) bits = ~bits;
  if (is_float(dtype)) bits = select(bits < sign_bit(dtype), ~bits, bits ^ sign_bit(dtype));
  if (is_signed_integer(dtype)) bits = bits ^ sign_bit(dtype);
  return dtype == boolean ? bits.to(boolean) : bits.bitcast(dtype);
}

// How much of each line anything reads.
int64_t needed_length(SortOp op) {
  int64_t needed = 1;
  for (Operation* user : op->getUsers()) {
    auto slice = dyn_cast<SliceOp>(user);
    needed = std::max(
        needed, slice ? slice.getLimitIndices()[op.axis()] : shape_of(op.getResult(0))[op.axis()]);
  }
  return needed;
}

class SortLowering {
 public:
  SortLowering(SortOp op, const Target& target)
      : has_library_(target.has_vector_sort),
        b_(op),
        op_(op),
        shape_(shape_of(op.getResult(0))),
        axis_(op.axis()),
        others_(ir::other_dims(shape_.size(), axis_)),
        length_(shape_[axis_]),
        lines_(product(shape_) / length_),
        needed_(needed_length(op)) {}

  Values lower(llvm::ArrayRef<KeyOrder::Key> order) {
    Values both_sides;
    for (Value input : op_.getInputs()) both_sides.append(2, input);
    op_.getComparator().front().back().setOperands(
        llvm::map_to_vector(order, [](KeyOrder::Key key) { return key.value; }));
    Values keys = map_region(b_, op_.getComparator(), both_sides, shape_);
    const Expr input(b_, op_.getInputs()[0]);
    const bool is_own_key = keys[0] == input.value(), descends = order[0].descends;
    for (auto [key, form] : llvm::zip(keys, order)) key = encode(Expr(b_, key), form.descends);

    const bool is_alone = has_library_ && op_.getNumResults() == 1 && keys.size() == 1 &&
                          length_ > kMaxCounted &&
                          size_of(input.dtype()) == size_of(dtype_of(order[0].value));
    if (!is_alone) return by_positions(keys);
    // Keys that are the elements themselves sort twice as fast without positions. JAX's are not,
    // where an element is -0 or an odd NaN.
    const auto by_keys = [&] {
      const Expr sorted(b_, sort_lines(keys[0], dtype_of(keys[0]), needed_));
      return Values{decode(sorted, input.dtype(), descends)};
    };
    if (is_own_key) return by_keys();
    const Value differs = b_.reduce(ne(encode(input, descends), input.with(keys[0])),
                                    ir::dim_range(0, shape_.size()), ir::Combiner::kOr);
    return b_.case_of(b_.convert(differs, i32), 2,
                      [&](int64_t branch) { return branch == 0 ? by_keys() : by_positions(keys); });
  }

 private:
  // Stable sorts, from the least significant key up.
  Values by_positions(mlir::ValueRange keys) {
    Value positions;
    for (size_t i = keys.size(); i-- > 0;) {
      const Value key = positions ? take(keys[i], positions) : keys[i];
      const int64_t count = i == 0 ? needed_ : length_;
      const Value next =
          length_ <= kMaxCounted ? by_counting(key, count) : sort_lines(key, i32, count);
      positions = positions ? take(positions, next) : next;
    }
    return llvm::map_to_vector(op_.getInputs(), [&](Value x) { return take(x, positions); });
  }

  Value take(Value x, Value positions) {
    if (auto iota = x.getDefiningOp<IotaOp>(); iota && iota.getIotaDimension() == axis_)
      return b_.convert(positions, dtype_of(x));
    const auto numbers = GatherDimensionNumbersAttr::get(b_.getContext(), {}, axis_, others_,
                                                         others_, axis_, shape_.size());
    return b_.gather(x, positions, numbers, Dims(shape_.size(), 1));
  }

  Value sort_lines(Value keys, DType result, int64_t count) {
    const int64_t last = shape_.size() - 1;
    const Value rows = b_.reshape(b_.move_dim(keys, axis_, last), {lines_, length_});
    const Value sorted = has_library_
                             ? call_kernel(b_, kSortCall, rows, b_.type(result, {lines_, count}))[0]
                             : b_.slice_in_dim(merge_sort(b_, rows), 1, 0, count);
    return b_.move_dim(b_.reshape(sorted, ir::join(ir::pick(shape_, others_), count)), last, axis_);
  }

  // A key's rank is the number of those that go before it. Vectors run across the lines.
  Value by_counting(Value keys, int64_t count) {
    const Value columns = b_.reshape(b_.move_dim(keys, axis_, 0), {length_, lines_});
    const auto spread = [&](Value x, ir::DimsRef shape, int64_t dim) {
      return Expr(b_, b_.broadcast_in_dim(x, shape, {dim, 2}));
    };
    const auto index = [&](ir::DimsRef shape, int64_t dim) {
      return Expr(b_, b_.iota(i32, shape, dim));
    };
    const Dims pairs = {length_, length_, lines_}, places = {length_, count, lines_};
    const Expr other = spread(columns, pairs, 0), own = spread(columns, pairs, 1);
    const Value ranks =
        b_.sum(select(index(pairs, 0) < index(pairs, 1), other <= own, other < own).to(i32), 0);
    const Value positions =
        b_.sum(select(eq(spread(ranks, places, 0), index(places, 1)), index(places, 0), 0), 0);
    return b_.move_dim(b_.reshape(positions, ir::join(count, ir::pick(shape_, others_))), 0, axis_);
  }

  const bool has_library_;
  Builder b_;
  SortOp op_;
  const Dims shape_;
  const int64_t axis_;
  const Dims others_;
  const int64_t length_, lines_, needed_;
};

}  // namespace

mlir::LogicalResult lower_sorts(mlir::ModuleOp module, const Options& options,
                                const Target& target) {
  if (!is_enabled(options, "vector-sort")) return mlir::success();
  llvm::SmallVector<SortOp> sorts;
  module.walk([&](SortOp op) { sorts.push_back(op); });
  for (SortOp op : sorts) {
    const int64_t count = element_count(op.getResult(0)),
                  length = shape_of(op.getResult(0))[op.axis()];
    if (count == 0 || length > (target.grid ? INT32_MAX / 2 : INT32_MAX)) continue;
    const std::vector<KeyOrder::Key> order = KeyOrder::of(op.getComparator());
    const bool is_long = target.grid && length > kLongestBlockSort;
    const bool has_use_for_keys = target.has_vector_sort || is_long || length <= kMaxCounted;
    if (!order.empty() && has_use_for_keys) {
      // If the results are shorter, only slices read them.
      op->replaceAllUsesWith(SortLowering(op, target).lower(order));
    } else if (is_long) {
      Builder b(op);
      op->replaceAllUsesWith(bitonic_sort(b, op));
    } else {
      continue;
    }
    op.erase();
  }
  return mlir::success();
}

}  // namespace weft
