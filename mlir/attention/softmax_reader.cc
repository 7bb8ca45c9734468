#include "mlir/attention/softmax_reader.h"

#include <cmath>

namespace ferry::attention {
namespace {

using hlo::Dims;
using hlo::Kind;
using hlo::ShapeOf;
using mlir::Value;

// The lowest f16. A score that a mask has lowered so far has a weight of zero.
constexpr double kHighestFill = -65504;
// A fill that is added must outweigh any score.
constexpr double kHighestAddedFill = -1e7;
// Bounds the work on arithmetic that is no softmax.
constexpr size_t kMaxTerms = 8;
constexpr int kMaxPower = 8;

double NumberAt(mlir::DenseElementsAttr elements, int64_t index) {
  const mlir::Type type = elements.getElementType();
  if (type.isFloat()) return elements.getValues<llvm::APFloat>()[index].convertToDouble();
  return elements.getValues<llvm::APInt>()[index].roundToDouble(!type.isUnsignedInteger() && !type.isInteger(1));
}

bool HasIndex(const Polynomial& x) { return x.Has(kQueryIndex) || x.Has(kKeyIndex); }

bool Vanishes(const Logits& logits) {
  return logits.mask->is_causal() && logits.fill <= (logits.adds_fill ? kHighestAddedFill : kHighestFill);
}

// False if there would be two.
template <typename T>
bool Join(std::optional<T>& known, const std::optional<T>& other) {
  if (!known) known = other;
  return !other || known == other;
}

bool IsSimple(const Polynomial& x) {
  return x.terms.size() <= kMaxTerms && llvm::all_of(x.terms, [](const auto& term) {
           const auto& [powers, coefficient] = term;
           return !std::isnan(coefficient) &&
                  llvm::all_of(powers, [](int power) { return std::abs(power) <= kMaxPower; });
         });
}

bool IsTruthOf(const Polynomial& x, Symbol symbol) {
  return x == Polynomial::Of(symbol) || x == 1 - Polynomial::Of(symbol);
}

// Whether `type` holds `x` but for rounding, which must not change an index.
bool Fits(const Polynomial& x, mlir::Type type) {
  if (type.isFloat()) return type.getIntOrFloatBitWidth() >= (HasIndex(x) ? 32 : 16);
  if (x == 0 || x == 1 || IsTruthOf(x, kIsExcluded) || IsTruthOf(x, kIsEmpty)) return true;
  return !type.isUnsignedInteger() && type.getIntOrFloatBitWidth() >= 32 && llvm::all_of(x.terms, [](const auto& term) {
    const auto& [powers, coefficient] = term;
    return std::abs(coefficient) == 1 && llvm::all_of(llvm::drop_begin(powers, kScore), std::logical_not<>());
  });
}

std::optional<Polynomial> Multiply(const Polynomial& a, const Polynomial& b) {
  const bool is_nan = (a == 0 && !std::isfinite(b.constant_term())) || (b == 0 && !std::isfinite(a.constant_term()));
  return is_nan ? std::nullopt : std::optional(a * b);
}

// Whether `x` is above zero, or at least zero, in one half.
std::optional<Polynomial> IsPositive(const Polynomial& x, bool or_zero, bool in_future) {
  const double slope = x.CoefficientOf(kKeyIndex), constant = x.constant_term();
  if (x != slope * (Polynomial::Of(kKeyIndex) - Polynomial::Of(kQueryIndex)) + constant) return std::nullopt;
  // At the half's edge; from there it moves one way.
  const double edge = constant + (in_future ? slope : 0), trend = in_future ? slope : -slope;
  const bool holds = or_zero ? edge >= 0 : edge > 0;
  return (holds ? trend >= 0 : trend <= 0) ? std::optional<Polynomial>(holds) : std::nullopt;
}

std::optional<Polynomial> Apply(Kind kind, llvm::ArrayRef<Polynomial> x, bool on_bits, bool in_future) {
  const auto are_constants = [&] { return llvm::all_of(x, std::mem_fn(&Polynomial::is_constant)); };
  if (on_bits && kind == Kind::bit_not) return 1 - x[0];
  if (on_bits && kind == Kind::bit_and) return x[0] * x[1];
  if (on_bits && kind == Kind::bit_or) return x[0] + x[1] - x[0] * x[1];
  switch (kind) {
    case Kind::convert:
      return x[0];
    case Kind::neg:
      return 0 - x[0];
    case Kind::add:
      return x[0] + x[1];
    case Kind::sub:
      return x[0] - x[1];
    case Kind::mul:
      return Multiply(x[0], x[1]);
    case Kind::mul_add:
      if (const auto product = Multiply(x[0], x[1])) return *product + x[2];
      return std::nullopt;
    case Kind::div:
      if (const auto inverse = x[1].Inverse()) return Multiply(x[0], *inverse);
      return std::nullopt;
    case Kind::max:
      if (x[0] == -INFINITY || x[1] == -INFINITY) return x[x[0] == -INFINITY];
      return std::nullopt;
    case Kind::eq:
    case Kind::ne:
      return are_constants() ? std::optional<Polynomial>((x[0] == x[1]) == (kind == Kind::eq)) : std::nullopt;
    case Kind::le:
    case Kind::lt:
      return IsPositive(x[1] - x[0], kind == Kind::le, in_future);
    case Kind::select:
      if (IsTruthOf(x[0], kIsEmpty) && (x[1] == 0 || x[2] == 0)) return x[0] * x[1] + (1 - x[0]) * x[2];
      return x[0].is_constant() ? std::optional(x[x[0] == 0 ? 2 : 1]) : std::nullopt;
    default:
      return std::nullopt;
  }
}

std::optional<Polynomial> SumOverKeys(const Polynomial& x) {
  Polynomial sum;
  for (const auto& [given, coefficient] : x.terms) {
    Polynomial::Powers powers = given;
    if (powers[kWeight] != 1 || powers[kScore] != 0 || powers[kKeyIndex] != 0 || powers[kIsExcluded] != 0 ||
        (powers[kGradient] != 0 && powers[kGradient] != 1)) {
      return std::nullopt;
    }
    powers[kTotal] += std::exchange(powers[kWeight], 0);
    powers[kMeanGradient] += std::exchange(powers[kGradient], 0);
    sum.Add(powers, coefficient);
  }
  return sum;
}

}  // namespace

SoftmaxReader::Halves SoftmaxReader::Halves::Trimmed() && {
  if (seen == hidden) mask.reset();
  if (!seen.Has(kBias) && !hidden.Has(kBias)) bias.reset();
  return std::move(*this);
}

SoftmaxReader::Role SoftmaxReader::RoleOf(const Placed& array) {
  const Reading reading = Read(array.value, array.layout);
  const Polynomial probability = Polynomial::Of(kWeight) * Polynomial::Of(kTotal, -1);
  if (reading == Weighted(probability)) return Role::kProbabilities;
  if (reading == Weighted((1 - Polynomial::Of(kIsEmpty)) * probability)) return Role::kSafeProbabilities;
  const Polynomial gradient = logits_.scale * probability * (Polynomial::Of(kGradient) - Polynomial::Of(kMeanGradient));
  return logits_.scale > 0 && reading == (logits_.adds_fill ? Weighted(gradient) : OnlySeen(gradient))
             ? Role::kScoreGradients
             : Role::kOther;
}

SoftmaxReader::Reading SoftmaxReader::Read(Value value, const Layout& layout) {
  if (Placed{value, layout} == origin_) return Halves{Polynomial::Of(kScore), Polynomial::Of(kScore)};
  mlir::Operation* op = value.getDefiningOp();
  if (!op || std::ssize(readings_) > kMaxAttentionOps) return std::nullopt;
  auto [entry, is_new] = readings_.try_emplace({op, layout});
  if (!is_new) return entry->second;
  Reading reading = ReadOp(op, layout);
  const auto is_good = [&](const Polynomial& x) { return IsSimple(x) && Fits(x, hlo::ElementTypeOf(value)); };
  if (reading && is_good(reading->seen) && is_good(reading->hidden)) entry->second = std::move(*reading).Trimmed();
  return entry->second;
}

SoftmaxReader::Reading SoftmaxReader::ReadOp(mlir::Operation* op, const Layout& layout) {
  return llvm::TypeSwitch<mlir::Operation*, Reading>(op)
      .Case([&](hlo::ConstantOp constant) { return ReadConstant(constant.getValue(), layout); })
      .Case([&](hlo::IotaOp iota) { return ReadIota(iota, layout); })
      .Case([&](hlo::DotOp dot) { return ReadDot(dot, layout); })
      .Case([&](hlo::MapOp map) { return ReadMap(map, layout); })
      .Case([&](hlo::ReduceOp reduce) { return ReadReduce(reduce, layout); })
      .Case([&](hlo::ReshapeOp reshape) { return Read(reshape.getInput(), layout); })
      .Case([&](hlo::ViewOp view) {
        const std::optional<Layout> under = LayoutUnder(view, layout);
        return under ? Read(view.getInput(), *under) : std::nullopt;
      })
      .Default([](mlir::Operation*) { return std::nullopt; });
}

SoftmaxReader::Reading SoftmaxReader::ReadConstant(mlir::DenseElementsAttr elements, const Layout& layout) const {
  const double past = NumberAt(elements, 0);
  if (elements.isSplat()) return Halves{past, past};
  const Axis query = layout[scores_.query], key = layout[scores_.key()];
  if (!query || !key || llvm::count(layout, Axis()) + 2 != std::ssize(layout)) return std::nullopt;
  const double future = NumberAt(elements, key.stride);
  for (int64_t i = 0; i < query.size; ++i) {
    for (int64_t j = 0; j < key.size; ++j) {
      if (NumberAt(elements, i * query.stride + j * key.stride) != (j <= i ? past : future)) return std::nullopt;
    }
  }
  return Halves{past, future, Mask()};
}

SoftmaxReader::Reading SoftmaxReader::ReadIota(hlo::IotaOp iota, const Layout& layout) const {
  Dims dims(hlo::RankOf(iota), -1);
  dims[iota.getDim()] = 0;
  const std::optional<Layout> along = Relayout(layout, ShapeOf(iota), ShapeOf(iota)[iota.getDim()], dims);
  if (!along) return std::nullopt;
  Polynomial index;
  for (auto [number, axis] : llvm::enumerate(*along)) {
    if (axis && number != scores_.query && number != scores_.key()) return std::nullopt;
    index =
        index + static_cast<double>(axis.stride) * Polynomial::Of(number == scores_.query ? kQueryIndex : kKeyIndex);
  }
  return Halves{index, index};
}

SoftmaxReader::Reading SoftmaxReader::ReadDot(hlo::DotOp dot, const Layout& layout) const {
  const Dims space = SpaceOf(dot);
  const auto labels = llvm::to_vector(llvm::seq<int64_t>(std::ssize(space)));
  std::optional<Layout> whole = Relayout(layout, ShapeOf(dot), space, labels);
  const bool is_gradient =
      whole && PlaceAxis(*whole, scores_.depth(), space, llvm::ArrayRef(labels).drop_front(hlo::RankOf(dot))) &&
      read_gradient_(dot, *whole);
  return is_gradient ? Reading({Polynomial::Of(kGradient), Polynomial::Of(kGradient)}) : std::nullopt;
}

SoftmaxReader::Reading SoftmaxReader::ReadMap(hlo::MapOp map, const Layout& layout) {
  Halves result;
  llvm::SmallVector<Polynomial, 3> seen, hidden;
  for (mlir::OpOperand& input : map->getOpOperands()) {
    const Reading reading = ReadInput(input, layout);
    if (!reading || !Join(result.mask, reading->mask) || !Join(result.bias, reading->bias)) return std::nullopt;
    seen.push_back(reading->seen);
    hidden.push_back(reading->hidden);
  }
  const Kind kind = map.getKind();
  if (kind == Kind::exp) return ReadExp({seen[0], hidden[0], result.mask, result.bias});
  if ((kind == Kind::eq || kind == Kind::ne) && masks_ == Masks::kAny && seen[0].Has(kScore) && seen[1] == -INFINITY &&
      hidden[1] == -INFINITY && Join<Halves>(peaked_, Halves{seen[0], hidden[0], result.mask, result.bias})) {
    const Polynomial truth = kind == Kind::eq ? Polynomial::Of(kIsExcluded) : 1 - Polynomial::Of(kIsExcluded);
    return Halves{truth, truth};
  }
  const bool on_bits = hlo::ElementTypeOf(map).isInteger(1);
  if (kind == Kind::div && !hlo::ElementTypeOf(map).isFloat()) return std::nullopt;
  if ((kind == Kind::lt || kind == Kind::le) && !Join<Mask>(result.mask, Mask())) return std::nullopt;
  const auto if_seen = Apply(kind, seen, on_bits, /*in_future=*/false);
  const auto if_hidden = Apply(kind, hidden, on_bits, /*in_future=*/true);
  return if_seen && if_hidden ? Reading({*if_seen, *if_hidden, result.mask, result.bias}) : std::nullopt;
}

// What cannot be read may still be a mask, or a term of a sum with the scores.
SoftmaxReader::Reading SoftmaxReader::ReadInput(mlir::OpOperand& input, const Layout& layout) {
  if (Reading reading = Read(input.get(), layout)) return reading;
  auto map = mlir::cast<hlo::MapOp>(input.getOwner());
  const std::optional<Placed> array = Unrepeated({input.get(), layout});
  if (masks_ != Masks::kAny || !array || scores_.dependents.contains(input.get())) return std::nullopt;
  if (map.getKind() == Kind::select && input.getOperandNumber() == 0) {
    const mlir::DenseElementsAttr if_true = SplatIn(map.getInputs()[1]), if_false = SplatIn(map.getInputs()[2]);
    const bool hides = if_true && (!if_false || NumberAt(if_true, 0) < NumberAt(if_false, 0));
    return Halves{hides ? 0 : 1, hides ? 1 : 0, Mask{*array, hides}};
  }
  if (!llvm::is_contained({Kind::add, Kind::sub, Kind::mul_add}, map.getKind()) || !scores_.dependents.contains(map))
    return std::nullopt;
  return Halves{Polynomial::Of(kBias), Polynomial::Of(kBias), std::nullopt, array};
}

SoftmaxReader::Reading SoftmaxReader::ReadExp(const Halves& exponent) {
  if (logits_.scale != 0 || !peaked_) return std::nullopt;
  const double factor = -exponent.seen.CoefficientOf(kPeak);
  const Polynomial seen = factor * peaked_->seen, hidden = factor * peaked_->hidden,
                   peak = factor * Polynomial::Of(kPeak);
  if (factor <= 0 || exponent != Halves{seen - peak, hidden - peak, peaked_->mask, peaked_->bias}) return std::nullopt;
  const Logits logits = {.scale = seen.CoefficientOf(kScore),
                         .bias = exponent.bias,
                         .bias_scale = seen.CoefficientOf(kBias),
                         .mask = exponent.mask,
                         .fill = hidden.constant_term(),
                         .adds_fill = exponent.mask && !hidden.is_constant()};
  if (!(logits.scale > 0) ||
      seen != logits.scale * Polynomial::Of(kScore) + logits.bias_scale * Polynomial::Of(kBias) ||
      (logits.adds_fill && hidden != seen + logits.fill) ||
      (masks_ == Masks::kVanishing && logits.mask && !Vanishes(logits))) {
    return std::nullopt;
  }
  logits_ = logits;
  return Weighted(Polynomial::Of(kWeight));
}

SoftmaxReader::Reading SoftmaxReader::ReadReduce(hlo::ReduceOp reduce, const Layout& layout) {
  mlir::Block& combiner = reduce.getCombiner().front();
  auto step = mlir::dyn_cast<hlo::MapOp>(combiner.front());
  if (reduce.getNumResults() != 1 || !step || combiner.back().getOperand(0) != step ||
      !std::ranges::is_permutation(llvm::to_vector(step.getInputs()),
                                   llvm::to_vector_of<Value>(combiner.getArguments()))) {
    return std::nullopt;
  }
  const Value input = reduce.getInputs()[0];
  const auto kept = llvm::filter_to_vector(llvm::seq(hlo::RankOf(input)),
                                           [&](int64_t dim) { return !llvm::is_contained(reduce.getDims(), dim); });
  std::optional<Layout> under = Relayout(layout, ShapeOf(reduce.getResult(0)), ShapeOf(input), kept);
  if (!under || !PlaceAxis(*under, scores_.key(), ShapeOf(input), reduce.getDims()) ||
      (*under)[scores_.key()].size != scores_.layout[scores_.key()].size) {
    return std::nullopt;
  }
  const Reading terms = Read(input, *under), start = Read(reduce.getInits()[0], Layout(layout.size()));
  if (!terms || !start) return std::nullopt;
  std::optional<Polynomial> result;
  if (step.getKind() == Kind::add && start->seen == 0 && *terms == Weighted(terms->seen)) {
    result = SumOverKeys(terms->seen);
  } else if (step.getKind() == Kind::max && start->seen.is_constant() && start->seen.constant_term() <= kHighestFill &&
             Join(peaked_, terms)) {
    result = Polynomial::Of(kPeak);
  } else if (const Polynomial is_excluded = Polynomial::Of(kIsExcluded); !terms->mask) {
    if (step.getKind() == Kind::bit_and && start->seen == 1 && terms->seen == is_excluded)
      result = Polynomial::Of(kIsEmpty);
    if (step.getKind() == Kind::bit_or && start->seen == 0 && terms->seen == 1 - is_excluded)
      result = 1 - Polynomial::Of(kIsEmpty);
  }
  return result ? Reading({*result, *result}) : std::nullopt;
}

}  // namespace ferry::attention
