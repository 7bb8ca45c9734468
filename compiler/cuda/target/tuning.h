// The limits of NVIDIA's GPUs from sm_80 on, and every number that steers the schedules. The latter are reasoned from
// an H100's data sheet; none has been measured on a GPU.

#ifndef FERRY_COMPILER_CUDA_TARGET_TUNING_H_
#define FERRY_COMPILER_CUDA_TARGET_TUNING_H_

#include <cstdint>

#include "mlir/fusion/sizes.h"

namespace ferry::cuda {

//===--- Limits ---===//

inline constexpr int kWarpThreads = 32;
inline constexpr unsigned kFirstWithF8 = 89;  // architecture whose tensor cores take it
inline constexpr int64_t kMaxBlocks = (int64_t{1} << 31) - 1;
inline constexpr int64_t kMaxSharedBytes = 99 << 10;  // that a block can ask for on all of them
inline constexpr int64_t kMaxParameters = 4095;       // addresses, in the 32,764 bytes of PTX 8.1
inline constexpr int64_t kVectorBytes = 16;           // of the widest load
inline constexpr int64_t kBufferAlignment = 256;      // which the libraries' fastest kernels want

inline constexpr hlo::FusionSizes kFusionSizes = {
    .max_streams = 24,                 // more cost registers, and so the threads that hide latency
    .max_unrolled_elements = 16,       // one thread's work, for which launches are what counts
    .min_uncached_bytes = 4 << 20,     // smaller values come back from L2
    .min_unpacked_bytes = 0,           // storing one would cost a launch
    .min_paired_uses = 0,              // widening costs nothing beside reading
    .min_rows = 8,                     // fewer leave nearly all blocks idle
    .min_row_fusion_bytes = 64 << 10,  // smaller ops share a block anyway (kMaxWorkInRun)
    .max_row_bytes = 256 << 10,        // larger rows fit no shared memory
    .workers = 128,                    // about the multiprocessors of a large GPU
    .bytes_per_worker = 128 << 10,     // one reads that in the time of a launch
    .max_row_stages = 12,              // each needs a barrier, and shared memory
    .max_shared_factor = 128 << 10,    // every block reads it, so a larger one leaves L1
    .max_thin_side = 128,              // takes in attention's heads
    .max_prepared_bytes = 256 << 20,   // more would double the memory of a large model
    .max_prepared_growth = 16 << 20,   // more would make a small program a large file
    .max_laid_out_bytes = 16 << 20,    // bounds the memory of the extra copy
    .min_transposed_columns = 8,       // fewer do not fill a sector
    .max_transposed_row = 255,         // along longer rows, the shuffles at the end cost nothing
    .panel_bytes = 0,                  // no generated product packs its factors
};

//===--- Any nest ---===//

inline constexpr int kBlockThreads = 256;  // more leave each too few registers; fewer, barriers too little work
inline constexpr int64_t kDeviceThreads = 128 << 10;    // fewer do not hide the latency of memory
inline constexpr int64_t kMinVectorThreads = 16 << 10;  // vectors that leave fewer threads lose more than they gain
inline constexpr int64_t kMaxVectorWidth = 8;           // elements; more spill registers
inline constexpr int64_t kMaxVectorCode = 1200;         // expressions of all the lanes; likewise
inline constexpr int64_t kMaxUnrolledCode = 200;        // expressions of all the iterations; more only slow ptxas down
inline constexpr int64_t kScratchBytes = 16 << 10;      // of shared memory for one reduction; more starve what follows
inline constexpr int64_t kKeptSharedBytes = kMaxSharedBytes - kScratchBytes;  // for what passes between nests
inline constexpr int64_t kModuleSize = 3000;  // in kernel::CodeSize; less does not repay starting ptxas again
// A warp's access costs about as many sectors as it touches: for a stride of 0, an unknown one, and at most.
inline constexpr double kSameElement = 0.5, kUnknownStride = 2, kOwnSectors = 8;

//===--- Transposes ---===//

inline constexpr int64_t kMinTransposedExtent = 12;  // a shorter side leaves most of a tile empty
inline constexpr int64_t kMaxTransposedLoads = 4;    // each takes a tile of shared memory

//===--- Reductions, scans and scatters ---===//

inline constexpr int64_t kMinStepsPerThread = 4;  // fewer cost less than a shuffle
inline constexpr int64_t kMinSplitSteps = 64;     // for each thread; fewer do not repay a second launch
inline constexpr int64_t kMinChunks = 4;          // likewise
inline constexpr int64_t kChunkSteps = 8;         // for each thread after such a split; fewer are all shuffles
inline constexpr int64_t kProductRows = 4;        // for each thread of a product; more spill, fewer share less
inline constexpr int64_t kMaxSerialScan = 32;     // steps; fewer do not fill a warp
inline constexpr int64_t kMinSplitScan = 4096;    // steps of a warp's line; fewer do not repay two more launches
inline constexpr int64_t kMinScanChunk = 512;     // likewise, after the split
inline constexpr int64_t kMaxSerialScatter = 64;  // updates that one thread applies in order, faster than atomics

//===--- Row fusions ---===//

inline constexpr int64_t kRowTileElements = 4096;      // for one block; more leave fewer blocks on a multiprocessor
inline constexpr int64_t kMinRowTileElements = 1024;   // when blocks are few; less leaves their threads idle
inline constexpr int64_t kMaxRowTileElements = 32768;  // likewise; with more, each fusion gets a grid of its own
inline constexpr int64_t kMinBlocksForLongRows = 128;  // "few": these give each multiprocessor about one

//===--- Sorting ---===//

inline constexpr int64_t kSortTileBytes = 32 << 10;  // the largest power of two that fits; less needs more merges
inline constexpr int64_t kMinSortTile = 1024;        // records; shorter rows share a block, to keep it busy
inline constexpr int64_t kMinTopKShrink = 4;         // of the keys by a round of tiles; with less, merging is faster
inline constexpr int kSortStepsPerPass = 3;          // in registers between two barriers; more spill

//===--- Several ops in one block. Work counts elements read or written, and more for long expressions ---===//

inline constexpr int64_t kMaxWorkInLoop = 48 << 10;                // of one op; more takes longer than a graph's trip
inline constexpr int64_t kMaxWorkInRun = 4 << 10;                  // outside a loop; more takes longer than a launch
inline constexpr int64_t kProductsPerWork = 4, kOpsPerWork = 16;   // arithmetic is that much cheaper than an access
inline constexpr int64_t kMaxOpsInLoop = 2000, kMaxOpsInRun = 64;  // ptxas's time grows faster than a kernel
inline constexpr int kMaxResidentThreads = 512;                    // leaves each 128 registers
inline constexpr int64_t kMaxRegisterElements = 4;                 // of a value that every thread holds; more spill
inline constexpr int64_t kMaxRepeatedSteps = 16;  // of an op that every thread computes; more cost over a barrier
inline constexpr int64_t kTripsPerPoll = 1024;    // of the stop flag, which costs two barriers

//===--- Bundles: phases that share a launch, and persistent loops ---===//

inline constexpr int64_t kMaxBundledBlocks = 16 << 10;       // of a phase; beside more, a launch costs little
inline constexpr int64_t kMaxBundledSharedBytes = 48 << 10;  // more leave the other phases too few blocks
inline constexpr int64_t kMaxPartsInLaunch = 16;             // different phases; every block passes through them all
inline constexpr int64_t kMaxBundledCode = 40'000;  // in kernel::CodeSize; ptxas's time grows faster than a kernel
inline constexpr int64_t kMaxBundledInstructions = 2048;      // of the table, which lies in 64 KiB of constant memory
inline constexpr int64_t kMaxSortedSteps = 1024;              // at once, into levels; the time for that is quadratic
inline constexpr int64_t kMaxSharedWorkspaceBytes = 1 << 20;  // more would be for ops that fill the GPU by themselves
inline constexpr uint64_t kBarriersPerPoll = 256;             // of the stop flag, which takes as long as a barrier

//===--- Other loops ---===//

inline constexpr int64_t kMaxRowStateBytes = 256;  // that a thread keeps in registers; more spill
inline constexpr int64_t kMaxUnrolledOps = 2048;   // of all the trips as commands in a row; more are slow to capture

//===--- Libraries ---===//

inline constexpr int64_t kMinLibraryProducts = 256 << 10;  // multiply-adds; fewer gain more from fusion
inline constexpr int64_t kMinMatrixProducts = 4096;        // of each matrix of a batch; fewer leave a block idle
inline constexpr int64_t kMinAttentionLength = 64;         // of queries and of keys; cuDNN's tiles are no smaller
// For attention of a few queries. Longer chunks fill fewer blocks, and shorter ones store more partial results.
inline constexpr int64_t kMinKeysInChunk = 32, kMaxKeysInChunk = 128;
inline constexpr int64_t kMinMatrixSide = 4;           // a thinner product is bound by memory, as a kernel is
inline constexpr int64_t kMaxPatchElements = 1 << 28;  // bounds the memory of a convolution's stored windows
inline constexpr int64_t kMaxUnrolledOrder = 12;       // of a factorization in one thread; more spill

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_TARGET_TUNING_H_
