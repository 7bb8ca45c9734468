// The ops of the stablehlo dialect. The StableHLO specification says what each means.

include "mlir/IR/SymbolInterfaces.td"
include "mlir/dialects/stablehlo/attributes.td"

class Stablehlo_Op<string mnemonic, list<Trait> traits = []> : Op<Stablehlo_Dialect, mnemonic, traits> {
  // How most ops' syntax ends.
  string signature = " attr-dict `:` functional-type(operands, results)";
  // The verifiers are in verify_*.cc, grouped as the ops are here.
  let hasVerifier = 1;
  // Ferry reads these ops far more than it makes them, and ODS's many builders are slow to compile.
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "::mlir::TypeRange":$types, "::mlir::ValueRange":$operands,
                                 CArg<"::llvm::ArrayRef<::mlir::NamedAttribute>", "{}">:$attributes,
                                 CArg<"unsigned", "0">:$regions),
                            "BuildOp($_state, types, operands, attributes, regions);">];
}

class PureOp<string mnemonic, list<Trait> traits = []> : Stablehlo_Op<mnemonic, traits # [NoMemoryEffect]> {
  let results = (outs Elements:$result);
}

class RegionOp<string mnemonic, list<Trait> traits = []> : Stablehlo_Op<mnemonic, traits # [RecursiveMemoryEffects]> {
  let results = (outs Variadic<Elements>);
  let hasVerifier = 0;
  let hasRegionVerifier = 1;
}

defvar Dims = DenseI64ArrayAttr;
defvar OptionalDims = OptionalAttr<DenseI64ArrayAttr>;
defvar Flag = DefaultValuedOptionalAttr<BoolAttr, "false">;
defvar Precisions = OptionalAttr<TypedArrayAttrBase<PrecisionAttr, "an array of precisions">>;
defvar Padding = OptionalAttr<I64ElementsAttr>;

//===--- Sources ---===//

def ConstantOp : PureOp<"constant", [ConstantLike]> {
  let arguments = (ins ElementsAttr:$value);
  let results = (outs AnyElements:$output);
  let hasCustomAssemblyFormat = 1;
  let hasFolder = 1;
  let extraClassDefinition = "::mlir::OpFoldResult $cppClass::fold(FoldAdaptor) { return getValue(); }";
}

def IotaOp : PureOp<"iota"> {
  let arguments = (ins I64Attr:$iota_dimension);
  let results = (outs Numbers:$output);
  let assemblyFormat = "`dim` `=` $iota_dimension attr-dict `:` type($output)";
}

def RngOp : Stablehlo_Op<"rng"> {
  let arguments = (ins Scalar:$a, Scalar:$b, Sizes:$shape, RngDistributionAttr:$rng_distribution);
  let results = (outs Tensors<["Boolean", "Integer", "Float"], "a ranked tensor of booleans, integers or floats">:$result);
  let assemblyFormat = "$a `,` $b `,` $shape `,` `distribution` `=` $rng_distribution" # signature;
}

def RngBitGeneratorOp : PureOp<"rng_bit_generator"> {
  let arguments = (ins RngAlgorithmAttr:$rng_algorithm, IntegersOrFloats:$initial_state);
  let results = (outs IntegersOrFloats:$output_state, IntegersOrFloats:$output);
  let assemblyFormat = "$initial_state `,` `algorithm` `=` $rng_algorithm" # signature;
}

//===--- Elementwise ops ---===//

defvar verify_uniform = "::llvm::LogicalResult $cppClass::verify() { return VerifyUniformOp(*this); }";

class UnaryOp<string mnemonic, Type from, Type to = from> : PureOp<mnemonic> {
  let arguments = (ins from:$operand);
  let results = (outs to:$result);
  let assemblyFormat = "$operand attr-dict `:` custom<SharedType>(type($operand), type($result))";
}

class UniformUnaryOp<string mnemonic, Type type> : UnaryOp<mnemonic, type> {
  let extraClassDefinition = verify_uniform;
}

class ApproximateOp<string mnemonic> : UniformUnaryOp<mnemonic, Inexact> {
  let arguments = (ins Inexact:$operand, OptionalAttr<ResultAccuracyAttr>:$result_accuracy);
}

class BinaryOp<string mnemonic, Type type> : PureOp<mnemonic> {
  let arguments = (ins type:$lhs, type:$rhs);
  let results = (outs type:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` custom<SharedType>(type($lhs), type($rhs), type($result))";
}

class UniformBinaryOp<string mnemonic, Type type> : BinaryOp<mnemonic, type> {
  let extraClassDefinition = verify_uniform;
}

def CeilOp : UniformUnaryOp<"ceil", Reals>;
def ClzOp : UniformUnaryOp<"count_leading_zeros", Integers>;
def FloorOp : UniformUnaryOp<"floor", Reals>;
def NegOp : UniformUnaryOp<"negate", Numbers>;
def NotOp : UniformUnaryOp<"not", Bits>;
def PopulationCountOp : UniformUnaryOp<"popcnt", Integers>;
def RoundNearestEvenOp : UniformUnaryOp<"round_nearest_even", Reals>;
def RoundOp : UniformUnaryOp<"round_nearest_afz", Reals>;
def SignOp : UniformUnaryOp<"sign", SignedNumbers>;

def CbrtOp : ApproximateOp<"cbrt">;
def CosineOp : ApproximateOp<"cosine">;
def Exp2Op : ApproximateOp<"exp2">;
def ExpOp : ApproximateOp<"exponential">;
def Expm1Op : ApproximateOp<"exponential_minus_one">;
def Log1pOp : ApproximateOp<"log_plus_one">;
def Log2Op : ApproximateOp<"log2">;
def LogOp : ApproximateOp<"log">;
def LogisticOp : ApproximateOp<"logistic">;
def RsqrtOp : ApproximateOp<"rsqrt">;
def SineOp : ApproximateOp<"sine">;
def SqrtOp : ApproximateOp<"sqrt">;
def TanOp : ApproximateOp<"tan">;
def TanhOp : ApproximateOp<"tanh">;

def AbsOp : UnaryOp<"abs", SignedNumbers>;
def ConvertOp : UnaryOp<"convert", PlainElements>;
def ImagOp : UnaryOp<"imag", FloatsOrComplex, Floats>;
def RealOp : UnaryOp<"real", FloatsOrComplex, Floats>;
def UniformDequantizeOp : UnaryOp<"uniform_dequantize", QuantizedNumbers, Floats>;
def UniformQuantizeOp : UnaryOp<"uniform_quantize",
    Tensors<["Float", "Quantized", "PerAxis"], "a ranked tensor of floats or quantized numbers">, QuantizedNumbers>;

def AddOp : BinaryOp<"add", AnyElements>;
def AndOp : UniformBinaryOp<"and", Bits>;
def Atan2Op : UniformBinaryOp<"atan2", Inexact>;
def DivOp : UniformBinaryOp<"divide", Numbers>;
def MaxOp : UniformBinaryOp<"maximum", Elements>;
def MinOp : UniformBinaryOp<"minimum", Elements>;
def MulOp : UniformBinaryOp<"multiply", Elements>;
def OrOp : UniformBinaryOp<"or", Bits>;
def PowOp : UniformBinaryOp<"power", Numbers>;
def RemOp : UniformBinaryOp<"remainder", Numbers>;
def ShiftLeftOp : UniformBinaryOp<"shift_left", Integers>;
def ShiftRightArithmeticOp : UniformBinaryOp<"shift_right_arithmetic", Integers>;
def ShiftRightLogicalOp : UniformBinaryOp<"shift_right_logical", Integers>;
def SubtractOp : UniformBinaryOp<"subtract", Numbers>;
def XorOp : UniformBinaryOp<"xor", Bits>;

def FmaOp : PureOp<"fma"> {
  let arguments = (ins Floats:$a, Floats:$b, Floats:$c);
  let results = (outs Floats:$result);
  let assemblyFormat = "$a `,` $b `,` $c attr-dict `:` custom<SharedType>(type($a), type($b), type($c), type($result))";
  let extraClassDefinition = verify_uniform;
}

def BitcastConvertOp : PureOp<"bitcast_convert"> {
  let arguments = (ins AnyElements:$operand);
  let results = (outs AnyElements:$result);
  let assemblyFormat = "operands" # signature;
}

def ClampOp : PureOp<"clamp"> {
  let arguments = (ins Elements:$min, Elements:$operand, Elements:$max);
  let assemblyFormat = [{
    $min `,` $operand `,` $max attr-dict `:` custom<SharedType>(type($min), type($operand), type($max), type($result))
  }];
}

def CompareOp : PureOp<"compare"> {
  let arguments = (ins Elements:$lhs, Elements:$rhs, ComparisonDirectionAttr:$comparison_direction,
                       OptionalAttr<ComparisonTypeAttr>:$compare_type);
  let results = (outs Booleans:$result);
  let assemblyFormat = "$comparison_direction `,` $lhs `,` $rhs (`,` $compare_type^)?" # signature;
}

def ComplexOp : BinaryOp<"complex", Floats> {
  let results = (outs Tensors<["Complex"], "a ranked tensor of complex numbers">:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` custom<ComplexTypes>(type($lhs), type($rhs), type($result))";
}

def IsFiniteOp : PureOp<"is_finite"> {
  let arguments = (ins Reals:$x);
  let results = (outs Booleans:$y);
  let assemblyFormat = "operands" # signature;
}

def ReducePrecisionOp : PureOp<"reduce_precision"> {
  let arguments = (ins Reals:$operand, I32Attr:$exponent_bits, I32Attr:$mantissa_bits);
  let results = (outs Reals:$output);
  let assemblyFormat = [{
    $operand `,` `format` `=` custom<FloatFormat>($exponent_bits, $mantissa_bits) attr-dict `:`
    custom<SharedType>(type($operand), type($output))
  }];
}

def SelectOp : PureOp<"select"> {
  let arguments = (ins Booleans:$pred, Elements:$on_true, Elements:$on_false);
  let assemblyFormat = [{
    $pred `,` $on_true `,` $on_false attr-dict `:`
    custom<SelectTypes>(type($pred), type($on_true), type($on_false), type($result))
  }];
}

//===--- Data movement ---===//

def BroadcastOp : PureOp<"broadcast"> {
  let arguments = (ins Elements:$operand, Dims:$broadcast_sizes);
  let assemblyFormat = "$operand `,` `sizes` `=` $broadcast_sizes" # signature;
}

def BroadcastInDimOp : PureOp<"broadcast_in_dim"> {
  let arguments = (ins AnyElements:$operand, Dims:$broadcast_dimensions);
  let results = (outs AnyElements:$result);
  let assemblyFormat = "$operand `,` `dims` `=` $broadcast_dimensions" # signature;
}

def ConcatenateOp : PureOp<"concatenate"> {
  let arguments = (ins Variadic<Elements>:$inputs, I64Attr:$dimension);
  let assemblyFormat = "custom<LeadingOperands>($inputs) `dim` `=` $dimension" # signature;
}

def DynamicSliceOp : PureOp<"dynamic_slice"> {
  let arguments = (ins Elements:$operand, Variadic<IntegerScalar>:$start_indices, Dims:$slice_sizes);
  let assemblyFormat = "$operand `,` custom<LeadingOperands>($start_indices) `sizes` `=` $slice_sizes" # signature;
}

def DynamicUpdateSliceOp : PureOp<"dynamic_update_slice"> {
  let arguments = (ins Elements:$operand, Elements:$update, Variadic<IntegerScalar>:$start_indices);
  let assemblyFormat = "operands" # signature;
}

def GatherOp : PureOp<"gather"> {
  let arguments = (ins Elements:$operand, Integers:$start_indices, GatherDimensionNumbersAttr:$dimension_numbers,
                       Dims:$slice_sizes, Flag:$indices_are_sorted);
}

def PadOp : PureOp<"pad"> {
  let arguments = (ins Elements:$operand, Scalar:$padding_value, Dims:$edge_padding_low, Dims:$edge_padding_high,
                       Dims:$interior_padding);
  let assemblyFormat = [{
    $operand `,` $padding_value `,` `low` `=` $edge_padding_low `,` `high` `=` $edge_padding_high `,`
    `interior` `=` $interior_padding
  }] # signature;
}

def ReshapeOp : PureOp<"reshape"> {
  let arguments = (ins AnyElements:$operand);
  let results = (outs AnyElements:$result);
  let assemblyFormat = "operands" # signature;
}

def ReverseOp : PureOp<"reverse"> {
  let arguments = (ins Elements:$operand, Dims:$dimensions);
  let assemblyFormat =
      "$operand `,` `dims` `=` $dimensions attr-dict `:` custom<SharedType>(type($operand), type($result))";
}

def SliceOp : PureOp<"slice"> {
  let arguments = (ins Elements:$operand, Dims:$start_indices, Dims:$limit_indices, Dims:$strides);
  let assemblyFormat = "$operand custom<SliceRanges>($start_indices, $limit_indices, $strides)" # signature;
}

def TorchIndexSelectOp : PureOp<"torch_index_select"> {
  let arguments = (ins Elements:$operand, Elements:$index, I64Attr:$dim, I64Attr:$batch_dims);
}

def TransposeOp : PureOp<"transpose"> {
  let arguments = (ins AnyElements:$operand, Dims:$permutation);
  let results = (outs AnyElements:$result);
  let assemblyFormat = "$operand `,` `dims` `=` $permutation" # signature;
}

//===--- Ops that apply a function ---===//

def MapOp : RegionOp<"map"> {
  let arguments = (ins Variadic<Elements>:$inputs, Dims:$dimensions);
  let results = (outs Elements:$result);
  let regions = (region SizedRegion<1>:$computation);
}

def ReduceOp : RegionOp<"reduce", [SameVariadicOperandSize]> {
  let arguments = (ins Variadic<Elements>:$inputs, Variadic<Elements>:$init_values, Dims:$dimensions);
  let regions = (region SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
}

def ReduceWindowOp : RegionOp<"reduce_window", [SameVariadicOperandSize]> {
  let arguments = (ins Variadic<Elements>:$inputs, Variadic<Elements>:$init_values, Dims:$window_dimensions,
                       OptionalDims:$window_strides, OptionalDims:$base_dilations, OptionalDims:$window_dilations,
                       Padding:$padding);
  let regions = (region SizedRegion<1>:$body);
}

def ScatterOp : RegionOp<"scatter", [SameVariadicOperandSize]> {
  let arguments = (ins Variadic<Elements>:$inputs, Integers:$scatter_indices, Variadic<Elements>:$updates,
                       ScatterDimensionNumbersAttr:$scatter_dimension_numbers, Flag:$indices_are_sorted,
                       Flag:$unique_indices);
  let regions = (region SizedRegion<1>:$update_computation);
}

def SelectAndScatterOp : RegionOp<"select_and_scatter"> {
  let arguments = (ins Elements:$operand, Elements:$source, Elements:$init_value, OptionalDims:$window_dimensions,
                       OptionalDims:$window_strides, Padding:$padding);
  let results = (outs Elements:$result);
  let regions = (region SizedRegion<1>:$select, SizedRegion<1>:$scatter);
}

def SortOp : RegionOp<"sort"> {
  let arguments = (ins Variadic<Elements>:$inputs, DefaultValuedOptionalAttr<I64Attr, "-1">:$dimension, Flag:$is_stable);
  let regions = (region SizedRegion<1>:$comparator);
}

//===--- Linear algebra ---===//

def BatchNormGradOp : PureOp<"batch_norm_grad"> {
  let arguments = (ins Reals:$operand, RealVector:$scale, RealVector:$mean, RealVector:$variance, Reals:$grad_output,
                       F32Attr:$epsilon, I64Attr:$feature_index);
  let results = (outs Reals:$grad_operand, RealVector:$grad_scale, RealVector:$grad_offset);
}

def BatchNormInferenceOp : PureOp<"batch_norm_inference"> {
  let arguments = (ins Reals:$operand, RealVector:$scale, RealVector:$offset, RealVector:$mean, RealVector:$variance,
                       F32Attr:$epsilon, I64Attr:$feature_index);
}

def BatchNormTrainingOp : PureOp<"batch_norm_training"> {
  let arguments = (ins Reals:$operand, RealVector:$scale, RealVector:$offset, F32Attr:$epsilon, I64Attr:$feature_index);
  let results = (outs Reals:$output, RealVector:$batch_mean, RealVector:$batch_var);
}

def CholeskyOp : PureOp<"cholesky"> {
  let arguments = (ins Inexact:$a, Flag:$lower);
  let assemblyFormat = "$a (`,` `lower` `=` $lower^)? attr-dict `:` custom<SharedType>(type($a), type($result))";
}

defvar convolution_attributes = (ins
  OptionalDims:$lhs_dilation, OptionalDims:$rhs_dilation, OptionalAttr<DenseBoolArrayAttr>:$window_reversal,
  ConvDimensionNumbersAttr:$dimension_numbers, I64Attr:$feature_group_count, I64Attr:$batch_group_count,
  Precisions:$precision_config);

def ConvolutionOp : PureOp<"convolution"> {
  let arguments = !con((ins Elements:$lhs, AnyElements:$rhs, OptionalDims:$window_strides, Padding:$padding),
                       convolution_attributes);
  let results = (outs AnyElements:$result);
  let assemblyFormat = [{
    `(` operands `)` `dim_numbers` `=` custom<ConvolutionLayouts>($dimension_numbers) `,`
    `window` `=` custom<Window>($window_strides, $padding, $lhs_dilation, $rhs_dilation, $window_reversal)
  }] # signature;
}

def DotOp : PureOp<"dot"> {
  let arguments = (ins Elements:$lhs, AnyElements:$rhs, Precisions:$precision_config);
  let results = (outs AnyElements:$result);
  let assemblyFormat = "$lhs `,` $rhs `` custom<DotOptions>($precision_config)" # signature;
}

def DotGeneralOp : PureOp<"dot_general"> {
  let arguments = (ins Elements:$lhs, AnyElements:$rhs, Variadic<IntegersOrFloats>:$ext_operands,
                       DotDimensionNumbersAttr:$dot_dimension_numbers, Precisions:$precision_config,
                       OptionalAttr<DotAlgorithmAttr>:$algorithm, OptionalAttr<BlockScalingAttr>:$block_scaling_config,
                       OptionalAttr<SparsityAttr>:$sparsity_config);
  let results = (outs AnyElements:$result);
  let assemblyFormat = [{
    $lhs `,` $rhs `,` (` ` `[` $ext_operands^ `]` `,`)? custom<DotDimensions>($dot_dimension_numbers) ``
    custom<DotOptions>($precision_config, $algorithm)
  }] # signature;
  let extraClassDeclaration = [{
    // Of operand 0 or 1. Null if it has none.
    TensorBlockScalingAttr getScalingOf(unsigned factor);
    TensorSparsityAttr getSparsityOf(unsigned factor);
    // Along one dimension of a verified factor with scales: a block is `size / step` runs of `step` elements, which
    // start `stride` apart.
    struct Blocks {
      int64_t size, step, stride;
    };
    static Blocks getBlocks(TensorBlockScalingAttr scaling, int64_t dim, int64_t elements, int64_t scales);
  }];
}

// The specification does not define these two, so their `einsum_config` is checked where it is compiled.
def EinsumOp : PureOp<"einsum"> {
  let arguments = (ins Elements:$lhs, Elements:$rhs, StrAttr:$einsum_config);
  let assemblyFormat = "$lhs `,` $rhs `,` `config` `=` $einsum_config" # signature;
  let hasVerifier = 0;
}

def UnaryEinsumOp : PureOp<"unary_einsum"> {
  let arguments = (ins Elements:$operand, StrAttr:$einsum_config);
  let assemblyFormat = "$operand `,` `config` `=` $einsum_config" # signature;
  let hasVerifier = 0;
}

def FftOp : PureOp<"fft"> {
  let arguments = (ins FloatsOrComplex:$operand, FftTypeAttr:$fft_type, Dims:$fft_length);
  let assemblyFormat = "$operand `,` `type` `=` $fft_type `,` `length` `=` $fft_length" # signature;
}

def TriangularSolveOp : PureOp<"triangular_solve"> {
  let arguments = (ins FloatsOrComplex:$a, FloatsOrComplex:$b, BoolAttr:$left_side, BoolAttr:$lower,
                       BoolAttr:$unit_diagonal, TransposeAttr:$transpose_a);
}

//===--- Dynamic shapes ---===//

def DynamicBroadcastInDimOp : PureOp<"dynamic_broadcast_in_dim"> {
  let arguments = (ins AnyElements:$operand, Sizes:$output_dimensions, Dims:$broadcast_dimensions,
                       OptionalDims:$known_expanding_dimensions, OptionalDims:$known_nonexpanding_dimensions);
  let results = (outs AnyElements:$result);
  let assemblyFormat = "$operand `,` $output_dimensions `,` `dims` `=` $broadcast_dimensions" # signature;
}

def DynamicConvOp : PureOp<"dynamic_conv"> {
  let arguments = !con((ins Elements:$lhs, AnyElements:$rhs,
                            TensorsOfRank<2, ["Integer"], "an integer tensor of rank 2">:$padding,
                            OptionalDims:$window_strides),
                       convolution_attributes);
  let results = (outs AnyElements:$result);
}

def DynamicGatherOp : PureOp<"dynamic_gather"> {
  let arguments = (ins Elements:$operand, Integers:$start_indices, Sizes:$slice_sizes,
                       GatherDimensionNumbersAttr:$dimension_numbers, Flag:$indices_are_sorted);
}

def DynamicIotaOp : PureOp<"dynamic_iota"> {
  let arguments = (ins Sizes:$output_shape, I64Attr:$iota_dimension);
  let assemblyFormat = "$output_shape `,` `dim` `=` $iota_dimension" # signature;
}

def DynamicPadOp : PureOp<"dynamic_pad"> {
  let arguments = (ins Elements:$operand, Scalar:$padding_value, Sizes:$edge_padding_low, Sizes:$edge_padding_high,
                       Sizes:$interior_padding);
  let assemblyFormat = "operands" # signature;
}

def DynamicReshapeOp : PureOp<"dynamic_reshape"> {
  let arguments = (ins AnyElements:$operand, Sizes:$output_shape);
  let results = (outs AnyElements:$result);
  let assemblyFormat = "operands" # signature;
}

def GetDimensionSizeOp : PureOp<"get_dimension_size"> {
  let arguments = (ins AnyElements:$operand, I64Attr:$dimension);
  let assemblyFormat = "$operand `,` `dim` `=` $dimension" # signature;
}

def RealDynamicSliceOp : PureOp<"real_dynamic_slice"> {
  let arguments = (ins Elements:$operand, Sizes:$start_indices, Sizes:$limit_indices, Sizes:$strides);
  let assemblyFormat = "operands" # signature;
}

def SetDimensionSizeOp : PureOp<"set_dimension_size"> {
  let arguments = (ins Elements:$operand, IntegerScalar:$size, I64Attr:$dimension);
  let assemblyFormat = "$operand `,` $size `,` `dim` `=` $dimension" # signature;
}

//===--- Control flow, calls and tuples ---===//

def CaseOp : RegionOp<"case"> {
  let arguments = (ins IntegerScalar:$index);
  let results = (outs Variadic<TensorOrToken>);
  let regions = (region VariadicRegion<SizedRegion<1>>:$branches);
}

def IfOp : RegionOp<"if"> {
  let arguments = (ins TensorsOfRank<0, ["Boolean"], "a boolean tensor of rank 0">:$pred);
  let results = (outs Variadic<TensorOrToken>);
  let regions = (region SizedRegion<1>:$true_branch, SizedRegion<1>:$false_branch);
}

def WhileOp : RegionOp<"while"> {
  let arguments = (ins Variadic<LoopValue>:$operand);
  let results = (outs Variadic<LoopValue>);
  let regions = (region SizedRegion<1>:$cond, SizedRegion<1>:$body);
  let hasCustomAssemblyFormat = 1;
  // Hides the base class's, which always prints the custom form.
  let extraClassDeclaration = "static ::mlir::OperationName::PrintAssemblyFn getPrintAssemblyFn();";
}

def ReturnOp : Stablehlo_Op<"return", [NoMemoryEffect, Terminator]> {
  let arguments = (ins Variadic<LoopValue>:$results);
  let assemblyFormat = "$results attr-dict (`:` type($results)^)?";
}

def CompositeOp : Stablehlo_Op<"composite", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let arguments = (ins Variadic<AnyValue>:$inputs, StrAttr:$name, OptionalAttr<DictionaryAttr>:$composite_attributes,
                       FlatSymbolRefAttr:$decomposition, DefaultValuedOptionalAttr<I32Attr, "0">:$version);
  let results = (outs Variadic<AnyValue>);
  let regions = (region VariadicRegion<AnyRegion>:$composite_regions);
  let assemblyFormat = "$name operands (` ` `(` $composite_regions^ `)`)?" # signature;
}

defvar Layouts = OptionalAttr<TypedArrayAttrBase<IndexElementsAttr, "an array of layouts">>;

def CustomCallOp : Stablehlo_Op<"custom_call"> {
  let arguments = (ins
    Variadic<AnyType>:$inputs, StrAttr:$call_target_name, Flag:$has_side_effect,
    OptionalAttr<AnyAttrOf<[StrAttr, DictionaryAttr]>>:$backend_config,
    DefaultValuedOptionalAttr<CustomCallApiVersion, "CustomCallApiVersion::API_VERSION_ORIGINAL">:$api_version,
    OptionalAttr<FlatSymbolRefArrayAttr>:$called_computations, Layouts:$operand_layouts, Layouts:$result_layouts,
    OptionalAttr<TypedArrayAttrBase<OutputOperandAliasAttr, "an array of aliases">>:$output_operand_aliases,
    OptionalAttr<ArrayAttr>:$result_tilings);
  let results = (outs Variadic<AnyType>);
  let assemblyFormat = "custom<CallTarget>($call_target_name) `(` $inputs `)`" # signature;
}

def BarrierValue : Values<["Plain", "Quantized", "Token"], "a token or a ranked tensor that is not quantized per axis">;

def OptimizationBarrierOp : PureOp<"optimization_barrier"> {
  let arguments = (ins Variadic<BarrierValue>:$operand);
  let results = (outs Variadic<BarrierValue>:$result);
  let assemblyFormat = "attr-dict ($operand^ `:` custom<PairwiseTypes>(type($operand), type($result))) : (`(` `)`)?";
}

def TupleOp : PureOp<"tuple"> {
  let arguments = (ins Variadic<AnyValue>:$val);
  let results = (outs TupleValue:$result);
  let assemblyFormat = "$val attr-dict `:` custom<TupleTypes>(type($val), type($result))";
}

def GetTupleElementOp : PureOp<"get_tuple_element"> {
  let arguments = (ins TupleValue:$operand, I32Attr:$index);
  let results = (outs AnyValue:$result);
  let assemblyFormat = "$operand `[` $index `]`" # signature;
}

include "mlir/dialects/stablehlo/communication_ops.td"
