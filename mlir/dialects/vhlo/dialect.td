// The vhlo dialect: a program as MLIR's bytecode writer must see it. Its ops come from the table in schema.cc.

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def Vhlo_Dialect : Dialect {
  let name = "vhlo";
  let cppNamespace = "::ferry::vhlo";
  let useDefaultAttributePrinterParser = 1;
  let useDefaultTypePrinterParser = 1;
}

// Attributes and types are lists of what is written for them, their code first:
//   ui64 integer    an unsigned number       string           a string
//   other number    its bits                 dense elements   their bytes
//   EncodedAttr     a reference to it        type             a reference to that EncodedType
//   array           an optional reference to its element
def EncodedAttr : AttrDef<Vhlo_Dialect, "Encoded"> {
  let mnemonic = "attribute";
  let parameters = (ins "::mlir::ArrayAttr":$items);
  let assemblyFormat = "`<` $items `>`";
}

def EncodedType : TypeDef<Vhlo_Dialect, "Encoded"> {
  let mnemonic = "type";
  let parameters = (ins "::mlir::ArrayAttr":$items);
  let assemblyFormat = "`<` $items `>`";
}

// Each revision of each op is registered, under its own name, as one of these two.
def PlainOp : Op<Vhlo_Dialect, "plain"> {
  let arguments = (ins Variadic<AnyType>:$inputs);
  let results = (outs Variadic<AnyType>);
  let regions = (region VariadicRegion<AnyRegion>:$bodies);
}

def FieldsOp : Op<Vhlo_Dialect, "with_fields"> {
  let arguments = (ins Variadic<AnyType>:$inputs, OptionalAttr<ArrayAttr>:$fields);
  let results = (outs Variadic<AnyType>);
  let regions = (region VariadicRegion<AnyRegion>:$bodies);
  let useCustomPropertiesEncoding = 1;
}
