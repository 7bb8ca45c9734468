// Factorizations by Householder reflections and the product of their reflectors, with the results of LAPACK's geqrf,
// geqp3, gehrd and orgqr.

#include <algorithm>

#include "runtime/library/common/lines.h"
#include "runtime/library/common/numbers.h"
#include "runtime/library/common/routines.h"
#include "runtime/library/common/team.h"
#include "runtime/library/linalg/reflect.h"

namespace ferry::library {
namespace {

// Works on a copy of the matrix by columns, padded to whole vectors. Reflector j is I - tau[j] v v^H, where v is zero
// above row j and one there; the v are written out in columns of their own.
template <typename S>
class Reflections {
 public:
  Reflections(const FactorPlan& plan, Array<S> taus, char* memory)
      : plan_(plan),
        height_(RoundUp(plan.rows, kWidth)),
        taus_(taus),
        columns_(Array<S>::Carve(memory, (plan.columns + plan.reflectors) * height_)) {}

  void Factor(Team team, Array<S> a, Array<S> result) const {
    Read(team, a, Column(0), plan_.columns);
    const auto factor_panel = [&](int64_t first) {
      for (int64_t j = first; j < std::min(first + kPanel, plan_.reflectors); ++j) {
        taus_.Set(j, MakeReflector(j, Column(j)));
        Reflect(j, Conj(taus_.Get(j)), j + 1, std::min(first + kPanel, plan_.columns));
      }
    };
    factor_panel(0);
    for (int64_t first = 0; first < plan_.reflectors && first + kPanel < plan_.columns; first += kPanel) {
      const int64_t next = first + kPanel;
      team.ForPieces(plan_.columns - next, kPanel, [&](int64_t begin, int64_t end) {
        const auto adjoint = [&](int64_t j) { return ReflectionOf(first + j, Conj(taus_.Get(first + j))); };
        ApplyInTurn(std::min(next, plan_.reflectors) - first, adjoint, Column(next + begin), height_, end - begin);
        // The next panel is ready now, and need not hold up the other threads then.
        if (begin == 0) factor_panel(next);
      });
    }
    Write(team, result);
  }

  // Columns with a nonzero in `fixed` go first. After them, each step takes the column that has most left.
  void FactorPivoted(Team team, Array<S> a, Array<S> fixed, Array<S> result, int32_t* order) const {
    Read(team, a, Column(0), plan_.columns);
    const auto swap = [&](int64_t left, int64_t right) {
      std::swap(order[left], order[right]);
      for (T* plane : columns_.planes) {
        for (int64_t i = 0; i < height_; ++i) std::swap(plane[left * height_ + i], plane[right * height_ + i]);
      }
    };
    int64_t fixed_count = 0;
    for (int64_t c = 0; c < plan_.columns; ++c) {
      order[c] = c + 1;
      if (Magnitude(fixed.Get(c)) != 0) swap(c, fixed_count++);
    }
    for (int64_t j = 0; j < plan_.reflectors; ++j) {
      int64_t pivot = j;
      T largest = 0;
      for (int64_t c = j; j >= fixed_count && c < plan_.columns; ++c) {
        const T norm = NormFrom(j, Column(c), LargestBelow(j, Column(c)));
        if (norm > largest) pivot = c, largest = norm;
      }
      swap(j, pivot);
      taus_.Set(j, MakeReflector(j, Column(j)));
      Reflect(j, Conj(taus_.Get(j)), j + 1, plan_.columns);
    }
    Write(team, result);
  }

  // Reflector j clears column j - 1, and is applied from both sides. The place of reflector 0 holds a times v.
  void ReduceToHessenberg(Team team, Array<S> a, Array<S> result) const {
    const int64_t n = plan_.columns;
    Read(team, a, Column(0), n);
    const Array<S> product = Reflector(0);
    const auto subtract = [&](Array<S> to, Array<S> from, S factor) {
      for (int64_t i = 0; i < height_; i += kWidth) Store(to + i, MulSub(Load(to + i), Load(from + i), factor));
    };
    for (int64_t j = 1; j < n; ++j) {
      const S tau = MakeReflector(j, Column(j - 1));
      taus_.Set(j - 1, tau);
      if (Magnitude(tau) == 0) continue;
      for (int64_t i = 0; i < height_; i += kWidth) Store(product + i, VectorOf<S>{});
      for (int64_t c = j; c < n; ++c) subtract(product, Column(c), S{} - Reflector(j).Get(c));
      for (int64_t c = j; c < n; ++c) subtract(Column(c), product, tau * Conj(Reflector(j).Get(c)));
      Reflect(j, Conj(tau), j, n);
    }
    Write(team, result);
  }

  void Multiply(Team team, Array<S> a, Array<S> result) const {
    Read(team, a, Reflector(0), plan_.reflectors);
    for (int64_t j = 0; j < plan_.reflectors; ++j) {
      const int64_t top = TopOf(j);
      Store(Reflector(j) + top, WithHead(Load(Reflector(j) + top), j - top, VectorOf<S>{}, FromReal<S>(1)));
    }
    // Later columns take longer, so neighbours in the loop come from both ends.
    const int64_t groups = CeilDiv(plan_.columns, kPanel);
    team.ForEach(groups, [&](int64_t i, char*) {
      const int64_t begin = (i % 2 ? i / 2 : groups - 1 - i / 2) * kPanel,
                    end = std::min(begin + kPanel, plan_.columns);
      for (int64_t row = 0; row < (end - begin) * height_; row += kWidth) Store(Column(begin) + row, VectorOf<S>{});
      for (int64_t c = begin; c < end; ++c) Column(c).Set(c, FromReal<S>(1));
      const int64_t last = std::min(end, plan_.reflectors) - 1;
      const auto from_last = [&](int64_t turn) { return ReflectionOf(last - turn, taus_.Get(last - turn)); };
      ApplyInTurn(last + 1, from_last, Column(begin), height_, end - begin);
    });
    Write(team, result);
  }

 private:
  using T = RealOf<S>;
  static constexpr int64_t kWidth = kLanes<T>;
  static constexpr int64_t kPanel = kReflectedPanel;

  static int64_t TopOf(int64_t j) { return j / kWidth * kWidth; }
  Array<S> Column(int64_t j) const { return columns_ + j * height_; }
  Array<S> Reflector(int64_t j) const { return Column(plan_.columns + j); }

  // `tail` after `lane`, `at` there, and `head` before.
  FERRY_INLINE static VectorOf<S> WithHead(VectorOf<S> tail, int64_t lane, VectorOf<S> head, S at) {
    return FromParts<VectorOf<S>>([&](int p) {
      return Iota<T>() > T(lane) ? PartOf(tail, p) : Iota<T>() == T(lane) ? Vec<T>(PartOf(at, p)) : PartOf(head, p);
    });
  }

  Lines RowsAt(int64_t row, int64_t length) const {
    return {std::min(kWidth, plan_.rows - row), length, plan_.columns, 1};
  }

  void Read(Team team, Array<S> a, Array<S> to, int64_t count) const {
    team.ForEach(height_ / kWidth, [&](int64_t i, char*) {
      const Lines lines = RowsAt(i * kWidth, count);
      const auto valid = Iota<T>() < T(lines.count);
      for (int p = 0; p < a.kParts; ++p) {
        ReadLines(a.planes[p] + i * kWidth * plan_.columns, lines,
                  [=, plane = to.planes[p] + i * kWidth, height = height_](int64_t j, Vec<T> value) {
                    Store(plane + j * height, valid ? value : Vec<T>(0));
                  });
      }
    });
  }

  void Write(Team team, Array<S> result) const {
    team.ForEach(height_ / kWidth, [&](int64_t i, char*) {
      for (int p = 0; p < result.kParts; ++p) {
        WriteLines(result.planes[p] + i * kWidth * plan_.columns, RowsAt(i * kWidth, plan_.columns),
                   reinterpret_cast<const Vec<T>*>(columns_.planes[p]) + i, height_ / kWidth);
      }
    });
  }

  // Calls `visit(i, vector)` for the rows of a column that are below row j, with zeros in the lanes before those.
  template <typename Visit>
  FERRY_INLINE void ForTail(int64_t j, Array<S> column, Visit visit) const {
    const int64_t top = TopOf(j);
    visit(top, WithHead(Load(column + top), j - top, VectorOf<S>{}, S{}));
    for (int64_t i = top + kWidth; i < height_; i += kWidth) visit(i, Load(column + i));
  }

  T LargestBelow(int64_t j, Array<S> column) const {
    Vec<T> largest = 0;
    ForTail(j, column, [&](int64_t, VectorOf<S> x) { largest = __builtin_elementwise_maximum(largest, Magnitude(x)); });
    return __builtin_reduce_maximum(largest);
  }

  // Of the rows from j on. Scaled so that no square overflows or vanishes.
  T NormFrom(int64_t j, Array<S> column, T largest_below) const {
    const T size = __builtin_elementwise_maximum(largest_below, Magnitude(column.Get(j)));
    if (size == 0) return 0;
    const auto square = [&](auto x) {
      const auto scaled = FromParts<decltype(x)>([&](int p) { return PartOf(x, p) / size; });
      return RealPart(scaled * Conj(scaled));
    };
    Vec<T> squares = 0;
    ForTail(j, column, [&](int64_t, VectorOf<S> x) { squares += square(x); });
    return size * __builtin_elementwise_sqrt(Sum(squares) + square(column.Get(j)));
  }

  // Turns a column into its part of the result and, below row j, of reflector j. Returns that reflector's tau.
  S MakeReflector(int64_t j, Array<S> column) const {
    const Array<S> reflector = Reflector(j);
    const int64_t top = TopOf(j);
    const VectorOf<S> head = Load(column + top);
    const S alpha = column.Get(j);
    const T tail_size = LargestBelow(j, column);

    S beta = alpha, tau = {}, divisor = FromReal<S>(1);
    if (tail_size != 0 || Magnitude(alpha - Conj(alpha)) > 0) {
      beta = FromReal<S>(-__builtin_elementwise_copysign(NormFrom(j, column, tail_size), RealPart(alpha)));
      tau = (beta - alpha) / beta;
      divisor = alpha - beta;
    }
    ForTail(j, column, [&](int64_t i, VectorOf<S> x) {
      const VectorOf<S> v = x / divisor;
      Store(reflector + i, i == top ? WithHead(v, j - top, VectorOf<S>{}, FromReal<S>(1)) : v);
      Store(column + i, i == top ? WithHead(v, j - top, head, beta) : v);
    });
    return tau;
  }

  Reflection<S> ReflectionOf(int64_t j, S tau) const { return {Reflector(j), tau, TopOf(j), height_}; }

  // Applies reflector j, with this `tau`, to columns [begin, end).
  void Reflect(int64_t j, S tau, int64_t begin, int64_t end) const {
    ReflectionOf(j, tau).ApplyTo(Column(begin), height_, end - begin);
  }

  const FactorPlan& plan_;
  int64_t height_;
  Array<S> taus_, columns_;
};

}  // namespace

template <Isa, typename S>
void Qr(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  Buffers next(buffers);
  const Array<S> a = next.Take<S>(), result = next.Take<S>(), taus = next.Take<S>();
  ForEachItem(context, plan.sharing, plan.batch, next.workspace(), [&](int64_t item, Team team, char* memory) {
    const int64_t offset = item * plan.rows * plan.columns;
    Reflections<S>(plan, taus + item * plan.reflectors, memory).Factor(team, a + offset, result + offset);
  });
}

template <Isa, typename S>
void PivotedQr(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  Buffers next(buffers);
  const Array<S> a = next.Take<S>(), fixed = next.Take<S>(), result = next.Take<S>();
  int32_t* const order = next.Take<int32_t>().planes[0];
  const Array<S> taus = next.Take<S>();
  ForEachItem(context, plan.sharing, plan.batch, next.workspace(), [&](int64_t item, Team team, char* memory) {
    const int64_t column = item * plan.columns, offset = column * plan.rows;
    Reflections<S>(plan, taus + item * plan.reflectors, memory)
        .FactorPivoted(team, a + offset, fixed + column, result + offset, order + column);
  });
}

template <Isa, typename S>
void Hessenberg(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  if (plan.rows == 0) return;
  Buffers next(buffers);
  const Array<S> a = next.Take<S>(), result = next.Take<S>(), taus = next.Take<S>();
  ForEachItem(context, plan.sharing, plan.batch, next.workspace(), [&](int64_t item, Team team, char* memory) {
    const int64_t offset = item * plan.rows * plan.columns;
    Reflections<S>(plan, taus + item * (plan.rows - 1), memory).ReduceToHessenberg(team, a + offset, result + offset);
  });
}

template <Isa, typename S>
void HouseholderProduct(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  Buffers next(buffers);
  const Array<S> a = next.Take<S>(), taus = next.Take<S>(), result = next.Take<S>();
  ForEachItem(context, plan.sharing, plan.batch, next.workspace(), [&](int64_t item, Team team, char* memory) {
    const int64_t offset = item * plan.rows * plan.columns;
    Reflections<S>(plan, taus + item * plan.reflectors, memory).Multiply(team, a + offset, result + offset);
  });
}

FERRY_INSTANTIATE_FOR_NUMBERS(Qr)
FERRY_INSTANTIATE_FOR_NUMBERS(PivotedQr)
FERRY_INSTANTIATE_FOR_NUMBERS(Hessenberg)
FERRY_INSTANTIATE_FOR_NUMBERS(HouseholderProduct)

}  // namespace ferry::library
