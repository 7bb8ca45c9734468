#include "mlir/lowering/core/emitter.h"

#include <algorithm>
#include <complex>

#include <llvm/ADT/Sequence.h>

#include "mlir/lowering/core/serial.h"

namespace ferry::lowering {

using mlir::DenseElementsAttr;
using mlir::RankedTensorType;

Dims Sequence(int64_t count) { return llvm::to_vector<6>(llvm::seq<int64_t>(count)); }

Dims OtherDims(int64_t rank, ArrayRef<int64_t> dims, ArrayRef<int64_t> more_dims) {
  Dims others = Sequence(rank);
  llvm::erase_if(others,
                 [&](int64_t dim) { return llvm::is_contained(dims, dim) || llvm::is_contained(more_dims, dim); });
  return others;
}

Indexing SliceAt(Value array, int64_t dim, Value index) { return {{index}, {dim}, OtherDims(RankOf(array), dim)}; }

Type PartType(Type element) {
  auto complex = mlir::dyn_cast<mlir::ComplexType>(element);
  return complex ? complex.getElementType() : element;
}

DenseElementsAttr ConstantOf(Value value) {
  auto constant = value.getDefiningOp<hlo::ConstantOp>();
  return constant ? constant.getValue() : DenseElementsAttr();
}

bool IsElementwise(mlir::Block& block) {
  return llvm::all_of(block, llvm::IsaPred<hlo::MapOp, hlo::ConstantOp, hlo::YieldOp>);
}

void EraseDeadOps(mlir::Block& block) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (mlir::isOpTriviallyDead(&op)) {
      op.erase();
      continue;
    }
    for (mlir::Region& region : op.getRegions()) EraseDeadOps(region.front());
  }
}

Value Emitter::Full(ArrayRef<int64_t> shape, Type element, double value) {
  auto part = mlir::dyn_cast<mlir::FloatType>(PartType(element));
  if (!part) return FullInt(shape, element, static_cast<int64_t>(value));
  const llvm::fltSemantics& semantics = part.getFloatSemantics();
  llvm::APFloat rounded(value);
  bool inexact = false;
  rounded.convert(semantics, llvm::APFloat::rmNearestTiesToEven, &inexact);
  const auto type = RankedTensorType::get(shape, element);
  if (!IsComplex(element)) return Constant(DenseElementsAttr::get(type, rounded));
  const std::complex<llvm::APFloat> number(rounded, llvm::APFloat::getZero(semantics));
  return Constant(DenseElementsAttr::get(type, ArrayRef(number)));
}

Value Emitter::FullInt(ArrayRef<int64_t> shape, Type element, int64_t value) {
  if (!element.isInteger()) return Full(shape, element, static_cast<double>(value));
  const llvm::APInt bits = llvm::APInt(64, value).trunc(element.getIntOrFloatBitWidth());
  return Constant(DenseElementsAttr::get(RankedTensorType::get(shape, element), bits));
}

Value Emitter::Iota(ArrayRef<int64_t> shape, Type element, int64_t dim) {
  return Convert(Create<hlo::IotaOp>(RankedTensorType::get(shape, PartType(element)), dim), element);
}

Value Emitter::LinearIota(ArrayRef<int64_t> shape, Type element) {
  return Reshape(Iota({mlir::ShapedType::getNumElements(shape)}, element, 0), shape);
}

Value Emitter::Expand(Value input, ArrayRef<int64_t> shape) {
  if (RankOf(input) != 0) return input;
  if (DenseElementsAttr constant = ConstantOf(input)) return Constant(constant.resizeSplat(TypeOf(input).clone(shape)));
  return Broadcast(input, shape, {});
}

Value Emitter::StridedSlice(Value input, ArrayRef<int64_t> shape, ArrayRef<int64_t> starts, ArrayRef<int64_t> strides) {
  return View(input, shape, Sequence(RankOf(input)), strides, starts);
}

Value Emitter::Pick(Value input, int64_t dim, int64_t index) {
  Dims shape(ShapeOf(input)), offsets(shape.size(), 0);
  shape.erase(shape.begin() + dim);
  offsets[dim] = index;
  return View(input, shape, OtherDims(RankOf(input), dim), Dims(shape.size(), 1), offsets);
}

Value Emitter::Reverse(Value input, ArrayRef<int64_t> dims) {
  Dims starts(RankOf(input), 0), strides(RankOf(input), 1);
  for (int64_t dim : dims) {
    starts[dim] = ShapeOf(input)[dim] - 1;
    strides[dim] = -1;
  }
  return StridedSlice(input, ShapeOf(input), starts, strides);
}

Value Emitter::MoveDim(Value input, int64_t from, int64_t to) {
  Dims order = OtherDims(RankOf(input), from);
  order.insert(order.begin() + to, from);
  return Transpose(input, order);
}

Value Emitter::Pad(Value input, Value fill, ArrayRef<int64_t> shape, ArrayRef<int64_t> low,
                   ArrayRef<int64_t> interior) {
  Dims first, kept, new_low, gaps;
  for (auto [from, to, before, gap] : llvm::zip(ShapeOf(input), shape, low, interior)) {
    const int64_t step = from > 1 ? gap + 1 : 1;
    first.push_back(std::max<int64_t>(llvm::divideCeilSigned(-before, step), 0));
    kept.push_back(std::min<int64_t>(llvm::divideCeilSigned(to - before, step), from) - first.back());
    if (kept.back() <= 0) return Expand(fill, shape);
    new_low.push_back(before + first.back() * step);
    gaps.push_back(kept.back() > 1 ? gap : 0);
  }
  const Value inside = StridedSlice(input, kept, first, Dims(kept.size(), 1));
  if (ShapeOf(inside) == shape) return inside;
  return Create<hlo::PadOp>(TypeOf(input).clone(shape), inside, fill, new_low, gaps);
}

Value Emitter::PadAlong(Value input, int64_t dim, int64_t size, int64_t low, int64_t interior) {
  Dims shape(ShapeOf(input)), lows(shape.size(), 0), gaps = lows;
  shape[dim] = size;
  lows[dim] = low;
  gaps[dim] = interior;
  return Pad(input, Zeros({}, ElementTypeOf(input)), shape, lows, gaps);
}

Value Emitter::Concatenate(ValueRange inputs, int64_t dim) {
  Values parts;
  Dims shape(ShapeOf(inputs[0]));
  shape[dim] = 0;
  for (Value input : inputs) {
    if (ShapeOf(input)[dim] > 0) parts.push_back(input);
    shape[dim] += ShapeOf(input)[dim];
  }
  if (parts.size() <= 1) return parts.empty() ? inputs[0] : parts[0];
  return Create<hlo::ConcatenateOp>(TypeOf(inputs[0]).clone(shape), parts, dim);
}

Value Emitter::Stack(ValueRange inputs, int64_t dim) {
  Dims shape(ShapeOf(inputs[0]));
  shape.insert(shape.begin() + dim, 1);
  Values parts;
  for (Value input : inputs) parts.push_back(Reshape(input, shape));
  return Concatenate(parts, dim);
}

Value Emitter::Interleave(Value complex) {
  return Stack({Map(Kind::real, complex), Map(Kind::imag, complex)}, RankOf(complex));
}

Value Emitter::Deinterleave(Value pairs) {
  return Map(Kind::complex, {Pick(pairs, RankOf(pairs) - 1, 0), Pick(pairs, RankOf(pairs) - 1, 1)});
}

Value Emitter::Gather(Value input, ArrayRef<int64_t> shape, const Indexing& indexing) {
  if (SizeOf(input) == 0) return Zeros(shape, ElementTypeOf(input));
  return Create<hlo::GatherOp>(TypeOf(input).clone(shape), input, indexing.starts, indexing.start_dims, indexing.dims);
}

Value Emitter::PickAt(Value input, int64_t dim, Value index) {
  Dims shape(ShapeOf(input));
  shape.erase(shape.begin() + dim);
  return Gather(input, shape, SliceAt(input, dim, index));
}

Value Emitter::TakeAlong(Value input, Value positions, int64_t dim) {
  Dims dims = Sequence(RankOf(input));
  dims[dim] = -1;
  return Gather(input, ShapeOf(positions), {{positions}, {dim}, dims});
}

Values Emitter::Scatter(ValueRange inputs, ValueRange updates, const Indexing& indexing, bool unique, Body combiner) {
  if (SizeOf(inputs[0]) == 0 || SizeOf(updates[0]) == 0) return inputs;
  auto scatter = Create<hlo::ScatterOp>(inputs.getTypes(), inputs, updates, indexing.starts, indexing.start_dims,
                                        indexing.dims, /*clamp=*/false, unique);
  FillCombiner(scatter.getCombiner(), inputs, combiner);
  if (IsElementwise(scatter.getCombiner().front())) return scatter.getResults();
  scatter.erase();
  return ScatterSerially(*this, inputs, updates, indexing, combiner);
}

Value Emitter::Overwrite(Value input, Value update, const Indexing& indexing) {
  const Value result = Scatter(input, update, indexing, true, [](ValueRange pair) { return Values{pair[1]}; })[0];
  if (result != input) result.getDefiningOp<hlo::ScatterOp>().setClamp(true);
  return result;
}

Values Emitter::Reduce(ValueRange inputs, ValueRange inits, ArrayRef<int64_t> dims, bool any_order, Body combiner) {
  Dims shape;
  for (int64_t dim : OtherDims(RankOf(inputs[0]), dims)) shape.push_back(ShapeOf(inputs[0])[dim]);
  if (SizeOf(inputs[0]) == 0) return llvm::map_to_vector<2>(inits, [&](Value init) { return Expand(init, shape); });
  llvm::SmallVector<Type> types;
  for (Value input : inputs) types.push_back(TypeOf(input).clone(shape));
  Dims ascending(dims);
  llvm::sort(ascending);
  auto reduce = Create<hlo::ReduceOp>(types, inputs, inits, ascending, any_order);
  FillCombiner(reduce.getCombiner(), inputs, combiner);
  if (IsElementwise(reduce.getCombiner().front())) return reduce.getResults();
  reduce.erase();
  return ReduceSerially(*this, inputs, inits, ascending, combiner);
}

Value Emitter::Sum(Value input, ArrayRef<int64_t> dims) {
  return Reduce(input, Zeros({}, ElementTypeOf(input)), dims, /*any_order=*/true,
                [&](ValueRange pair) { return Values{Map(Kind::add, pair)}; })[0];
}

Values Emitter::Scan(ValueRange inputs, ValueRange inits, int64_t dim, bool reverse, Body combiner) {
  auto scan = Create<hlo::ScanOp>(inputs.getTypes(), inputs, inits, dim, reverse);
  FillCombiner(scan.getCombiner(), inputs, combiner);
  return scan.getResults();
}

Value Emitter::RunningSum(Value input, int64_t dim) {
  return Scan(input, Zeros({}, ElementTypeOf(input)), dim, /*reverse=*/false,
              [&](ValueRange pair) { return Values{Map(Kind::add, pair)}; })[0];
}

Value Emitter::Dot(Value lhs, Value rhs, ArrayRef<int64_t> lhs_labels, ArrayRef<int64_t> rhs_labels, int64_t rank) {
  Dims shape(rank);
  for (auto [operand, labels] : {std::pair{lhs, lhs_labels}, std::pair{rhs, rhs_labels}}) {
    for (auto [label, size] : llvm::zip(labels, ShapeOf(operand))) {
      if (label < rank) shape[label] = size;
    }
  }
  if (SizeOf(lhs) == 0 || SizeOf(rhs) == 0) return Zeros(shape, ElementTypeOf(lhs));
  return Create<hlo::DotOp>(TypeOf(lhs).clone(shape), lhs, rhs, lhs_labels, rhs_labels);
}

Values Emitter::For(int64_t count, ValueRange inits, llvm::function_ref<Values(Value, ValueRange)> body) {
  const auto number = [&](int64_t value) { return FullInt({}, Int(llvm::isInt<32>(count) ? 32 : 64), value); };
  Values state{number(0)};
  llvm::append_range(state, inits);
  auto loop = Create<hlo::WhileOp>(ValueRange(state).getTypes(), state);
  FillRegion(loop.getCondition(), loop.getResultTypes(),
             [&](ValueRange now) { return Values{Map(Kind::lt, {now[0], number(count)})}; });
  FillRegion(loop.getBody(), loop.getResultTypes(), [&](ValueRange now) {
    Values next = body(now[0], now.drop_front());
    next.insert(next.begin(), Map(Kind::add, {now[0], number(1)}));
    return next;
  });
  return loop.getResults().drop_front();
}

void Emitter::FillRegion(mlir::Region& region, mlir::TypeRange arguments, Body body) {
  const mlir::OpBuilder::InsertionGuard guard(op_builder());
  const llvm::SmallVector<mlir::Location> locations(arguments.size(), location());
  mlir::Block* block = op_builder().createBlock(&region, {}, arguments, locations);
  Create<hlo::YieldOp>(body(block->getArguments()));
}

void Emitter::FillCombiner(mlir::Region& region, ValueRange inputs, Body combiner) {
  llvm::SmallVector<Type> scalars;
  for (Value input : llvm::concat<Value>(inputs, inputs)) {
    scalars.push_back(RankedTensorType::get({}, ElementTypeOf(input)));
  }
  FillRegion(region, scalars, combiner);
}

}  // namespace ferry::lowering
