// Computes single elements at compile time, with the results that the kernels give. An element is held as its bits.

#ifndef FERRY_MLIR_OPTIMIZE_CORE_EVALUATE_H_
#define FERRY_MLIR_OPTIMIZE_CORE_EVALUATE_H_

#include <optional>

#include <llvm/ADT/APFloat.h>
#include <llvm/ADT/APInt.h>

#include "mlir/hlo/build/builder.h"

namespace ferry::hlo {

// i1 counts as unsigned.
bool IsSigned(mlir::Type integer);
// f16, bf16, f32 and f64: the floats that have infinities, NaN and both zeros, and that the folder computes with.
bool IsStandardFloat(mlir::Type element);
llvm::APFloat AsFloat(const llvm::APInt& bits, mlir::Type element);

// The element at a row-major position of a constant with real elements.
llvm::APInt ElementAt(mlir::DenseElementsAttr constant, int64_t position);
// The one element of a splat constant.
std::optional<llvm::APInt> SplatOf(mlir::Value value);
// One element makes a splat.
mlir::Value BuildConstant(Builder& builder, mlir::RankedTensorType type, llvm::ArrayRef<llvm::APInt> elements);
mlir::Value BuildZeros(Builder& builder, mlir::RankedTensorType type);

// These give nothing where the kernels alone define the bits: transcendental functions, mul_add, and 8-bit floats.
std::optional<llvm::APInt> EvaluateConvert(const llvm::APInt& bits, mlir::Type from, mlir::Type to);
std::optional<llvm::APInt> Evaluate(MapOp op, llvm::ArrayRef<llvm::APInt> operands);

// A start of a gather or scatter, moved into [0, limit].
int64_t ClampStart(const llvm::APInt& start, mlir::Type element, int64_t limit);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_OPTIMIZE_CORE_EVALUATE_H_
