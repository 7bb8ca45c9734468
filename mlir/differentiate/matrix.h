// Matrix formulas in C++ notation, on real or complex Terms. Leading dimensions are batch dimensions.

#ifndef FERRY_MLIR_DIFFERENTIATE_MATRIX_H_
#define FERRY_MLIR_DIFFERENTIATE_MATRIX_H_

#include "mlir/differentiate/activity.h"
#include "mlir/lowering/ops/linear_algebra.h"

namespace ferry::differentiate {

inline int64_t RowsOf(Value x) { return ShapeOf(x).drop_back().back(); }
inline int64_t ColumnsOf(Value x) { return ShapeOf(x).back(); }

inline Term Product(const Term& x, const Term& y) {
  const int64_t rank = RankOf(x);
  Dims left = Sequence(rank), right = left;
  left[rank - 1] = right[rank - 2] = rank;
  return {x.emitter(), x.emitter().Dot(x, y, left, right, rank)};
}

inline Term Adjoint(const Term& x) { return Conjugate({x.emitter(), TransposeMatrices(x.emitter(), x)}); }
inline Term RealPart(const Term& x) { return x.To(PartType(x.element())); }

// Each element's row minus its column.
inline Term Depth(const Term& x) {
  Emitter& b = x.emitter();
  return Term(b, b.Iota(ShapeOf(x), b.Int(32), RankOf(x) - 2)) - Term(b, b.Iota(ShapeOf(x), b.Int(32), RankOf(x) - 1));
}
inline Term StrictlyLower(const Term& x) { return Select(Depth(x) > 0, x, 0); }
inline Term Upper(const Term& x) { return Select(Depth(x) > 0, 0, x); }
inline Term OnDiagonal(const Term& x) { return Select(Depth(x) == 0, x, 0); }
// Of a square matrix, as a vector.
inline Term DiagonalOf(const Term& x) { return {x.emitter(), x.emitter().Sum(OnDiagonal(x), RankOf(x) - 1)}; }

// The Hermitian matrix that the lower triangle stands for.
inline Term FromLower(const Term& x) {
  return StrictlyLower(x) + Adjoint(StrictlyLower(x)) + OnDiagonal(RealPart(x).To(x.element()));
}

// Cut, or filled up with zeros.
inline Term Resized(const Term& x, int64_t rows, int64_t columns) {
  Emitter& b = x.emitter();
  Dims shape(ShapeOf(x).drop_back(2));
  shape.append({rows, columns});
  const Dims none(shape.size(), 0);
  return {b, b.Pad(x, b.Zeros({}, x.element()), shape, none, none)};
}

// The vector as each row, or as each column, of a matrix of the shape of `like`.
inline Term AsRows(const Term& vector, const Term& like) {
  return {like.emitter(), like.emitter().Broadcast(vector, ShapeOf(like), OtherDims(RankOf(like), RankOf(like) - 2))};
}
inline Term AsColumns(const Term& vector, const Term& like) {
  return {like.emitter(), like.emitter().Broadcast(vector, ShapeOf(like), Sequence(RankOf(like) - 1))};
}

enum class Triangle : uint8_t { kLower, kUnitLower, kUpper };

// inverse(a) x, or without `from_left` x inverse(a).
inline Term Solve(const Term& a, Triangle triangle, const Term& x, bool from_left = true) {
  return {a.emitter(), TriangularSolve(a.emitter(), a, x, from_left, triangle != Triangle::kUpper,
                                       stablehlo::Transpose::NO_TRANSPOSE, triangle == Triangle::kUnitLower)};
}

}  // namespace ferry::differentiate

#endif  // FERRY_MLIR_DIFFERENTIATE_MATRIX_H_
