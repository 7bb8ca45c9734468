#include "mlir/lowering/core/serial.h"

#include "mlir/lowering/core/term.h"

namespace ferry::lowering {
namespace {

Values Reshaped(Emitter& b, ValueRange arrays, ArrayRef<int64_t> shape) {
  return llvm::map_to_vector<2>(arrays, [&](Value array) { return b.Reshape(array, shape); });
}

Values Load(Emitter& b, ValueRange arrays, ValueRange position) {
  const Indexing indexing{position, Sequence(std::ssize(position)), {}};
  return llvm::map_to_vector<2>(arrays, [&](Value array) { return b.Gather(array, {}, indexing); });
}

Values Store(Emitter& b, ValueRange vectors, ValueRange scalars, Value position) {
  Values stored;
  for (auto [vector, scalar] : llvm::zip(vectors, scalars)) {
    stored.push_back(b.Overwrite(vector, scalar, {{position}, {0}, {}}));
  }
  return stored;
}

Values Combine(Body combiner, Values olds, ValueRange news) {
  llvm::append_range(olds, news);
  return combiner(olds);
}

// Arrays of `shape`, whose elements at each row-major position are `element_at` it.
Values Tabulate(Emitter& b, ArrayRef<int64_t> shape, mlir::TypeRange elements,
                llvm::function_ref<Values(Value)> element_at) {
  const int64_t size = mlir::ShapedType::getNumElements(shape);
  const Values blank = llvm::map_to_vector<2>(elements, [&](Type element) { return b.Zeros(size, element); });
  return Reshaped(b, b.For(size, blank, [&](Value i, ValueRange done) { return Store(b, done, element_at(i), i); }),
                  shape);
}

// For each update, whether its whole window lies inside the input.
Value IsInside(Emitter& b, ArrayRef<int64_t> input, ArrayRef<int64_t> updates, const Indexing& indexing) {
  Term inside(b, b.FullInt(updates, b.Int(1), 1));
  for (auto [start, dim] : llvm::zip(indexing.starts, indexing.start_dims)) {
    const auto* place = llvm::find(indexing.dims, dim);
    const int64_t window = place == indexing.dims.end() ? 1 : updates[place - indexing.dims.begin()];
    const Term wide = Term(b, b.Expand(start, updates)).To(b.Int(64));
    inside = inside & (wide >= 0) & (wide <= input[dim] - window);
  }
  return inside;
}

}  // namespace

Values MapSerially(Emitter& b, ValueRange inputs, mlir::TypeRange elements, Body function) {
  const Values vectors = Reshaped(b, inputs, SizeOf(inputs[0]));
  return Tabulate(b, ShapeOf(inputs[0]), elements, [&](Value i) { return function(Load(b, vectors, i)); });
}

Values ReduceSerially(Emitter& b, ValueRange inputs, ValueRange inits, ArrayRef<int64_t> dims, Body combiner) {
  Dims order = OtherDims(RankOf(inputs[0]), dims);
  const Dims shape(llvm::map_range(order, [&](int64_t dim) { return ShapeOf(inputs[0])[dim]; }));
  llvm::append_range(order, dims);
  const int64_t rows = mlir::ShapedType::getNumElements(shape), columns = SizeOf(inputs[0]) / rows;
  const Values matrices = llvm::map_to_vector<2>(
      inputs, [&](Value input) { return b.Reshape(b.Transpose(input, order), {rows, columns}); });
  return Tabulate(b, shape, llvm::map_to_vector(inits, ElementTypeOf), [&](Value row) {
    return b.For(columns, inits, [&](Value column, ValueRange sofar) {
      return Combine(combiner, sofar, Load(b, matrices, {row, column}));
    });
  });
}

Values ScatterSerially(Emitter& b, ValueRange inputs, ValueRange updates, const Indexing& indexing, Body combiner) {
  const ArrayRef<int64_t> shape = ShapeOf(inputs[0]), windows = ShapeOf(updates[0]);
  const int64_t count = SizeOf(updates[0]);
  const Value targets = b.Reshape(b.Gather(b.LinearIota(shape, b.Int(64)), windows, indexing), count);
  const Value inside = b.Reshape(b.Convert(IsInside(b, shape, windows, indexing), b.Int(32)), count);
  const Values news = Reshaped(b, updates, count);
  const auto apply = [&](Value i, ValueRange vectors) {
    const Value target = Load(b, targets, i)[0];
    const Values olds = Load(b, vectors, target);
    auto choice = b.Create<hlo::CaseOp>(ValueRange(olds).getTypes(), Load(b, inside, i)[0], 2);
    b.FillRegion(choice.getBranches()[0], {}, [&](ValueRange) { return Values(olds); });
    b.FillRegion(choice.getBranches()[1], {}, [&](ValueRange) { return Combine(combiner, olds, Load(b, news, i)); });
    return Store(b, vectors, choice.getResults(), target);
  };
  return Reshaped(b, b.For(count, Reshaped(b, inputs, SizeOf(inputs[0])), apply), shape);
}

}  // namespace ferry::lowering
