// Solves tridiagonal systems by elimination with partial pivoting, with the results of LAPACK's gtsv.

#include <algorithm>
#include <limits>

#include "runtime/library/common/numbers.h"
#include "runtime/library/common/routines.h"
#include "runtime/library/common/team.h"

namespace ferry::library {
namespace {

// Row i is lower[i], diagonal[i], upper[i].
template <typename S>
struct Tridiagonal {
  Array<S> lower, diagonal, upper, sides;

  static Tridiagonal Take(Buffers& next) { return {next.Take<S>(), next.Take<S>(), next.Take<S>(), next.Take<S>()}; }

  Tridiagonal Item(const FactorPlan& plan, int64_t item) const {
    const int64_t row = item * plan.rows;
    return {lower + row, diagonal + row, upper + row, sides + row * plan.columns};
  }
};

// Moves the pivots that are tiny beside the factor's largest element away from zero, as inverse iteration needs.
template <typename S>
void Perturb(const Tridiagonal<S> factor, int64_t n) {
  using T = RealOf<S>;
  T largest = 0;
  for (int64_t i = 0; i < n; ++i) {
    largest = std::max(largest, Magnitude(factor.diagonal.Get(i)));
    if (i + 1 < n) largest = std::max({largest, Magnitude(factor.upper.Get(i)), Magnitude(factor.lower.Get(i + 1))});
  }
  const T least = std::numeric_limits<T>::epsilon() * (largest > 0 ? largest : 1);
  for (int64_t i = 0; i < n; ++i) {
    const S pivot = factor.diagonal.Get(i);
    if (Magnitude(pivot) < least) factor.diagonal.Set(i, FromReal<S>(RealPart(pivot) < 0 ? -least : least));
  }
}

// In place. lower[i + 1] ends as the second superdiagonal of row i. Returns the number, from 1, of a zero pivot, or 0.
template <typename S>
int32_t Solve(const Tridiagonal<S> system, int64_t n, int64_t columns, bool perturb) {
  const auto [lower, diagonal, upper, sides] = system;
  for (int64_t i = 0; i + 1 < n; ++i) {
    S above[] = {diagonal.Get(i), upper.Get(i), S{}};
    S below[] = {lower.Get(i + 1), diagonal.Get(i + 1), i + 2 < n ? upper.Get(i + 1) : S{}};
    const bool swap = Magnitude(below[0]) > Magnitude(above[0]);
    if (swap) std::swap(above, below);
    const bool singular = Magnitude(above[0]) == 0;
    if (singular && !perturb) return i + 1;
    const S factor = singular ? S{} : below[0] / above[0];
    diagonal.Set(i, above[0]);
    upper.Set(i, above[1]);
    lower.Set(i + 1, above[2]);
    diagonal.Set(i + 1, MulSub(below[1], above[1], factor));
    upper.Set(i + 1, MulSub(below[2], above[2], factor));
    for (int64_t at = i * columns; at < (i + 1) * columns; ++at) {
      const S kept = sides.Get(swap ? at + columns : at), reduced = sides.Get(swap ? at : at + columns);
      sides.Set(at, kept);
      sides.Set(at + columns, MulSub(reduced, kept, factor));
    }
  }
  if (perturb) Perturb(system, n);
  if (n > 0 && Magnitude(diagonal.Get(n - 1)) == 0) return n;
  for (int64_t i = n - 1; i >= 0; --i) {
    for (int64_t at = i * columns; at < (i + 1) * columns; ++at) {
      S x = sides.Get(at);
      if (i + 2 < n) x = MulSub(x, sides.Get(at + 2 * columns), lower.Get(i + 1));
      if (i + 1 < n) x = MulSub(x, sides.Get(at + columns), upper.Get(i));
      sides.Set(at, x / diagonal.Get(i));
    }
  }
  return 0;
}

template <typename S>
void Copy(Array<S> from, Array<S> to, int64_t count) {
  for (int64_t i = 0; i < count; i += kLanes<RealOf<S>>) Store(to + i, Load(from + i, count - i), count - i);
}

}  // namespace

template <Isa, typename S>
void TridiagonalSolve(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  Buffers next(buffers);
  const auto operands = Tridiagonal<S>::Take(next), results = Tridiagonal<S>::Take(next);
  const Array<int32_t> status = next.Take<int32_t>();
  ForEachItem(context, plan.sharing, plan.batch, next.workspace(), [&](int64_t item, Team, char*) {
    const Tridiagonal<S> from = operands.Item(plan, item), to = results.Item(plan, item);
    Copy(from.lower, to.lower, plan.rows);
    Copy(from.diagonal, to.diagonal, plan.rows);
    Copy(from.upper, to.upper, plan.rows);
    Copy(from.sides, to.sides, plan.rows * plan.columns);
    status.Set(item, Solve(to, plan.rows, plan.columns, plan.perturb));
  });
}

FERRY_INSTANTIATE_FOR_NUMBERS(TridiagonalSolve)

}  // namespace ferry::library
