#include "compiler/cuda/libraries/softmax_reader.h"

#include <cmath>

#include "compiler/cuda/target/tuning.h"

namespace ferry::cuda {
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

bool IsMasked(const Polynomial& logit) {
  return !HasIndex(logit) && logit.constant_term() <= (logit.is_constant() ? kHighestFill : kHighestAddedFill);
}

bool IsSimple(const Polynomial& x) {
  return x.terms.size() <= kMaxTerms && llvm::all_of(x.terms, [](const auto& term) {
           const auto& [powers, coefficient] = term;
           return !std::isnan(coefficient) &&
                  llvm::all_of(powers, [](int power) { return std::abs(power) <= kMaxPower; });
         });
}

// Whether `type` holds `x` but for rounding, which must not change an index.
bool Fits(const Polynomial& x, mlir::Type type) {
  if (type.isFloat()) return type.getIntOrFloatBitWidth() >= (HasIndex(x) ? 32 : 16);
  if (x == 0 || x == 1) return true;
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
      return x[0].is_constant() ? std::optional(x[x[0] == 0 ? 2 : 1]) : std::nullopt;
    default:
      return std::nullopt;
  }
}

std::optional<Polynomial> SumOverKeys(const Polynomial& x) {
  Polynomial sum;
  for (const auto& [given, coefficient] : x.terms) {
    Polynomial::Powers powers = given;
    if (powers[kWeight] != 1 || powers[kScore] != 0 || powers[kKeyIndex] != 0 ||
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

SoftmaxReader::Role SoftmaxReader::RoleOf(const Placed& array) {
  const Reading reading = Read(array.value, array.layout);
  const Polynomial probability = Polynomial::Of(kWeight) * Polynomial::Of(kTotal, -1);
  if (reading == Visible(probability)) return Role::kProbabilities;
  const Polynomial centered = Polynomial::Of(kGradient) - Polynomial::Of(kMeanGradient);
  return scale_ > 0 && reading == Visible(scale_ * probability * centered) ? Role::kScoreGradients : Role::kOther;
}

SoftmaxReader::Reading SoftmaxReader::Read(Value value, const Layout& layout) {
  if (Placed{value, layout} == origin_) return Halves{Polynomial::Of(kScore), Polynomial::Of(kScore)};
  mlir::Operation* op = value.getDefiningOp();
  if (!op || std::ssize(readings_) > kMaxAttentionOps) return std::nullopt;
  auto [entry, is_new] = readings_.try_emplace({op, layout});
  if (!is_new) return entry->second;
  const Reading reading = ReadOp(op, layout);
  const auto is_good = [&](const Polynomial& x) { return IsSimple(x) && Fits(x, hlo::ElementTypeOf(value)); };
  if (reading && is_good(reading->past) && is_good(reading->future)) entry->second = reading;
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
  return Halves{past, future};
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
  llvm::SmallVector<Polynomial, 3> pasts, futures;
  for (Value input : map.getInputs()) {
    const Reading reading = Read(input, layout);
    if (!reading) return std::nullopt;
    pasts.push_back(reading->past);
    futures.push_back(reading->future);
  }
  if (map.getKind() == Kind::exp) return ReadExp({pasts[0], futures[0]});
  const bool on_bits = hlo::ElementTypeOf(map).isInteger(1);
  if (map.getKind() == Kind::div && !hlo::ElementTypeOf(map).isFloat()) return std::nullopt;
  const auto past = Apply(map.getKind(), pasts, on_bits, /*in_future=*/false);
  const auto future = Apply(map.getKind(), futures, on_bits, /*in_future=*/true);
  return past && future ? Reading({*past, *future}) : std::nullopt;
}

// A softmax has one exponential, so its shift cancels whatever it is.
SoftmaxReader::Reading SoftmaxReader::ReadExp(const Halves& exponent) {
  const double scale = exponent.past.CoefficientOf(kScore);
  const bool is_causal = IsMasked(exponent.future + scale * Polynomial::Of(kPeak));
  if (scale_ != 0 || scale <= 0 || exponent.past != scale * (Polynomial::Of(kScore) - Polynomial::Of(kPeak)) ||
      (!is_causal && exponent.future != exponent.past)) {
    return std::nullopt;
  }
  scale_ = scale, is_causal_ = is_causal;
  return Visible(Polynomial::Of(kWeight));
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
  if (step.getKind() == Kind::add && start->past == 0 && *terms == Visible(terms->past)) {
    result = SumOverKeys(terms->past);
  } else if (const double scale = terms->past.CoefficientOf(kScore);
             step.getKind() == Kind::max && IsMasked(start->past) && scale > 0 &&
             terms->past == scale * Polynomial::Of(kScore) &&
             (terms->future == terms->past || IsMasked(terms->future))) {
    result = scale * Polynomial::Of(kPeak);
  }
  return result ? Reading({*result, *result}) : std::nullopt;
}

}  // namespace ferry::cuda
