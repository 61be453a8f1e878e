#include "weft/passes/fusion/library_matmul.h"

#include "weft/passes/analysis/matmul_operands.h"
#include "weft/passes/transforms/round_matmuls.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

// A library takes addresses from the host, which does not know a dynamic start.
bool is_static_view(Operation* op) { return op && is_view(op) && !isa<DynamicSliceOp>(op); }

bool is_narrow_float(Value value) {
  return ir::dtype_of(value) == f16 || ir::dtype_of(value) == bf16;
}

bool widens(Operation* op) {
  if (!isa_and_present<ConvertOp>(op)) return false;
  const DType wide = ir::dtype_of(op->getResult(0));
  return is_narrow_float(op->getOperand(0)) ? wide == f32
                                            : wide == i32 && ir::dtype_of(op->getOperand(0)) == i8;
}

Operation* beneath_views(Value value) {
  while (is_static_view(value.getDefiningOp())) value = value.getDefiningOp()->getOperand(0);
  return value.getDefiningOp();
}

// The views from `value` down to `bottom`, made again on top of `source`.
Value rebuild_views(ir::Builder& b, Value value, Operation* bottom, Value source) {
  Operation* view = value.getDefiningOp();
  if (view == bottom) return source;
  const Value inner = rebuild_views(b, view->getOperand(0), bottom, source);
  Operation* copy = b.clone(*view);
  copy->setOperand(0, inner);
  return copy->getResult(0);
}

// Atom d of `address` runs over dimension d of `shape`, which is [batch..., rows, columns].
std::optional<Matmul::Operand> layout_of(const IndexExpr& address, ir::DimsRef shape) {
  const int rank = shape.size();
  for (const auto [atom, stride] : address.terms()) {
    if (atom >= rank || stride < 0) return std::nullopt;
  }
  Matmul::Operand layout{.offset = address.constant()};
  for (int64_t d = rank - 3, matrices = 1; d >= 0; matrices *= shape[d--]) {
    if (matrices == 1) layout.batch_stride = address.coefficient_of(d);
    if (shape[d] > 1 && address.coefficient_of(d) != matrices * layout.batch_stride)
      return std::nullopt;
  }
  for (bool transposed : {false, true}) {
    const int inner = rank - 1 - transposed, outer = rank - 2 + transposed;
    layout.transposed = transposed;
    layout.stride = shape[outer] == 1 ? shape[inner] : address.coefficient_of(outer);
    if ((shape[inner] == 1 || address.coefficient_of(inner) == 1) && layout.stride >= shape[inner])
      return layout;
  }
  return std::nullopt;
}

LibraryOperand follow_views(DotGeneralOp dot, int position, bool may_be_narrow) {
  Value value = dot->getOperand(position);
  const ir::DimsRef shape = shape_of(value);
  IndexSpace space;
  Index index = space.add_variables(shape);
  Matmul::Operand layout = *layout_of(space.linearize(index, shape), shape);
  for (Operation* op; (op = value.getDefiningOp()) && op->getBlock() == dot->getBlock();
       value = op->getOperand(0)) {
    if (may_be_narrow && widens(op)) continue;
    if (!is_static_view(op) || op->hasAttr(kPackedAttribute)) break;
    index = operand_index(space, op, index);
    const auto deeper = layout_of(space.linearize(index, shape_of(op->getOperand(0))), shape);
    if (!deeper) break;
    layout = *deeper;
  }
  layout.transposed ^= position == 0 && MatmulLayout(dot).lhs_transposed;
  return {strip_reshapes(value), layout};
}

// Whether `value` is the product, under reshapes at most, with no other reader on the way.
bool is_only_read_here(Value value, DotGeneralOp dot) {
  if (!value.hasOneUse()) return false;
  auto reshape = value.getDefiningOp<ReshapeOp>();
  return reshape ? is_only_read_here(reshape.getOperand(), dot) : value == dot.getResult();
}

class EpilogueMatcher {
 public:
  EpilogueMatcher(DotGeneralOp dot, IsInlined is_inlined)
      : dot_(dot), layout_(dot), is_inlined_(is_inlined) {}

  std::optional<Epilogue> match(Operation* root) {
    const bool matches = narrows_library_result(root)
                             ? is_product(root->getResult(0))
                             : is_float(ir::dtype_of(dot_)) && add_terms(root) && has_product_;
    return matches ? std::optional(found_) : std::nullopt;
  }

 private:
  // The library rounds once, after its additions.
  bool is_product(Value x) const {
    Operation* op = x.getDefiningOp();
    return op == dot_ || (op && narrows_library_result(op) &&
                          strip_reshapes(op->getOperand(0)).getDefiningOp() == dot_);
  }

  bool add_terms(Operation* op) {
    return isa<AddOp, ReshapeOp>(op) &&
           llvm::all_of(op->getOperands(), [&](Value term) { return add_term(term); });
  }

  bool add_term(Value term) {
    if (term == dot_.getResult() || (is_inlined_(term) && is_product(term)))
      return term.hasOneUse() && !std::exchange(has_product_, true);
    if (is_inlined_(term) && isa<AddOp, ReshapeOp>(term.getDefiningOp()) && term.hasOneUse() &&
        holds_product(term)) {
      return add_terms(term.getDefiningOp());
    }
    IndexSpace space;
    const Index at = space.add_variables({{layout_.batch * layout_.m, layout_.n}});
    const IndexExpr position = at[0] * layout_.n + at[1];
    Index index = space.delinearize(position, shape_of(term));
    for (; is_inlined_(term); term = term.getDefiningOp()->getOperand(0)) {
      if (!is_static_view(term.getDefiningOp())) return false;
      index = operand_index(space, term.getDefiningOp(), index);
    }
    const IndexExpr address = space.linearize(index, shape_of(term));
    if (term == dot_.getResult() || (address != at[1] && address != position)) return false;
    return !std::exchange(address == position ? found_.residual : found_.bias, term);
  }

  bool holds_product(Value term) const {
    Operation* op = term.getDefiningOp();
    return is_product(term) ||
           (is_inlined_(term) && isa<AddOp, ReshapeOp>(op) &&
            llvm::any_of(op->getOperands(), [&](Value x) { return holds_product(x); }));
  }

  DotGeneralOp dot_;
  const MatmulLayout layout_;
  IsInlined is_inlined_;
  Epilogue found_;
  bool has_product_ = false;
};

}  // namespace

void prepare_for_library(DotGeneralOp dot) {
  ir::Builder b(dot);
  for (mlir::OpOperand& use : dot->getOpOperands()) {
    Operation* bottom = beneath_views(use.get());
    if (bottom && bottom->hasAttr(kMatmulRoundingAttribute)) {
      use.set(rebuild_views(b, use.get(), bottom, bottom->getOperand(0)));
      bottom = beneath_views(use.get());
    }
    if (widens(bottom))
      use.set(rebuild_views(b, use.get(), bottom, b.clone(*bottom)->getResult(0)));
  }
}

std::array<LibraryOperand, 2> library_operands(DotGeneralOp dot) {
  const std::array narrow = {follow_views(dot, 0, true), follow_views(dot, 1, true)};
  if (ir::dtype_of(narrow[0].source) == ir::dtype_of(narrow[1].source)) return narrow;
  return {follow_views(dot, 0, false), follow_views(dot, 1, false)};
}

bool narrows_library_result(Operation* op) {
  if (!isa<ConvertOp>(op) || !is_narrow_float(op->getResult(0))) return false;
  auto dot = strip_reshapes(op->getOperand(0)).getDefiningOp<DotGeneralOp>();
  return dot && dot->hasAttr(kLibraryAttribute) && is_only_read_here(op->getOperand(0), dot) &&
         ir::dtype_of(library_operands(dot)[0].source) == ir::dtype_of(op->getResult(0));
}

llvm::SmallVector<Value> stored_around(Operation* narrowing) {
  Value sum = narrowing->getResult(0);
  const int64_t columns = shape_of(strip_reshapes(narrowing->getOperand(0))).back();
  Epilogue found;
  for (Value x = sum; x.hasOneUse() && x.user_begin()->getBlock() == narrowing->getBlock();) {
    Operation* user = *x.user_begin();
    if (!isa<AddOp, ReshapeOp>(user)) break;
    if (isa<AddOp>(user)) {
      const Value term = strip_reshapes(user->getOperand(user->getOperand(0) == x));
      auto spread = term.getDefiningOp<BroadcastInDimOp>();
      const bool is_bias = spread && element_count(spread.getOperand()) == columns &&
                           shape_of(term).back() == columns &&
                           shape_of(spread.getOperand()).back() == columns &&
                           spread.getBroadcastDimensions().back() == ir::rank_of(term) - 1;
      // What has other readers is likely to be stored anyway.
      const bool is_stored =
          !term.getDefiningOp() || (!term.hasOneUse() && !is_view(term.getDefiningOp()));
      Value& slot = is_bias ? found.bias : found.residual;
      if (slot || (!is_bias && !is_stored)) break;
      slot = is_bias ? spread.getOperand() : term;
      sum = user->getResult(0);
    }
    x = user->getResult(0);
  }
  return llvm::filter_to_vector(std::array{sum, found.bias, found.residual},
                                [](Value x) { return x != nullptr; });
}

std::optional<Epilogue> match_epilogue(Operation* root, DotGeneralOp dot, IsInlined is_inlined) {
  return EpilogueMatcher(dot, is_inlined).match(root);
}

}  // namespace weft
