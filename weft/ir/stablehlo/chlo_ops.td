// The CHLO functions that JAX emits. The `expand` pass rewrites all but erf in StableHLO.

include "weft/ir/base.td"

class Unary<string mnemonic, Type type = FloatTensor> : UnaryOp<Chlo_Dialect, mnemonic, type>;
class Binary<string mnemonic, Type type = FloatTensor> : BinaryOp<Chlo_Dialect, mnemonic, type>;

def AcosOp : Unary<"acos", InexactTensor>;
def AcoshOp : Unary<"acosh", InexactTensor>;
def AsinOp : Unary<"asin", InexactTensor>;
def AsinhOp : Unary<"asinh", InexactTensor>;
def AtanOp : Unary<"atan", InexactTensor>;
def AtanhOp : Unary<"atanh", InexactTensor>;
def BesselI1eOp : Unary<"bessel_i1e">;
def CoshOp : Unary<"cosh", InexactTensor>;
def DigammaOp : Unary<"digamma">;
def ErfOp : Unary<"erf">;
def ErfInvOp : Unary<"erf_inv">;
def ErfcOp : Unary<"erfc">;
def LgammaOp : Unary<"lgamma">;
def SinhOp : Unary<"sinh", InexactTensor>;
def SquareOp : Unary<"square", NumberTensor>;
def TanOp : Unary<"tan", InexactTensor>;

def MulhiOp : Binary<"mulhi", IntegerTensor>;  // The upper half of the full product.
def NextAfterOp : Binary<"next_after">;        // From lhs, towards rhs.
def PolygammaOp : Binary<"polygamma">;         // Of order lhs, at rhs.
def ZetaOp : Binary<"zeta">;                   // Hurwitz's: the sum over k of (k + rhs)^-lhs.

// The k largest along the last dimension, in total order. Of equal ones the first comes first,
// whatever `is_stable` says.
def TopKOp : Op<Chlo_Dialect, "top_k", [Pure]> {
  let arguments = (ins TensorWith<"kOrdered", "booleans, integers or floats">:$operand, IntAttr:$k, OptionalAttr<BoolAttr>:$is_stable);
  let results = (outs Tensor:$values, IntegerTensor:$indices);
  let assemblyFormat = [{
    `(` $operand `,` `k` `=` $k (`,` `is_stable` `=` $is_stable^)? `)` attr-dict `:` type($operand)
    `->` `(` type($values) `,` type($indices) `)`
  }];
  let hasVerifier = 1;
}

// `body` takes a slice of each input along `dimension`, and then the carries. It gives a slice of
// each output, and then the next carries. parse_program rewrites it, so no pass meets it.
def ScanOp : Op<Chlo_Dialect, "scan", !listconcat([AttrSizedOperandSegments], RegionOp)> {
  let arguments = (ins Variadic<Tensor>:$inputs, Variadic<Tensor>:$inits, IntAttr:$dimension,
                       DefaultValuedOptionalAttr<BoolAttr, "false">:$is_reverse,
                       DefaultValuedOptionalAttr<BoolAttr, "false">:$is_associative);
  let results = (outs Variadic<Tensor>);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` `inits` `(` $inits `)` `dimension` `=` $dimension attr-dict-with-keyword $body
    `:` functional-type(operands, results)
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::ResultRange outputs() { return getResults().drop_back(getInits().size()); }
    ::mlir::ResultRange carries() { return getResults().take_back(getInits().size()); }
  }];
}
