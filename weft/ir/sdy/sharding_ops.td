// The part of Shardy (https://openxla.org/shardy) that JAX exports, for meshes of one axis.

include "weft/ir/base.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Sdy_Dialect : PartialDialect<kAttributeSyntax> {
  let name = "sdy";
  let cppNamespace = "::weft::sdy";
  let summary = "How tensors are spread over devices";
}

// <["x"=4, "y"=1]>. Axes of size one are `idle`, so with one device `axis` is null.
def MeshAttr : AttrDef<Sdy_Dialect, "Mesh"> {
  let mnemonic = "mesh";
  let parameters = (ins "::mlir::StringAttr":$axis, "int64_t":$devices,
                        ArrayRefParameter<"::mlir::StringAttr">:$idle);
  let hasCustomAssemblyFormat = 1;
}

// <@mesh, [{"x"}, {}, {?}]>. Until resolve_shardings has run, `mesh` may be a symbol.
def ShardingAttr : AttrDef<Sdy_Dialect, "Sharding"> {
  let mnemonic = "sharding";
  let parameters = (ins "::mlir::Attribute":$mesh, ArrayRefParameter<"::mlir::ArrayAttr">:$axes,
                        "bool":$open);
  let hasCustomAssemblyFormat = 1;
  let extraClassDeclaration = [{
    // Splits `dim`, or nothing if that is negative.
    static ShardingAttr along(::mlir::MLIRContext* context, int64_t devices, int64_t rank, int dim);
    int64_t devices() const;
    int dim() const;
  }];
}

def ShardingsAttr : AttrDef<Sdy_Dialect, "Shardings"> {
  let mnemonic = "sharding_per_value";
  let parameters = (ins OptionalArrayRefParameter<"ShardingAttr">:$shardings);
  let hasCustomAssemblyFormat = 1;
}

def MeshOp : Op<Sdy_Dialect, "mesh", [Symbol, HasParent<"::mlir::ModuleOp">]> {
  let arguments = (ins SymbolNameAttr:$sym_name, MeshAttr:$mesh);
  let assemblyFormat = "$sym_name `=` $mesh attr-dict";
}

def ShardingConstraintOp
    : Op<Sdy_Dialect, "sharding_constraint", [Pure, SameOperandsAndResultType]> {
  let summary = "The operand, spread over the devices in this way";
  let arguments = (ins Tensor:$input, ShardingAttr:$sharding);
  let results = (outs Tensor:$result);
  let assemblyFormat = "$input $sharding attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def ManualComputationOp
    : Op<Sdy_Dialect, "manual_computation", !listconcat([IsolatedFromAbove], RegionOp)> {
  let summary = "Runs `body` on each device, with its share of each operand: pmap and shard_map";
  let arguments = (ins Variadic<Tensor>:$inputs, ShardingsAttr:$in_shardings,
                       ShardingsAttr:$out_shardings, StrArrayAttr:$manual_axes);
  let results = (outs Variadic<Tensor>);
  let regions = (region SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    int64_t devices();
    int in_dim(size_t i) { return getInShardings().getShardings()[i].dim(); }
    int out_dim(size_t i) { return getOutShardings().getShardings()[i].dim(); }
  }];
}

def ReturnOp : Op<Sdy_Dialect, "return", [Pure, Terminator, HasParent<"ManualComputationOp">]> {
  let arguments = (ins Variadic<Tensor>:$results);
  let assemblyFormat = "attr-dict ($results^ `:` type($results))?";
}
