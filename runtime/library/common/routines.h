// The routines, and the layout of the parameters that plan.h makes for them. A plan suits every instruction set.

#ifndef FERRY_RUNTIME_LIBRARY_COMMON_ROUTINES_H_
#define FERRY_RUNTIME_LIBRARY_COMMON_ROUTINES_H_

#include <cstdint>

#include "runtime/library/common/isa.h"
#include "runtime/os/abi.h"

namespace ferry::library {

template <typename T>
struct Complex {
  T re, im;
};

inline constexpr int64_t kMaxVectorBytes = 64;

constexpr int64_t CeilDiv(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t RoundUp(int64_t a, int64_t b) { return CeilDiv(a, b) * b; }

// Who works on the items of a batch: rows, lines or matrices.
enum class Sharing : int64_t {
  kNone,    // the calling thread; an item's temporaries are in the workspace
  kAcross,  // one thread for each item; its temporaries are in that thread's scratch
  kWithin,  // all threads on one item after the other; its temporaries are in the workspace
};

//===--- Sorting ---===//

struct ArgsortPlan {
  int64_t rows, length, k;
  // `bits ^ flip ^ (bits < 0 ? flip_if_negative : 0)` is a signed integer that ascends in the wanted order.
  int64_t flip, flip_if_negative;
  // If not 0, only the k groups of this many keys that have the best minima are sorted. Whole vectors.
  int64_t group;
  // A row's temporaries are two arrays of this many 64-bit records, and then the groups' minima.
  int64_t capacity;
  Sharing sharing;
};

template <Isa, typename Key>
void Argsort(abi::Context* context, void* const* buffers, const int64_t* parameters);

//===--- Attention ---===//

// Of a mask or a bias, in elements. That of the queries is 0 or 1.
struct ScoreStrides {
  int64_t is_given, batch, head, key, query;
};

// By how many there are.
enum class AttentionResults : int64_t { kResult = 1, kWithStatistics, kGradients };

// As hlo.attention. Each of the `heads` of keys and values serves a `group` of heads of queries.
struct AttentionProblem {
  int64_t batch, queries, keys, heads, group;
  int64_t depth, width;  // of a key and of a value
  ScoreStrides mask, bias;
  int64_t is_causal, adds_fill, is_safe;
  float scale, fill;
  AttentionResults wanted;
};

// For each head: the largest logit of every query, and then the sums of their weights.
inline constexpr int64_t kAttentionStatistics = 2;
// Scores are made in square tiles of this side. A strip is as many queries of one head, with all keys.
inline constexpr int64_t kAttentionTile = 64;
// Of the operands of one head of keys, this many rows of each are packed and measured by one task.
inline constexpr int64_t kAttentionPiece = 256;

inline constexpr int64_t kAttentionHeadsPerThread = 4;  // fewer balance badly, unless threads share each

// The largest sizes of elements, as bits.
struct Magnitudes {
  int32_t queries, keys, values, gradients;
};

// The workspace holds each head's keys and values, padded to `rows` rows of whole vectors, and then their gradients for
// each of the `shares` among which its strips are dealt. After all heads come the Magnitudes of each one's `pieces`.
struct AttentionPlan : AttentionProblem {
  int64_t rows, padded_depth, padded_width;
  int64_t pieces, shares;
  int64_t is_parallel;
  int64_t strip_bytes;   // of a thread's scratch. A workspace for one head may follow,
  int64_t most_threads;  // to be used if the heads are enough for the pool, or for this many. Zero if there is none
};

template <Isa, typename T>
void Attention(abi::Context* context, void* const* buffers, const int64_t* parameters);

template <Isa, typename T>
void AttentionGradients(abi::Context* context, void* const* buffers, const int64_t* parameters);

//===--- Fourier transforms ---===//

// An array that starts at `parameters[offset]`.
template <typename T>
struct Table {
  int64_t offset;
};

// Powers of w = exp(-2 pi i / order) from small tables: w^e = coarse[e >> shift] * fine[e % 2^shift].
template <typename T>
struct Roots {
  int64_t shift;
  Table<Complex<double>> coarse, fine;
  Table<T> lanes;  // row r: the real and then the imaginary parts of w^(r * lane), for the lanes of the widest vector
};

inline constexpr int64_t kMaxRadix = 127;

template <typename T>
struct ChirpPlan;

// Joins `radix` transforms of length `span`.
template <typename T>
struct Stage {
  int64_t radix, span;
  Table<Complex<T>> twiddles;  // [span][radix - 1]
  union {
    Table<Complex<T>> roots;    // of order `radix`
    Table<ChirpPlan<T>> chirp;  // instead, past kMaxRadix
  };
};

// An in-place transform with decimation in time, of one line in each lane of a vector.
template <typename T>
struct LanePlan {
  int64_t length, stage_count;
  Table<Stage<T>> stages;
  Table<int32_t> order;  // where each input goes
};

// A butterfly as Bluestein's convolution. It takes twice the padded length in points, after those of the whole line.
template <typename T>
struct ChirpPlan {
  LanePlan<T> padded;
  Table<Complex<T>> chirp, spectrum;  // the latter is of the conjugate chirp, over the padded length
};

// A transform of one line, seen as a matrix: along its columns, and then along its rows.
template <typename T>
struct SplitPlan {
  LanePlan<T> columns, rows;
  Roots<T> roots;
};

enum class FftKind : int64_t { kForward, kInverse, kRealForward, kRealInverse };

// Transforms the middle dimension of [outer, length, inner]. A real transform has inner == 1.
template <typename T>
struct AxisPlan {
  FftKind kind;
  int64_t outer, length, inner;
  int64_t complex_length;  // half of an even real length, and otherwise the same
  Roots<T> real_roots;     // of order `length`, if that is halved
  Sharing sharing;

  // Either many lines at once, or else each by itself.
  int64_t by_lanes;
  LanePlan<T> lanes;
  SplitPlan<T> split;

  // If `split` is longer than the line, it serves Bluestein's convolution with a chirp made from these.
  Roots<T> chirp_roots;
  // Sizes of the planes of complex temporaries. A line has a matrix and a line; in the scratch they follow `lane_bytes`
  // for the LanePlans, and in the workspace the chirp and its spectrum, which are like lines.
  int64_t matrix_plane, line_plane, lane_bytes;
};

template <typename T>
struct FftPlan {
  FftKind kind;
  int64_t axis_count;       // 0 if the arrays are empty
  Table<AxisPlan<T>> axes;  // in the order in which they run
};

// A real inverse transform does all axes but the last in its operands.
template <Isa, typename T>
void Fft(abi::Context* context, void* const* buffers, const int64_t* parameters);

//===--- Triangular matrices ---===//

// The width of the packed matrices of strip.h.
inline constexpr int64_t kStripBytes = 3 * kMaxVectorBytes;

enum class CholeskyMethod : int64_t {
  kScalar,
  kLanes,   // one matrix in each lane of a vector
  kStrips,  // blocked
};

struct CholeskyPlan {
  int64_t batch, n;
  CholeskyMethod method;
  Sharing sharing;
};

// `S` is float, double, or Complex of either.
template <Isa, typename S>
void Cholesky(abi::Context* context, void* const* buffers, const int64_t* parameters);

inline constexpr int64_t kMaxTinySolve = 12;

enum class SolveMethod : int64_t {
  kTiny,     // no temporaries
  kColumns,  // one right-hand side at a time
  kStrips,   // a few vectors of right-hand sides at a time
  kLanes,    // one system in each lane of a vector
};

struct TriangularSolvePlan {
  int64_t batch, n, columns;
  // The system's coefficient (i, j), after any transposition, is at `i * row_stride + j * column_stride`.
  int64_t row_stride, column_stride;
  int64_t lower, unit_diagonal;  // likewise after any transposition
  SolveMethod method;
  Sharing sharing;
};

template <Isa, typename S>
void TriangularSolve(abi::Context* context, void* const* buffers, const int64_t* parameters);

//===--- Other factorizations ---===//

// Which vectors a spectral routine gives besides its values.
enum class Vectors : int64_t {
  kNone,
  kSome,  // right eigenvectors, or min(rows, columns) singular vectors on each side
  kAll,
};

struct FactorPlan {
  int64_t batch, rows, columns;
  int64_t reflectors;  // of a Householder product
  Vectors vectors;
  Sharing sharing;
  int64_t perturb = 0;  // whether a tridiagonal solve enlarges tiny pivots
};

template <Isa, typename S>
void Lu(abi::Context* context, void* const* buffers, const int64_t* parameters);

template <Isa, typename S>
void Qr(abi::Context* context, void* const* buffers, const int64_t* parameters);

template <Isa, typename S>
void PivotedQr(abi::Context* context, void* const* buffers, const int64_t* parameters);

template <Isa, typename S>
void Hessenberg(abi::Context* context, void* const* buffers, const int64_t* parameters);

template <Isa, typename S>
void HouseholderProduct(abi::Context* context, void* const* buffers, const int64_t* parameters);

// For many small matrices, one in each lane of a vector. An item of the sharing is a vector of them.
template <Isa, typename S>
void LuInLanes(abi::Context* context, void* const* buffers, const int64_t* parameters);

template <Isa, typename S>
void QrInLanes(abi::Context* context, void* const* buffers, const int64_t* parameters);

template <Isa, typename S>
void HouseholderProductInLanes(abi::Context* context, void* const* buffers, const int64_t* parameters);

template <Isa, typename S>
void TridiagonalSolve(abi::Context* context, void* const* buffers, const int64_t* parameters);

// The spectral routines are for double and Complex<double>. Each part of a column in their workspace takes this much:
// an odd number of cache lines, so that a row is spread over the cache's sets.
constexpr int64_t DenseColumnBytes(int64_t rows) { return (CeilDiv(rows * 8, kMaxVectorBytes) | 1) * kMaxVectorBytes; }

template <Isa, typename S>
void Eigh(abi::Context* context, void* const* buffers, const int64_t* parameters);

template <Isa, typename S>
void Eig(abi::Context* context, void* const* buffers, const int64_t* parameters);

template <Isa, typename S>
void Schur(abi::Context* context, void* const* buffers, const int64_t* parameters);

template <Isa, typename S>
void Svd(abi::Context* context, void* const* buffers, const int64_t* parameters);

}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_COMMON_ROUTINES_H_
