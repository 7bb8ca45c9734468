// Rules for dots, einsums, factorizations and Fourier transforms.

#include <string>

#include <llvm/ADT/StringExtras.h>

#include "mlir/lowering/contraction.h"
#include "mlir/lowering/rules.h"
#include "mlir/stablehlo/ops.h"

namespace ferry::lowering {
namespace {

Value Dot(Legalizer& b, Operation* op, const DotLabels& labels) {
  const Contraction contraction(b, op);
  return contraction.Finish(b.Dot(contraction.lhs(), contraction.rhs(), labels.lhs, labels.rhs, labels.rank),
                            labels.rhs);
}

Value LowerDotGeneral(Legalizer& b, stablehlo::DotGeneralOp op) {
  const stablehlo::DotDimensionNumbersAttr numbers = op.getDotDimensionNumbers();
  return Dot(b, op,
             LabelDot(RankOf(b.Get(op.getLhs())), RankOf(b.Get(op.getRhs())), numbers.getLhsBatchingDimensions(),
                      numbers.getRhsBatchingDimensions(), numbers.getLhsContractingDimensions(),
                      numbers.getRhsContractingDimensions()));
}

Value LowerDot(Legalizer& b, stablehlo::DotOp op) {
  const int64_t lhs_rank = RankOf(b.Get(op.getLhs()));
  return Dot(b, op, LabelDot(lhs_rank, RankOf(b.Get(op.getRhs())), {}, {}, lhs_rank - 1, int64_t{0}));
}

// An operand of an einsum, with a letter for each dimension.
struct Factor {
  Value value;
  std::string letters;
};

// Takes the diagonal of repeated letters, and sums over those that are not `needed`.
Factor Simplify(Emitter& b, const Factor& factor, const std::string& needed) {
  const ArrayRef<int64_t> shape = ShapeOf(factor.value);
  std::string distinct, kept;
  Dims sizes, steps, summed;
  for (auto [dim, letter] : llvm::enumerate(factor.letters)) {
    if (!llvm::is_contained(distinct, letter)) {
      if (llvm::is_contained(needed, letter)) {
        kept += letter;
      } else {
        summed.push_back(std::ssize(sizes));
      }
      distinct += letter;
      sizes.push_back(shape[dim]);
      steps.push_back(0);
    }
    steps[distinct.find(letter)] += mlir::ShapedType::getNumElements(shape.drop_front(dim + 1));
  }
  Value value = factor.value;
  if (distinct != factor.letters) {
    value = b.View(b.Reshape(value, SizeOf(value)), sizes, Dims(sizes.size(), 0), steps, int64_t{0});
  }
  return {summed.empty() ? value : b.Sum(value, summed), kept};
}

Lowered Einsum(Legalizer& b, llvm::StringRef config, Value lhs, Value rhs) {
  const auto [inputs, output] = config.split("->");
  const auto [lhs_letters, rhs_letters] = inputs.split(',');
  Factor left{lhs, lhs_letters.trim().str()}, right{rhs, rhs_letters.trim().str()};
  const std::string result = output.trim().str();

  llvm::SmallDenseMap<int, int64_t> sizes;
  bool fits = config.contains("->");
  for (const Factor& factor : {left, right}) {
    fits &= std::ssize(factor.letters) == RankOf(factor.value);
    for (auto [letter, size] : llvm::zip(factor.letters, ShapeOf(factor.value))) {
      fits &= llvm::isAlpha(letter) && sizes.try_emplace(letter, size).first->second == size;
    }
  }
  for (char letter : result) fits &= sizes.contains(letter) && llvm::count(result, letter) == 1;
  if (!fits) return b.Error() << "has the equation \"" << config << "\", which does not fit its operands";

  left = Simplify(b, left, result + right.letters);
  right = Simplify(b, right, result + left.letters);
  const std::string order = result + left.letters;
  std::string distinct;
  for (char letter : order) {
    if (!llvm::is_contained(distinct, letter)) distinct += letter;
  }
  const auto labels = [&](const Factor& factor) {
    return Dims(llvm::map_range(factor.letters, [&](char letter) { return distinct.find(letter); }));
  };
  return Values{b.Dot(left.value, right.value, labels(left), labels(right), std::ssize(result))};
}

Lowered LowerEinsum(Legalizer& b, stablehlo::EinsumOp op) {
  const Type element = b.ResultElement(), sum = IsNarrowFloat(element) ? b.F32() : element;
  const Lowered sums = Einsum(b, op.getEinsumConfig(), b.GetAs(op.getLhs(), sum), b.GetAs(op.getRhs(), sum));
  if (mlir::failed(sums)) return mlir::failure();
  return Values{b.Convert(sums->front(), element)};
}

Lowered LowerUnaryEinsum(Legalizer& b, stablehlo::UnaryEinsumOp op) {
  const Term input = Widen(b.GetTerm(op.getOperand()));
  const Lowered sums = Einsum(b, op.getEinsumConfig(), input, b.FullInt({}, input.element(), 1));
  if (mlir::failed(sums)) return mlir::failure();
  return Values{b.Convert(sums->front(), b.ResultElement())};
}

// What a library op takes for an array: its parts, in f32 at the least.
Values PartsOf(Emitter& b, Value array) {
  if (IsComplex(ElementTypeOf(array))) return {b.Map(Kind::real, array), b.Map(Kind::imag, array)};
  return {Widen({b, array})};
}

Value FromParts(Legalizer& b, ValueRange parts) {
  return b.Convert(parts.size() == 2 ? b.Map(Kind::complex, parts) : parts[0], b.ResultElement());
}

Value TransposeMatrices(Emitter& b, Value array) { return b.MoveDim(array, RankOf(array) - 1, RankOf(array) - 2); }

// Transposing a Hermitian matrix conjugates it, and so its factor too: no explicit conjugation is needed.
Value LowerCholesky(Legalizer& b, stablehlo::CholeskyOp op) {
  const auto orient = [&](Value array) { return op.getLower() ? array : TransposeMatrices(b, array); };
  const Values parts = PartsOf(b, orient(b.Get(op.getA())));
  return orient(FromParts(b, b.Create<hlo::CholeskyOp>(ValueRange(parts).getTypes(), parts).getResults()));
}

// `x a = b` is `transpose(a) transpose(x) = transpose(b)`.
Value LowerTriangularSolve(Legalizer& b, stablehlo::TriangularSolveOp op) {
  const auto orient = [&](Value array) { return op.getLeftSide() ? array : TransposeMatrices(b, array); };
  Values matrix = PartsOf(b, b.Get(op.getA()));
  if (op.getTransposeA() == stablehlo::Transpose::ADJOINT && matrix.size() == 2)
    matrix[1] = b.Map(Kind::neg, matrix[1]);
  const bool transpose = (op.getTransposeA() != stablehlo::Transpose::NO_TRANSPOSE) == op.getLeftSide();
  const Values sides = PartsOf(b, orient(b.Get(op.getB())));
  auto solve = b.Create<hlo::TriangularSolveOp>(ValueRange(sides).getTypes(), matrix, sides, op.getLower(), transpose,
                                                op.getUnitDiagonal());
  return orient(FromParts(b, solve.getResults()));
}

Lowered LowerFft(Legalizer& b, stablehlo::FftOp op) {
  const Values parts = PartsOf(b, b.Get(op.getOperand()));
  Dims shape(ShapeOf(parts[0]));
  const ArrayRef<int64_t> lengths = op.getFftLength();
  auto kind = op.getFftType() == stablehlo::FftType::FFT ? hlo::FftKind::forward : hlo::FftKind::inverse;
  if (op.getFftType() == stablehlo::FftType::RFFT) {
    kind = hlo::FftKind::real_forward;
    shape.back() = lengths.back() == 0 ? 0 : lengths.back() / 2 + 1;
  } else if (op.getFftType() == stablehlo::FftType::IRFFT) {
    kind = hlo::FftKind::real_inverse;
    shape.back() = lengths.back();
  } else if (ArrayRef(shape).take_back(lengths.size()) != lengths) {
    return b.Error() << "has lengths that differ from the last dimensions of its operand";
  }
  const llvm::SmallVector<Type> types(kind == hlo::FftKind::real_inverse ? 1 : 2, TypeOf(parts[0]).clone(shape));
  return Values{FromParts(b, b.Create<hlo::FftOp>(types, kind, parts, lengths).getResults())};
}

}  // namespace

void AddLinearAlgebraRules(RuleTable& rules) {
  rules.Add(LowerDotGeneral);
  rules.Add(LowerDot);
  rules.Add(LowerEinsum, Quantized::kAsFloats);
  rules.Add(LowerUnaryEinsum, Quantized::kAsFloats);
  rules.Add(LowerCholesky, Quantized::kAsFloats);
  rules.Add(LowerTriangularSolve, Quantized::kAsFloats);
  rules.Add(LowerFft);
}

}  // namespace ferry::lowering
