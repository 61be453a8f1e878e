// StableHLO's ops, with the names, syntax and semantics of https://openxla.org/stablehlo/spec.
// Any region may use values from above.

include "weft/ir/stablehlo/stablehlo_attributes.td"

// Elementwise ops.

class Unary<string mnemonic, Type type> : UnaryOp<Stablehlo_Dialect, mnemonic, type>;
// weft's functions have one accuracy, whatever is asked for.
class Function<string mnemonic> : Unary<mnemonic, InexactTensor> {
  let arguments = (ins InexactTensor:$operand, OptionalAttr<AnyAttr>:$result_accuracy);
}
class Binary<string mnemonic, Type type, list<Trait> traits = []>
    : BinaryOp<Stablehlo_Dialect, mnemonic, type, traits>;

def CbrtOp : Function<"cbrt">;
def CeilOp : Unary<"ceil", FloatTensor>;
def ClzOp : Unary<"count_leading_zeros", IntegerTensor>;
def CosineOp : Function<"cosine">;
def ExpOp : Function<"exponential">;
def Exp2Op : Function<"exp2">;
def Expm1Op : Function<"exponential_minus_one">;
def FloorOp : Unary<"floor", FloatTensor>;
def LogOp : Function<"log">;
def Log1pOp : Function<"log_plus_one">;
def Log2Op : Function<"log2">;
def LogisticOp : Function<"logistic">;
def NegOp : Unary<"negate", NumberTensor>;
def NotOp : Unary<"not", BitsTensor>;
def PopulationCountOp : Unary<"popcnt", IntegerTensor>;
def RoundOp : Unary<"round_nearest_afz", FloatTensor>;
def RoundNearestEvenOp : Unary<"round_nearest_even", FloatTensor>;
def RsqrtOp : Function<"rsqrt">;
def SignOp : Unary<"sign", SignedTensor>;
def SineOp : Function<"sine">;
def SqrtOp : Function<"sqrt">;
def TanOp : Function<"tan">;
def TanhOp : Function<"tanh">;

def AddOp : Binary<"add", Tensor, [Commutative]>;
def AndOp : Binary<"and", BitsTensor, [Commutative]>;
def Atan2Op : Binary<"atan2", InexactTensor>;
def DivOp : Binary<"divide", NumberTensor>;
def MaxOp : Binary<"maximum", Tensor, [Commutative]>;
def MinOp : Binary<"minimum", Tensor, [Commutative]>;
def MulOp : Binary<"multiply", Tensor, [Commutative]>;
def OrOp : Binary<"or", BitsTensor, [Commutative]>;
def PowOp : Binary<"power", NumberTensor>;
def RemOp : Binary<"remainder", RealTensor>;
def ShiftLeftOp : Binary<"shift_left", IntegerTensor>;
def ShiftRightArithmeticOp : Binary<"shift_right_arithmetic", IntegerTensor>;
def ShiftRightLogicalOp : Binary<"shift_right_logical", IntegerTensor>;
def SubtractOp : Binary<"subtract", NumberTensor>;
def XorOp : Binary<"xor", BitsTensor, [Commutative]>;

class Plain<string mnemonic, dag inputs, Type result, list<Trait> traits = []>
    : PlainOp<Stablehlo_Dialect, mnemonic, traits> {
  let arguments = inputs;
  let results = (outs result:$result);
}

def ConvertOp : Plain<"convert", (ins Tensor:$operand), Tensor, [ElementwiseOp]>;
def IsFiniteOp : Plain<"is_finite", (ins FloatTensor:$x), BoolTensor, [ElementwiseOp]>;
// These make a token, and are read as constants.
def CreateTokenOp : Plain<"create_token", (ins), BoolTensor>;
def AfterAllOp : Plain<"after_all", (ins Variadic<BoolTensor>:$inputs), BoolTensor>;
// a * b + c, rounded once.
def FmaOp : Plain<"fma", (ins FloatTensor:$a, FloatTensor:$b, FloatTensor:$c), FloatTensor,
                  [ElementwiseOp, SameOperandsAndResultType]>;

let hasVerifier = 1 in {
  def AbsOp : Plain<"abs", (ins SignedTensor:$operand), RealTensor, [ElementwiseOp]>;
  def RealOp : Plain<"real", (ins InexactTensor:$operand), FloatTensor, [ElementwiseOp]>;
  def ImagOp : Plain<"imag", (ins InexactTensor:$operand), FloatTensor, [ElementwiseOp]>;
  def ComplexOp : Plain<"complex", (ins FloatTensor:$lhs, FloatTensor:$rhs), ComplexTensor,
                        [ElementwiseOp]>;
  // `pred`, `min` and `max` may be scalars.
  def SelectOp : Plain<"select", (ins BoolTensor:$pred, Tensor:$on_true, Tensor:$on_false), Tensor,
                       [ElementwiseOp]>;
  def ClampOp : Plain<"clamp", (ins Tensor:$min, Tensor:$operand, Tensor:$max), Tensor,
                      [ElementwiseOp]>;
  def BitcastConvertOp : Plain<"bitcast_convert", (ins Tensor:$operand), Tensor>;
  def ReshapeOp : Plain<"reshape", (ins Tensor:$operand), Tensor>;
  def DynamicUpdateSliceOp : Plain<"dynamic_update_slice",
      (ins Tensor:$operand, Tensor:$update, Variadic<IntegerTensor>:$start_indices), Tensor>;
}

class Stablehlo_Op<string mnemonic, list<Trait> traits = []>
    : Op<Stablehlo_Dialect, mnemonic, !listconcat(traits, [Pure])> {
  let results = (outs Tensor:$result);
  let hasVerifier = 1;
  string signature = " attr-dict `:` functional-type(operands, results)";
}

def CompareOp : Stablehlo_Op<"compare", [ElementwiseOp]> {
  let arguments = (ins Tensor:$lhs, Tensor:$rhs, ComparisonDirectionAttr:$comparison_direction,
                       OptionalAttr<ComparisonTypeAttr>:$compare_type);
  let results = (outs BoolTensor:$result);
  let assemblyFormat = "$comparison_direction `,` $lhs `,` $rhs (`,` $compare_type^)?" # signature;
  let extraClassDeclaration = [{
    bool is_total_order() { return getCompareType() == ComparisonType::TOTALORDER; }
  }];
}

def ReducePrecisionOp
    : Stablehlo_Op<"reduce_precision", [ElementwiseOp, SameOperandsAndResultType]> {
  let arguments = (ins FloatTensor:$operand, I32Attr:$exponent_bits, I32Attr:$mantissa_bits);
  let assemblyFormat = [{
    $operand `,` `format` `=` custom<FloatFormat>($exponent_bits, $mantissa_bits) attr-dict `:`
    type($result)
  }];
}

// Ops that make or move elements.

def DenseAttr : Attr<CPred<"::llvm::isa<::mlir::DenseIntOrFPElementsAttr>($_self)">,
                     "elements written as dense<...>"> {
  let storageType = "::mlir::DenseElementsAttr";
  let returnType = "::mlir::DenseElementsAttr";
  let convertFromStorage = "$_self";
}

def ConstantOp : Stablehlo_Op<"constant", [ConstantLike]> {
  let arguments = (ins DenseAttr:$value);
  let builders = [OpBuilder<(ins "::mlir::DenseElementsAttr":$value),
                            "build($_builder, $_state, value.getType(), value);">];
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;  // Only yields the value, as ConstantLike requires.
}

def IotaOp : Stablehlo_Op<"iota"> {
  let arguments = (ins IntAttr:$iota_dimension);
  let results = (outs NumberTensor:$output);
  let assemblyFormat = "`dim` `=` $iota_dimension attr-dict `:` type($output)";
}

def BroadcastInDimOp : Stablehlo_Op<"broadcast_in_dim"> {
  let arguments = (ins Tensor:$operand, DenseI64ArrayAttr:$broadcast_dimensions);
  let assemblyFormat = "$operand `,` `dims` `=` $broadcast_dimensions" # signature;
}

def TransposeOp : Stablehlo_Op<"transpose"> {
  let arguments = (ins Tensor:$operand, DenseI64ArrayAttr:$permutation);
  let assemblyFormat = "$operand `,` `dims` `=` $permutation" # signature;
}

def ReverseOp : Stablehlo_Op<"reverse", [SameOperandsAndResultType]> {
  let arguments = (ins Tensor:$operand, DenseI64ArrayAttr:$dimensions);
  let assemblyFormat = "$operand `,` `dims` `=` $dimensions attr-dict `:` type($result)";
}

def SliceOp : Stablehlo_Op<"slice"> {
  let arguments = (ins Tensor:$operand, DenseI64ArrayAttr:$start_indices,
                       DenseI64ArrayAttr:$limit_indices, DenseI64ArrayAttr:$strides);
  let assemblyFormat =
      "$operand custom<Ranges>($start_indices, $limit_indices, $strides)" # signature;
}

def PadOp : Stablehlo_Op<"pad"> {
  let arguments = (ins Tensor:$operand, Tensor:$padding_value, DenseI64ArrayAttr:$edge_padding_low,
                       DenseI64ArrayAttr:$edge_padding_high, DenseI64ArrayAttr:$interior_padding);
  let assemblyFormat = [{
    $operand `,` $padding_value `,` `low` `=` $edge_padding_low `,` `high` `=` $edge_padding_high
    `,` `interior` `=` $interior_padding
  }] # signature;
}

def ConcatenateOp : Stablehlo_Op<"concatenate"> {
  let arguments = (ins Variadic<Tensor>:$inputs, IntAttr:$dimension);
  let assemblyFormat = "custom<LeadingOperands>($inputs) `dim` `=` $dimension" # signature;
}

def DynamicSliceOp : Stablehlo_Op<"dynamic_slice"> {
  let arguments = (ins Tensor:$operand, Variadic<IntegerTensor>:$start_indices,
                       DenseI64ArrayAttr:$slice_sizes);
  let assemblyFormat =
      "$operand `,` custom<LeadingOperands>($start_indices) `sizes` `=` $slice_sizes" # signature;
}

def GatherOp : Stablehlo_Op<"gather"> {
  let arguments = (ins Tensor:$operand, IntegerTensor:$start_indices,
                       GatherDimensionNumbers:$dimension_numbers, DenseI64ArrayAttr:$slice_sizes,
                       DefaultValuedOptionalAttr<BoolAttr, "false">:$indices_are_sorted);
}

def OptimizationBarrierOp : Stablehlo_Op<"optimization_barrier"> {
  let arguments = (ins Variadic<Tensor>:$operand);
  let results = (outs Variadic<Tensor>:$result);
  let hasCustomAssemblyFormat = 1;
}

def RngBitGeneratorOp : Stablehlo_Op<"rng_bit_generator"> {
  let arguments = (ins RngAlgorithmAttr:$rng_algorithm, IntegerTensor:$initial_state);
  let results = (outs IntegerTensor:$output_state, NumberTensor:$output);
  let assemblyFormat = "$initial_state `,` `algorithm` `=` $rng_algorithm" # signature;
}

// parse_program draws these from a state that each call takes afresh.
def RngOp : Stablehlo_Op<"rng"> {
  let arguments = (ins Tensor:$a, Tensor:$b, IntegerTensor:$shape,
                       RngDistributionAttr:$rng_distribution);
  let assemblyFormat = "$a `,` $b `,` $shape `,` `distribution` `=` $rng_distribution" # signature;
}

// parse_program puts a tuple's tensors in its place, so no pass meets these.
def TupleOp : Op<Stablehlo_Dialect, "tuple"> {
  let arguments = (ins Variadic<AnyType>:$val);
  let results = (outs AnyTuple:$result);
  let assemblyFormat = "$val attr-dict `:` custom<Tuple>(type($val), type($result))";
}

def GetTupleElementOp : Op<Stablehlo_Dialect, "get_tuple_element"> {
  let arguments = (ins AnyTuple:$operand, I32Attr:$index);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$operand `[` $index `]` attr-dict `:` functional-type(operands, results)";
}

// Ops on the last dimensions, for each index of the others.

def FftOp : Stablehlo_Op<"fft"> {
  let arguments = (ins InexactTensor:$operand, FftTypeAttr:$fft_type, DenseI64ArrayAttr:$fft_length);
  let assemblyFormat = "$operand `,` `type` `=` $fft_type `,` `length` `=` $fft_length" # signature;
}

// The other triangle is not read, and is zero in the result. A matrix with a pivot of zero or less
// gives NaN throughout.
def CholeskyOp : Stablehlo_Op<"cholesky", [SameOperandsAndResultType]> {
  let arguments = (ins InexactTensor:$a, DefaultValuedOptionalAttr<BoolAttr, "false">:$lower);
  let assemblyFormat = "$a (`,` `lower` `=` $lower^)? attr-dict `:` type($result)";
}

def TriangularSolveOp : Stablehlo_Op<"triangular_solve"> {
  let arguments = (ins InexactTensor:$a, InexactTensor:$b, BoolAttr:$left_side, BoolAttr:$lower,
                       BoolAttr:$unit_diagonal, TransposeAttr:$transpose_a);
}

// Contractions.

def DotGeneralOp : Stablehlo_Op<"dot_general"> {
  let arguments = (ins Tensor:$lhs, Tensor:$rhs, DotDimensionNumbers:$dot_dimension_numbers,
                       OptionalAttr<PrecisionConfigAttr>:$precision_config,
                       OptionalAttr<DotAlgorithm>:$algorithm);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` custom<Contraction>($dot_dimension_numbers, $precision_config, $algorithm)
  }] # signature;
}

// window_of() in shapes.h reads these with their defaults.
defvar OptionalDims = OptionalAttr<DenseI64ArrayAttr>;
defvar OptionalPadding = OptionalAttr<I64ElementsAttr>;

def ConvolutionOp : Stablehlo_Op<"convolution"> {
  let arguments = (ins Tensor:$lhs, Tensor:$rhs, OptionalDims:$window_strides,
                       OptionalPadding:$padding, OptionalDims:$lhs_dilation,
                       OptionalDims:$rhs_dilation, OptionalAttr<DenseBoolArrayAttr>:$window_reversal,
                       ConvDimensionNumbers:$dimension_numbers, IntAttr:$feature_group_count,
                       IntAttr:$batch_group_count,
                       OptionalAttr<PrecisionConfigAttr>:$precision_config);
  let assemblyFormat = [{
    `(` $lhs `,` $rhs `)` `dim_numbers` `=` custom<Layouts>($dimension_numbers) `,` `window` `=`
    custom<Window>($window_strides, $padding, $lhs_dilation, $rhs_dilation, $window_reversal)
  }] # signature;
}

// Ops with regions.

def ReturnOp : Op<Stablehlo_Dialect, "return", [Pure, Terminator]> {
  let arguments = (ins Variadic<Tensor>:$results);
  let assemblyFormat = "$results attr-dict (`:` type($results)^)?";
}

class WithRegions<string mnemonic, list<Trait> traits = []>
    : Op<Stablehlo_Dialect, mnemonic, !listconcat(traits, RegionOp)> {
  let results = (outs Variadic<Tensor>);
  let hasRegionVerifier = 1;
}

def ReduceOp : WithRegions<"reduce", [SameVariadicOperandSize]> {
  let arguments = (ins Variadic<Tensor>:$inputs, Variadic<Tensor>:$init_values,
                       DenseI64ArrayAttr:$dimensions);
  let regions = (region SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
}

def ReduceWindowOp : WithRegions<"reduce_window", [SameVariadicOperandSize]> {
  let arguments = (ins Variadic<Tensor>:$inputs, Variadic<Tensor>:$init_values,
                       DenseI64ArrayAttr:$window_dimensions, OptionalDims:$window_strides,
                       OptionalDims:$base_dilations, OptionalDims:$window_dilations,
                       OptionalPadding:$padding);
  let regions = (region SizedRegion<1>:$body);
}

def SelectAndScatterOp : WithRegions<"select_and_scatter"> {
  let arguments = (ins Tensor:$operand, Tensor:$source, Tensor:$init_value,
                       OptionalDims:$window_dimensions, OptionalDims:$window_strides,
                       OptionalPadding:$padding);
  let results = (outs Tensor:$result);
  let regions = (region SizedRegion<1>:$select, SizedRegion<1>:$scatter);
}

def ScatterOp : WithRegions<"scatter", [SameVariadicOperandSize]> {
  let arguments = (ins Variadic<Tensor>:$inputs, IntegerTensor:$scatter_indices,
                       Variadic<Tensor>:$updates,
                       ScatterDimensionNumbers:$scatter_dimension_numbers,
                       DefaultValuedOptionalAttr<BoolAttr, "false">:$indices_are_sorted,
                       DefaultValuedOptionalAttr<BoolAttr, "false">:$unique_indices);
  let regions = (region SizedRegion<1>:$update_computation);
}

def SortOp : WithRegions<"sort"> {
  let arguments = (ins Variadic<Tensor>:$inputs,
                       DefaultValuedOptionalAttr<IntAttr, "-1">:$dimension,
                       DefaultValuedOptionalAttr<BoolAttr, "false">:$is_stable);
  let regions = (region SizedRegion<1>:$comparator);
  let extraClassDeclaration = [{
    // `dimension`, counted from the front.
    int64_t axis();
  }];
}

def MapOp : WithRegions<"map"> {
  let arguments = (ins Variadic<Tensor>:$inputs, DenseI64ArrayAttr:$dimensions);
  let results = (outs Tensor:$result);
  let regions = (region SizedRegion<1>:$computation);
}

def WhileOp : WithRegions<"while"> {
  let arguments = (ins Variadic<Tensor>:$operand);
  let regions = (region SizedRegion<1>:$cond, SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
}

def IfOp : WithRegions<"if"> {
  let arguments = (ins BoolTensor:$pred);
  let regions = (region SizedRegion<1>:$true_branch, SizedRegion<1>:$false_branch);
}

// An index out of range takes the last branch.
def CaseOp : WithRegions<"case"> {
  let arguments = (ins IntegerTensor:$index);
  let regions = (region VariadicRegion<SizedRegion<1>>:$branches);
}

// A call of `decomposition`, under a name. ir::verify() checks the callee.
def CompositeOp : Stablehlo_Op<"composite"> {
  let arguments = (ins Variadic<Tensor>:$inputs, StrAttr:$name,
                       OptionalAttr<DictionaryAttr>:$composite_attributes,
                       FlatSymbolRefAttr:$decomposition, OptionalAttr<I32Attr>:$version);
  let results = (outs Variadic<Tensor>);
  let assemblyFormat = "$name $inputs" # signature;
  let hasVerifier = 0;
}
