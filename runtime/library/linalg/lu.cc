// The LU factorization with partial pivoting, with the results of LAPACK's getrf.

#include <algorithm>

#include "runtime/library/common/numbers.h"
#include "runtime/library/common/routines.h"
#include "runtime/library/common/team.h"
#include "runtime/library/linalg/strip.h"

namespace ferry::library {
namespace {

// Holds the matrix as strips. Each step takes one factored strip and eliminates its columns from the others.
template <typename S>
class BlockedLu {
 public:
  BlockedLu(int64_t rows, int64_t columns, int32_t* pivots, char* memory)
      : rows_(rows),
        columns_(columns),
        steps_(std::min(rows, columns)),
        pivots_(pivots),
        strips_(Array<S>::Carve(memory, rows * RoundUp(columns, kBlock))) {}

  // Returns the number, from 1, of the first zero pivot, or 0.
  int32_t Run(Team team, Array<S> a, Array<S> lu) const {
    ForVectors(team, [&](Array<S> packed, int64_t offset, int64_t count) { Store(packed, Load(a + offset, count)); });
    FactorStrip(0);
    for (int64_t first = 0; first < steps_ && columns_ > kBlock; first += kBlock) {
      team.ForEach(CeilDiv(columns_ - first, kBlock) - 1, [&](int64_t i, char*) {
        const int64_t column = first + (i + 1) * kBlock;
        const int64_t end = std::min(first + kBlock, steps_);
        SwapRows(StripAt(column), first, end);
        Eliminate(StripAt(column), first, end);
        // The next step's strip is ready now, and need not hold up the other threads then.
        if (i == 0) FactorStrip(column);
      });
    }
    team.ForEach(CeilDiv(steps_, kBlock) - 1,
                 [&](int64_t i, char*) { SwapRows(StripAt(i * kBlock), (i + 1) * kBlock, steps_); });
    ForVectors(team, [&](Array<S> packed, int64_t offset, int64_t count) { Store(lu + offset, Load(packed), count); });
    for (int64_t j = 0; j < steps_; ++j) {
      if (Magnitude(Column(j).Get(j * kBlock)) == 0) return j + 1;
    }
    return 0;
  }

 private:
  using T = RealOf<S>;
  static constexpr int64_t kBlock = Strip<S>::kWidth, kWidth = kLanes<T>;

  // Its rows are kBlock apart.
  Array<S> Column(int64_t column) const { return strips_ + (column / kBlock * kBlock * rows_ + column % kBlock); }

  // From `column`, which starts a vector, to the end of its strip.
  Strip<S> StripAt(int64_t column) const {
    return {Column(column), static_cast<int>(CeilDiv(std::min(kBlock - column % kBlock, columns_ - column), kWidth))};
  }

  // Calls `move(packed, offset in the matrix, count)`.
  template <typename Move>
  void ForVectors(Team team, Move move) const {
    team.ForPieces(rows_, 64, [&](int64_t begin, int64_t end) {
      for (int64_t j = 0; j < columns_; j += kWidth) {
        const Array<S> column = Column(j);
        for (int64_t i = begin; i < end; ++i) move(column + i * kBlock, i * columns_ + j, columns_ - j);
      }
    });
  }

  void SwapRows(Strip<S> strip, int64_t begin, int64_t end) const {
    for (int64_t i = begin; i < end; ++i) {
      const int64_t other = pivots_[i] - 1;
      for (int v = 0; v < strip.vectors; ++v) {
        const VectorOf<S> row = Load(strip.At(i, v));
        Store(strip.At(i, v), Load(strip.At(other, v)));
        Store(strip.At(other, v), row);
      }
    }
  }

  // Applies the factored columns [begin, end), all of one strip, to `strip`.
  void Eliminate(Strip<S> strip, int64_t begin, int64_t end) const {
    const Triangle<S> l = {Column(begin) + -begin, kBlock, 1, true};
    constexpr int kRows = Strip<S>::kTileRows;
    for (int64_t row = begin; row < end; row += kRows) strip.UpdateRows(l, row, end, begin, row, true);
    for (int64_t row = end; row < rows_; row += kRows) strip.UpdateRows(l, row, rows_, begin, end, false);
  }

  void FactorStrip(int64_t first) const {
    const int64_t last = std::min(first + kBlock, columns_);
    for (int64_t begin = first; begin < std::min(last, steps_); begin += kWidth) {
      const int64_t end = std::min(begin + kWidth, steps_);
      for (int64_t j = begin; j < end; ++j) {
        pivots_[j] = FindPivot(j) + 1;
        SwapRows(StripAt(first), j, j + 1);
        EliminateInVector(begin, j);
      }
      if (begin + kWidth < last) Eliminate(StripAt(begin + kWidth), begin, end);
    }
  }

  int64_t FindPivot(int64_t j) const {
    const Array<S> column = Column(j);
    int64_t pivot = j;
    T largest = Magnitude(column.Get(j * kBlock));
    for (int64_t i = j + 1; i < rows_; ++i) {
      const T magnitude = Magnitude(column.Get(i * kBlock));
      if (magnitude > largest) [[unlikely]]
        largest = magnitude, pivot = i;
    }
    return pivot;
  }

  // Eliminates column j from the vector of columns that starts at `first`, and leaves the multipliers in its place.
  void EliminateInVector(int64_t first, int64_t j) const {
    const Strip<S> strip = StripAt(first);
    const int64_t lane = j - first, rows = rows_;
    const S pivot = strip.At(j).Get(lane);
    if (Magnitude(pivot) == 0) return;
    const VectorOf<S> pivot_row = Load(strip.At(j));
    const auto right = Iota<T>() > T(lane), at = Iota<T>() == T(lane);
    for (int64_t i = j + 1; i < rows; ++i) {
      const S factor = strip.At(i).Get(lane) / pivot;
      const VectorOf<S> row = Load(strip.At(i)), reduced = MulSub(row, pivot_row, factor);
      Store(strip.At(i), FromParts<VectorOf<S>>([&](int p) {
              return right ? PartOf(reduced, p) : at ? Vec<T>(PartOf(factor, p)) : PartOf(row, p);
            }));
    }
  }

  int64_t rows_, columns_, steps_;
  int32_t* pivots_;
  Array<S> strips_;
};

}  // namespace

template <Isa, typename S>
void Lu(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  Buffers next(buffers);
  const Array<S> a = next.Take<S>(), lu = next.Take<S>();
  const Array<int32_t> pivots = next.Take<int32_t>(), status = next.Take<int32_t>();
  ForEachItem(context, plan.sharing, plan.batch, next.workspace(), [&](int64_t item, Team team, char* memory) {
    const int64_t offset = item * plan.rows * plan.columns;
    const BlockedLu<S> factorization(plan.rows, plan.columns,
                                     pivots.planes[0] + item * std::min(plan.rows, plan.columns), memory);
    status.Set(item, factorization.Run(team, a + offset, lu + offset));
  });
}

FERRY_INSTANTIATE_FOR_NUMBERS(Lu)

}  // namespace ferry::library
