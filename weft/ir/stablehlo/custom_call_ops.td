// A call of something in the registry of runtime/calls.

include "weft/ir/base.td"

def CustomCallOp
    : Op<Stablehlo_Dialect, "custom_call", [DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "What `call_target_name` makes of the operands";
  let description = "Reading a program turns layouts into transposes, so every tensor is row-major.";
  let arguments = (ins Variadic<Tensor>:$inputs, StrAttr:$call_target_name,
                       DefaultValuedOptionalAttr<BoolAttr, "false">:$has_side_effect,
                       OptionalAttr<AnyAttr>:$backend_config,
                       OptionalAttr<ArrayAttr>:$operand_layouts,
                       OptionalAttr<ArrayAttr>:$result_layouts,
                       OptionalAttr<ArrayAttr>:$output_operand_aliases);
  let results = (outs Variadic<Tensor>);
  let assemblyFormat = [{
    custom<Target>($call_target_name) `` `(` $inputs `)` attr-dict `:`
    functional-type(operands, results)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::weft::Step::Call describe();
    // The operand whose memory, and so whose first contents, the result has.
    std::optional<unsigned> aliased_operand(unsigned result);
  }];
}
