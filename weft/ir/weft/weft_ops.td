// The graph-level ops of the weft dialect.

include "weft/ir/base.td"

def ScanOp : Weft_Op<"scan", !listconcat([AttrSizedOperandSegments], RegionOp)> {
  let summary = "A loop over the leading dimension of `xs`";
  let description = [{
    Runs `body` `length` times, from the last index down if `reverse`. It takes the carries and
    then a slice of each of `xs`, may use values from above, and gives `stablehlo.return` the next
    carries and then a slice of each y. The results are the last carries and then the stacked ys.
    `unroll` is a hint.
  }];
  let arguments = (ins Variadic<Tensor>:$inits, Variadic<Tensor>:$xs, IntAttr:$length,
                       DefaultValuedOptionalAttr<BoolAttr, "false">:$reverse,
                       DefaultValuedOptionalAttr<IntAttr, "1">:$unroll);
  let results = (outs Variadic<Tensor>);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inits `)` `over` `(` $xs `)` attr-dict `:` functional-type(operands, results) $body
  }];
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    size_t carry_count() { return getInits().size(); }
    ::mlir::ResultRange carries() { return getResults().take_front(carry_count()); }
    ::mlir::ResultRange ys() { return getResults().drop_front(carry_count()); }
  }];
}

def WindowsOp : Weft_Op<"windows", [Pure]> {
  let summary = "A view of every window that fits inside the operand";
  let description = [{
    Takes [d0, ..., dn] to [o0, ..., on, w0, ..., wn], where
    result[o, w] = operand[o * window_strides + w * window_dilations].
  }];
  let arguments = (ins Tensor:$operand, DenseI64ArrayAttr:$window_dimensions,
                       DenseI64ArrayAttr:$window_strides, DenseI64ArrayAttr:$window_dilations);
  let results = (outs Tensor:$result);
  let assemblyFormat = [{
    $operand `,` `sizes` `=` $window_dimensions `,` `strides` `=` $window_strides `,`
    `dilations` `=` $window_dilations attr-dict `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

class IdentityOp<string mnemonic> : PlainOp<Weft_Dialect, mnemonic, [SameOperandsAndResultType]> {
  let arguments = (ins Tensor:$operand);
  let results = (outs Tensor:$result);
}

def StopGradientOp : IdentityOp<"stop_gradient"> {
  let summary = "The operand, as a constant to differentiation";
}

def CopyOp : IdentityOp<"copy"> {
  let summary = "The operand, in a buffer of its own";
}

def EmptyOp : PlainOp<Weft_Dialect, "empty", []> {
  let summary = "A tensor whose elements are unspecified";
  let results = (outs Tensor:$result);
}

// Of each matrix [m, n] in the last two dimensions. k is the lesser of m and n.
class Factorization<string mnemonic, dag factors> : Weft_Op<mnemonic, [Pure]> {
  let arguments = (ins InexactTensor:$a);
  let results = factors;
  let assemblyFormat = "$a attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def LuOp : Factorization<"lu", (outs InexactTensor:$lu, IntegerTensor:$pivots)> {
  let summary = "L below the diagonal and U from it up, after row j is swapped with row pivots[j]";
}

def QrOp : Factorization<"qr", (outs InexactTensor:$q, InexactTensor:$r)> {
  let summary = "q [m, k] with orthonormal columns, times an upper triangle r [k, n]";
}

def EighOp : Factorization<"eigh", (outs FloatTensor:$values, InexactTensor:$vectors)> {
  let summary = "The eigenvalues of a Hermitian matrix in ascending order, and a column for each";
}

def SvdOp : Factorization<"svd", (outs InexactTensor:$u, FloatTensor:$s, InexactTensor:$vh)> {
  let summary = "u [m, k], times the diagonal s in descending order, times vh [k, n]";
}
