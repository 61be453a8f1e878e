// The CHLO functions that JAX emits. The `expand` pass rewrites all but erf in StableHLO.

include "base.td"

class Unary<string mnemonic, Type type = FloatTensor> : UnaryOp<Chlo_Dialect, mnemonic, type>;
class Binary<string mnemonic, Type type = FloatTensor> : BinaryOp<Chlo_Dialect, mnemonic, type>;

def AcosOp : Unary<"acos">;
def AcoshOp : Unary<"acosh">;
def AsinOp : Unary<"asin">;
def AsinhOp : Unary<"asinh">;
def AtanOp : Unary<"atan">;
def AtanhOp : Unary<"atanh">;
def BesselI1eOp : Unary<"bessel_i1e">;
def CoshOp : Unary<"cosh">;
def DigammaOp : Unary<"digamma">;
def ErfOp : Unary<"erf">;
def ErfInvOp : Unary<"erf_inv">;
def ErfcOp : Unary<"erfc">;
def LgammaOp : Unary<"lgamma">;
def SinhOp : Unary<"sinh">;
def SquareOp : Unary<"square", NumberTensor>;
def TanOp : Unary<"tan">;

def MulhiOp : Binary<"mulhi", IntegerTensor>;  // The upper half of the full product.
def NextAfterOp : Binary<"next_after">;        // From lhs, towards rhs.
def PolygammaOp : Binary<"polygamma">;         // Of order lhs, at rhs.
def ZetaOp : Binary<"zeta">;                   // Hurwitz's: the sum over k of (k + rhs)^-lhs.

// The k largest along the last dimension, in total order; of equal ones, the first comes first.
def TopKOp : Op<Chlo_Dialect, "top_k", [Pure]> {
  let arguments = (ins Tensor:$operand, IntAttr:$k);
  let results = (outs Tensor:$values, IntegerTensor:$indices);
  let assemblyFormat = [{
    `(` $operand `,` `k` `=` $k `)` attr-dict `:` type($operand) `->`
    `(` type($values) `,` type($indices) `)`
  }];
  let hasVerifier = 1;
}
