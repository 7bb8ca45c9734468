#include "mlir/lowering/math/accuracy.h"

#include <algorithm>
#include <cmath>

namespace ferry::lowering {
namespace {

// Errors are in units of the last place. One rounding of a result that has bits to spare costs little over a half.
constexpr double kOneRounding = 0.501;
// Of a real f32 or f64: those that docs/numerics.md has measured, with a margin.
double UsualError(Kind kind) {
  using enum Kind;
  if (kind == sqrt) return 0.5;
  if (kind == exp || kind == cbrt) return 1;
  return kind == logistic ? 3 : 2;
}

// A result may be off by the largest of the three tolerances.
double AllowedError(stablehlo::ResultAccuracyAttr accuracy, Kind kind, Type element) {
  // No last place is a larger part of its number than this.
  const double epsilon =
      std::ldexp(1, 1 - static_cast<int>(mlir::cast<mlir::FloatType>(PartType(element)).getFPMantissaWidth()));
  const bool is_at_most_one =
      !IsComplex(element) && llvm::is_contained({Kind::sin, Kind::cos, Kind::tanh, Kind::logistic}, kind);
  return std::max({static_cast<double>(accuracy.getUlps()), accuracy.getRtol().convertToDouble() / epsilon,
                   is_at_most_one ? accuracy.getAtol().convertToDouble() / epsilon : 0});
}

}  // namespace

Lowered MapWithAccuracy(Legalizer& b, Kind kind, const Term& x, stablehlo::ResultAccuracyAttr accuracy) {
  using enum stablehlo::ResultAccuracyMode;
  const Type element = x.element();
  const auto mode = accuracy.getMode().getValue();
  // Narrower floats are computed in f32 anyway, and complex numbers in f64.
  const bool can_widen = element.isF32() && kind != Kind::sqrt;
  const bool has_spare_bits = !PartType(element).isF64() && !element.isF32();
  // Nothing is promised of complex<f64>.
  const double usual = has_spare_bits ? kOneRounding : IsComplex(element) ? kInfinity : UsualError(kind);
  const double best = can_widen ? kOneRounding : usual;
  const double allowed = mode == DEFAULT ? usual : mode == HIGHEST ? best : AllowedError(accuracy, kind, element);
  if (allowed >= usual) return Values{Apply(kind, {x})};
  if (allowed >= best) return Values{Apply(kind, {x.To(b.F64())}).To(element)};
  mlir::InFlightDiagnostic error = b.Error() << "of " << element << " cannot meet its result_accuracy";
  if (std::isfinite(best)) error << "; allow " << static_cast<int>(std::ceil(best)) << " ulps";
  return error;
}

}  // namespace ferry::lowering
