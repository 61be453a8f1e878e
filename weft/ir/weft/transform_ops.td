// Ops that ask for a transform, which the passes `differentiate` and `batch` carry out and remove,
// and the two ops with side effects. Every region ends in stablehlo.return.

include "weft/ir/base.td"

// It is not Pure: were two watches of one value merged, nested derivatives would mix.
def WatchOp : Weft_Op<"watch", [SameOperandsAndResultType]> {
  let summary = "The operand, as a new variable to differentiate by";
  let arguments = (ins Tensor:$operand);
  let results = (outs Tensor:$result);
  let assemblyFormat = "$operand attr-dict `:` type($result)";
}

class DerivativeOp<string mnemonic> : Weft_Op<mnemonic, [AttrSizedOperandSegments, Pure]> {
  let arguments = (ins Variadic<Tensor>:$outputs, Variadic<Tensor>:$watched,
                       Variadic<Tensor>:$seeds);
  let results = (outs Variadic<Tensor>);
  let assemblyFormat = [{
    `(` $outputs `)` `by` `(` $watched `)` `seeds` `(` $seeds `)` attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}

def PullbackOp : DerivativeOp<"pullback"> {
  let summary = "Reverse mode: from a cotangent of each output to one of each watched value";
  let description = [{
    Differentiates the ops that lead from `watched`, which are results of weft.watch in one block,
    to `outputs`. It may stand anywhere that those are visible.
  }];
}

def PushforwardOp : DerivativeOp<"pushforward"> {
  let summary = "Forward mode: from a tangent of each watched value to one of each output";
  let description = [{ Like weft.pullback, but the seeds are defined before the watched values. }];
}

def CustomVjpOp : Weft_Op<"custom_vjp", !listconcat([AttrSizedOperandSegments], RegionOp)> {
  let summary = "`outputs`, with a given derivative by `inputs`";
  let description = [{
    `pullback` takes a cotangent of each output to one of each input, and may use values from above.
    With a `refusal`, the derivative is unknown, and asking for it fails with that message.
  }];
  let arguments = (ins Variadic<Tensor>:$outputs, Variadic<Tensor>:$inputs,
                       OptionalAttr<StrAttr>:$refusal);
  let builders = [OpBuilder<(ins "::mlir::TypeRange":$types, "::mlir::ValueRange":$outputs,
                                 "::mlir::ValueRange":$inputs),
                            "build($_builder, $_state, types, outputs, inputs, nullptr);">];
  let results = (outs Variadic<Tensor>);
  let regions = (region SizedRegion<1>:$pullback);
  let assemblyFormat = [{
    `(` $outputs `)` `by` `(` $inputs `)` attr-dict `:` functional-type(operands, results) $pullback
  }];
  let hasRegionVerifier = 1;
}

def CheckpointOp : Weft_Op<"checkpoint", RegionOp> {
  let summary = "A block that the backward pass runs again, instead of keeping its values";
  let results = (outs Variadic<Tensor>);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "attr-dict `:` functional-type(operands, results) $body";
  let hasRegionVerifier = 1;
}

def VmapOp : Weft_Op<"vmap", RegionOp> {
  let summary = "Runs `body` on each slice along the operands' first dimension, and stacks the results";
  let arguments = (ins Variadic<Tensor>:$inputs, IntAttr:$size);
  let results = (outs Variadic<Tensor>);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = "`(` $inputs `)` attr-dict `:` functional-type(operands, results) $body";
  let hasRegionVerifier = 1;
}

def PrintOp : Weft_Op<"print", [MemoryEffects<[MemWrite]>]> {
  let summary = "Writes a line to standard error: `format`, with each {} replaced by an operand";
  let arguments = (ins StrAttr:$format, Variadic<Tensor>:$inputs);
  let assemblyFormat = "$format `(` $inputs `)` attr-dict (`:` type($inputs)^)?";
  let hasVerifier = 1;
}

def CheckOp : Weft_Op<"check", [MemoryEffects<[MemWrite]>]> {
  let summary = "Makes the call fail with `message` (FailedPrecondition) unless `predicate` holds";
  let description = "Each {} in `message` stands for one of `inputs`, as far as those go.";
  let arguments = (ins BoolTensor:$predicate, StrAttr:$message, Variadic<Tensor>:$inputs);
  let assemblyFormat = [{
    $predicate `,` $message (`(` $inputs^ `:` type($inputs) `)`)? attr-dict `:` type($predicate)
  }];
  let hasVerifier = 1;
}
