// The work of hlo-fuse.

#ifndef FERRY_MLIR_FUSION_FUSE_H_
#define FERRY_MLIR_FUSION_FUSE_H_

#include "mlir/fusion/demand.h"
#include "mlir/fusion/target.h"

namespace ferry::hlo {

// Groups the block's loose ops into fusions. Those that it already has stay as they are.
void FuseBlock(mlir::Block& block, const Target& target, const Demands& demands = Demands());

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_FUSION_FUSE_H_
