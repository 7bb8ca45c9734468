// Rules for dots, einsums, factorizations and Fourier transforms.

#include "mlir/lowering/ops/linear_algebra.h"

#include <string>

#include <llvm/ADT/StringExtras.h>

#include "mlir/dialects/stablehlo/ops.h"
#include "mlir/lowering/ops/contraction.h"
#include "mlir/lowering/ops/rules.h"

namespace ferry::lowering {
namespace {

Value Dot(Legalizer& b, Operation* op, const DotLabels& labels) {
  const Contraction contraction(b, op);
  return contraction.Finish(contraction.Dot(contraction.lhs(), contraction.rhs(), labels), labels.rhs);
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
  const Value wide = Widen({b, array});
  return IsComplex(ElementTypeOf(wide)) ? Values{b.Map(Kind::real, wide), b.Map(Kind::imag, wide)} : Values{wide};
}

// `like` gives the precision.
Value FromParts(Emitter& b, ValueRange parts, Value like) {
  const Type real = PartType(ElementTypeOf(like));
  return parts.size() == 2 ? b.Map(Kind::complex, {b.Convert(parts[0], real), b.Convert(parts[1], real)})
                           : b.Convert(parts[0], real);
}

Value LowerCholesky(Legalizer& b, stablehlo::CholeskyOp op) { return Cholesky(b, b.Get(op.getA()), op.getLower()); }

Value LowerTriangularSolve(Legalizer& b, stablehlo::TriangularSolveOp op) {
  return TriangularSolve(b, b.Get(op.getA()), b.Get(op.getB()), op.getLeftSide(), op.getLower(), op.getTransposeA(),
                         op.getUnitDiagonal());
}

Lowered LowerFft(Legalizer& b, stablehlo::FftOp op) {
  const Value input = b.Get(op.getOperand());
  const ArrayRef<int64_t> lengths = op.getFftLength();
  if (op.getFftType() != stablehlo::FftType::IRFFT && ShapeOf(input).take_back(lengths.size()) != lengths) {
    return b.Error() << "has lengths that differ from the last dimensions of its operand";
  }
  return Values{Fft(b, input, op.getFftType(), lengths)};
}

}  // namespace

Value Fft(Emitter& b, Value input, stablehlo::FftType type, ArrayRef<int64_t> lengths) {
  const Values parts = PartsOf(b, input);
  Dims shape(ShapeOf(input));
  auto kind = type == stablehlo::FftType::FFT ? hlo::FftKind::forward : hlo::FftKind::inverse;
  if (type == stablehlo::FftType::RFFT) {
    kind = hlo::FftKind::real_forward;
    shape.back() = lengths.back() == 0 ? 0 : lengths.back() / 2 + 1;
  } else if (type == stablehlo::FftType::IRFFT) {
    kind = hlo::FftKind::real_inverse;
    shape.back() = lengths.back();
  }
  const llvm::SmallVector<Type> types(kind == hlo::FftKind::real_inverse ? 1 : 2, TypeOf(parts[0]).clone(shape));
  return FromParts(b, b.Create<hlo::FftOp>(types, kind, parts, lengths).getResults(), input);
}

Value TransposeMatrices(Emitter& b, Value array) { return b.MoveDim(array, RankOf(array) - 1, RankOf(array) - 2); }

// Transposing a Hermitian matrix conjugates it, and so its factor too: no explicit conjugation is needed.
Value Cholesky(Emitter& b, Value a, bool lower) {
  const auto orient = [&](Value array) { return lower ? array : TransposeMatrices(b, array); };
  const Values parts = PartsOf(b, orient(a));
  return orient(FromParts(b, b.Create<hlo::CholeskyOp>(ValueRange(parts).getTypes(), parts).getResults(), a));
}

// `x a = b` is `transpose(a) transpose(x) = transpose(b)`.
Value TriangularSolve(Emitter& b, Value a, Value sides, bool left_side, bool lower, stablehlo::Transpose transpose,
                      bool unit_diagonal) {
  const auto orient = [&](Value array) { return left_side ? array : TransposeMatrices(b, array); };
  Values matrix = PartsOf(b, a);
  if (transpose == stablehlo::Transpose::ADJOINT && matrix.size() == 2) matrix[1] = b.Map(Kind::neg, matrix[1]);
  const bool transposed = (transpose != stablehlo::Transpose::NO_TRANSPOSE) == left_side;
  const Values parts = PartsOf(b, orient(sides));
  auto solve =
      b.Create<hlo::TriangularSolveOp>(ValueRange(parts).getTypes(), matrix, parts, lower, transposed, unit_diagonal);
  return orient(FromParts(b, solve.getResults(), sides));
}

std::optional<Values> RunRoutine(Emitter& b, hlo::Routine routine, ValueRange arrays) {
  if (arrays.empty() || !llvm::all_equal(llvm::map_range(arrays, ElementTypeOf)) ||
      !IsFloat(PartType(ElementTypeOf(arrays[0])))) {
    return std::nullopt;
  }
  Values parts;
  for (Value array : arrays) {
    for (Value part : PartsOf(b, array))
      parts.push_back(hlo::LinalgOp::needsF64(routine) ? b.Convert(part, b.F64()) : part);
  }
  const bool complex = IsComplex(ElementTypeOf(arrays[0]));
  const std::optional<hlo::LinalgOp::ResultArrays> inferred = hlo::LinalgOp::inferResults(routine, parts, complex);
  if (!inferred) return std::nullopt;
  llvm::SmallVector<Type> types;
  for (const auto& array : *inferred) types.append(array);
  ValueRange rest = b.Create<hlo::LinalgOp>(types, routine, parts, complex).getResults();
  Values results;
  for (const auto& array : *inferred) {
    results.push_back(IsFloat(ElementTypeOf(rest[0])) ? FromParts(b, rest.take_front(array.size()), arrays[0])
                                                      : rest[0]);
    rest = rest.drop_front(array.size());
  }
  return results;
}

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
