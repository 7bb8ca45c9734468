// The limits of NVIDIA's GPUs from sm_80 on, and every number that steers the schedules. The latter are reasoned from
// an H100's data sheet; none has been measured on a GPU.

#ifndef FERRY_COMPILER_CUDA_TUNING_H_
#define FERRY_COMPILER_CUDA_TUNING_H_

#include <cstdint>

namespace ferry::cuda {

//===--- Limits ---===//

inline constexpr int kWarpThreads = 32;
inline constexpr int64_t kMaxBlocks = (int64_t{1} << 31) - 1;
inline constexpr int64_t kMaxSharedBytes = 48 << 10;  // that a block gets without asking for more
inline constexpr int64_t kMaxParameters = 4095;       // addresses, in the 32,764 bytes of PTX 8.1
inline constexpr int64_t kVectorBytes = 16;           // of the widest load, and the alignment of every buffer

//===--- Any nest ---===//

inline constexpr int kBlockThreads = 256;
inline constexpr int64_t kDeviceThreads = 128 << 10;    // enough to hide the latency of memory
inline constexpr int64_t kMinVectorThreads = 16 << 10;  // a grid takes vectors only while this many threads are left
inline constexpr int64_t kMaxVectorWidth = 8;           // elements
inline constexpr int64_t kMaxVectorCode = 1200;         // expressions, of all the lanes together
inline constexpr int64_t kMaxUnrolledCode = 200;        // expressions, of all the iterations together
inline constexpr int64_t kScratchBytes = 16 << 10;      // of shared memory, for one reduction
inline constexpr int64_t kKeptSharedBytes = kMaxSharedBytes - kScratchBytes;  // for what passes between nests

//===--- Transposes ---===//

inline constexpr int64_t kMinTransposedExtent = 12;
inline constexpr int64_t kMaxTransposedLoads = 4;

//===--- Reductions, scans and scatters ---===//

inline constexpr int64_t kMinStepsPerThread = 4;  // fewer cost less than a shuffle
inline constexpr int64_t kMinSplitSteps = 64;     // for each thread, to repay a second launch
inline constexpr int64_t kChunkSteps = 8;         // for each thread, after such a split
inline constexpr int64_t kProductRows = 4;        // of a generated matrix product, for each thread
inline constexpr int64_t kMaxSerialScan = 32;     // steps
inline constexpr int64_t kMinSplitScan = 4096;    // steps of a warp's line, to repay two more launches
inline constexpr int64_t kMinScanChunk = 512;     // likewise, after the split
inline constexpr int64_t kMaxSerialScatter = 64;  // updates that one thread applies in order

//===--- Row fusions ---===//

inline constexpr int64_t kRowTileElements = 4096;      // for one block
inline constexpr int64_t kMinRowTileElements = 1024;   // when that leaves too few blocks
inline constexpr int64_t kMaxRowTileElements = 32768;  // likewise; with more, each fusion gets a grid of its own

//===--- Sorting ---===//

inline constexpr int64_t kSortTileBytes = 32 << 10;
inline constexpr int64_t kMinSortTile = 1024;  // records; shorter rows share a block
inline constexpr int kSortStepsPerPass = 3;    // in registers, between two barriers

//===--- Several ops in one block ---===//

// Work counts elements read or written, and more for long expressions.
inline constexpr int64_t kMaxWorkInLoop = 48 << 10;  // of one op
inline constexpr int64_t kMaxWorkInRun = 4 << 10;    // likewise, outside a loop
inline constexpr int64_t kProductsPerWork = 4;
inline constexpr int64_t kOpsPerWork = 16;
inline constexpr int64_t kMaxOpsInLoop = 2000, kMaxOpsInRun = 64;
inline constexpr int kMaxResidentThreads = 512;     // leaves each 128 registers
inline constexpr int64_t kMaxRegisterElements = 4;  // of a value that every thread holds
inline constexpr int64_t kMaxRepeatedSteps = 16;    // of an op that every thread computes
inline constexpr int64_t kTripsPerPoll = 1024;      // of the stop flag

//===--- Other loops ---===//

inline constexpr int64_t kMaxRowStateBytes = 256;  // that a thread keeps in registers
inline constexpr int64_t kMaxUnrolledOps = 2048;   // of all the trips together, as commands in a row

//===--- Libraries ---===//

inline constexpr int64_t kMinLibraryProducts = 256 << 10;  // multiply-adds of a whole dot
inline constexpr int64_t kMinMatrixProducts = 4096;        // and of each matrix of its batch
inline constexpr int64_t kMinMatrixSide = 4;
inline constexpr int64_t kMaxPatchElements = 1 << 28;  // of a convolution's windows, when they are stored
inline constexpr int64_t kMaxUnrolledOrder = 12;       // of a factorization or solve that one thread does

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_TUNING_H_
