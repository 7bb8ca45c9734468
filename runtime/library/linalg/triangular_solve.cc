// Solves triangular systems by substitution.

#include <algorithm>

#include "runtime/library/common/lines.h"
#include "runtime/library/common/numbers.h"
#include "runtime/library/common/routines.h"
#include "runtime/library/common/team.h"
#include "runtime/library/linalg/strip.h"

namespace ferry::library {
namespace {

template <typename S>
struct System {
  static constexpr int64_t kWidth = kLanes<RealOf<S>>;

  const TriangularSolvePlan& plan;
  Array<S> a, b, x;

  System Item(int64_t item) const {
    const int64_t offset = item * plan.n * plan.columns;
    return {plan, a + item * plan.n * plan.n, b + offset, x + offset};
  }

  // An upper system is a lower one with the unknowns [begin, end) in reverse order.
  Triangle<S> AsLower(int64_t begin, int64_t end) const {
    const int64_t sign = plan.lower ? 1 : -1;
    return {a + (plan.lower ? begin : end - 1) * (plan.n + 1), sign * plan.row_stride, sign * plan.column_stride,
            plan.unit_diagonal != 0};
  }

  // Where b and x have the row that AsLower(0, n) calls `i`.
  int64_t RowOffset(int64_t i) const { return (plan.lower ? i : plan.n - 1 - i) * plan.columns; }
};

template <typename S>
FERRY_INLINE void SolveTiny(const System<S> system) {
  const int64_t n = system.plan.n, columns = system.plan.columns;
  const Triangle<S> a = system.AsLower(0, n);
  const int64_t first_row = system.RowOffset(0), row_step = system.RowOffset(1) - first_row;
  for (int64_t column = 0; column < columns; column += system.kWidth) {
    VectorOf<S> solved[kMaxTinySolve];
    for (int64_t i = 0, offset = first_row + column; i < n; ++i, offset += row_step) {
      VectorOf<S> row = Load(system.b + offset, columns - column);
#pragma nounroll
      for (int64_t k = 0; k < i; ++k) row = MulSub(row, solved[k], a(i, k));
      solved[i] = a.unit_diagonal ? row : row / a(i, i);
      Store(system.x + offset, solved[i], columns - column);
    }
  }
}

// Up to a vector's lanes of systems, from `first` on.
template <typename S>
void SolveInLanes(const System<S> first, int64_t count, char* memory) {
  const int64_t n = first.plan.n, columns = first.plan.columns;
  const Lines matrices = {count, n * n, n * n, 1}, sides = {count, n * columns, n * columns, 1};
  const auto a = Array<VectorOf<S>>::Carve(memory, n * n), x = Array<VectorOf<S>>::Carve(memory, n * columns);
  for (int p = 0; p < a.kParts; ++p) {
    ReadLines(first.a.planes[p], matrices, a.planes[p], 1);
    ReadLines(first.b.planes[p], sides, x.planes[p], 1);
  }
  const System<VectorOf<S>> system = {first.plan, a, x, x};
  const Triangle<VectorOf<S>> lower = system.AsLower(0, n);
  const int64_t row_step = system.RowOffset(1) - system.RowOffset(0);
  for (int64_t i = 0; i < n; ++i) {
    for (int64_t column = 0; column < columns; ++column) {
      const auto unknowns = x + (system.RowOffset(0) + column);
      VectorOf<S> value = unknowns.Get(i * row_step);
#pragma nounroll
      for (int64_t k = 0; k < i; ++k) value = MulSub(value, unknowns.Get(k * row_step), lower(i, k));
      unknowns.Set(i * row_step, lower.unit_diagonal ? value : value / lower(i, i));
    }
  }
  for (int p = 0; p < a.kParts; ++p) WriteLines(first.x.planes[p], sides, x.planes[p], 1);
}

// Solves for the columns in `vectors` vectors from `column` on.
template <typename S>
void SolveStrip(const System<S> system, int64_t column, int vectors, char* memory) {
  constexpr int64_t kBlockRows = 48;
  const int64_t n = system.plan.n, rest = system.plan.columns - column;
  const Strip<S> strip = {Array<S>::Carve(memory, n * Strip<S>::kWidth), vectors};
  const Triangle<S> a = system.AsLower(0, n);
  for (int64_t begin = 0; begin < n; begin += kBlockRows) {
    const int64_t end = std::min(n, begin + kBlockRows);
    const auto for_vectors = [&](auto move) {
      for (int64_t i = begin; i < end; ++i) {
        for (int v = 0; v < vectors; ++v) {
          move(strip.At(i, v), system.RowOffset(i) + column + v * system.kWidth, rest - v * system.kWidth);
        }
      }
    };
    for_vectors([&](Array<S> packed, int64_t offset, int64_t count) { Store(packed, Load(system.b + offset, count)); });
    strip.SolveRows(a, begin, end);
    for_vectors([&](Array<S> packed, int64_t offset, int64_t count) { Store(system.x + offset, Load(packed), count); });
  }
}

// Solves for one right-hand side by halving the triangle. Nearly all of the matrix is then read by matrix-vector
// products, in the order in which it is stored.
template <typename S>
class ColumnSolver {
 public:
  ColumnSolver(System<S> system, Team team, char* memory)
      : system_(system), team_(team), x_(Array<S>::Carve(memory, RoundUp(system.plan.n, kWidth))) {}

  void Run(int64_t column) const {
    const int64_t n = system_.plan.n, columns = system_.plan.columns;
    for (int64_t i = 0; i < n; ++i) x_.Set(i, system_.b.Get(i * columns + column));
    Solve({0, n});
    for (int64_t i = 0; i < n; ++i) system_.x.Set(i * columns + column, x_.Get(i));
  }

 private:
  static constexpr int64_t kWidth = System<S>::kWidth, kLeaf = std::max<int64_t>(kWidth, 8);
  static constexpr int kRows = kIsComplex<S> ? 4 : 8;  // of the stored matrix, at a time

  // Starts at a multiple of kLeaf.
  struct Range {
    int64_t begin, end;
  };

  void Solve(Range range) const {
    const int64_t size = range.end - range.begin;
    if (size <= kLeaf) return Substitute(range);
    const int64_t middle = range.begin + RoundUp(size / 2, kLeaf);
    Range known = {range.begin, middle}, unknown = {middle, range.end};
    if (!system_.plan.lower) std::swap(known, unknown);
    Solve(known);
    const bool by_rows = system_.plan.column_stride == 1;
    constexpr int64_t kLeastShared = 512;
    const int64_t piece = !by_rows && size >= kLeastShared ? RoundUp(size / 4, kLeaf)
                          : size >= kLeastShared           ? 64
                                                           : size;
    team_.ForPieces(unknown.end - unknown.begin, piece, [&](int64_t begin, int64_t end) {
      const Range part = {unknown.begin + begin, unknown.begin + end};
      by_rows ? SubtractDots(part, known) : SubtractColumns(part, known);
    });
    Solve(unknown);
  }

  void Substitute(Range range) const {
    const Triangle<S> a = system_.AsLower(range.begin, range.end);
    const int64_t step = system_.plan.lower ? 1 : -1;
    const Array<S> x = x_ + (system_.plan.lower ? range.begin : range.end - 1);
    // Unrolled, it keeps the unknowns in registers and has no loop to mispredict.
    S solved[kLeaf];
#pragma unroll
    for (int64_t i = 0; i < kLeaf; ++i) {
      if (i >= range.end - range.begin) continue;
      S value = x.Get(i * step);
#pragma unroll
      for (int64_t k = 0; k < i; ++k) value = MulSub(value, solved[k], a(i, k));
      solved[i] = a.unit_diagonal ? value : value / a(i, i);
      x.Set(i * step, solved[i]);
    }
  }

  void SubtractDots(Range unknown, Range known) const {
    const Array<S> a = system_.a, x = x_;
    const int64_t n = system_.plan.n;
    for (int64_t i = unknown.begin; i < unknown.end; i += kRows) {
      VectorOf<S> sums[kRows] = {};
      const auto step = [&](int64_t k, auto... count) __attribute__((always_inline)) {
        const VectorOf<S> solved = Load(x + k, count...);
#pragma unroll
        for (int r = 0; r < kRows; ++r) {
          sums[r] = MulSub(sums[r], Load(a + (std::min(i + r, unknown.end - 1) * n + k), count...), solved);
        }
      };
      int64_t k = known.begin;
      for (; k + kWidth <= known.end; k += kWidth) step(k);
      if (k < known.end) step(k, known.end - k);
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        if (i + r < unknown.end) x.Set(i + r, x.Get(i + r) + SumOfLanes<S>(sums[r]));
      }
    }
  }

  void SubtractColumns(Range unknown, Range known) const {
    int64_t k = known.begin;
    for (; k + kRows <= known.end; k += kRows) SubtractColumns<kRows>(unknown, k);
    for (; k < known.end; ++k) SubtractColumns<1>(unknown, k);
  }

  template <int kCount>
  FERRY_INLINE void SubtractColumns(Range unknown, int64_t k) const {
    const int64_t n = system_.plan.n;
    const Array<S> a = system_.a + k * n, x = x_;
    S solved[kCount];
#pragma unroll
    for (int r = 0; r < kCount; ++r) solved[r] = x.Get(k + r);
    const auto step = [&](int64_t i, auto... count) __attribute__((always_inline)) {
      VectorOf<S> rest = Load(x + i);
#pragma unroll
      for (int r = 0; r < kCount; ++r) rest = MulSub(rest, Load(a + (r * n + i), count...), solved[r]);
      Store(x + i, rest);
    };
    int64_t i = unknown.begin;
    for (; i + kWidth <= unknown.end; i += kWidth) step(i);
    if (i < unknown.end) step(i, unknown.end - i);
  }

  System<S> system_;
  Team team_;
  Array<S> x_;  // padded to whole vectors
};

template <typename S>
[[gnu::noinline]] void SolveBatch(abi::Context* context, const System<S> batch, void* workspace) {
  const TriangularSolvePlan& plan = batch.plan;
  const auto for_each = [&](int64_t parts, auto solve) {
    ForEachItem(context, plan.sharing, plan.batch * parts, workspace, [&](int64_t item, Team team, char* memory) {
      solve(batch.Item(item / parts), item % parts, team, memory);
    });
  };
  switch (plan.method) {
    case SolveMethod::kTiny:
      return Team{context, context->scratch}.ForEach(plan.batch,
                                                     [&](int64_t item, char*) { SolveTiny(batch.Item(item)); });
    case SolveMethod::kLanes:
      return ForEachItem(context, plan.sharing, CeilDiv(plan.batch, batch.kWidth), workspace,
                         [&](int64_t group, Team, char* memory) {
                           const int64_t first = group * batch.kWidth;
                           SolveInLanes(batch.Item(first), std::min(batch.kWidth, plan.batch - first), memory);
                         });
    case SolveMethod::kColumns:
      return for_each(plan.columns, [](System<S> system, int64_t column, Team team, char* memory) {
        ColumnSolver<S>(system, team, memory).Run(column);
      });
    case SolveMethod::kStrips:
      const int64_t vectors = CeilDiv(plan.columns, batch.kWidth), strips = CeilDiv(vectors, Strip<S>::kVectors);
      return for_each(strips, [&](System<S> system, int64_t strip, Team, char* memory) {
        const int64_t first = strip * vectors / strips, next = (strip + 1) * vectors / strips;
        SolveStrip(system, first * batch.kWidth, next - first, memory);
      });
  }
}

}  // namespace

template <Isa, typename S>
void TriangularSolve(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const TriangularSolvePlan*>(parameters);
  Buffers next(buffers);
  const System<S> batch = {plan, next.Take<S>(), next.Take<S>(), next.Take<S>()};
  if (plan.method != SolveMethod::kTiny || plan.sharing != Sharing::kNone) {
    return SolveBatch(context, batch, next.workspace());
  }
  for (int64_t item = 0; item < plan.batch; ++item) SolveTiny(batch.Item(item));
}

FERRY_INSTANTIATE_FOR_NUMBERS(TriangularSolve)

}  // namespace ferry::library
