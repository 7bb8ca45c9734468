// Counter-based random bits, after Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".

#ifndef FERRY_MLIR_LOWERING_RANDOM_H_
#define FERRY_MLIR_LOWERING_RANDOM_H_

#include "mlir/lowering/legalizer.h"
#include "mlir/stablehlo/ops.h"

namespace ferry::lowering {

// The results of rng_bit_generator: the next state, and the bits. Those of 32 and 64 bits are the ones that XLA gives.
Lowered GenerateBits(Legalizer& b, stablehlo::RngAlgorithm algorithm, Value state, ArrayRef<int64_t> shape);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_RANDOM_H_
