// Every number that steers the CPU's code, with what goes wrong when it is off. They were chosen on two cores of Zen 3,
// 4 and 5. Those marked (bits) set the order of sums, so a change to one changes results in their last places.

#ifndef FERRY_COMPILER_CPU_TARGET_TUNING_H_
#define FERRY_COMPILER_CPU_TARGET_TUNING_H_

#include <cstdint>

#include "mlir/fusion/sizes.h"

namespace ferry::cpu {

inline constexpr double kMinParallelCycles = 24000;  // (bits) less work does not repay a fork and a join

inline constexpr hlo::FusionSizes kFusionSizes = {
    .max_streams = 24,                // more defeat the prefetcher, and run out of address registers
    .max_unrolled_elements = 16,      // such a nest is straight-line code, which has no streams
    .min_uncached_bytes = 4 << 20,    // smaller values come back from L2 or L3 quickly enough
    .min_unpacked_bytes = 256 << 10,  // a smaller factor is read from L2 faster than it is computed
    .min_paired_uses = 48,            // fewer do not repay checking that its pairs are exact
    .limits_loops = true,
    .max_batched_bytes = 256 << 10,  // more leave L2 before the loop reads them
    .batch_lanes = 16,               // of f32 in the widest vector, so that the bits do not depend on the CPU
    .min_shared_cycles = kMinParallelCycles,
    .min_rows = 8,                       // fewer leave threads idle
    .min_row_fusion_bytes = 64 << 10,    // smaller arrays are in cache anyway
    .max_row_bytes = 256 << 10,          // larger rows are not
    .max_row_stages = 12,                // more leave each stage too little of the cache
    .max_shared_factor = 128 << 10,      // a larger one costs too much to pack again for every few rows
    .max_thin_side = 128,                // takes in attention's heads; wider products need whole blocks
    .max_prepared_bytes = 256 << 20,     // more would double the memory of a large model
    .max_prepared_growth = 16 << 20,     // more would make a small program a large file
    .max_transformed_bytes = 128 << 20,  // takes in networks for images; more would triple a large model
    .products_per_weight_byte = 5,       // too low transforms filters that few pixels share
    .max_laid_out_bytes = 16 << 20,      // bounds the memory of the extra copy
    .min_transposed_columns = 8,         // fewer do not fill a vector
    .max_transposed_row = 255,           // along longer rows, summing the lanes at the end costs nothing
    .panel_bytes = 256,                  // the widest register tile
    .min_packed_bytes = 32 << 10,        // a smaller matrix is multiplied where it lies
    .min_packed_rows = 8,                // fewer read each element about once, packed or not
    .max_packed_rows = 128,              // more hide the packing
    .min_sharing_rows = 512,             // fewer make too few tiles to repay a kernel of its own
};

//===--- Machines that are known only by name ---===//

inline constexpr int64_t kTypicalL2Bytes = 512 << 10;  // too much overflows a real L2; too little only repacks more

// Code for any number of threads is cut for each of these, from `least` threads on. More make libraries larger.
struct TypicalPool {
  int least, threads;
};
inline constexpr TypicalPool kTypicalPools[] = {{1, 2}, {3, 16}, {17, 64}};
inline constexpr int64_t kEnoughTasksPerThread = 4;  // fewer balance too badly to serve a larger pool as well

//===--- Unrolling, in instructions. More is faster to run and slower to compile (bits) ---===//

inline constexpr int64_t kMaxTileCode = 480;
inline constexpr int64_t kMaxShuffleCode = 1600;  // higher, since here unrolling replaces gathers
inline constexpr int64_t kMaxStraightCode = 128, kMaxStraightTrips = 16;  // of a nest that then has no loop at all
inline constexpr int64_t kMaxUnrolledSteps = 25;                          // of a reduction: a window of 5 by 5
inline constexpr int64_t kTransposedRun = 8;        // elements of each lane that are transposed at once; more spill
inline constexpr int64_t kMinPairedCode = 16;       // a shorter body overlaps with its next iteration by itself
inline constexpr double kMinWidenedCycles = 16000;  // less work does not repay compiling more than a pair
inline constexpr int64_t kMinInterleavedDepth = 8;  // shorter chains overlap in any order
inline constexpr int64_t kMaxInterleaved = 4;       // more have no idle unit to fill
inline constexpr int64_t kMinAlignedTrips = 4;      // fewer do not repay a partial vector at the start
inline constexpr int64_t kMaxShortRowVectors = 4;   // a longer row repays its loop

//===--- Short rows that are joined ---===//

inline constexpr int64_t kMaxJoinedRow = 48;         // a longer one wastes few lanes
inline constexpr double kMinJoinedRowsCycles = 500;  // less does not repay planning it twice
inline constexpr double kMaxJoinedRowsShare = 0.8;   // of the cycles apart; a smaller gain is within the model's error

//===--- Long elementwise chains that run in stages ---===//

struct LeastStagedChain {
  int64_t depth;           // in ops; a shorter chain is better unrolled, as far as the registers allow
  int64_t ops_per_access;  // with fewer, memory sets the pace, and stages use it in bursts
};
inline constexpr LeastStagedChain kStagedWithFewRegisters = {20, 6}, kStagedWithManyRegisters = {32, 16};
inline constexpr int64_t kMinStageOps = 12;       // and up to twice as many; fewer spend their time passing values on
inline constexpr int64_t kMaxPassingValues = 32;  // more leave too short a tile
inline constexpr int64_t kMaxPassingBytes = 16 << 10;                    // of a tile; more push each other out of L1
inline constexpr int64_t kMinStagedVectors = 8, kMaxStagedVectors = 32;  // of a tile; fewer overlap too little
inline constexpr int64_t kMinPrefetchedBytes = 2 << 20;                  // a smaller array is in L2 already
inline constexpr double kStagedShare = 0.6;       // of the time that such a chain takes in one loop
inline constexpr double kMinStagedCycles = 2000;  // less does not repay compiling a loop for each stage

//===--- Register tiles of reductions (bits) ---===//

inline constexpr int64_t kBusyAccumulators = 4;        // fewer wait for the adder's latency
inline constexpr int64_t kMaxColumnVectors = 16;       // across results that share no load; fewer revisit cache lines
inline constexpr int64_t kRegistersPerColumn = 8;      // when rows share loads; fewer leave no room for the rows
inline constexpr int64_t kMaxRowsAcross = 8;           // rows of a tile; more spill their addresses
inline constexpr int64_t kMaxRowsAlong = 4;            // likewise, when each is also a stream of its own
inline constexpr double kAccumulatorRegisters = 0.75;  // the rest hold operands
inline constexpr int64_t kMinTripsWithRest = 8;        // of a wide tile; with fewer, its partial last trip counts
inline constexpr int64_t kMinChainedSteps = 16;        // fewer do not repay folding the chains
// Of a tile's code, what its width may take. More leaves too little for its rows, or without those for its chains.
inline constexpr int64_t kMaxWidthCodeWithRows = kMaxTileCode / 4, kMaxWidthCode = kMaxTileCode / 3;
inline constexpr int64_t kSumBlock = 256;  // steps; longer blocks drift, and shorter ones cost extra adds

//===--- The model that picks the vector axis, in cycles (bits) ---===//

inline constexpr double kSlowOpCycles = 5;         // a division or a square root, in throughput
inline constexpr int64_t kMaxShuffledStride = 16;  // wider accesses load more than they use
inline constexpr int64_t kMaxSpreadStride = 8;     // of a store that masks its gaps, with AVX-512
inline constexpr double kShuffleCycles = 0.75;     // for each vector that such an access spans
inline constexpr double kSpreadCycles = 3.75;      // likewise, for such a store
inline constexpr double kTransposedCycles = 6;     // of a vector's share of a block that is transposed in registers
inline constexpr double kGatherCycles = 2.5, kScatterCycles = 4;  // for each lane
inline constexpr int64_t kLanesPerLookupPermute = 2;  // a table that takes more permutes is gathered as quickly
inline constexpr int kNearbyVectors = 2;   // that are read in place of a gather; one permute of AVX-512 takes no more
inline constexpr int kMinNearbyLanes = 8;  // fewer are gathered as quickly as they are tested
inline constexpr double kMaxScalarCycles = 40;   // below this, vectors tie together chains that could overlap
inline constexpr double kLongCycles = 100'000;   // from here on, points are worth more to threads than to lanes
inline constexpr int64_t kMinSharedVectors = 4;  // as long as they make fewer vectors than this
inline constexpr double kBytesPerCycle = 20;     // from beyond L1, whose size follows
inline constexpr int64_t kL1Bytes = 32 << 10;

//===--- Threads ---===//

inline constexpr double kForkCycles = 12000;  // of a fork and a join that move no array; too low forks where it loses
inline constexpr double kMinCyclesOfThread = 3000;      // less does not repay its part in them. Reasoned, and not timed
inline constexpr int64_t kEnoughTasks = 64;             // fewer balance badly; more cost index divisions
inline constexpr int64_t kFewTasks = 8;                 // below this, a longer inner axis is worth moving outward
inline constexpr double kMinJoinedCycles = 100;         // a shorter task does not pay for those divisions
inline constexpr int64_t kMinShareBytes = 128;          // narrower shares of a row would share its cache lines
inline constexpr int64_t kColumnsPerShareOfPlaces = 2;  // of a scatter; more shares spend their time skipping updates
inline constexpr int64_t kMinGainOfPlaces = 4;        // over shares of columns; fewer lose it to mispredicted branches
inline constexpr int64_t kMinKernelCopy = 256 << 10;  // bytes; below it, memcpy on one thread wins
inline constexpr double kCyclesPerMovedByte = 0.5;    // between cores' caches; too low forks where it loses
inline constexpr int64_t kMaxCachedBytes = 16 << 20;  // a larger array comes from main memory whichever core wrote it

//===--- Independent loops that run at the same time ---===//

inline constexpr double kFlopsPerCycle = 32, kStepCycles = 4;  // too high and too low leave short loops in order
inline constexpr double kMinOverlappedCycles = 2 * kMinParallelCycles;        // less does not repay moving the arrays
inline constexpr double kMaxOverlappedKernelCycles = 8 * kMinParallelCycles;  // a longer one hardly notices its fork
inline constexpr double kIdleShare = 0.25;                // of a thread, that may idle; about what short forks waste
inline constexpr int64_t kOverlappedUnknownTrips = 1000;  // fewer leave small solvers in order
inline constexpr int64_t kMaxHeldBytes = 64 << 20;        // that the wait keeps alive; more raise the peak
inline constexpr double kHeldBytesPerCycle = 4;           // likewise; more could cost more in copies than is saved
inline constexpr int64_t kOverlapLookahead = 1000;        // ops; more make compile time grow with the square

//===--- Reductions that are cut into chunks, for threads (bits) ---===//

inline constexpr int64_t kMaxSmallChunks = 32;  // more make the final pass count,
inline constexpr int64_t kLargeChunkRatio = 4;  // unless they are this many times the least size
inline constexpr int64_t kMaxChunks = 512;      // more have no cores to run on
inline constexpr int64_t kMaxChunkedPoints = 8192,
                         kMaxChunkedRows = 15;    // more results occupy the threads by themselves
inline constexpr int64_t kMinChunkedSteps = 128;  // fewer do not repay the second phase
inline constexpr int64_t kRowChunkSteps = 2048, kColumnChunkSteps = 32;  // fewer do not repay folding a chunk's sums
inline constexpr int64_t kMaxChunkedProduct = 512 * 512;                 // results; more give enough blocks
inline constexpr int64_t kResultsPerChunkStep = 64;  // more make its chunks' sums outweigh its factors
inline constexpr int64_t kProductChunkDepth = 512;   // less makes storing the tiles count
inline constexpr int64_t kMinChunksOfSmallProduct = 4, kMinChunksOfProduct = 8;  // fewer do not repay the second phase
inline constexpr int64_t kMinChunkUpdates = 16384;    // of a scatter; fewer do not repay a fork
inline constexpr int64_t kMinUpdatesOfElement = 2;    // in each chunk; fewer do not repay filling and folding its array
inline constexpr int64_t kScatterStrands = 4;         // of a chunk; fewer wait for their own stores
inline constexpr int64_t kMaxSplitRow = 32;           // elements of an update; threads can share wider ones
inline constexpr int64_t kMaxSplitRowOfExtremes = 3;  // likewise

//===--- Caches ---===//

inline constexpr int64_t kTransposedBlock = 256;  // lanes; more evict a line before the rest of it is used
// A nest with borders is cut row by row from these sizes on. Smaller ones stay in cache, or cost more to cut.
inline constexpr int64_t kMinCutRows = 8, kMinCutRowPoints = 48, kMinUncachedPoints = 8192;
inline constexpr int64_t kTileBytes = 32 << 10;          // that a row fusion's tile touches; more leave L1
inline constexpr int64_t kProductTileBytes = 384 << 10;  // with a product, which needs rows to repay its packing
inline constexpr int64_t kMinTiles = 8;                  // fewer leave threads idle
inline constexpr int64_t kTileRowMultiple = 16;          // fills the widest vector of rows
inline constexpr int64_t kMaxTileShrink = 8;          // for a tile that divides the rows; more costs more than it saves
inline constexpr int64_t kMinProductRows = 64;        // fewer do not repay packing a large factor
inline constexpr int64_t kEnoughProductRows = 192;    // more gain little, and leave threads idle
inline constexpr int64_t kMinScatteredRowBytes = 64;  // shorter rows share cache lines, so columns can be walked
inline constexpr int64_t kMinScatteredRows = 16;      // fewer stay in cache together, and hide one another's latency
inline constexpr int64_t kScatterBatch = 256;         // updates staged at once; more leave L1
inline constexpr int64_t kListedRows = 2048;    // that a share of a scatter picks its own from; fewer leave it too few
inline constexpr int64_t kMinStagedNodes = 12;  // cheaper updates do not repay the staging
inline constexpr int64_t kMinStagedUpdates = 16;   // nor do fewer
inline constexpr int64_t kMaxUnmaskedBytes = 256;  // masks would keep such an array out of registers

//===--- Matrix products (bits). Costs are in units of one vector multiply-add ---===//

// A smaller product is faster as a plain reduction, with no packing.
inline constexpr int64_t kMinMatmulRows = 4, kMinMatmulDepth = 12, kMinMatmulProducts = 48 * 48 * 24;
inline constexpr int64_t kMinThinDepth = 64;  // of a few rows in plain loops; less does not repay folding their lanes
inline constexpr int64_t kStepsPerThinRow = 16;     // likewise
inline constexpr int64_t kRegistersPerThinRow = 4;  // with more such rows, their streams crowd a set of L1
inline constexpr int64_t kMaxTileRows = 8;          // each may need an address register
inline constexpr int64_t kMaxTileVectors = 4;       // more leave too few rows to share B's loads
inline constexpr int64_t kBlockPanels[] = {1, 2, 3, 4, 6, 8, 12, 16};    // that are tried; more only cost compile time
inline constexpr int64_t kEighthsOfL2ForB = 3, kEighthsOfL2ForSums = 2;  // more are evicted by A and the next slab
inline constexpr int64_t kMinPrefetchingTiles = 4;      // fewer cannot spread the next slab's lines over their steps
inline constexpr int64_t kMinPanelsToPackA = 3;         // fewer read a strided A too seldom to repay packing it
inline constexpr int64_t kCrowdedStrideBytes = 256;     // of A's steps; other strides spread over enough of L1
inline constexpr int64_t kMaxDepth = 1536;              // of a packed block; more push A's rows out of L1
inline constexpr int64_t kMaxUnpackedBytes = 24 << 10;  // of a B that stays in L1 as it lies
inline constexpr int64_t kMaxUnpackedTiles = 5;         // of rows; more repay packing B
inline constexpr int64_t kMaxRepeatedOps = 6;           // for each vector of such a B, in all its tiles but the first
inline constexpr int64_t kMinUnpackedDepth = 32;        // of its slabs; less reloads the sums too often
inline constexpr int64_t kMaxUnpackedDepth = 128;       // more are too many streams to prefetch
inline constexpr double kCachedCopy = 3;                // to pack a vector that is in cache
inline constexpr double kUncachedCopy = 10;             // more, if it is not
inline constexpr double kRunStart = 24;                 // more, for each contiguous run of such vectors
inline constexpr double kTransposingCopy = 8;           // instead, if the lanes are far apart
inline constexpr double kGatheringCopy = 40;            // or if they follow no pattern
inline constexpr double kUnpackingOp = 2;   // more, for each op that computes it; too low computes it for many blocks
inline constexpr double kTileStart = 30;    // to clear and store a register tile; too low favours shallow blocks
inline constexpr double kTileLoad = 0.15;   // loads compete with the arithmetic
inline constexpr double kLoadSlots = 1.25;  // or set the pace, in a tile of one vector; too low favours those
inline constexpr double kMinTileSums = 8;   // fewer do not hide its latency
inline constexpr double kUncachedA = 0.15;  // to read an element of A from beyond L2
inline constexpr double kStridedA = 4;      // for each step of a tile whose rows of A do not run along k
inline constexpr int64_t kMinDistantA = 8;  // times L2; each step of a larger such A waits for memory
inline constexpr double kTaskStart = 300;   // too low favours tiny blocks
inline constexpr int64_t kProductsPerTrip = 48, kMaxStepsPerTrip = 4;  // fewer lose slots to counting and addressing
inline constexpr int64_t kMaxFieldsOfWord = 8;
inline constexpr double kMinUnrolledMatmulCycles = 1e5;  // less does not repay compiling those copies
inline constexpr double kMinPairedCycles =
    5e4;  // of a product of bf16; less does not repay its check and a second kernel
inline constexpr int64_t kTypicalLimitedPoints = 192;    // rows or columns that a run decides; more give too few tasks
inline constexpr int64_t kMinLimitedPrefetchShares = 2;  // tiles that fetch such a B; fewer need more instructions
inline constexpr int64_t kMaxDirectEpilogueDepth = 256;  // deeper products do not repay an epilogue for each register
inline constexpr int64_t kMaxDirectEpilogueCode = 16;    // nor does a longer one

//===--- Attention in the library's routine (bits). Smaller heads are faster in generated code ---===//

inline constexpr int64_t kMinAttentionLength = 128;       // of queries and of keys; enough with a causal mask
inline constexpr int64_t kMinMaskedScores = 256 * 256;    // of a head, with a mask that may hide whole tiles
inline constexpr int64_t kMinUnmaskedScores = 512 * 512;  // with none, or one of keys alone
inline constexpr int64_t kMaxStoredScores = 64 << 20;     // of all heads; more cost too much memory at any length

//===--- The variant for subnormals. Timed on Zen 3, and only reasoned for Intel ---===//

inline constexpr int64_t kMaxWideVariantCode = 200;  // takes in optimizers' updates; more costs compile time
inline constexpr double kVariantChunkCycles = 3000;  // fewer make asking count; more stay too long in the wrong variant

//===--- The driver, and compile time. Sizes are those of kernel::CodeSize ---===//

inline constexpr int64_t kMaxInlineInLoop = 2000;  // inlined kernels keep a loop's state in registers
inline constexpr int64_t kMaxInline = 24;          // outside a loop a call costs nothing, and shares the code
inline constexpr int64_t kMaxScalarBytes = 8;      // a call gets a copy of such an input, which so stays in a register
inline constexpr int64_t kMaxPartSteps = 400;      // of one function; LLVM's time grows faster than its length
inline constexpr int64_t kMaxPhaseCode = kMaxInlineInLoop;  // likewise; less would cut kernels that are inlined
inline constexpr int64_t kFunctionCost = 40;                // LLVM's fixed time for one
inline constexpr int64_t kMinShareCost = 100;               // less does not repay starting a thread
inline constexpr int64_t kQuickSpeedUp = 2;                 // of LLVM, when it does not optimize
// Kernels that take this much of a run between them skip LLVM's optimizations, and run two to four times as long.
inline constexpr double kColdShare = 1.0 / 200;           // more is noticed in a benchmark
inline constexpr double kUnnoticedCycles = 3000;          // more is noticed beside a framework's dispatch
inline constexpr unsigned kMaxCachedInstructions = 2000;  // a larger module seldom comes twice
inline constexpr int64_t kObjectCacheBytes = 64 << 20;    // thousands of kernels

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_TARGET_TUNING_H_
