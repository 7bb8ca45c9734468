// The attributes and types of the stablehlo dialect.

#ifndef FERRY_MLIR_STABLEHLO_ATTRIBUTES_TD_
#define FERRY_MLIR_STABLEHLO_ATTRIBUTES_TD_

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/TensorEncoding.td"
include "mlir/dialects/stablehlo/base.td"

def Stablehlo_TokenType : TypeDef<Stablehlo_Dialect, "Token"> {
  let mnemonic = "token";
}

def Stablehlo_FutureType : TypeDef<Stablehlo_Dialect, "Future"> {
  let mnemonic = "future";
  let parameters = (ins ArrayRefParameter<"::mlir::Type">:$types);
  let assemblyFormat = "`<` $types `>`";
  let genVerifyDecl = 1;
}

//===--- Enums. Their values are also VHLO's wire codes. ---===//

class Stablehlo_Enum<string name, list<string> cases, int first = 0>
    : I32EnumAttr<name, name, !foreach(i, !range(cases), I32EnumAttrCase<cases[i], !add(first, i)>)> {
  let cppNamespace = "::ferry::stablehlo";
  let genSpecializedAttr = 0;
}

def ComparisonDirection : Stablehlo_Enum<"ComparisonDirection", ["EQ", "NE", "GE", "GT", "LE", "LT"]>;
def ComparisonType : Stablehlo_Enum<"ComparisonType", [
    "NOTYPE", "FLOAT", "TOTALORDER", "SIGNED", "UNSIGNED", "WEAKORDER"]>;
def FftType : Stablehlo_Enum<"FftType", ["FFT", "IFFT", "RFFT", "IRFFT"]>;
def Precision : Stablehlo_Enum<"Precision", ["DEFAULT", "HIGH", "HIGHEST"]>;
def ResultAccuracyMode : Stablehlo_Enum<"ResultAccuracyMode", ["DEFAULT", "HIGHEST", "TOLERANCE"]>;
def RngAlgorithm : Stablehlo_Enum<"RngAlgorithm", ["DEFAULT", "THREE_FRY", "PHILOX"]>;
def RngDistribution : Stablehlo_Enum<"RngDistribution", ["UNIFORM", "NORMAL"], 1>;
def Transpose : Stablehlo_Enum<"Transpose", ["TRANSPOSE_INVALID", "NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"]>;

def ComparisonDirectionAttr : EnumAttr<Stablehlo_Dialect, ComparisonDirection, "comparison_direction">;
def ComparisonTypeAttr : EnumAttr<Stablehlo_Dialect, ComparisonType, "comparison_type">;
def FftTypeAttr : EnumAttr<Stablehlo_Dialect, FftType, "fft_type">;
def PrecisionAttr : EnumAttr<Stablehlo_Dialect, Precision, "precision">;
def RngAlgorithmAttr : EnumAttr<Stablehlo_Dialect, RngAlgorithm, "rng_algorithm">;
def RngDistributionAttr : EnumAttr<Stablehlo_Dialect, RngDistribution, "rng_distribution">;
def TransposeAttr : EnumAttr<Stablehlo_Dialect, Transpose, "transpose">;
def ResultAccuracyModeAttr : EnumAttr<Stablehlo_Dialect, ResultAccuracyMode, "result_accuracy_mode"> {
  let assemblyFormat = "`<` $value `>`";
}

// Written as a plain i32.
def CustomCallApiVersion : Stablehlo_Enum<"CustomCallApiVersion", [
    "API_VERSION_UNSPECIFIED", "API_VERSION_ORIGINAL", "API_VERSION_STATUS_RETURNING",
    "API_VERSION_STATUS_RETURNING_UNIFIED", "API_VERSION_TYPED_FFI"]> {
  let genSpecializedAttr = 1;
}

//===--- Structures ---===//

class Stablehlo_Attr<string name, string attrMnemonic, list<Trait> traits = []>
    : AttrDef<Stablehlo_Dialect, name, traits> {
  let mnemonic = attrMnemonic;
}

class Stablehlo_Struct<string name, string mnemonic> : Stablehlo_Attr<name, mnemonic> {
  let assemblyFormat = "`<` struct(params) `>`";
}

// attributes.cc has the syntax of these: named fields, any of which may be left out.
class Stablehlo_Fields<string name, string mnemonic> : Stablehlo_Attr<name, mnemonic> {
  let hasCustomAssemblyFormat = 1;
}

def DimList : ArrayRefParameter<"int64_t">;

def ChannelHandleAttr : Stablehlo_Struct<"ChannelHandle", "channel_handle"> {
  let parameters = (ins "int64_t":$handle, "int64_t":$type);
}

def ConvDimensionNumbersAttr : Stablehlo_Fields<"ConvDimensionNumbers", "conv"> {
  let parameters = (ins
    "int64_t":$input_batch_dimension, "int64_t":$input_feature_dimension, DimList:$input_spatial_dimensions,
    "int64_t":$kernel_input_feature_dimension, "int64_t":$kernel_output_feature_dimension,
    DimList:$kernel_spatial_dimensions,
    "int64_t":$output_batch_dimension, "int64_t":$output_feature_dimension, DimList:$output_spatial_dimensions);
}

def DotDimensionNumbersAttr : Stablehlo_Fields<"DotDimensionNumbers", "dot"> {
  let parameters = (ins DimList:$lhs_batching_dimensions, DimList:$rhs_batching_dimensions,
                        DimList:$lhs_contracting_dimensions, DimList:$rhs_contracting_dimensions);
}

def GatherDimensionNumbersAttr : Stablehlo_Fields<"GatherDimensionNumbers", "gather"> {
  let parameters = (ins DimList:$offset_dims, DimList:$collapsed_slice_dims, DimList:$operand_batching_dims,
                        DimList:$start_indices_batching_dims, DimList:$start_index_map, "int64_t":$index_vector_dim);
}

def ScatterDimensionNumbersAttr : Stablehlo_Fields<"ScatterDimensionNumbers", "scatter"> {
  let parameters = (ins DimList:$update_window_dims, DimList:$inserted_window_dims, DimList:$input_batching_dims,
                        DimList:$scatter_indices_batching_dims, DimList:$scatter_dims_to_operand_dims,
                        "int64_t":$index_vector_dim);
}

def OutputOperandAliasAttr : Stablehlo_Fields<"OutputOperandAlias", "output_operand_alias"> {
  let parameters = (ins DimList:$output_tuple_indices, "int64_t":$operand_index, DimList:$operand_tuple_indices);
}

def DotAlgorithmAttr : Stablehlo_Struct<"DotAlgorithm", "dot_algorithm"> {
  let parameters = (ins "::mlir::Type":$lhs_precision_type, "::mlir::Type":$rhs_precision_type,
                        "::mlir::Type":$accumulation_type, "int64_t":$lhs_component_count,
                        "int64_t":$rhs_component_count, "int64_t":$num_primitive_operations,
                        "bool":$allow_imprecise_accumulation);
  let genVerifyDecl = 1;
}

// How one factor of a dot_general is compressed. `scale_idx`, `zero_idx` and `idx` are numbers of the op's operands.
defvar OptionalList = OptionalParameter<"::mlir::DenseI64ArrayAttr">;
def TensorBlockScalingAttr : Stablehlo_Struct<"TensorBlockScaling", "tensor_block_scaling_config"> {
  let parameters = (ins "int64_t":$scale_idx, OptionalParameter<"::std::optional<int64_t>">:$zero_idx,
                        OptionalList:$strides, OptionalList:$steps, OptionalList:$block_sizes);
}

def TensorSparsityAttr : Stablehlo_Struct<"TensorSparsity", "tensor_sparsity_config"> {
  let parameters = (ins "int64_t":$num_non_zero, "int64_t":$block_size, "int64_t":$dimension, "int64_t":$stride,
                        "int64_t":$idx);
}

class Stablehlo_PerFactor<string name, string mnemonic> : Stablehlo_Struct<name, mnemonic> {
  let parameters = (ins OptionalParameter<"Tensor" # name # "Attr">:$lhs,
                        OptionalParameter<"Tensor" # name # "Attr">:$rhs);
}

def BlockScalingAttr : Stablehlo_PerFactor<"BlockScaling", "block_scaling_config">;
def SparsityAttr : Stablehlo_PerFactor<"Sparsity", "sparsity_config">;

def ResultAccuracyAttr : Stablehlo_Fields<"ResultAccuracy", "result_accuracy"> {
  let parameters = (ins APFloatParameter<"">:$atol, APFloatParameter<"">:$rtol, "int64_t":$ulps,
                        "ResultAccuracyModeAttr":$mode);
  let genVerifyDecl = 1;
}

// The encoding of a tensor type whose dynamic dimensions have upper bounds.
def TypeExtensionsAttr
    : Stablehlo_Attr<"TypeExtensions", "type_extensions", [DeclareAttrInterfaceMethods<VerifiableTensorEncoding>]> {
  let parameters = (ins DimList:$bounds);
  let hasCustomAssemblyFormat = 1;
}

//===--- Replica groups that are given as axes of a mesh ---===//

def SubAxisInfoAttr : Stablehlo_Attr<"SubAxisInfo", "sub_axis_info"> {
  let parameters = (ins "int64_t":$pre_size, "int64_t":$size);
  let assemblyFormat = "`(` $pre_size `)` `` $size";
}

def AxisRefAttr : Stablehlo_Struct<"AxisRef", "axis_ref"> {
  let parameters = (ins StringRefParameter<>:$name, OptionalParameter<"SubAxisInfoAttr">:$sub_axis_info);
}

def MeshAxisAttr : Stablehlo_Struct<"MeshAxis", "mesh_axis"> {
  let parameters = (ins StringRefParameter<>:$name, "int64_t":$size);
}

def MeshAttr : Stablehlo_Attr<"Mesh", "mesh"> {
  let parameters = (ins OptionalArrayRefParameter<"MeshAxisAttr">:$axes,
                        OptionalParameter<"::mlir::DenseIntElementsAttr">:$device_ids);
  let assemblyFormat = "`<` `axes` `=` `[` (`]`) : ($axes^ `]`)? (`,` `device_ids` `=` $device_ids^)? `>`";
}

def ReplicaGroupMeshAxesAttr : Stablehlo_Struct<"ReplicaGroupMeshAxes", "replica_group_mesh_axes"> {
  let parameters = (ins "::mlir::Attribute":$mesh, "::mlir::ArrayAttr":$axes);
}

#endif  // FERRY_MLIR_STABLEHLO_ATTRIBUTES_TD_
