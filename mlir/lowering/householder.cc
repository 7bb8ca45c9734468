#include "mlir/lowering/householder.h"

#include <algorithm>

#include "mlir/lowering/term.h"

namespace ferry::lowering {
namespace {

// Repeats `x` along a new last dimension, to the shape of `model`.
Term Spread(const Term& x, Value model) {
  return {x.emitter(), x.emitter().Broadcast(x, ShapeOf(model), Sequence(RankOf(x)))};
}

// `x[..., index]`
Term Last(const Term& x, Value index) {
  const int64_t last = RankOf(x) - 1;
  return {x.emitter(), x.emitter().Gather(x, ShapeOf(x).drop_back(), {{index}, {last}, Sequence(last)})};
}

// Each element's position along the last dimension, less `index`.
Term OffsetFrom(const Term& model, Value index) {
  Emitter& b = model.emitter();
  return Term(b, b.Iota(ShapeOf(model), b.Int(32), RankOf(model) - 1)) - Term(b, b.Expand(index, ShapeOf(model)));
}

// Zeros, a one at `index`, then the rest of `column`.
Term Reflector(const Term& column, Value index) {
  const Term offset = OffsetFrom(column, index);
  return Select(offset > 0, column, (offset == 0).To(column.element()));
}

// `(I - factor v v^H) matrix`
Term Reflect(const Term& matrix, const Term& v, const Term& factor) {
  Emitter& b = matrix.emitter();
  const int64_t rank = RankOf(matrix);
  const Dims row_dims = OtherDims(rank, rank - 2);
  const Term projection(b, b.Sum(Spread(Conjugate(v), matrix) * matrix, rank - 2));
  return matrix - Spread(Spread(factor, v) * v, matrix) * Term(b, b.Broadcast(projection, ShapeOf(matrix), row_dims));
}

// Scaled, so that the squares neither overflow nor vanish.
Term Norm(const Term& sizes) {
  Emitter& b = sizes.emitter();
  const int64_t last = RankOf(sizes) - 1;
  const auto larger = [&](ValueRange pair) { return Values{b.Map(Kind::max, pair)}; };
  const Term largest(b, b.Reduce(Value(sizes), b.Zeros({}, sizes.element()), last, /*any_order=*/true, larger)[0]);
  const Term scaled = sizes / Spread(Select(largest == 0, 1, largest), sizes);
  return largest * Sqrt({b, b.Sum(scaled * scaled, last)});
}

// Clears column `index` below the diagonal.
Values Eliminate(Value index, const Term& matrix, const Term& factors) {
  const Type element = matrix.element();
  const Term column = Last(matrix, index), offset = OffsetFrom(column, index), pivot = Last(column, index);
  const Term real = pivot.To(PartType(element)), tail = Norm(Select(offset > 0, Abs(column), 0));
  const Term cleared = (tail == 0) & (real.To(element) == pivot);
  const Term length = -CopySign(Norm(Select(offset >= 0, Abs(column), 0)), real);
  const Term diagonal = Select(cleared, pivot, length.To(element));
  const Term factor = Select(cleared, 0, (diagonal - pivot) / diagonal);
  const Term scaled = column / Spread(Select(cleared, 1, pivot - diagonal), column);

  const Term finished = Select(offset > 0, scaled, Select(offset == 0, Spread(diagonal, column), column));
  const Term reflected = Reflect(matrix, Reflector(scaled, index), Conjugate(factor)), side = OffsetFrom(matrix, index);
  return {Select(side > 0, reflected, Select(side == 0, Spread(finished, matrix), matrix)),
          Select(OffsetFrom(factors, index) == 0, Spread(factor, factors), factors)};
}

}  // namespace

Values FactorQr(Emitter& b, Value matrix) {
  const Term wide = Widen({b, matrix});
  Dims shape(ShapeOf(matrix).drop_back());
  shape.back() = std::min(shape.back(), ShapeOf(matrix).back());
  const Values results =
      b.For(shape.back(), {wide, b.Zeros(shape, wide.element())},
            [&](Value index, ValueRange state) { return Eliminate(index, {b, state[0]}, {b, state[1]}); });
  return {b.Convert(results[0], ElementTypeOf(matrix)), b.Convert(results[1], ElementTypeOf(matrix))};
}

Value MultiplyReflectors(Emitter& b, Value reflectors, Value factors) {
  const Term columns = Widen({b, reflectors}), scales = Widen({b, factors});
  const auto position = [&](int64_t from_end) {
    return Term(b, b.Iota(ShapeOf(columns), b.Int(32), RankOf(columns) - from_end));
  };
  const int64_t count = ShapeOf(factors).back();
  const Value identity = (position(1) == position(2)).To(columns.element());
  const Values product = b.For(count, identity, [&](Value step, ValueRange state) {
    const Term index = count - 1 - Term(b, step);
    return Values{Reflect({b, state[0]}, Reflector(Last(columns, index), index), Last(scales, index))};
  });
  return b.Convert(product[0], ElementTypeOf(reflectors));
}

}  // namespace ferry::lowering
