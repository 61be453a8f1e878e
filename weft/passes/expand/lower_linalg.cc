// FFTs, factorisations and triangular solves become calls of libraries. What `call-libraries`
// leaves is for kernels: cholesky of the lower triangle, weft.lu and triangular_solve from the
// left, on small matrices of f32 or f64.

#include "weft/ir/expr.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/passes/analysis/index_ops.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/expand/expand.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"
#include "weft/runtime/calls/fft/fft.h"
#include "weft/runtime/calls/lapack/routines.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::Dims;
using ir::DimsRef;
using ir::dtype_of;
using ir::Expr;
using ir::rank_of;
using ir::Values;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;

DimsRef batch_of(Operation* op) { return shape_of(op->getOperand(0)).drop_back(2); }

// Builds calls as JAX writes them: each matrix is column-major, which their layouts say.
class Lapack {
 public:
  Lapack(Builder& b, Operation* op, bool keeps_layouts)
      : b_(b),
        batch_(batch_of(op)),
        dtype_(dtype_of(op->getOperand(0))),
        keeps_layouts_(keeps_layouts) {}

  mlir::Type type(DType dtype, DimsRef core = {}) const {
    return b_.type(dtype, ir::join(batch_, core));
  }

  // The first result takes the memory of the operand `overwritten`.
  Values call(const char* routine, ValueRange operands, unsigned overwritten,
              llvm::ArrayRef<mlir::Type> more_results,
              std::initializer_list<std::pair<const char*, char>> letters = {}) const {
    llvm::SmallVector<mlir::Type> results = {operands[overwritten].getType()};
    llvm::append_range(results, more_results);
    auto op = call_kernel(b_, lapack::call_name(routine, dtype_), operands, results)[0]
                  .getDefiningOp<CustomCallOp>();
    mlir::NamedAttrList config;
    for (const auto& [key, letter] : letters)
      config.set(key, b_.getIntegerAttr(b_.getIntegerType(8, false), letter));
    op->setAttr(stablehlo::kJaxConfigAttribute, config.getDictionary(b_.getContext()));
    op.setOperandLayoutsAttr(layouts_of(operands));
    op.setResultLayoutsAttr(layouts_of(op.getResults()));
    op.setOutputOperandAliasesAttr(b_.getArrayAttr(OutputOperandAliasAttr::get(
        b_.getContext(), Dims(results.size() > 1, 0), overwritten, {})));
    if (keeps_layouts_) return op.getResults();
    const Values row_major = *without_layouts(b_, op);
    op.erase();
    return row_major;
  }

  // As in JAX, a matrix that fails gives NaN.
  Value unless_failed(Value info, Value x) const {
    const Value is_fine =
        b_.broadcast_in_dim(eq(Expr(b_, info), 0), shape_of(x), ir::dim_range(0, batch_.size()));
    const Value nan = b_.full(real_dtype(dtype_of(x)), shape_of(x), NAN);
    return b_.select(is_fine, x, is_complex(dtype_of(x)) ? b_.complex(nan, nan) : nan);
  }

 private:
  mlir::ArrayAttr layouts_of(ValueRange tensors) const {
    return b_.getArrayAttr(llvm::map_to_vector(tensors, [&](Value x) -> mlir::Attribute {
      Dims order = llvm::to_vector(llvm::reverse(ir::dim_range(0, rank_of(x))));
      if (order.size() == batch_.size() + 2) std::swap(order[0], order[1]);
      return b_.getIndexTensorAttr(order);
    }));
  }

  Builder& b_;
  DimsRef batch_;
  DType dtype_;
  bool keeps_layouts_;
};

// A row-major matrix is its own transpose to LAPACK, so these two call it on that, and copy
// nothing.
Values call(Builder& b, const Lapack& lapack, CholeskyOp op) {
  const Values results = lapack.call("potrf", b.transpose_matrices(op.getA()), 0, lapack.type(i32),
                                     {{"uplo", op.getLower() ? 'U' : 'L'}});
  return {lapack.unless_failed(results[1],
                               keep_triangle(b, b.transpose_matrices(results[0]), op.getLower()))};
}

Values call(Builder& b, const Lapack& lapack, TriangularSolveOp op) {
  const Values results =
      lapack.call("trsm", {b.transpose_matrices(op.getA()), b.transpose_matrices(op.getB())}, 1, {},
                  {{"side", op.getLeftSide() ? 'R' : 'L'},
                   {"uplo", op.getLower() ? 'U' : 'L'},
                   {"trans_x", "NTC"[static_cast<int>(op.getTransposeA())]},
                   {"diag", op.getUnitDiagonal() ? 'U' : 'N'}});
  return {b.transpose_matrices(results[0])};
}

Values call(Builder& b, const Lapack& lapack, ir::LuOp op) {
  const Values results =
      lapack.call("getrf", op.getA(), 0, {op.getPivots().getType(), lapack.type(i32)});
  return {results[0], Expr(b, results[1]) - 1};
}

Values call(Builder& b, const Lapack& lapack, ir::QrOp op) {
  const int64_t k = shape_of(op.getQ()).back(), last = rank_of(op.getA()) - 1;
  const Values packed = lapack.call("geqrf", op.getA(), 0, lapack.type(dtype_of(op.getA()), k));
  return {lapack.call("orgqr", {b.slice_in_dim(packed[0], last, 0, k), packed[1]}, 0, {})[0],
          keep_triangle(b, b.slice_in_dim(packed[0], last - 1, 0, k), /*is_lower=*/false)};
}

Values call(Builder&, const Lapack& lapack, ir::EighOp op) {
  const Values results =
      lapack.call("syevd", op.getA(), 0, {op.getValues().getType(), lapack.type(i32)},
                  {{"mode", 'V'}, {"uplo", 'L'}});
  return {lapack.unless_failed(results[2], results[1]),
          lapack.unless_failed(results[2], results[0])};
}

Values call(Builder&, const Lapack& lapack, ir::SvdOp op) {
  const Values results = lapack.call(
      "gesdd", op.getA(), 0,
      {op.getS().getType(), op.getU().getType(), op.getVh().getType(), lapack.type(i32)},
      {{"mode", 'S'}});
  const auto checked = [&](int i) { return lapack.unless_failed(results[4], results[i]); };
  return {checked(2), checked(1), checked(3)};
}

Values call_fft(Builder& b, FftOp op) {
  const mlir::ResultRange results = call_kernel(b, kFftCall, op.getOperand(), op.getType());
  const bool is_inverse = op.getFftType() == FftType::IFFT || op.getFftType() == FftType::IRFFT;
  results[0].getDefiningOp<CustomCallOp>().setBackendConfigAttr(
      b.getDictionaryAttr({b.getNamedAttr("inverse", b.getBoolAttr(is_inverse)),
                           b.getNamedAttr("rank", b.getI64IntegerAttr(op.getFftLength().size()))}));
  return results;
}

// A call costs as much as a kernel's work on a matrix of this size. A batch fills vectors, which
// keeps kernels ahead for longer.
bool is_small(Operation* op, const Target& target) {
  constexpr int64_t kMaxAlone = 16, kMaxInBatch = 32, kMinBatch = 8;
  const Value a = op->getOperand(0);
  const int64_t most = !target.grid && product(batch_of(op)) >= kMinBatch ? kMaxInBatch : kMaxAlone;
  return is_solver(op) && is_float(dtype_of(a)) &&
         std::max(ir::matrix_rows(a), shape_of(a).back()) <= most;
}

Expansion in_kernel_form(Builder& b, Operation* op) {
  if (auto cholesky = dyn_cast<CholeskyOp>(op); cholesky && !cholesky.getLower()) {
    return Values{b.transpose_matrices(b.cholesky(b.transpose_matrices(cholesky.getA())))};
  }
  auto solve = dyn_cast<TriangularSolveOp>(op);
  if (!solve || solve.getLeftSide()) return std::nullopt;
  ir::Triangular form = ir::triangular_of(solve);
  form.is_left = true;
  form.transpose =
      form.transpose == Transpose::NO_TRANSPOSE ? Transpose::TRANSPOSE : Transpose::NO_TRANSPOSE;
  return Values{b.transpose_matrices(
      b.triangular_solve(solve.getA(), b.transpose_matrices(solve.getB()), form))};
}

// Gives the op f32 in place of a narrower float.
void widen(Operation* op) {
  const DType dtype = dtype_of(op->getOperand(0));
  if (size_of(dtype) >= 4) return;
  Builder b(op);
  for (mlir::OpOperand& use : op->getOpOperands()) use.set(b.convert(use.get(), f32));
  b.setInsertionPointAfter(op);
  for (Value result : op->getResults()) {
    if (dtype_of(result) != dtype) continue;
    result.setType(b.type(f32, shape_of(result)));
    const Value narrow = b.convert(result, dtype);
    result.replaceAllUsesExcept(narrow, narrow.getDefiningOp());
  }
}

// `target` is null if no kernel is wanted.
template <typename... Ops>
mlir::LogicalResult lower_each(mlir::ModuleOp module, const Target* target, bool keeps_layouts) {
  module.walk([&](Operation* op) {
    if (!isa<Ops...>(op)) return;
    widen(op);
    Builder b(op);
    Expansion results;
    if (llvm::any_of(op->getOperands(), [](Value x) { return element_count(x) == 0; })) {
      results =
          llvm::map_to_vector(op->getResults(), [&](Value result) { return b.zeros_like(result); });
    } else if (auto fft = dyn_cast<FftOp>(op)) {
      results = call_fft(b, fft);
    } else if (target && is_small(op, *target)) {
      results = in_kernel_form(b, op);
    } else {
      llvm::TypeSwitch<Operation*>(op)
          .Case<CholeskyOp, TriangularSolveOp, ir::LuOp, ir::QrOp, ir::EighOp, ir::SvdOp>(
              [&](auto known) { results = call(b, Lapack(b, op, keeps_layouts), known); });
    }
    if (!results) return;
    op->replaceAllUsesWith(*results);
    op->erase();
  });
  return mlir::success();
}

}  // namespace

mlir::LogicalResult call_lapack(mlir::ModuleOp module, const Options&) {
  return lower_each<ir::QrOp, ir::EighOp, ir::SvdOp>(module, nullptr, /*keeps_layouts=*/false);
}

mlir::LogicalResult export_lapack(mlir::ModuleOp module, const Options&) {
  return lower_each<ir::LuOp, ir::QrOp, ir::EighOp, ir::SvdOp>(module, nullptr,
                                                               /*keeps_layouts=*/true);
}

mlir::LogicalResult call_libraries(mlir::ModuleOp module, const Options& options,
                                   const Target& target) {
  return lower_each<FftOp, CholeskyOp, TriangularSolveOp, ir::LuOp>(
      module, is_enabled(options, "small-solvers") ? &target : nullptr, /*keeps_layouts=*/false);
}

}  // namespace weft
