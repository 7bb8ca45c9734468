// Decides which values of a block are stored, and which are computed again inside each kernel that reads them.

#ifndef FERRY_MLIR_FUSION_STORAGE_H_
#define FERRY_MLIR_FUSION_STORAGE_H_

#include <llvm/ADT/DenseMap.h>
#include <mlir/IR/Block.h>

#include "mlir/fusion/demand.h"
#include "mlir/fusion/target.h"

namespace ferry::hlo {

enum class Storage : uint8_t {
  kInlined,  // never stored
  kKernel,   // the root of a loop nest
  kAlone,    // not fusible: control flow, transfers, library routines and constants with data
  kBoth,     // a reshape or small splat: inlined into kernels, and left standing for the ops that are not fusible
};

// Values up to this size live in registers or on the stack, and such constants are part of the code.
inline constexpr int64_t kMaxSmallBytes = 256;

// Bounds the sum of a kernel's weights, and with it compile time and the depth of its expressions.
inline constexpr int64_t kMaxKernelWeight = 600;
int64_t WeightOf(mlir::Operation* op);

struct Decision {
  Storage storage;
  const char* reason = nullptr;  // why a kernel's root is not computed inside its consumers
};

// Dead ops get no entry.
using Decisions = llvm::DenseMap<mlir::Operation*, Decision>;
Decisions ChooseStorage(mlir::Block& block, const Target& target, const Demands& demands);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_FUSION_STORAGE_H_
