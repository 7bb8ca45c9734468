// Rewrites of a loop nest that serve any device.

#ifndef FERRY_COMPILER_KERNEL_TRANSFORMS_H_
#define FERRY_COMPILER_KERNEL_TRANSFORMS_H_

#include <vector>

#include "compiler/kernel/nest.h"

namespace ferry::kernel {

// An axis this short is unrolled rather than cut or vectorized.
inline constexpr int64_t kTinyExtent = 4;

// Splits axes where that removes a division from an index, then merges neighbours that every index walks as one.
void Normalize(Nest& nest);
// Its merging alone, of the reduced axes.
void MergeSteps(Nest& nest);

// Cuts a nest at the edges of its pads and concatenations, so that the interiors need no masks. The pieces are
// normalized, and their code grows by a bounded amount.
std::vector<Nest> Partition(Nest nest);
// The same, but only along the outermost axis.
std::vector<Nest> PartitionOutermost(Nest nest);

// An axis whose iterations touch apart elements of each store's buffer, whatever the ordered axes do; or null.
Expr IndependentAxis(const Nest& nest);

// Cuts a reduction along one reduced axis into about `chunks` independent parts. The last nest folds their results,
// from buffers that are added to `kernel`, and does the stores.
std::vector<Nest> SplitReduction(Nest nest, Expr axis, int64_t chunks, Kernel& kernel);

// The largest divisor of `extent` up to `limit`, unless it is below half of that; then `limit`.
int64_t TileFor(int64_t extent, int64_t limit);

}  // namespace ferry::kernel

#endif  // FERRY_COMPILER_KERNEL_TRANSFORMS_H_
