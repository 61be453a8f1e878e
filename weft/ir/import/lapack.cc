#include "weft/ir/import/lapack.h"

#include "weft/ir/expr.h"
#include "weft/runtime/calls/lapack/routines.h"

namespace weft::ir {
namespace {

using namespace stablehlo;
using mlir::Value;

// Whether the i-th tensor's matrices are column-major, so that its dimensions are rows and columns.
bool is_column_major(mlir::ArrayAttr layouts, size_t i, int64_t rank) {
  const auto layout =
      layouts && i < layouts.size() ? dyn_cast<mlir::DenseIntElementsAttr>(layouts[i]) : nullptr;
  return rank >= 2 && layout && layout.size() == rank && *layout.begin() == rank - 2;
}

}  // namespace

std::optional<Values> raise_lapack_call(Builder& b, CustomCallOp op) {
  if (op.getNumOperands() == 0 || op.getNumResults() == 0) return std::nullopt;
  const Value a = op.getOperand(0);
  if (!is_column_major(op.getOperandLayoutsAttr(), 0, rank_of(a)) || !is_inexact(dtype_of(a)))
    return std::nullopt;
  const Step::Call call = op.describe();
  const auto is = [&](const char* routine, size_t operands, size_t results) {
    return call.name == lapack::call_name(routine, dtype_of(a)) &&
           op.getNumOperands() == operands && op.getNumResults() == results;
  };
  const auto has = [&](const char* key, char letter) {
    return call.attribute<int64_t>(key).value_or(0) == letter;
  };
  // All that JAX does with `info` is to make a failure's result NaN, which these ops do themselves.
  const auto info = [&] { return b.zeros_like(op.getResults().back()); };
  if (is("potrf", 1, 2)) return Values{b.cholesky(a, has("uplo", 'L')), info()};
  if (is("getrf", 1, 3)) {
    auto lu = LuOp::create(b, a.getType(), op.getResult(1).getType(), a);
    return Values{lu.getLu(), Expr(b, lu.getPivots()) + 1, info()};
  }
  if (!is("trsm", 2, 1)) return std::nullopt;
  const Transpose transpose = has("trans_x", 'T')   ? Transpose::TRANSPOSE
                              : has("trans_x", 'C') ? Transpose::ADJOINT
                                                    : Transpose::NO_TRANSPOSE;
  return Values{b.triangular_solve(
      a, op.getOperand(1), {has("side", 'L'), has("uplo", 'L'), has("diag", 'U'), transpose})};
}

}  // namespace weft::ir
