// The chlo dialect: the ops above StableHLO that JAX leaves in a program's text. In VHLO they are composites.

include "mlir/stablehlo/base.td"

def Chlo_Dialect : Dialect {
  let name = "chlo";
  let cppNamespace = "::ferry::chlo";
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
