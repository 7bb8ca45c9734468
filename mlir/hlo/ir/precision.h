// What an hlo.dot may lose or leave out.

#ifndef FERRY_MLIR_HLO_IR_PRECISION_H_
#define FERRY_MLIR_HLO_IR_PRECISION_H_

namespace ferry::hlo {

// A unit attribute of an hlo.dot of f32: a device may round the factors to TensorFloat-32. Dropping it is always right.
inline constexpr char kAllowsTf32[] = "tf32";

// Likewise, of any hlo.dot: nothing depends on what lies below the diagonal of the result's last two dimensions.
inline constexpr char kUpperTriangle[] = "upper_triangle";

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_HLO_IR_PRECISION_H_
