// The chlo dialect: the ops above StableHLO that JAX and TensorFlow leave in a program's text. In VHLO they are
// composites.

include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/AttrTypeBase.td"
include "mlir/dialects/stablehlo/base.td"

def Chlo_Dialect : Dialect {
  let name = "chlo";
  let cppNamespace = "::ferry::chlo";
  let useDefaultAttributePrinterParser = 1;
}

// An attribute with the values of StableHLO's.
class Chlo_Enum<string name, string mnemonic_> : AttrDef<Chlo_Dialect, name> {
  let mnemonic = mnemonic_;
  let parameters = (ins "::ferry::stablehlo::" # name:$value);
  let assemblyFormat = "$value";
}

def ComparisonDirectionAttr : Chlo_Enum<"ComparisonDirection", "comparison_direction">;
def ComparisonTypeAttr : Chlo_Enum<"ComparisonType", "comparison_type">;
def PrecisionAttr : Chlo_Enum<"Precision", "precision">;

def DimList : OptionalArrayRefParameter<"int64_t"> {
  let parser = "ParseDimList($_parser)";
  let printer = "$_printer << '[' << $_self << ']'";
}

def RaggedDotDimensionNumbersAttr : AttrDef<Chlo_Dialect, "RaggedDotDimensionNumbers"> {
  let mnemonic = "ragged_dot";
  let parameters = (ins DimList:$lhs_batching_dimensions, DimList:$rhs_batching_dimensions,
                        DimList:$lhs_contracting_dimensions, DimList:$rhs_contracting_dimensions,
                        DimList:$lhs_ragged_dimensions, DimList:$rhs_group_dimensions);
  let assemblyFormat = "`<` struct(params) `>`";
}

class Chlo_Op<string mnemonic, list<Trait> traits = []> : Op<Chlo_Dialect, mnemonic, traits # [NoMemoryEffect]>;

class ElementwiseOp<string mnemonic, Type type>
    : Chlo_Op<mnemonic, [SameOperandsAndResultShape, SameOperandsAndResultElementType]> {
  let results = (outs type:$result);
  let assemblyFormat = "operands attr-dict `:` type(operands) `->` type($result)";
}

class UnaryOp<string mnemonic, Type type> : ElementwiseOp<mnemonic, type> {
  let arguments = (ins type:$operand);
}

class BinaryOp<string mnemonic, Type type, list<string> names> : ElementwiseOp<mnemonic, type> {
  let arguments = !dag(ins, [type, type], names);
}

def AcosOp : UnaryOp<"acos", FloatsOrComplex>;
def AcoshOp : UnaryOp<"acosh", FloatsOrComplex>;
def AsinOp : UnaryOp<"asin", FloatsOrComplex>;
def AsinhOp : UnaryOp<"asinh", FloatsOrComplex>;
def AtanOp : UnaryOp<"atan", FloatsOrComplex>;
def AtanhOp : UnaryOp<"atanh", FloatsOrComplex>;
def BesselI1eOp : UnaryOp<"bessel_i1e", Floats>;
def ConjOp : UnaryOp<"conj", FloatsOrComplex>;
def CoshOp : UnaryOp<"cosh", FloatsOrComplex>;
def DigammaOp : UnaryOp<"digamma", Floats>;
def ErfInvOp : UnaryOp<"erf_inv", Floats>;
def ErfOp : UnaryOp<"erf", Floats>;
def ErfcOp : UnaryOp<"erfc", Floats>;
def LgammaOp : UnaryOp<"lgamma", Floats>;
def SinhOp : UnaryOp<"sinh", FloatsOrComplex>;
def SquareOp : UnaryOp<"square", FloatsOrComplex>;
def TanOp : UnaryOp<"tan", FloatsOrComplex>;

def MulhiOp : BinaryOp<"mulhi", Integers, ["lhs", "rhs"]>;
def NextAfterOp : BinaryOp<"next_after", Floats, ["x", "y"]>;
def PolygammaOp : BinaryOp<"polygamma", Floats, ["n", "x"]>;
def ZetaOp : BinaryOp<"zeta", Floats, ["x", "q"]>;

class ClassifyOp<string mnemonic> : Chlo_Op<mnemonic, [SameOperandsAndResultShape]> {
  let arguments = (ins Floats:$operand);
  let results = (outs Booleans:$result);
  let assemblyFormat = "$operand attr-dict `:` type($operand) `->` type($result)";
}

def IsInfOp : ClassifyOp<"is_inf">;
def IsNegInfOp : ClassifyOp<"is_neg_inf">;
def IsPosInfOp : ClassifyOp<"is_pos_inf">;

def ConstantOp : Chlo_Op<"constant", [AllTypesMatch<["value", "result"]>]> {
  let arguments = (ins ElementsAttr:$value);
  let results = (outs PlainElements:$result);
  let assemblyFormat = "attr-dict $value";
}

def ConstantLikeOp : Chlo_Op<"constant_like", [SameOperandsAndResultShape]> {
  let arguments = (ins TypedAttrInterface:$value, PlainElements:$operand);
  let results = (outs PlainElements:$result);
  let hasVerifier = 1;
}

// The operands' shapes are broadcast as in NumPy, but `broadcast_dimensions` may place the one of lower rank elsewhere.
class BroadcastOp<string mnemonic, list<Trait> traits> : Chlo_Op<"broadcast_" # mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
  let extraClassDefinition = "::mlir::LogicalResult $cppClass::verify() { return VerifyBroadcast(*this); }";
}

class BroadcastBinaryOp<string mnemonic, Type type, Type result = type, dag more = (ins)>
    : BroadcastOp<mnemonic, [!if(!eq(type, result), SameOperandsAndResultElementType, SameOperandsElementType)]> {
  let arguments = !con((ins type:$lhs, type:$rhs, OptionalAttr<DenseI64ArrayAttr>:$broadcast_dimensions), more);
  let results = (outs result:$result);
}

def PlainNumbers : Tensors<["Integer", "Float", "Complex"], "a ranked tensor of integers, floats or complex numbers">;

def BroadcastAddOp : BroadcastBinaryOp<"add", PlainElements>;
def BroadcastAndOp : BroadcastBinaryOp<"and", Bits>;
def BroadcastAtan2Op : BroadcastBinaryOp<"atan2", FloatsOrComplex>;
def BroadcastCompareOp : BroadcastBinaryOp<"compare", PlainElements, Booleans,
    (ins ComparisonDirectionAttr:$comparison_direction, OptionalAttr<ComparisonTypeAttr>:$compare_type)>;
def BroadcastComplexOp : BroadcastBinaryOp<"complex", Floats, FloatsOrComplex>;
def BroadcastDivOp : BroadcastBinaryOp<"divide", PlainNumbers>;
def BroadcastMaxOp : BroadcastBinaryOp<"maximum", PlainElements>;
def BroadcastMinOp : BroadcastBinaryOp<"minimum", PlainElements>;
def BroadcastMulOp : BroadcastBinaryOp<"multiply", PlainElements>;
def BroadcastNextAfterOp : BroadcastBinaryOp<"next_after", Floats>;
def BroadcastOrOp : BroadcastBinaryOp<"or", Bits>;
def BroadcastPolygammaOp : BroadcastBinaryOp<"polygamma", Floats>;
def BroadcastPowOp : BroadcastBinaryOp<"power", PlainNumbers>;
def BroadcastRemOp : BroadcastBinaryOp<"remainder", IntegersOrFloats>;
def BroadcastShiftLeftOp : BroadcastBinaryOp<"shift_left", Integers>;
def BroadcastShiftRightArithmeticOp : BroadcastBinaryOp<"shift_right_arithmetic", Integers>;
def BroadcastShiftRightLogicalOp : BroadcastBinaryOp<"shift_right_logical", Integers>;
def BroadcastSubOp : BroadcastBinaryOp<"subtract", PlainNumbers>;
def BroadcastXorOp : BroadcastBinaryOp<"xor", Bits>;
def BroadcastZetaOp : BroadcastBinaryOp<"zeta", Floats>;

def BroadcastSelectOp : BroadcastOp<"select", [AllElementTypesMatch<["on_true", "on_false", "result"]>]> {
  let arguments = (ins Booleans:$pred, PlainElements:$on_true, PlainElements:$on_false);
  let results = (outs PlainElements:$result);
}

def RaggedDotOp : Chlo_Op<"ragged_dot"> {
  let summary = "A dot_general in which one dimension of `lhs` is cut into groups of `group_sizes`";
  let description = [{
    If that dimension is free, each group meets its own slice of `rhs`. If it is contracted, each group gives its own
    slice of the result, along a new first dimension. If it is a batch dimension, the groups change nothing.
  }];
  let arguments = (ins PlainElements:$lhs, PlainElements:$rhs, Integers:$group_sizes,
                       RaggedDotDimensionNumbersAttr:$ragged_dot_dimension_numbers,
                       OptionalAttr<ArrayAttr>:$precision_config);
  let results = (outs PlainElements:$result);
  let extraClassDeclaration = [{
    // The dimensions of `lhs` along which `group_sizes` vary, if their rank is above 1.
    ::llvm::SmallVector<int64_t> getDimsOfGroupSizes();
  }];
  let hasVerifier = 1;
}

def ScanOp : Op<Chlo_Dialect, "scan", [AttrSizedOperandSegments, RecursiveMemoryEffects]> {
  let summary = "A loop over `dimension`: from slices of the inputs and the carries, to slices of the outputs and the carries";
  let arguments = (ins Variadic<PlainElements>:$inputs, Variadic<PlainElements>:$inits, I64Attr:$dimension,
                       OptionalAttr<I64Attr>:$scan_dim_size, DefaultValuedOptionalAttr<BoolAttr, "false">:$is_reverse,
                       OptionalAttr<BoolAttr>:$is_associative);
  let results = (outs Variadic<PlainElements>:$outputs_and_carries);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    `(` $inputs `)` `inits` `(` $inits `)` `dimension` `=` $dimension attr-dict-with-keyword $body `:`
    functional-type(operands, results)
  }];
  let hasRegionVerifier = 1;
}

def TopKOp : Chlo_Op<"top_k"> {
  let summary = "The `k` largest elements along the last dimension, largest first, and their indices";
  let arguments = (ins PlainElements:$operand, I64Attr:$k, DefaultValuedOptionalAttr<BoolAttr, "true">:$is_stable);
  let results = (outs PlainElements:$values, Integers:$indices);
  let assemblyFormat = [{
    `(` $operand `,` `k` `=` $k (`,` `is_stable` `=` $is_stable^)? `)` attr-dict `:`
    type($operand) `->` `(` type($values) `,` type($indices) `)`
  }];
  let hasVerifier = 1;
}
