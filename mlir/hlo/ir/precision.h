// What an hlo.dot may lose.

#ifndef FERRY_MLIR_HLO_IR_PRECISION_H_
#define FERRY_MLIR_HLO_IR_PRECISION_H_

namespace ferry::hlo {

// A unit attribute of an hlo.dot of f32: a device may round the factors to TensorFloat-32. Dropping it is always right.
inline constexpr char kAllowsTf32[] = "tf32";

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_HLO_IR_PRECISION_H_
