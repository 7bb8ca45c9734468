// The stablehlo dialect and the constraints on its operands and results.

#ifndef FERRY_MLIR_STABLEHLO_BASE_TD_
#define FERRY_MLIR_STABLEHLO_BASE_TD_

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Stablehlo_Dialect : Dialect {
  let name = "stablehlo";
  let cppNamespace = "::ferry::stablehlo";
  let summary = "The ops of the StableHLO specification, with those that it has deprecated";
  let dependentDialects = ["::mlir::quant::QuantDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 0;
  let extraClassDeclaration = [{
    ::mlir::Attribute parseAttribute(::mlir::DialectAsmParser& parser, ::mlir::Type type) const override;
    void printAttribute(::mlir::Attribute attribute, ::mlir::DialectAsmPrinter& printer) const override;
    void registerAttributesAndTypes();
  }];
}

// `kinds` name members of TypeKind in type_kinds.h.
class OfKinds<list<string> kinds> : CPred<
    "::ferry::stablehlo::IsOfKind($_self, " # !interleave(!foreach(k, kinds, "::ferry::stablehlo::k" # k), " | ") # ")">;
class Values<list<string> kinds, string summary> : Type<OfKinds<kinds>, summary>;
class Tensors<list<string> kinds, string summary> : Type<OfKinds<kinds>, summary, "::mlir::RankedTensorType">;
class TensorsOfRank<int rank, list<string> kinds, string summary>
    : Type<And<[OfKinds<kinds>, CPred<"::llvm::cast<::mlir::RankedTensorType>($_self).getRank() == " # rank>]>, summary,
           "::mlir::RankedTensorType">;

def AnyElements : Tensors<["Plain", "Quantized", "PerAxis"], "a ranked tensor of a StableHLO element type">;
def Elements : Tensors<["Plain", "Quantized"], "a ranked tensor of a StableHLO element type, not quantized per axis">;
def PlainElements : Tensors<["Plain"], "a ranked tensor of booleans, integers, floats or complex numbers">;
def Booleans : Tensors<["Boolean"], "a ranked tensor of booleans">;
def Integers : Tensors<["Integer"], "a ranked tensor of integers">;
def Bits : Tensors<["Boolean", "Integer"], "a ranked tensor of booleans or integers">;
def Floats : Tensors<["Float"], "a ranked tensor of floats">;
def FloatsOrComplex : Tensors<["Float", "Complex"], "a ranked tensor of floats or complex numbers">;
def IntegersOrFloats : Tensors<["Integer", "Float"], "a ranked tensor of integers or floats">;
def Reals : Tensors<["Float", "Quantized"], "a ranked tensor of floats or quantized numbers">;
def Inexact : Tensors<["Float", "Complex", "Quantized"], "a ranked tensor of floats, complex or quantized numbers">;
def Numbers : Tensors<["Integer", "Float", "Complex", "Quantized"], "a ranked tensor of numbers">;
def SignedNumbers : Tensors<["Signed", "Float", "Complex", "Quantized"], "a ranked tensor of signed numbers">;
def QuantizedNumbers : Tensors<["Quantized", "PerAxis"], "a ranked tensor of quantized numbers">;
def Scalar : TensorsOfRank<0, ["Plain", "Quantized"], "a tensor of rank 0">;
def IntegerScalar : TensorsOfRank<0, ["Integer"], "an integer tensor of rank 0">;
def RealVector : TensorsOfRank<1, ["Float", "Quantized"], "a tensor of rank 1 of floats or quantized numbers">;
def Sizes : TensorsOfRank<1, ["Integer", "Index"], "an integer tensor of rank 1">;

def Token : Values<["Token"], "a token">;
def TensorOrToken : Values<["Plain", "Quantized", "PerAxis", "Token"], "a ranked tensor or a token">;
def LoopValue : Values<["Plain", "Quantized", "PerAxis", "Token", "Buffer"], "a ranked tensor, a token or a buffer">;
def AnyValue : Values<["Plain", "Quantized", "PerAxis", "Token", "Buffer", "Tuple"],
                      "a ranked tensor, a token, a buffer or a tuple">;
def TupleValue : Type<OfKinds<["Tuple"]>, "a tuple of ranked tensors, tokens, buffers and tuples", "::mlir::TupleType">;

#endif  // FERRY_MLIR_STABLEHLO_BASE_TD_
