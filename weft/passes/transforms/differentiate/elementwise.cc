#include "weft/passes/transforms/differentiate/elementwise.h"

#include <numbers>

#include "weft/ir/expr.h"

namespace weft {
namespace {

using ir::Expr;

constexpr double kTwoOverSqrtPi = 2 * std::numbers::inv_sqrtpi;

// g is the seed, x and y are the first two operands, and r is the result.
using Partial = Expr (*)(Expr g, Expr r, Expr x, Expr y);
#define D(formula)                                                                                \
  [](Expr g, [[maybe_unused]] Expr r, [[maybe_unused]] Expr x, [[maybe_unused]] Expr y) -> Expr { \
    return formula;                                                                               \
  }

// Two equal operands of a maximum or minimum share the derivative, as in JAX.
Expr if_chosen(Expr g, Expr r, Expr own, Expr other) {
  return select(eq(own, r), select(eq(other, r), g * 0.5, g), 0);
}

// The exponent 0 makes the power constant, also at x = 0.
Expr by_base(Expr x, Expr y) { return select(eq(y, 0), 0, y * pow(x, select(eq(y, 0), 1, y - 1))); }

Expr truncated(Expr x) { return sign(x) * floor(abs(x)); }
Expr polygamma(Expr order, Expr x) { return order.apply<chlo::PolygammaOp>(x); }

struct Row {
  Partial by_x, by_y = nullptr, by_z = nullptr;
};

const llvm::StringMap<Row>& table() {
  // clang-format off
  static const llvm::StringMap<Row> rows = {
      {"stablehlo.abs",                   {D(select(x >= 0, g, -g))}},
      {"stablehlo.add",                   {D(g), D(g)}},
      {"stablehlo.atan2",                 {D(g * y / (x * x + y * y)), D(-g * x / (x * x + y * y))}},
      {"stablehlo.cbrt",                  {D(g / (3 * (r * r)))}},
      {"stablehlo.cosine",                {D(-g * sin(x))}},
      {"stablehlo.divide",                {D(g / y), D(-(g / y * r))}},
      {"stablehlo.exp2",                  {D(g * (std::numbers::ln2 * r))}},
      {"stablehlo.exponential",           {D(g * r)}},
      {"stablehlo.exponential_minus_one", {D(g * (r + 1))}},
      {"stablehlo.fma",                   {D(g * y), D(g * x), D(g)}},
      {"stablehlo.log",                   {D(g / x)}},
      {"stablehlo.log2",                  {D(g / x * std::numbers::log2e)}},
      {"stablehlo.log_plus_one",          {D(g / (x + 1))}},
      {"stablehlo.logistic",              {D(g * (r * (1 - r)))}},
      {"stablehlo.maximum",               {D(if_chosen(g, r, x, y)), D(if_chosen(g, r, y, x))}},
      {"stablehlo.minimum",               {D(if_chosen(g, r, x, y)), D(if_chosen(g, r, y, x))}},
      {"stablehlo.multiply",              {D(g * y), D(g * x)}},
      {"stablehlo.negate",                {D(-g)}},
      {"stablehlo.power",                 {D(g * by_base(x, y)), D(g * r * log(select(eq(x, 0), 1, x)))}},
      {"stablehlo.remainder",             {D(g), D(-g * truncated(x / y))}},
      {"stablehlo.rsqrt",                 {D(g * (-0.5 * (r / x)))}},
      {"stablehlo.sine",                  {D(g * cos(x))}},
      {"stablehlo.sqrt",                  {D(g * (0.5 / r))}},
      {"stablehlo.subtract",              {D(g), D(-g)}},
      {"stablehlo.tan",                   {D(g * (1 + r * r))}},
      {"stablehlo.tanh",                  {D(g * ((1 - r) * (1 + r)))}},
      {"chlo.acos",                       {D(-g * rsqrt((1 - x) * (1 + x)))}},
      {"chlo.acosh",                      {D(g * rsqrt(x - 1) * rsqrt(x + 1))}},
      {"chlo.asin",                       {D(g * rsqrt((1 - x) * (1 + x)))}},
      {"chlo.asinh",                      {D(g * rsqrt(x * x + 1))}},
      {"chlo.atan",                       {D(g / (1 + x * x))}},
      {"chlo.atanh",                      {D(g / ((1 - x) * (1 + x)))}},
      {"chlo.cosh",                       {D(g * x.apply<chlo::SinhOp>())}},
      {"chlo.digamma",                    {D(g * polygamma(x.with(1), x))}},
      {"chlo.erf",                        {D(g * (kTwoOverSqrtPi * exp(-(x * x))))}},
      {"chlo.erf_inv",                    {D(g * (exp(r * r) / kTwoOverSqrtPi))}},
      {"chlo.erfc",                       {D(g * (-kTwoOverSqrtPi * exp(-(x * x))))}},
      {"chlo.lgamma",                     {D(g * x.apply<chlo::DigammaOp>())}},
      {"chlo.next_after",                 {D(g), D(g.with(0))}},
      {"chlo.polygamma",                  {nullptr, D(g * polygamma(x + 1, y))}},
      {"chlo.sinh",                       {D(g * x.apply<chlo::CoshOp>())}},
      {"chlo.square",                     {D(g * (2 * x))}},
      {"chlo.tan",                        {D(g * (1 + r * r))}},
      {"chlo.zeta",                       {nullptr, D(-g * x * (x + 1).apply<chlo::ZetaOp>(y))}},
      {"weft.copy",                       {D(g)}},
      {"weft.watch",                      {D(g)}},
  };
  // clang-format on
  return rows;
}

#undef D

}  // namespace

bool has_partials(mlir::Operation* op) {
  // The size of a complex number has no complex derivative, and has a rule of its own.
  if (llvm::isa<stablehlo::AbsOp>(op) && is_complex(ir::dtype_of(op->getOperand(0)))) return false;
  return table().contains(op->getName().getStringRef());
}

mlir::Value scale_by_partial(ir::Builder& builder, mlir::Operation* op, unsigned operand,
                             mlir::Value seed) {
  const Row& row = table().at(op->getName().getStringRef());
  const Partial partial = std::array{row.by_x, row.by_y, row.by_z}[operand];
  if (!partial) return nullptr;
  const Expr g(builder, seed);
  return partial(g, g.with(op->getResult(0)), g.with(op->getOperand(0)),
                 g.with(op->getOperands().take_front(2).back()));
}

}  // namespace weft
