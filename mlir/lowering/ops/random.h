// Counter-based random bits, after Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".

#ifndef FERRY_MLIR_LOWERING_OPS_RANDOM_H_
#define FERRY_MLIR_LOWERING_OPS_RANDOM_H_

#include <array>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/core/exchanges.h"
#include "mlir/lowering/core/legalizer.h"

namespace ferry::lowering {

using Words = std::array<Term, 2>;  // of 32 bits, the low one first

Words ThreeFry(const Words& key, const Words& counter);

// Whether `op` holds a stablehlo.rng, whose numbers come from the run's seed.
bool HasRng(Operation* op);

// Keys are rank-0 ui64 values. This one differs for each call, and with Legalizer::State::random_key.
Value NewRandomKey(Legalizer& b);
// A key for each value of the rank-0 integer `number`.
Value SplitKey(Emitter& b, Value key, Value number);
// The key of the entry function. It differs between devices, but for the partitions of a sharded program, which must
// agree on an array that they all hold.
Value KeyOfDevice(Emitter& b, Value seed, const Devices& devices, bool is_sharded);

// The results of rng_bit_generator: the next state, and the bits. Those of 32 and 64 bits are the ones that XLA gives.
Lowered GenerateBits(Legalizer& b, stablehlo::RngAlgorithm algorithm, Value state, ArrayRef<int64_t> shape);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_OPS_RANDOM_H_
