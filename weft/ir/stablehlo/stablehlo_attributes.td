#ifndef WEFT_IR_STABLEHLO_ATTRIBUTES_TD
#define WEFT_IR_STABLEHLO_ATTRIBUTES_TD

include "weft/ir/base.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"

class Stablehlo_Enum<string name, list<string> cases>
    : I32Enum<name, name, !foreach(i, !range(cases), I32EnumCase<cases[i], i>)> {
  let cppNamespace = "::weft::stablehlo";
}

def ComparisonDirection
    : Stablehlo_Enum<"ComparisonDirection", ["EQ", "NE", "GE", "GT", "LE", "LT"]>;
def ComparisonType
    : Stablehlo_Enum<"ComparisonType", ["NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED"]>;
def Precision : Stablehlo_Enum<"Precision", ["DEFAULT", "HIGH", "HIGHEST"]>;
def FftType : Stablehlo_Enum<"FftType", ["FFT", "IFFT", "RFFT", "IRFFT"]>;
def Transpose : Stablehlo_Enum<"Transpose", ["NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"]>;
def RngDistribution : Stablehlo_Enum<"RngDistribution", ["UNIFORM", "NORMAL"]>;
def RngAlgorithm : Stablehlo_Enum<"RngAlgorithm", ["DEFAULT", "THREE_FRY", "PHILOX"]>;

def ComparisonDirectionAttr
    : EnumAttr<Stablehlo_Dialect, ComparisonDirection, "comparison_direction">;
def ComparisonTypeAttr : EnumAttr<Stablehlo_Dialect, ComparisonType, "comparison_type">;
def PrecisionAttr : EnumAttr<Stablehlo_Dialect, Precision, "precision">;
def FftTypeAttr : EnumAttr<Stablehlo_Dialect, FftType, "fft_type">;
def TransposeAttr : EnumAttr<Stablehlo_Dialect, Transpose, "transpose">;
def RngDistributionAttr : EnumAttr<Stablehlo_Dialect, RngDistribution, "rng_distribution">;
def RngAlgorithmAttr : EnumAttr<Stablehlo_Dialect, RngAlgorithm, "rng_algorithm">;
def PrecisionConfigAttr : TypedArrayAttrBase<PrecisionAttr, "precision of each operand">;

def Dims : OptionalArrayRefParameter<"int64_t"> {
  let parser = "::weft::ir::parse_dims($_parser)";
  let printer = "::weft::ir::print_dims($_printer, $_self)";
}
// Printed even if empty, where StableHLO's own parser asks for that.
def RequiredDims : ArrayRefParameter<"int64_t"> {
  let parser = Dims.parser;
  let printer = Dims.printer;
}
def IndexVectorDim : DefaultValuedParameter<"int64_t", "0">;

class StructAttr<string name, string keyword, dag fields> : AttrDef<Stablehlo_Dialect, name> {
  let mnemonic = keyword;
  let parameters = fields;
  let assemblyFormat = "`<` struct(params) `>`";
}

def DotDimensionNumbers : StructAttr<"DotDimensionNumbers", "dot", (ins
  Dims:$lhs_batching_dimensions, Dims:$rhs_batching_dimensions,
  Dims:$lhs_contracting_dimensions, Dims:$rhs_contracting_dimensions)>;

// The `round-matmuls` pass carries it out.
def DotAlgorithm : StructAttr<"DotAlgorithm", "dot_algorithm", (ins
  "::mlir::Type":$lhs_precision_type, "::mlir::Type":$rhs_precision_type,
  "::mlir::Type":$accumulation_type, "int64_t":$lhs_component_count,
  "int64_t":$rhs_component_count, "int64_t":$num_primitive_operations,
  "bool":$allow_imprecise_accumulation)>;

def GatherDimensionNumbers : StructAttr<"GatherDimensionNumbers", "gather", (ins
  Dims:$offset_dims, Dims:$collapsed_slice_dims, Dims:$operand_batching_dims,
  Dims:$start_indices_batching_dims, Dims:$start_index_map, IndexVectorDim:$index_vector_dim)>;

def ScatterDimensionNumbers : StructAttr<"ScatterDimensionNumbers", "scatter", (ins
  Dims:$update_window_dims, Dims:$inserted_window_dims, Dims:$input_batching_dims,
  Dims:$scatter_indices_batching_dims, Dims:$scatter_dims_to_operand_dims,
  IndexVectorDim:$index_vector_dim)>;

def OutputOperandAlias : StructAttr<"OutputOperandAlias", "output_operand_alias", (ins
  RequiredDims:$output_tuple_indices, "unsigned":$operand_index,
  RequiredDims:$operand_tuple_indices)> {
  let extraClassDeclaration = [{
    uint64_t result() const { return getOutputTupleIndices().empty() ? 0 : getOutputTupleIndices()[0]; }
  }];
}

// Replica groups as axes of a mesh. parse_program lists the devices instead.
def MeshAxis : StructAttr<"MeshAxis", "mesh_axis", (ins StringRefParameter<>:$name, "int64_t":$size)>;
def AxisRef : StructAttr<"AxisRef", "axis_ref", (ins StringRefParameter<>:$name)>;
def ReplicaGroupMeshAxes : StructAttr<"ReplicaGroupMeshAxes", "replica_group_mesh_axes", (ins
  "::mlir::Attribute":$mesh, "::mlir::ArrayAttr":$axes)>;

def Mesh : AttrDef<Stablehlo_Dialect, "Mesh"> {
  let mnemonic = "mesh";
  let parameters = (ins ArrayRefParameter<"MeshAxisAttr">:$axes,
                        OptionalParameter<"::mlir::DenseIntElementsAttr">:$device_ids);
  let assemblyFormat = "`<` `axes` `=` `[` $axes `]` (`,` `device_ids` `=` $device_ids^)? `>`";
}

def ConvDimensionNumbers : AttrDef<Stablehlo_Dialect, "ConvDimensionNumbers"> {
  let mnemonic = "conv";
  let parameters = (ins
    "int64_t":$input_batch_dimension, "int64_t":$input_feature_dimension,
    ArrayRefParameter<"int64_t">:$input_spatial_dimensions,
    "int64_t":$kernel_input_feature_dimension, "int64_t":$kernel_output_feature_dimension,
    ArrayRefParameter<"int64_t">:$kernel_spatial_dimensions,
    "int64_t":$output_batch_dimension, "int64_t":$output_feature_dimension,
    ArrayRefParameter<"int64_t">:$output_spatial_dimensions);
  let hasCustomAssemblyFormat = 1;
}

#endif  // WEFT_IR_STABLEHLO_ATTRIBUTES_TD
