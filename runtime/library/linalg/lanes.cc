// LU and QR for batches of small matrices, with one matrix in each lane of a vector. The results are as in lu.cc and
// qr.cc, but for rounding.

#include <algorithm>

#include "runtime/library/common/lines.h"
#include "runtime/library/common/numbers.h"
#include "runtime/library/common/routines.h"
#include "runtime/library/common/team.h"

namespace ferry::library {
namespace {

// The items of a batch that share vectors.
struct Group {
  int64_t first, count;
  char* memory;  // what is not yet taken
};

template <typename S, typename Body>
void ForEachGroup(abi::Context* context, const FactorPlan& plan, void* workspace, Body body) {
  constexpr int64_t kCount = kLanes<RealOf<S>>;
  ForEachItem(context, plan.sharing, CeilDiv(plan.batch, kCount), workspace, [&](int64_t item, Team, char* memory) {
    body(Group{item * kCount, std::min(kCount, plan.batch - item * kCount), memory});
  });
}

// One matrix of each item of a group.
template <typename S>
class Stack {
 public:
  using V = VectorOf<S>;

  Stack(Group& group, int64_t rows, int64_t columns)
      : rows(rows),
        columns(columns),
        offset_(group.first * rows * columns),
        lines_{group.count, rows * columns, rows * columns, 1},
        elements_(Array<V>::Carve(group.memory, rows * columns)) {}

  void Read(Array<S> batch) const {
    for (int p = 0; p < batch.kParts; ++p) ReadLines(batch.planes[p] + offset_, lines_, elements_.planes[p], 1);
  }
  void Write(Array<S> batch) const {
    for (int p = 0; p < batch.kParts; ++p) WriteLines(batch.planes[p] + offset_, lines_, elements_.planes[p], 1);
  }

  FERRY_INLINE V operator()(int64_t i, int64_t j) const { return elements_.Get(i * columns + j); }
  FERRY_INLINE void Set(int64_t i, int64_t j, V value) const { elements_.Set(i * columns + j, value); }

  const int64_t rows, columns;

 private:
  int64_t offset_;
  Lines lines_;
  Array<V> elements_;
};

// Swaps row j with that of the first largest element of column j from there down, and returns that row's number.
template <typename S, typename R = Vec<RealOf<S>>>
FERRY_INLINE R SwapInPivot(const Stack<S> a, int64_t j) {
  R pivot = j, largest = Magnitude(a(j, j));
  for (int64_t i = j + 1; i < a.rows; ++i) {
    const R size = Magnitude(a(i, j));
    pivot = size > largest ? R(i) : pivot;
    largest = size > largest ? size : largest;
  }
  for (int64_t i = j + 1; i < a.rows; ++i) {
    const auto swaps = pivot == R(i);
    for (int64_t k = 0; k < a.columns; ++k) {
      const VectorOf<S> upper = a(j, k), lower = a(i, k);
      a.Set(j, k, Where(swaps, lower, upper));
      a.Set(i, k, Where(swaps, upper, lower));
    }
  }
  return pivot;
}

template <typename S>
void FactorLu(const Stack<S> a, int64_t count, int32_t* pivots, int32_t* status) {
  using R = Vec<RealOf<S>>;
  const int64_t steps = std::min(a.rows, a.columns);
  R first_zero = 0;
  for (int64_t j = 0; j < steps; ++j) {
    const R pivot = SwapInPivot(a, j);
    for (int64_t lane = 0; lane < count; ++lane) pivots[lane * steps + j] = static_cast<int32_t>(pivot[lane]) + 1;
    const VectorOf<S> divisor = a(j, j);
    const auto is_zero = Magnitude(divisor) == 0;
    first_zero = (is_zero & (first_zero == 0)) ? R(j + 1) : first_zero;
    for (int64_t i = j + 1; i < a.rows; ++i) {
      const VectorOf<S> factor = a(i, j) / divisor;
      a.Set(i, j, Where(is_zero, a(i, j), factor));
      for (int64_t k = j + 1; k < a.columns; ++k)
        a.Set(i, k, Where(is_zero, a(i, k), MulSub(a(i, k), factor, a(j, k))));
    }
  }
  Store(status, __builtin_convertvector(first_zero, Vec<int32_t, kLanesOf<R>>), count);
}

// Multiplies the columns of `a` from `begin` on by I - tau v v^H. Below its one in row j, v is column j of
// `reflectors`.
template <typename S>
FERRY_INLINE void Reflect(const Stack<S> reflectors, int64_t j, VectorOf<S> tau, const Stack<S> a, int64_t begin) {
  // A tau of zero must leave a column alone, even one with an infinity.
  const auto is_identity = Magnitude(tau) == 0;
  for (int64_t k = begin; k < a.columns; ++k) {
    VectorOf<S> dot = a(j, k);
    for (int64_t i = j + 1; i < a.rows; ++i) dot = dot + a(i, k) * Conj(reflectors(i, j));
    const VectorOf<S> factor = dot * tau;
    a.Set(j, k, Where(is_identity, a(j, k), a(j, k) - factor));
    for (int64_t i = j + 1; i < a.rows; ++i)
      a.Set(i, k, Where(is_identity, a(i, k), MulSub(a(i, k), reflectors(i, j), factor)));
  }
}

// Turns column j into its part of R and, below that, of a reflector. Returns the reflector's tau.
template <typename S, typename V = VectorOf<S>>
FERRY_INLINE V MakeReflector(const Stack<S> a, int64_t j) {
  using R = RealOf<V>;
  const V alpha = a(j, j);
  R tail_size = 0, squares = 0;
  for (int64_t i = j + 1; i < a.rows; ++i) tail_size = __builtin_elementwise_maximum(tail_size, Magnitude(a(i, j)));
  const R size = __builtin_elementwise_maximum(tail_size, Magnitude(alpha));
  for (int64_t i = j; i < a.rows; ++i) {
    // So that no square overflows or vanishes.
    const V scaled = FromParts<V>([&](int p) { return PartOf(a(i, j), p) / size; });
    squares += RealPart(scaled * Conj(scaled));
  }
  const auto reflects = (tail_size != 0) | (Magnitude(alpha - Conj(alpha)) > 0);
  const V beta =
      FromReal<V>(-__builtin_elementwise_copysign(size * __builtin_elementwise_sqrt(squares), RealPart(alpha)));
  a.Set(j, j, Where(reflects, beta, alpha));
  for (int64_t i = j + 1; i < a.rows; ++i) a.Set(i, j, Where(reflects, a(i, j) / (alpha - beta), a(i, j)));
  return Where(reflects, (beta - alpha) / beta, V{});
}

}  // namespace

template <Isa, typename S>
void LuInLanes(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  Buffers next(buffers);
  const Array<S> a = next.Take<S>(), lu = next.Take<S>();
  int32_t *const pivots = next.Take<int32_t>().planes[0], *const status = next.Take<int32_t>().planes[0];
  ForEachGroup<S>(context, plan, next.workspace(), [&](Group group) {
    const Stack<S> stack(group, plan.rows, plan.columns);
    stack.Read(a);
    FactorLu(stack, group.count, pivots + group.first * std::min(plan.rows, plan.columns), status + group.first);
    stack.Write(lu);
  });
}

template <Isa, typename S>
void QrInLanes(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  Buffers next(buffers);
  const Array<S> a = next.Take<S>(), result = next.Take<S>(), all_taus = next.Take<S>();
  ForEachGroup<S>(context, plan, next.workspace(), [&](Group group) {
    const Stack<S> stack(group, plan.rows, plan.columns), taus(group, 1, plan.reflectors);
    stack.Read(a);
    for (int64_t j = 0; j < plan.reflectors; ++j) {
      taus.Set(0, j, MakeReflector(stack, j));
      Reflect(stack, j, Conj(taus(0, j)), stack, j + 1);
    }
    stack.Write(result);
    taus.Write(all_taus);
  });
}

template <Isa, typename S>
void HouseholderProductInLanes(abi::Context* context, void* const* buffers, const int64_t* parameters) {
  const auto& plan = *reinterpret_cast<const FactorPlan*>(parameters);
  Buffers next(buffers);
  const Array<S> a = next.Take<S>(), all_taus = next.Take<S>(), result = next.Take<S>();
  ForEachGroup<S>(context, plan, next.workspace(), [&](Group group) {
    const Stack<S> reflectors(group, plan.rows, plan.columns), q(group, plan.rows, plan.columns),
        taus(group, 1, plan.reflectors);
    reflectors.Read(a);
    taus.Read(all_taus);
    for (int64_t i = 0; i < plan.rows; ++i) {
      for (int64_t j = 0; j < plan.columns; ++j) q.Set(i, j, FromReal<VectorOf<S>>(i == j ? 1 : 0));
    }
    for (int64_t j = plan.reflectors - 1; j >= 0; --j) Reflect(reflectors, j, taus(0, j), q, j);
    q.Write(result);
  });
}

FERRY_INSTANTIATE_FOR_NUMBERS(LuInLanes)
FERRY_INSTANTIATE_FOR_NUMBERS(QrInLanes)
FERRY_INSTANTIATE_FOR_NUMBERS(HouseholderProductInLanes)

}  // namespace ferry::library
