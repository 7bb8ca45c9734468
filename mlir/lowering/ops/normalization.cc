// Rules for batch normalization. Narrow floats are normalized in f32.

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/ops/rules.h"

namespace ferry::lowering {
namespace {

// Moves between an array and vectors with one element for each of its features.
class Features {
 public:
  template <typename Op>
  Features(Legalizer& b, Op op)
      : b_(b), input_(Load(op.getOperand())), dim_(op.getFeatureIndex()), epsilon_(op.getEpsilon().convertToDouble()) {}

  const Term& input() const { return input_; }
  Term Load(Value old) const { return Widen(b_.GetTerm(old)); }
  Value Store(const Term& result) const { return result.To(b_.ResultElement()); }

  Term Spread(const Term& vector) const { return {b_, b_.Broadcast(vector, ShapeOf(input_), dim_)}; }
  Term Sum(const Term& array) const { return {b_, b_.Sum(array, OtherDims(RankOf(input_), dim_))}; }
  Term Average(const Term& sum) const { return sum / (SizeOf(input_) / std::max<int64_t>(ShapeOf(input_)[dim_], 1)); }
  Term Deviation(const Term& variance) const { return Sqrt(variance + epsilon_); }

  template <typename Op>
  Value Normalize(Op op, const Term& centered, const Term& variance) const {
    return Store(Spread(Load(op.getScale())) * (centered / Spread(Deviation(variance))) + Spread(Load(op.getOffset())));
  }

 private:
  Legalizer& b_;
  Term input_;
  int64_t dim_;
  double epsilon_;
};

Value LowerInference(Legalizer& b, stablehlo::BatchNormInferenceOp op) {
  const Features f(b, op);
  return f.Normalize(op, f.input() - f.Spread(f.Load(op.getMean())), f.Load(op.getVariance()));
}

Values LowerTraining(Legalizer& b, stablehlo::BatchNormTrainingOp op) {
  const Features f(b, op);
  const Term mean = f.Average(f.Sum(f.input())), centered = f.input() - f.Spread(mean);
  const Term variance = f.Average(f.Sum(centered * centered));
  return {f.Normalize(op, centered, variance), f.Store(mean), f.Store(variance)};
}

Values LowerGrad(Legalizer& b, stablehlo::BatchNormGradOp op) {
  const Features f(b, op);
  const Term gradient = f.Load(op.getGradOutput()), deviation = f.Deviation(f.Load(op.getVariance()));
  const Term normalized = (f.input() - f.Spread(f.Load(op.getMean()))) / f.Spread(deviation);
  const Term scale_gradient = f.Sum(gradient * normalized), offset_gradient = f.Sum(gradient);
  const Term residual =
      gradient - f.Spread(f.Average(offset_gradient)) - normalized * f.Spread(f.Average(scale_gradient));
  return {f.Store(f.Spread(f.Load(op.getScale()) / deviation) * residual), f.Store(scale_gradient),
          f.Store(offset_gradient)};
}

}  // namespace

void AddNormalizationRules(RuleTable& rules) {
  rules.Add(LowerInference, Quantized::kAsFloats);
  rules.Add(LowerTraining, Quantized::kAsFloats);
  rules.Add(LowerGrad, Quantized::kAsFloats);
}

}  // namespace ferry::lowering
