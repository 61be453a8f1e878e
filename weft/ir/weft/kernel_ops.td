// The ops that passes make on the way to kernels.

include "weft/ir/base.td"

def FusionOp : Weft_Op<"fusion", [IsolatedFromAbove, Pure]> {
  let summary = "Ops that run as one kernel";
  let description = [{
    Its value is what `body` returns for its operands. The work can be cut into `tiles` equal parts,
    or any divisor of that, which do not read each other. weft/passes/fusion/stages.h describes the body.
  }];
  let arguments = (ins Variadic<Tensor>:$inputs, IntAttr:$tiles);
  let results = (outs Variadic<Tensor>);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` `tiles` `=` $tiles attr-dict `:` functional-type(operands, results) $body
  }];
  let hasRegionVerifier = 1;
}

def LanesOp : Weft_Op<"lanes", [AttrSizedOperandSegments, Pure]> {
  let summary = "Independent calls of one function, in any order or at once";
  let description = [{
    Calls `callee` once for each index of the leading dimension of `mapped`, with a slice of each of
    those and then all of `shared`, and stacks what it returns.
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<Tensor>:$mapped, Variadic<Tensor>:$shared);
  let results = (outs Variadic<Tensor>);
  let assemblyFormat = [{
    $callee `over` `(` $mapped `)` `with` `(` $shared `)` attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::func::FuncOp function();
    int64_t count();
  }];
}

// The operands are those of matmuls in the form that `lower-dots` leaves. The body is the op's
// definition and its expansion. It takes masks and biases from above.
class AttentionBase<string mnemonic, dag more> : Weft_Op<mnemonic, RegionOp> {
  let description = [{
    `mask` is "none" if the logits depend on nothing but the scores, "causal" if some select replaces
    all of those with column > row + `diagonal`, and otherwise "general".
  }];
  let arguments = !con((ins FloatTensor:$query, FloatTensor:$key, FloatTensor:$value), more,
                       (ins StrAttr:$mask, OptionalAttr<IntAttr>:$diagonal));
  let results = (outs Variadic<FloatTensor>);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`(` operands `)` attr-dict `:` functional-type(operands, results) $body";
  let hasRegionVerifier = 1;
}

def AttentionOp : AttentionBase<"attention", (ins)> {
  let summary = "softmax(logits) value, where the logits are elementwise in the scores, query key";
}

def AttentionGradientOp : AttentionBase<"attention_gradient", (ins FloatTensor:$cotangent)> {
  let summary = "The matmuls of attention's backward pass, with the softmax computed again";
}
