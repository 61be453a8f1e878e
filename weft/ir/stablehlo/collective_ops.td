// Ops in which all devices take part: StableHLO's, and the two that `lower-collectives` leaves.
//
// Inside sdy.manual_computation the devices are those of its mesh. Anywhere else they are the ranks
// that run the program.

include "weft/ir/base.td"

// `replica_groups` is one group of all devices, or a group for each by itself.
class Collective<string mnemonic, dag attributes, list<Trait> traits = []>
    : Op<Stablehlo_Dialect, mnemonic, !listconcat(traits, [Pure])> {
  let arguments = !con((ins Tensor:$operand, AnyAttr:$replica_groups), attributes,
                       (ins OptionalAttr<AnyAttr>:$channel_handle, UnitAttr:$use_global_device_ids));
  let results = (outs Tensor:$result);
  let hasVerifier = 1;
}

let regions = (region SizedRegion<1>:$computation) in {
  def AllReduceOp : Collective<"all_reduce", (ins), [SameOperandsAndResultType]>;
  def ReduceScatterOp : Collective<"reduce_scatter", (ins IntAttr:$scatter_dimension)>;
}
def AllGatherOp : Collective<"all_gather", (ins IntAttr:$all_gather_dim)>;
def AllToAllOp : Collective<"all_to_all",
    (ins IntAttr:$split_dimension, IntAttr:$concat_dimension, IntAttr:$split_count)>;
// From the first device of the group.
def CollectiveBroadcastOp : Collective<"collective_broadcast", (ins), [SameOperandsAndResultType]>;

// An all_reduce whose result only the root gets. parse_program rewrites it, so no pass meets it.
// With `has_dynamic_root`, the last operand holds each other's root, as a place in the group.
def CollectiveReduceOp : Op<Stablehlo_Dialect, "collective_reduce", [Pure]> {
  let arguments = (ins Variadic<Tensor>:$inputs, AnyAttr:$replica_groups,
                       OptionalAttr<AnyAttr>:$channel_handle, UnitAttr:$use_global_device_ids,
                       UnitAttr:$has_dynamic_root);
  let results = (outs Variadic<Tensor>);
  let regions = (region SizedRegion<1>:$computation);
  let hasVerifier = 1;
}

def CollectivePermuteOp
    : Op<Stablehlo_Dialect, "collective_permute", [Pure, SameOperandsAndResultType]> {
  let arguments = (ins Tensor:$operand, I64ElementsAttr:$source_target_pairs,
                       OptionalAttr<AnyAttr>:$channel_handle);
  let results = (outs Tensor:$result);
  let hasVerifier = 1;
}

class IndexOp<string mnemonic> : Op<Stablehlo_Dialect, mnemonic, [Pure]> {
  let results = (outs 0DTensorOf<[UI32]>:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}
def PartitionIdOp : IndexOp<"partition_id">;
def ReplicaIdOp : IndexOp<"replica_id">;  // The same, except that it is 0 throughout a mesh.

// Its side effect keeps it out of kernels, and in one order on every device.
def CollectiveOp : Weft_Op<"collective", [MemoryEffects<[MemWrite]>]> {
  let summary = "A collective as the runtime has it (weft/runtime/program/collective.h), on a bucket of tensors";
  let arguments = (ins StrAttr:$kind, Variadic<Tensor>:$inputs, IntAttr:$devices,
                       DefaultValuedOptionalAttr<StrAttr, "\"sum\"">:$reduction,
                       DefaultValuedOptionalAttr<IntAttr, "0">:$root,
                       DefaultValuedOptionalAttr<IntAttr, "0">:$fingerprint, UnitAttr:$overlaps);
  let results = (outs Variadic<Tensor>);
  let assemblyFormat = "$kind `(` $inputs `)` attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::weft::Collective describe();
    // Whether each result takes its operand's buffer.
    bool is_in_place();
    // Of the whole tensors.
    int64_t bytes();
  }];
}

def AwaitOp : Weft_Op<"await", [MemoryEffects<[MemWrite]>]> {
  let summary = "Waits for a collective that overlaps, and keeps its buffers alive until then";
  let arguments = (ins Variadic<Tensor>:$inputs, IntAttr:$in_flight);
  let assemblyFormat = "`(` $inputs `)` attr-dict `:` type($inputs)";
}
