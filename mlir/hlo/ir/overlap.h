// The mark of loops that may run at the same time.

#ifndef FERRY_MLIR_HLO_IR_OVERLAP_H_
#define FERRY_MLIR_HLO_IR_OVERLAP_H_

#include <mlir/IR/Operation.h>

namespace ferry::hlo {

// On the first of several adjacent hlo.while ops, none of which has effects or reads another's results: their number.
inline constexpr char kOverlapping[] = "overlapping";

// Empty unless `first` has that mark.
inline llvm::SmallVector<mlir::Operation*> OverlappingFrom(mlir::Operation* first) {
  llvm::SmallVector<mlir::Operation*> loops;
  auto count = first->getAttrOfType<mlir::IntegerAttr>(kOverlapping);
  for (mlir::Operation* op = first; count && std::ssize(loops) < count.getInt(); op = op->getNextNode())
    loops.push_back(op);
  return loops;
}

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_HLO_IR_OVERLAP_H_
