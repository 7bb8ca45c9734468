// Index arithmetic. Ranges let divisions, remainders and bounds checks disappear, which is what makes reshapes, pads
// and concatenations free.

#include <numeric>
#include <optional>

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/SmallVector.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/MathExtras.h>

#include "compiler/kernel/expr.h"
#include "compiler/kernel/terms.h"

namespace ferry::kernel {
namespace {

int64_t Floor(int64_t value, int64_t divisor) { return llvm::divideFloorSigned(value, divisor); }

// index == factor * multiple + rest
struct Parts {
  int64_t factor;
  Expr multiple;
  Expr rest;
};

Parts SplitMultiples(Expr index, int64_t factor) {
  const Terms all(index);
  Terms multiple, rest;
  for (auto [term, coefficient] : all.terms) {
    coefficient % factor == 0 ? multiple.Add(term, coefficient / factor) : rest.Add(term, coefficient);
  }
  multiple.constant = Floor(all.constant, factor);
  rest.constant = all.constant - multiple.constant * factor;
  return {factor, multiple.Build(*index->builder), rest.Build(*index->builder)};
}

// Finds a proper factor of `divisor` that the rest stays below, as in (16 * i + lane) / 64 == i / 4.
std::optional<Parts> SplitSmallRest(Expr index, int64_t divisor) {
  for (int64_t coefficient : index->coefficients) {
    const int64_t factor = std::gcd(coefficient, divisor);
    if (factor == 1) continue;
    const Parts parts = SplitMultiples(index, factor);
    if (parts.rest->min >= 0 && parts.rest->max < factor) return parts;
  }
  return std::nullopt;
}

// Undoes one step of delinearization: k * (x / k) + x % k is x, and k * (x / k % m) + x % k is x % (k * m).
bool JoinDigits(Terms& sum, Builder& builder) {
  for (auto [low, coefficient] : sum.terms) {
    if (low->op != Op::kFloorMod) continue;
    const Expr whole = low->operands[0];
    const int64_t base = low->immediate;
    for (auto [high, high_coefficient] : sum.terms) {
      if (high_coefficient != coefficient * base) continue;
      if (high->op != Op::kFloorDiv && high->op != Op::kFloorMod) continue;
      const Expr quotient = builder.FloorDiv(whole, base);
      Expr joined;
      if (high == quotient) {
        joined = whole;
      } else if (high->op == Op::kFloorMod && Terms(high->operands[0]).CoefficientOf(quotient) == 1) {
        joined = builder.FloorMod(whole + (high->operands[0] - quotient) * builder.Index(base), base * high->immediate);
      }
      if (!joined || Terms(joined).CoefficientOf(low) != 0) continue;
      sum.Add(low, -coefficient);
      sum.Add(high, -high_coefficient);
      sum.Add(joined, coefficient);
      return true;
    }
  }
  return false;
}

}  // namespace

Expr Builder::Affine(llvm::ArrayRef<Expr> terms, llvm::ArrayRef<int64_t> coefficients, int64_t constant) {
  Terms sum;
  sum.constant = constant;
  for (auto [term, coefficient] : llvm::zip(terms, coefficients)) sum.Add(term, coefficient);
  while (JoinDigits(sum, *this)) {
  }
  if (sum.terms.empty()) return Index(sum.constant);
  if (sum.terms.size() == 1 && sum.terms[0].second == 1 && sum.constant == 0) return sum.terms[0].first;

  // Outer loops first, so that a prefix of the sum is invariant in the inner ones.
  llvm::sort(sum.terms, [](const auto& a, const auto& b) {
    return std::pair(a.first->newest_variable, a.first->id) < std::pair(b.first->newest_variable, b.first->id);
  });
  const auto operands = llvm::to_vector<8>(llvm::make_first_range(sum.terms));
  const auto factors = llvm::to_vector<8>(llvm::make_second_range(sum.terms));
  int64_t min = sum.constant, max = sum.constant;
  for (auto [term, factor] : sum.terms) {
    min += factor * (factor > 0 ? term->min : term->max);
    max += factor * (factor > 0 ? term->max : term->min);
  }
  return Intern({.op = Op::kAffine,
                 .type = Type::kIndex,
                 .immediate = sum.constant,
                 .min = min,
                 .max = max,
                 .operands = operands,
                 .coefficients = factors});
}

Expr Builder::FloorDiv(Expr index, int64_t divisor) {
  if (divisor == 1) return index;
  const int64_t min = Floor(index->min, divisor), max = Floor(index->max, divisor);
  if (min == max) return Index(min);
  if (index->op == Op::kFloorDiv) return FloorDiv(index->operands[0], index->immediate * divisor);
  if (index->op == Op::kFloorMod && index->immediate % divisor == 0) {
    return FloorMod(FloorDiv(index->operands[0], divisor), index->immediate / divisor);
  }
  if (index->op == Op::kAffine) {
    const Parts parts = SplitMultiples(index, divisor);
    if (!parts.multiple->is(0)) return parts.multiple + FloorDiv(parts.rest, divisor);
    if (auto small = SplitSmallRest(index, divisor)) return FloorDiv(small->multiple, divisor / small->factor);
  }
  return Intern(
      {.op = Op::kFloorDiv, .type = Type::kIndex, .immediate = divisor, .min = min, .max = max, .operands = index});
}

Expr Builder::FloorMod(Expr index, int64_t divisor) {
  if (divisor == 1) return Index(0);
  if (const int64_t period = Floor(index->min, divisor); period == Floor(index->max, divisor)) {
    return index - Index(period * divisor);
  }
  if (index->op == Op::kFloorMod && index->immediate % divisor == 0) return FloorMod(index->operands[0], divisor);
  if (index->op == Op::kAffine) {
    const Parts parts = SplitMultiples(index, divisor);
    if (!parts.multiple->is(0)) return FloorMod(parts.rest, divisor);
    if (auto small = SplitSmallRest(index, divisor)) {
      return FloorMod(small->multiple, divisor / small->factor) * Index(small->factor) + small->rest;
    }
  }
  return Intern(
      {.op = Op::kFloorMod, .type = Type::kIndex, .immediate = divisor, .max = divisor - 1, .operands = index});
}

Expr Builder::IsNegative(Expr index) {
  if (index->max < 0 || index->min >= 0) return Bool(index->max < 0);
  return Intern({.op = Op::kIsNegative, .type = Type::kBool, .operands = index});
}

Expr Builder::ToIndex(Expr integer, int64_t min, int64_t max) {
  if (min == max) return Index(min);
  if (integer->is_constant()) return Index(integer->immediate);
  return Intern({.op = Op::kToIndex, .type = Type::kIndex, .min = min, .max = max, .operands = integer});
}

Expr Builder::IndexArithmetic(Op op, Expr a, Expr b) {
  if (op == Op::kAdd || op == Op::kSub) return Affine({a, b}, {1, op == Op::kAdd ? 1 : -1}, 0);
  if (op == Op::kMul && b->is_constant()) return Affine(a, b->immediate, 0);
  if (op != Op::kMinS) llvm::report_fatal_error("not an op on indices");
  if (a->max <= b->min) return a;
  if (b->max <= a->min) return b;
  return Intern({.op = op,
                 .type = Type::kIndex,
                 .min = std::min(a->min, b->min),
                 .max = std::min(a->max, b->max),
                 .operands = {a, b}});
}

}  // namespace ferry::kernel
