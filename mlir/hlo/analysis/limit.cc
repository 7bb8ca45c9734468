#include "mlir/hlo/analysis/limit.h"

#include <numeric>

namespace ferry::hlo {
namespace {

// So that equal parts are equal limits: neighbours merge, and low digits that cannot tip the sum go.
void Simplify(Limit& limit) {
  llvm::SmallVector<Limit::Digit, 2> digits;
  std::ranges::sort(limit.digits, std::greater(), &Limit::Digit::stride);
  int64_t unit = std::gcd(limit.scale, limit.shift), rest = limit.Span() - 1;
  for (const Limit::Digit& digit : limit.digits) {
    if (rest < unit && !digits.empty()) break;
    rest -= digit.weight * (digit.extent - 1);
    unit = std::gcd(unit, digit.weight);
    if (!digits.empty() && digits.back().stride == digit.stride * digit.extent &&
        digits.back().weight == digit.weight * digit.extent) {
      digits.back() = {digit.stride, digits.back().extent * digit.extent, digit.weight};
    } else {
      digits.push_back(digit);
    }
  }
  // The lowest digit may itself end in such a part.
  Limit::Digit& last = digits.back();
  int64_t above = std::gcd(limit.scale, limit.shift);
  for (const Limit::Digit& digit : llvm::drop_end(digits)) above = std::gcd(above, digit.weight);
  const int64_t low = above % last.weight == 0 ? std::gcd(above / last.weight, last.extent) : 1;
  if (low < last.extent) last = {last.stride * low, last.extent / low, last.weight * low};
  unit = std::gcd(above, last.weight);
  for (Limit::Digit& digit : digits) digit.weight /= unit;
  limit = {digits, limit.size, limit.scale / unit, limit.shift / unit};
}

}  // namespace

std::optional<Limit> Limit::With(llvm::ArrayRef<Term> terms, llvm::ArrayRef<int64_t> shape) const {
  Limit other = {{}, size, scale, shift};
  for (const auto& [dim, digit] : terms) {
    if (digit.extent > 1)
      other.digits.push_back({digit.stride * llvm::product_of(shape.drop_front(dim + 1)), digit.extent, digit.weight});
  }
  if (other.digits.empty()) return std::nullopt;
  Simplify(other);
  return other;
}

llvm::SmallVector<Limit::Term> Limit::TermsIn(llvm::ArrayRef<int64_t> shape) const {
  llvm::SmallVector<Term> terms;
  for (const Digit& digit : digits) {
    int64_t inner = 1;
    for (int64_t dim = std::ssize(shape) - 1; dim >= 0; inner *= shape[dim--]) {
      const int64_t end = digit.stride * digit.extent, outer = inner * shape[dim];
      const int64_t low = std::max(digit.stride, inner), high = std::min(end, outer);
      if (low < high && low % digit.stride == 0 && low % inner == 0 && high % low == 0 && end % high == 0 &&
          outer % high == 0)
        terms.push_back({dim, {low / inner, high / low, digit.weight * (low / digit.stride)}});
    }
  }
  return terms;
}

int64_t Limit::Span() const {
  int64_t span = 1;
  for (const Digit& digit : digits) span += digit.weight * (digit.extent - 1);
  return span;
}

mlir::Attribute Limit::ToAttribute(mlir::ValueRange operands) const {
  Dims row = {llvm::find(operands, size) - operands.begin(), scale, shift};
  for (const Digit& digit : digits) row.append({digit.stride, digit.extent, digit.weight});
  return mlir::DenseI64ArrayAttr::get(size.getContext(), row);
}

Limit Limit::From(mlir::Attribute attribute, mlir::ValueRange operands) {
  const llvm::ArrayRef<int64_t> row = mlir::cast<mlir::DenseI64ArrayAttr>(attribute);
  Limit limit = {{}, operands[row[0]], row[1], row[2]};
  for (size_t i = 3; i < row.size(); i += 3) limit.digits.push_back({row[i], row[i + 1], row[i + 2]});
  return limit;
}

Limits Join(const Limits& a, const Limits& b) {
  Limits both;
  for (const auto& [own, other] : {std::pair(&a, &b), {&b, &a}}) {
    for (const Limit& limit : *own) {
      if (Implies(*other, limit) && !Implies(both, limit)) both.push_back(limit);
    }
  }
  return both;
}

bool Implies(const Limits& limits, const Limit& limit) {
  return llvm::any_of(limits, [&](const Limit& each) { return each.IsLike(limit) && each.shift <= limit.shift; });
}

}  // namespace ferry::hlo
