// The call of a kernel that a plug-in has added.

include "base.td"

// That it reads memory keeps it a step of its own: it is not run needlessly, and a loop around it
// does not become one kernel. Like a pure op, it goes if nothing uses its results.
def CustomCallOp : Op<Stablehlo_Dialect, "custom_call", [MemoryEffects<[MemRead]>]> {
  let summary = "What the kernel `call_target_name` makes of the operands";
  let description = "The other attributes are read only to refuse what a kernel would not see.";
  let arguments = (ins Variadic<Tensor>:$inputs, StrAttr:$call_target_name,
                       OptionalAttr<BoolAttr>:$has_side_effect,
                       OptionalAttr<AnyAttr>:$backend_config,
                       OptionalAttr<ArrayAttr>:$operand_layouts,
                       OptionalAttr<ArrayAttr>:$result_layouts);
  let results = (outs Variadic<Tensor>);
  let assemblyFormat = [{
    custom<Target>($call_target_name) `` `(` $inputs `)` attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
}
