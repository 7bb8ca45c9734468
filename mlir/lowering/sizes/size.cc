#include "mlir/lowering/sizes/size.h"

#include <cmath>

#include <llvm/Support/SaveAndRestore.h>

#include "mlir/optimize/core/evaluate.h"

namespace ferry::lowering {
namespace {

// Beyond these, a value is taken as data. Formulas for sizes are far shorter.
constexpr int kMaxDepth = 200;
constexpr size_t kMaxTerms = 32, kMaxDegree = 8;

Range RangeOfType(Type element) {
  const double count = std::exp2(element.getIntOrFloatBitWidth());
  return hlo::IsSigned(element) ? Range{-count / 2, count / 2 - 1} : Range{0, count - 1};
}

Range Times(Range a, Range b) {
  const auto [min, max] = std::minmax({a.min * b.min, a.min * b.max, a.max * b.min, a.max * b.max});
  return {min, max};
}

Range RangeOfOp(Kind kind, ArrayRef<Range> of) {
  const Range a = of.front(), b = of.back();
  const double magnitude = std::max({-a.min, a.max, 1.0});
  switch (kind) {
    case Kind::div:
      if (b.min < 1) return {-magnitude, magnitude};
      return {std::trunc(a.min / (a.min < 0 ? b.min : b.max)), std::trunc(a.max / (a.max < 0 ? b.max : b.min))};
    case Kind::rem:
      return b.min < 1 ? Range{-magnitude, magnitude}
                       : Range{std::clamp(a.min, 1 - b.max, 0.0), std::clamp(a.max, 0.0, b.max - 1)};
    case Kind::max:
      return {std::max(a.min, b.min), std::max(a.max, b.max)};
    case Kind::min:
      return {std::min(a.min, b.min), std::min(a.max, b.max)};
    case Kind::sign:
      return {std::clamp(a.min, -1.0, 1.0), std::clamp(a.max, -1.0, 1.0)};
    case Kind::select:
      return {std::min(of[1].min, b.min), std::max(of[1].max, b.max)};
    default:
      return {0, 1};
  }
}

int64_t Wrapping(uint64_t value) { return static_cast<int64_t>(value); }

}  // namespace

Size::Size(int64_t constant) { Add({}, constant); }

void Size::Add(const Atoms& atoms, int64_t coefficient) {
  int64_t& sum = terms_[atoms];
  sum = Wrapping(static_cast<uint64_t>(sum) + coefficient);
  if (sum == 0) terms_.erase(atoms);
}

std::optional<int64_t> Size::constant() const {
  if (terms_.empty()) return 0;
  return terms_.rbegin()->first.empty() ? std::optional(terms_.begin()->second) : std::nullopt;
}

Size operator+(Size a, const Size& b) {
  for (const auto& [atoms, coefficient] : b.terms_) a.Add(atoms, coefficient);
  return a;
}

Size operator*(const Size& a, const Size& b) {
  Size product;
  for (const auto& [left, x] : a.terms_) {
    for (const auto& [right, y] : b.terms_) {
      Size::Atoms atoms;
      std::ranges::merge(left, right, std::back_inserter(atoms), std::greater());
      product.Add(atoms, Wrapping(static_cast<uint64_t>(x) * y));
    }
  }
  return product;
}

std::optional<Size> Size::Over(const Size& divisor) const {
  if (divisor.terms_.empty()) return std::nullopt;
  const auto& [lead, lead_coefficient] = *divisor.terms_.rbegin();
  Size quotient;
  for (Size rest = *this; !rest.terms_.empty();) {
    const auto& [atoms, coefficient] = *rest.terms_.rbegin();
    if (!std::ranges::includes(atoms, lead, std::greater()) || coefficient == INT64_MIN ||
        coefficient % lead_coefficient != 0)
      return std::nullopt;
    Atoms others;
    std::ranges::set_difference(atoms, lead, std::back_inserter(others), std::greater());
    Size term;
    term.Add(others, coefficient / lead_coefficient);
    quotient = quotient + term;
    rest = rest - term * divisor;
  }
  return quotient;
}

Size Sizes::Intern(Atom atom) {
  if (atom.range.min == atom.range.max) return static_cast<int64_t>(atom.range.min);
  const auto [entry, is_new] =
      numbers_.try_emplace({atom.kind, atom.operands, atom.source.getAsOpaquePointer(), atom.position}, atoms_.size());
  if (is_new) atoms_.push_back(std::move(atom));
  Size size;
  size.Add({entry->second}, 1);
  return size;
}

Size Sizes::Declare(Value integers, int64_t position, Range range) {
  return known_[{integers, position}] = Intern({Kind::opaque, {}, integers, position, range});
}

Size Sizes::Of(Value integers, int64_t position) {
  if (const auto found = known_.find({integers, position}); found != known_.end()) return found->second;
  const llvm::SaveAndRestore deeper(depth_, depth_ + 1);
  Size size = Compute(integers, position);
  return known_[{integers, position}] = std::move(size);
}

std::vector<Size> Sizes::AllOf(Value integers) {
  std::vector<Size> all;
  for (const int64_t position : llvm::seq(SizeOf(integers))) all.push_back(Of(integers, position));
  return all;
}

Size Sizes::Compute(Value integers, int64_t position) {
  const Type element = ElementTypeOf(integers);
  Operation* op = depth_ < kMaxDepth ? integers.getDefiningOp() : nullptr;
  if (auto constant = mlir::dyn_cast_if_present<hlo::ConstantOp>(op)) {
    const llvm::APInt bits = hlo::ElementAt(constant.getValue(), position);
    return hlo::IsSigned(element) ? bits.getSExtValue() : Wrapping(bits.getZExtValue());
  }
  if (mlir::isa_and_present<hlo::ReshapeOp>(op)) return Of(op->getOperand(0), position);
  if (auto view = mlir::dyn_cast_if_present<hlo::ViewOp>(op)) {
    Dims index(view.getOffsets());
    for (int64_t r = RankOf(view) - 1, rest = position; r >= 0; rest /= ShapeOf(view)[r--]) {
      if (view.getDims()[r] >= 0) index[view.getDims()[r]] += rest % ShapeOf(view)[r] * view.getSteps()[r];
    }
    int64_t offset = 0;
    for (auto [at, size] : llvm::zip(index, ShapeOf(view.getInput()))) offset = offset * size + at;
    return Of(view.getInput(), offset);
  }
  if (auto pieces = mlir::dyn_cast_if_present<hlo::ConcatenateOp>(op); pieces && pieces.getDim() == 0) {
    int64_t rest = position;
    for (Value piece : pieces.getInputs()) {
      if (rest < SizeOf(piece)) return Of(piece, rest);
      rest -= SizeOf(piece);
    }
  }
  auto map = mlir::dyn_cast_if_present<hlo::MapOp>(op);
  const std::optional<Size> size = map ? OfMap(map, position) : std::nullopt;
  if (size && size->terms_.size() <= kMaxTerms &&
      llvm::all_of(size->terms_, [](const auto& term) { return term.first.size() <= kMaxDegree; })) {
    return *size;
  }
  return Intern({Kind::opaque, {}, integers, position, RangeOfType(element)});
}

// Sums and products are taken not to overflow, as no size does.
std::optional<Size> Sizes::OfMap(hlo::MapOp map, int64_t position) {
  const Type from = ElementTypeOf(map.getInputs().back());
  if (!from.isSignlessInteger() || !ElementTypeOf(map).isSignlessInteger()) return std::nullopt;
  std::vector<Size> operands;
  for (Value input : map.getInputs()) operands.push_back(Of(input, position));
  const Size &a = operands.front(), &b = operands.back();
  const bool is_boolean = from.isInteger(1);
  switch (const Kind kind = map.getKind()) {
    case Kind::convert: {
      const Range own = RangeOf(a), room = RangeOfType(ElementTypeOf(map));
      return own.min >= room.min && own.max <= room.max ? std::optional(a) : std::nullopt;
    }
    case Kind::add:
      return is_boolean ? Apply(Kind::bit_or, operands) : a + b;
    case Kind::sub:
      return a - b;
    case Kind::neg:
      return a * -1;
    case Kind::mul:
      return a * b;
    case Kind::bit_not:
      return (is_boolean ? 1 : -1) - a;
    case Kind::bit_and:
    case Kind::bit_or:
      return is_boolean ? std::optional(Apply(kind, operands)) : std::nullopt;
    case Kind::div:
    case Kind::rem:
    case Kind::max:
    case Kind::min:
    case Kind::sign:
    case Kind::eq:
    case Kind::ne:
    case Kind::lt:
    case Kind::le:
    case Kind::select:
      return Apply(kind, operands);
    default:
      return std::nullopt;
  }
}

std::optional<Size> Sizes::Decide(Kind kind, const std::vector<Size>& operands) const {
  const Size &a = operands.front(), &b = operands.back();
  const Range gap = RangeOf(b - a);
  const auto either = [](bool first, const Size& then, bool second, const Size& otherwise) {
    return first ? std::optional(then) : second ? std::optional(otherwise) : std::nullopt;
  };
  std::optional<Size> quotient = RangeOf(b).min >= 1 ? a.Over(b) : std::nullopt;
  switch (kind) {
    case Kind::div:
      return quotient;
    case Kind::rem:
      return either(quotient.has_value(), 0, RangeOf(a).min >= 0 && gap.min > 0, a);
    case Kind::max:
      return either(gap.min >= 0, b, gap.max <= 0, a);
    case Kind::min:
      return either(gap.min >= 0, a, gap.max <= 0, b);
    case Kind::eq:
    case Kind::ne:
      return either(a == b, kind == Kind::eq, gap.min > 0 || gap.max < 0, kind == Kind::ne);
    case Kind::lt:
      return either(gap.min > 0, 1, gap.max <= 0, 0);
    case Kind::le:
      return either(gap.min >= 0, 1, gap.max < 0, 0);
    case Kind::bit_and:
      return either(a == 1 || b == 0, b, b == 1 || a == 0, a);
    case Kind::bit_or:
      return either(a == 0 || b == 1, b, b == 0 || a == 1, a);
    case Kind::select:
      return either(a == 1, operands[1], a == 0 || operands[1] == b, b);
    default:
      return std::nullopt;
  }
}

Size Sizes::Apply(Kind kind, const std::vector<Size>& operands) {
  if (const std::optional<Size> decided = Decide(kind, operands)) return *decided;
  const auto ranges = llvm::map_to_vector(operands, [&](const Size& operand) { return RangeOf(operand); });
  Atom atom = {kind, operands, {}, 0, RangeOfOp(kind, ranges)};
  if (hlo::InfoOf(kind).commutative) llvm::sort(atom.operands);
  return Intern(std::move(atom));
}

Range Sizes::RangeOf(const Size& size) const {
  Range sum = {0, 0};
  for (const auto& [atoms, coefficient] : size.terms_) {
    Range term = {static_cast<double>(coefficient), static_cast<double>(coefficient)};
    for (const int number : atoms) term = Times(term, atoms_[number].range);
    sum = {sum.min + term.min, sum.max + term.max};
  }
  return sum;
}

int64_t Sizes::BoundOf(const Size& size) const {
  return static_cast<int64_t>(std::clamp(RangeOf(size).max, 0.0, 0x1p62));
}

bool Sizes::IsKnownIn(const Size& size, mlir::Block* block) const {
  return llvm::all_of(size.terms_, [&](const auto& term) {
    return llvm::all_of(term.first, [&](int number) {
      Value source = atoms_[number].source;
      if (source) return source.getParentRegion()->isAncestor(block->getParent());
      return llvm::all_of(atoms_[number].operands, [&](const Size& operand) { return IsKnownIn(operand, block); });
    });
  });
}

Term Sizes::Emit(Emitter& b, const Size& size) const {
  std::map<int, Value> emitted;
  return Emit(b, size, emitted);
}

Term Sizes::Emit(Emitter& b, const Size& size, std::map<int, Value>& emitted) const {
  Value sum;
  for (const auto& [atoms, coefficient] : llvm::reverse(size.terms_)) {
    Term term(b, b.FullInt({}, b.Int(64), coefficient));
    for (const int number : atoms) term = EmitAtom(b, number, emitted) * term;
    sum = sum ? Value(Term(b, sum) + term) : term;
  }
  return {b, sum ? sum : b.Zeros({}, b.Int(64))};
}

Term Sizes::EmitAtom(Emitter& b, int number, std::map<int, Value>& emitted) const {
  if (emitted.contains(number)) return {b, emitted.at(number)};
  const Atom& atom = atoms_[number];
  Values operands;
  for (const Size& operand : atom.operands) {
    const bool is_boolean =
        atom.kind == Kind::bit_and || atom.kind == Kind::bit_or || (atom.kind == Kind::select && operands.empty());
    operands.push_back(b.Convert(Emit(b, operand, emitted), b.Int(is_boolean ? 1 : 64)));
  }
  const Value value =
      atom.source ? b.Pick(b.Reshape(atom.source, SizeOf(atom.source)), 0, atom.position) : b.Map(atom.kind, operands);
  return {b, emitted[number] = b.Convert(value, b.Int(64))};
}

}  // namespace ferry::lowering
