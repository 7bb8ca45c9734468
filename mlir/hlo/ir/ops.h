// The hlo dialect. ops.td says what each op means.

#ifndef FERRY_MLIR_HLO_IR_OPS_H_
#define FERRY_MLIR_HLO_IR_OPS_H_

#include <mlir/Bytecode/BytecodeOpInterface.h>
#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Dialect.h>
#include <mlir/IR/OpDefinition.h>
#include <mlir/IR/OpImplementation.h>
#include <mlir/IR/SymbolTable.h>
#include <mlir/Interfaces/SideEffectInterfaces.h>

#include "mlir/hlo/ir/dialect.h.inc"
#include "mlir/hlo/ir/enums.h.inc"
#define GET_OP_CLASSES
#include "mlir/hlo/ir/ops.h.inc"

namespace ferry::hlo {

using Dims = llvm::SmallVector<int64_t, 6>;

inline mlir::RankedTensorType TypeOf(mlir::Value value) { return mlir::cast<mlir::RankedTensorType>(value.getType()); }
inline llvm::ArrayRef<int64_t> ShapeOf(mlir::Value value) { return TypeOf(value).getShape(); }
inline mlir::Type ElementTypeOf(mlir::Value value) { return TypeOf(value).getElementType(); }
inline int64_t RankOf(mlir::Value value) { return TypeOf(value).getRank(); }
inline int64_t SizeOf(mlir::Value value) { return TypeOf(value).getNumElements(); }

// An element narrower than a byte takes a whole byte.
int64_t ElementBytes(mlir::Type element);
inline int64_t BytesOf(mlir::Value value) { return SizeOf(value) * ElementBytes(ElementTypeOf(value)); }

struct KindInfo {
  int arity;
  int cost;  // roughly, in vector instructions
  bool commutative;
};
KindInfo InfoOf(Kind kind);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_HLO_IR_OPS_H_
