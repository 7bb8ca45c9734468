// The LU factorization with partial pivoting, with the results of LAPACK's getrf.

#include <algorithm>

#include "runtime/library/common/numbers.h"
#include "runtime/library/common/routines.h"
#include "runtime/library/common/team.h"
#include "runtime/library/linalg/strip.h"

namespace ferry::library {
namespace {

// One vector of a strip's columns, from the diagonal down. While it is factored, each square of it is transposed where
// it lies, so that vectors run down the columns.
template <typename S>
class Panel {
 public:
  using T = RealOf<S>;
  static constexpr int64_t kWidth = kLanes<T>, kStep = Strip<S>::kWidth;

  // `last` takes a last square that is not whole, and is as large as a square of a strip.
  Panel(Array<S> data, int64_t rows, Array<S> last) : data_(data), last_(last), rows_(rows) {}

  // `pivots` gets the rows that were swapped, counted from `first`.
  void Factor(int64_t steps, int32_t* pivots, int64_t first) const {
    for (int64_t i = 0; i < rows_; i += kWidth) TransposeSquare(data_ + i * kStep, rows_ - i, Square(i), kWidth);
    for (int64_t j = 0; j < steps; ++j) {
      const int64_t pivot = FindPivot(j);
      pivots[j] = first + pivot;
      SwapAndEliminate(j, pivot);
    }
    for (int64_t i = 0; i < rows_; i += kWidth) TransposeSquare(Square(i), kWidth, data_ + i * kStep, rows_ - i);
  }

 private:
  // The one that starts at `row`.
  Array<S> Square(int64_t row) const { return row + kWidth > rows_ ? last_ : data_ + row * kStep; }

  [[gnu::noinline]] static void TransposeSquare(Array<S> from, int64_t from_rows, Array<S> to, int64_t to_rows) {
    for (int p = 0; p < from.kParts; ++p) {
      Vec<T> square[kWidth];
#pragma unroll
      for (int i = 0; i < kWidth; ++i) square[i] = i < from_rows ? Load(from.planes[p] + i * kStep) : Vec<T>(0);
      Transpose(square);
#pragma unroll
      for (int i = 0; i < kWidth; ++i) {
        if (i < to_rows) Store(to.planes[p] + i * kStep, square[i]);
      }
    }
  }

  // The first of the largest. As in LAPACK, that is a NaN only on the diagonal.
  int64_t FindPivot(int64_t j) const {
    if (__builtin_isnan(Magnitude(Square(0).Get(j * kStep + j)))) return j;
    // Their bits are in the same order, and compare faster.
    const auto magnitudes = [&](int64_t row) {
      const Vec<T> sizes = Magnitude(Load(Square(row) + j * kStep));
      const auto counts = (Iota<T>() >= T(j - row)) & (sizes >= 0);
      return __builtin_bit_cast(std::remove_const_t<decltype(counts)>, counts ? sizes : Vec<T>(-1));
    };
    auto largest = magnitudes(0);
    for (int64_t row = kWidth; row < rows_; row += kWidth)
      largest = __builtin_elementwise_max(largest, magnitudes(row));
    const auto most = __builtin_reduce_max(largest);
    for (int64_t row = 0;; row += kWidth) {
      if (const unsigned lanes = Bits(magnitudes(row) == most)) return row + __builtin_ctz(lanes);
    }
  }

  // Stores whole vectors, since the next load would wait long for a part of one.
  template <typename Mask, typename Value>
  FERRY_INLINE static void StoreWhere(Mask mask, Array<S> to, Value value) {
    Store(to, Where(mask, FromParts<VectorOf<S>>([&](int p) { return Vec<T>(PartOf(value, p)); }), Load(to)));
  }

  // Leaves the multipliers in column j.
  void SwapAndEliminate(int64_t j, int64_t pivot) const {
    const int64_t lane = pivot % kWidth;
    const Array<S> top = Square(0), other = Square(pivot - lane);
    S pivot_row[kWidth];
#pragma unroll
    for (int64_t k = 0; k < kWidth; ++k) {
      pivot_row[k] = other.Get(k * kStep + lane);
      if (pivot == j) continue;
      StoreWhere(Iota<T>() == T(lane), other + k * kStep, top.Get(k * kStep + j));
      StoreWhere(Iota<T>() == T(j), top + k * kStep, pivot_row[k]);
    }
    if (Magnitude(pivot_row[j]) == 0) return;
    const auto is_below = Iota<T>() > T(j);
    Eliminate(top, j, pivot_row, [&](Array<S> to, VectorOf<S> value) { StoreWhere(is_below, to, value); });
    for (int64_t row = kWidth; row < rows_; row += kWidth)
      Eliminate(Square(row), j, pivot_row, [](Array<S> to, VectorOf<S> value) { Store(to, value); });
  }

  template <typename Write>
  FERRY_INLINE static void Eliminate(Array<S> square, int64_t j, const S (&pivot_row)[kWidth], Write write) {
    const VectorOf<S> factors = Load(square + j * kStep) / pivot_row[j];
    write(square + j * kStep, factors);
#pragma unroll
    for (int64_t k = 1; k < kWidth; ++k) {
      if (k > j) write(square + k * kStep, MulSub(Load(square + k * kStep), factors, pivot_row[k]));
    }
  }

  Array<S> data_, last_;
  int64_t rows_;
};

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
      for (int64_t first = 0; first < columns_; first += kBlock) {
        const Array<S> strip = Column(first);
        const int64_t width = std::min(kBlock, columns_ - first);
        for (int64_t i = begin; i < end; ++i) {
          for (int64_t j = 0; j < width; j += kWidth)
            move(strip + (i * kBlock + j), i * columns_ + first + j, width - j);
        }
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
    alignas(kVectorBytes) char spare[kWidth * kBlock * sizeof(S)];
    char* memory = spare;
    const Array<S> last_square = Array<S>::Carve(memory, kWidth * kBlock);
    const int64_t last = std::min(first + kBlock, columns_);
    for (int64_t begin = first; begin < std::min(last, steps_); begin += kWidth) {
      const int64_t end = std::min(begin + kWidth, steps_);
      Panel<S>(Column(begin) + begin * kBlock, rows_ - begin, last_square)
          .Factor(end - begin, pivots_ + begin, begin + 1);
      SwapRows({Column(first), static_cast<int>((begin - first) / kWidth)}, begin, end);
      if (begin + kWidth >= last) break;
      SwapRows(StripAt(begin + kWidth), begin, end);
      Eliminate(StripAt(begin + kWidth), begin, end);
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
