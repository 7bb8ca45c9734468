// Counter-based random bits, after Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".

#ifndef FERRY_MLIR_LOWERING_RANDOM_H_
#define FERRY_MLIR_LOWERING_RANDOM_H_

#include <array>

#include "mlir/lowering/legalizer.h"
#include "mlir/stablehlo/ops.h"

namespace ferry::lowering {

using Words = std::array<Term, 2>;  // of 32 bits, the low one first

Words ThreeFry(const Words& key, const Words& counter);

// A rank-0 ui64 that differs for each call, and in each iteration of the loops around the insertion point.
Value NewRandomKey(Legalizer& b);

// The results of rng_bit_generator: the next state, and the bits. Those of 32 and 64 bits are the ones that XLA gives.
Lowered GenerateBits(Legalizer& b, stablehlo::RngAlgorithm algorithm, Value state, ArrayRef<int64_t> shape);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_RANDOM_H_
