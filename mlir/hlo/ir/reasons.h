// The notes in which the compiler says why it declined something, for `ferry inspect --why`.

#ifndef FERRY_MLIR_HLO_IR_REASONS_H_
#define FERRY_MLIR_HLO_IR_REASONS_H_

#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/Operation.h>

namespace ferry {

// Of an hlo.fusion: why its last value is not computed inside its consumers.
inline constexpr char kWhyStored[] = "why_stored";
// Of an hlo.copy: why its two sides do not share a buffer.
inline constexpr char kWhyCopied[] = "why_copied";
// Of an op that has a kernel: why that runs on one thread.
inline constexpr char kWhySerial[] = "why_serial";

inline void Explain(mlir::Operation* op, const char* question, const llvm::Twine& reason) {
  op->setDiscardableAttr(question, mlir::StringAttr::get(op->getContext(), reason));
}

}  // namespace ferry

#endif  // FERRY_MLIR_HLO_IR_REASONS_H_
