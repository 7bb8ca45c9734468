// What the axes of a mesh say about each device.

#ifndef FERRY_MLIR_DIALECTS_SDY_MESH_H_
#define FERRY_MLIR_DIALECTS_SDY_MESH_H_

#include <optional>

#include "mlir/dialects/sdy/sharding.h"
#include "mlir/dialects/stablehlo/attributes.h"

namespace ferry::sdy {

// The split along a list of AxisRefAttr, of which the first changes slowest. Nothing unless they are distinct axes of
// `mesh`, and that is a mesh of `devices`.
std::optional<Split> SplitAlong(stablehlo::MeshAttr mesh, llvm::ArrayRef<mlir::Attribute> axes, int64_t devices);

}  // namespace ferry::sdy

#endif  // FERRY_MLIR_DIALECTS_SDY_MESH_H_
