// The Cholesky factorization A = L L^H. A matrix that is not positive definite gives NaN in every element.

#include <algorithm>
#include <limits>

#include "runtime/library/common/lines.h"
#include "runtime/library/common/numbers.h"
#include "runtime/library/common/routines.h"
#include "runtime/library/common/team.h"
#include "runtime/library/linalg/strip.h"

namespace ferry::library {
namespace {

// NaN unless `pivot` is positive. That NaN reaches every later pivot, so the last one tells of any failure.
template <typename R>
FERRY_INLINE R RootOfPivot(R pivot) {
  return __builtin_elementwise_sqrt(pivot > R(0) ? pivot : R(-1));
}

template <typename S>
void SpreadFailure(Array<S> l, int64_t n) {
  using T = RealOf<S>;
  if (!__builtin_isnan(l.planes[0][n * n - 1])) return;
  for (T* plane : l.planes) {
    for (int64_t i = 0; i < n * n; ++i) plane[i] = std::numeric_limits<T>::quiet_NaN();
  }
}

// S is a number or a vector of them. `a` may be `l`.
template <typename S>
FERRY_INLINE void FactorUnblocked(Array<S> a, Array<S> l, int64_t n) {
  using R = RealOf<S>;
#pragma nounroll
  for (int64_t j = 0; j < n; ++j) {
    const auto reduced = [&](int64_t i) {
      S value = a.Get(i * n + j);
#pragma clang loop unroll(disable) vectorize(disable)
      for (int64_t k = 0; k < j; ++k) value = MulSub(value, l.Get(i * n + k), Conj(l.Get(j * n + k)));
      return value;
    };
    const R root = RootOfPivot(RealPart(reduced(j))), inverse = R(1) / root;
    l.Set(j * n + j, FromReal<S>(root));
#pragma clang loop unroll(disable) vectorize(disable)
    for (int64_t i = j + 1; i < n; ++i) {
      l.Set(i * n + j, reduced(i) * inverse);
      l.Set(j * n + i, S{});
    }
  }
}

// Up to a vector's lanes of matrices.
template <typename S>
void FactorInLanes(Array<S> a, Array<S> l, int64_t n, int64_t count, char* memory) {
  const Lines lines = {count, n * n, n * n, 1};
  const auto matrices = Array<VectorOf<S>>::Carve(memory, n * n);
  for (int p = 0; p < a.kParts; ++p) ReadLines(a.planes[p], lines, matrices.planes[p], 1);
  FactorUnblocked(matrices, matrices, n);
  for (int p = 0; p < a.kParts; ++p) WriteLines(l.planes[p], lines, matrices.planes[p], 1);
  for (int64_t i = 0; i < count; ++i) SpreadFailure(l + i * n * n, n);
}

// Computes U = L^H in square blocks, one block row after the other. Each block column of U is a strip, and a block off
// the diagonal is that strip's next step of forward substitution.
//
// A block's sum over the rows above it is on the critical path. So with many threads, every few rows are subtracted at
// once from all the blocks below. That changes no bit, since each sum goes on from where it was.
template <typename S>
class BlockedCholesky {
 public:
  BlockedCholesky(Array<S> a, Array<S> l, int64_t n, char* memory)
      : a_(a), l_(l), n_(n), blocks_(CeilDiv(n, kBlock)), strips_(Array<S>::Carve(memory, StripOffset(blocks_))) {}

  void Run(Team team) {
    // Fewer than two make tasks too short for a fork. Two threads never need it.
    const int64_t rows_at_once = std::max<int64_t>(2, 2 * blocks_ / (team.context ? team.context->threads : 1));
    FactorDiagonal(0);
    for (int64_t row = 0; row + 1 < blocks_; ++row) {
      if (row == subtracted_ + rows_at_once) SubtractRowsAbove(row, team);
      team.ForEach(blocks_ - row - 1, [&](int64_t i, char*) {
        SolveBlock(row, row + 1 + i);
        // The next step's diagonal block is ready now, and need not hold up the other threads then.
        if (i == 0) FactorDiagonal(row + 1);
      });
    }
    SpreadFailure(l_, n_);
  }

 private:
  using T = RealOf<S>;
  static constexpr int64_t kBlock = Strip<S>::kWidth, kWidth = kLanes<T>;

  static int64_t StripOffset(int64_t column) { return column * (column + 1) / 2 * kBlock * kBlock; }
  int64_t SizeOf(int64_t block) const { return std::min(kBlock, n_ - block * kBlock); }

  Strip<S> StripOf(int64_t column) const {
    return {strips_ + StripOffset(column), static_cast<int>(CeilDiv(SizeOf(column), kWidth))};
  }

  // The rows of L that a strip of U holds, under their numbers in the whole matrix.
  Triangle<S, true> RowsOf(int64_t block) const { return {StripOf(block).data + -block * kBlock, 1, kBlock, false}; }

  // Calls `move(part, offset in A or L, lines, vectors of the strip, sign)` for the pieces of a block of U.
  template <typename Move>
  void ForLines(int64_t row, int64_t column, Move move) const {
    const Strip<S> strip = StripOf(column);
    for (int v = 0; v < strip.vectors; ++v) {
      const Lines lines = {std::min(kWidth, SizeOf(column) - v * kWidth), SizeOf(row), n_, 1};
      for (int p = 0; p < a_.kParts; ++p) {
        move(p, (column * kBlock + v * kWidth) * n_ + row * kBlock, lines,
             reinterpret_cast<Vec<T>*>(strip.At(row * kBlock, v).planes[p]), T(p == 0 ? 1 : -1));
      }
    }
  }

  void ReadBlock(int64_t row, int64_t column) const {
    if (subtracted_ > 0) return;  // which has read them all
    ForLines(row, column, [&](int part, int64_t offset, Lines lines, Vec<T>* vectors, T sign) {
      ReadLines(a_.planes[part] + offset, lines, vectors, Strip<S>::kVectors, sign);
    });
  }

  void WriteBlock(int64_t row, int64_t column) const {
    ForLines(row, column, [&](int part, int64_t offset, Lines lines, Vec<T>* vectors, T sign) {
      WriteLines(l_.planes[part] + offset, lines, vectors, Strip<S>::kVectors, sign);
    });
  }

  // From every block that is still to come. The diagonal one of row `first` is not.
  void SubtractRowsAbove(int64_t first, Team team) {
    const int64_t side = blocks_ - first;
    team.ForEach(side * (side + 1) / 2 - 1, [&](int64_t task, char*) {
      int64_t row = task + 1, column = 0;
      while (row > column) row -= ++column;
      row += first, column += first;
      ReadBlock(row, column);
      const int64_t end = row * kBlock + SizeOf(row);
      for (int64_t i = row * kBlock; i < end; i += Strip<S>::kTileRows)
        StripOf(column).UpdateRows(RowsOf(row), i, end, subtracted_ * kBlock, first * kBlock, false);
    });
    subtracted_ = first;
  }

  void SolveBlock(int64_t row, int64_t column) const {
    ReadBlock(row, column);
    StripOf(column).SolveRows(RowsOf(row), row * kBlock, (row + 1) * kBlock, subtracted_ * kBlock);
    WriteBlock(row, column);
  }

  // Lanes left of the diagonal hold junk, which reaches no other lane.
  void FactorDiagonal(int64_t block) const {
    ReadBlock(block, block);
    const Strip<S> whole = StripOf(block);
    const Triangle<S, true> l = RowsOf(block);
    const int64_t begin = block * kBlock, end = begin + SizeOf(block);
    for (int64_t row = begin; row < end; row += Strip<S>::kTileRows) {
      const int skipped = (row - begin) / kWidth;
      const Strip<S> strip = {whole.At(0, skipped), whole.vectors - skipped};
      const int64_t tile_end = std::min(end, row + Strip<S>::kTileRows);
      if (row > 0) strip.UpdateRows(l, row, end, subtracted_ * kBlock, row, false);
      for (int64_t k = row; k < tile_end; ++k) {
        const T root = RootOfPivot(RealPart(l(k, k))), inverse = 1 / root;
        for (int v = 0; v < strip.vectors; ++v) {
          const VectorOf<S> solved = Load(strip.At(k, v)) * inverse;
          Store(strip.At(k, v), solved);
          for (int64_t i = k + 1; i < tile_end; ++i)
            Store(strip.At(i, v), MulSub(Load(strip.At(i, v)), solved, l(i, k)));
        }
        whole.At(k).Set(k - begin, FromReal<S>(root));
      }
    }
    WriteBlock(block, block);
    for (int64_t i = begin; i < end; ++i) {
      if constexpr (kIsComplex<S>) l_.planes[1][i * n_ + i] = 0;
      for (int64_t j = i + 1; j < n_; j += kWidth) Store(l_ + (i * n_ + j), VectorOf<S>{}, n_ - j);
    }
  }

  Array<S> a_, l_;
  int64_t n_, blocks_;
  int64_t subtracted_ = 0;  // rows of blocks
  Array<S> strips_;
};

template <typename S>
[[gnu::noinline]] void FactorBatch(abi::Context* context, const CholeskyPlan& plan, Array<S> a, Array<S> l,
                                   void* workspace) {
  const int64_t n = plan.n, group = plan.method == CholeskyMethod::kLanes ? kLanes<RealOf<S>> : 1;
  ForEachItem(context, plan.sharing, CeilDiv(plan.batch, group), workspace, [&](int64_t item, Team team, char* memory) {
    const int64_t first = item * group, offset = first * n * n;
    if (plan.method == CholeskyMethod::kLanes) {
      FactorInLanes(a + offset, l + offset, n, std::min(group, plan.batch - first), memory);
    } else {
      BlockedCholesky<S>(a + offset, l + offset, n, memory).Run(team);
    }
  });
}

}  // namespace

template <Isa, typename S>
void Cholesky(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const CholeskyPlan*>(parameters);
  Buffers next(buffers);
  const Array<S> a = next.Take<S>(), l = next.Take<S>();
  if (plan.method != CholeskyMethod::kScalar) return FactorBatch(context, plan, a, l, next.workspace());
  const int64_t size = plan.n * plan.n;
  for (int64_t offset = 0; offset < plan.batch * size; offset += size) {
    FactorUnblocked(a + offset, l + offset, plan.n);
    SpreadFailure(l + offset, plan.n);
  }
}

FERRY_INSTANTIATE_FOR_NUMBERS(Cholesky)

}  // namespace ferry::library
