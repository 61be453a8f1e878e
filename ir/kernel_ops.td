// The ops that passes make on the way to kernels.

include "base.td"

def FusionOp : Weft_Op<"fusion", [IsolatedFromAbove, Pure]> {
  let summary = "Ops that run as one kernel";
  let description = [{
    Its value is what `body` returns for its operands. The work can be cut into `rows` equal parts,
    or any divisor of that, which do not read each other. passes/stages.h describes the body.
  }];
  let arguments = (ins Variadic<Tensor>:$inputs, IntAttr:$rows);
  let results = (outs Variadic<Tensor>);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` `rows` `=` $rows attr-dict `:` functional-type(operands, results) $body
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
