// What fusion knows of the device.

#ifndef FERRY_MLIR_FUSION_TARGET_H_
#define FERRY_MLIR_FUSION_TARGET_H_

#include "mlir/fusion/sizes.h"
#include "mlir/hlo/ir/ops.h"

namespace ferry::hlo {

struct Quantization {
  int weight_bits = 0;  // 8 or 4; zero for none
  bool activations = false;
};

struct Target {
  FusionSizes sizes;
  // These two are null if all of the device's products are generated.
  // Whether the dot is of the size and kind that a library takes. Fusion then leaves it in a form that one can take.
  bool (*suits_library)(DotOp dot) = nullptr;
  // For such a dot in a fusion. Gives its uses, or those of an epilogue, to an hlo.matmul or an hlo.convolution, with
  // the changes of layout that this needs around it. Or declines, and returns false.
  bool (*call_library)(DotOp dot) = nullptr;
  // May be null. If the dot makes the scores of attention, gives all that comes of them to hlo.attention.
  bool (*call_attention)(DotOp dot) = nullptr;
  Quantization quantization;  // That the user has asked for

  // `op` may be null.
  bool IsForLibrary(mlir::Operation* op) const {
    return suits_library && mlir::isa_and_present<DotOp>(op) && suits_library(mlir::cast<DotOp>(op));
  }
};

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_FUSION_TARGET_H_
