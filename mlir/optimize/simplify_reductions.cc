// Simplifies dots and reductions: those that sum over nothing, and the transposes and slices around them.

#include <array>

#include <mlir/IR/IRMapping.h>

#include "mlir/optimize/core/evaluate.h"
#include "mlir/optimize/simplify.h"

namespace ferry::hlo {
namespace {

using llvm::ArrayRef;
using mlir::Value;

struct Factor {
  Value value;
  Dims labels;
};
using Factors = std::array<Factor, 2>;

Factors FactorsOf(DotOp dot) {
  return {{{dot.getLhs(), Dims(dot.getLhsDims())}, {dot.getRhs(), Dims(dot.getRhsDims())}}};
}

Value BuildDot(Builder& builder, DotOp original, ArrayRef<int64_t> shape, const Factors& factors) {
  const auto& [lhs, rhs] = factors;
  auto dot = builder.Create<DotOp>(TypeOf(lhs.value).clone(shape), lhs.value, rhs.value, lhs.labels, rhs.labels);
  dot->setDiscardableAttrs(original->getDiscardableAttrDictionary());
  return dot;
}

Dims Permuted(ArrayRef<int64_t> values, ArrayRef<int64_t> order) {
  return llvm::map_to_vector<6>(order, [&](int64_t index) { return values[index]; });
}

Dims Inverse(ArrayRef<int64_t> order) {
  Dims inverse(order.size());
  for (auto [place, index] : llvm::enumerate(order)) inverse[index] = place;
  return inverse;
}

// The transpose that undoes the one which gives `value`, if one does.
std::optional<Dims> UndoingOrder(Value value) {
  auto view = value.getDefiningOp<ViewOp>();
  if (!view) return std::nullopt;
  const ViewMap map = ViewMap::Of(view);
  if (map.KeepsOrder() || !map.Rearranges(ShapeOf(view.getInput()))) return std::nullopt;
  return map.SortingOrder();
}

Value ExpandOuterProduct(DotOp op, Builder& builder) {
  const int64_t rank = RankOf(op);
  const auto operands = llvm::map_to_vector(FactorsOf(op), [&](const Factor& factor) {
    ViewMap map = {Dims(ShapeOf(op)), Dims(rank, -1), Dims(rank, 1), Dims(factor.labels.size(), 0)};
    for (auto [dim, label] : llvm::enumerate(factor.labels)) {
      if (label < rank) map.dims[label] = dim;
    }
    return BuildView(builder, factor.value, map);
  });
  const Value product = builder.Map(Kind::mul, operands);
  // A sum starts from +0.0, so it is never -0.0.
  return builder.Map(Kind::add, {product, BuildZeros(builder, op.getType())});
}

// A matrix that is broadcast to the other factor's batch, as PyTorch's matmul does, is one for all of its rows.
bool DropRepeatedBatch(Factor& factor, const Factor& other, int64_t rank, Builder& builder) {
  const std::optional<llvm::SmallBitVector> varying = VaryingDims(factor.value);
  if (!varying) return false;
  llvm::SmallBitVector kept(factor.labels.size());
  Dims labels;
  for (auto [dim, label] : llvm::enumerate(factor.labels)) {
    if (!(*varying)[dim] && ShapeOf(factor.value)[dim] > 1 && label < rank && llvm::is_contained(other.labels, label))
      continue;
    kept.set(dim);
    labels.push_back(label);
  }
  if (kept.all()) return false;
  factor = {KeepDims(builder, factor.value, kept), labels};
  return true;
}

// A 1x1 convolution sums over such labels.
void DropSummedLabelsOfSizeOne(DotOp op, Factors& factors, Builder& builder) {
  const int64_t rank = RankOf(op);
  const auto sizes = op.getContractedShape();
  for (Factor& factor : factors) {
    llvm::SmallBitVector kept(factor.labels.size());
    Dims labels;
    for (auto [dim, label] : llvm::enumerate(factor.labels)) {
      if (label >= rank && sizes[label - rank] == 1) continue;
      kept.set(dim);
      labels.push_back(label < rank ? label : label - llvm::count(ArrayRef(sizes).take_front(label - rank), 1));
    }
    factor = {KeepDims(builder, factor.value, kept), labels};
  }
}

Value SliceDot(const ViewMap& slice, DotOp dot, Builder& builder) {
  Factors factors = FactorsOf(dot);
  for (auto& [value, labels] : factors) {
    ViewMap part = ViewMap::Identity(ShapeOf(value));
    for (auto [dim, label] : llvm::enumerate(labels)) {
      if (label >= RankOf(dot)) continue;
      part.shape[dim] = slice.shape[label];
      part.steps[dim] = slice.steps[label];
      part.offsets[dim] = slice.offsets[label];
    }
    value = BuildView(builder, value, part);
  }
  return BuildDot(builder, dot, slice.shape, factors);
}

Value TransposeDot(const ViewMap& map, DotOp dot, Builder& builder) {
  // Dimensions of size 1 keep their places; the others fill the rest in the view's order.
  const Dims moved(llvm::make_filter_range(map.dims, [](int64_t dim) { return dim != -1; }));
  Dims order = ViewMap::Identity(ShapeOf(dot)).dims;
  const int64_t* next = moved.begin();
  for (int64_t& dim : order) {
    if (ShapeOf(dot)[dim] != 1) dim = *next++;
  }
  // Matrix kernels store along a row or a column, not along the batch.
  if (llvm::is_contained(dot.getLhsDims(), moved.back()) && llvm::is_contained(dot.getRhsDims(), moved.back()))
    return {};

  const Dims place = Inverse(order);
  Factors factors = FactorsOf(dot);
  for (Factor& factor : factors) {
    for (int64_t& label : factor.labels) {
      if (label < RankOf(dot)) label = place[label];
    }
  }
  return builder.Reshape(BuildDot(builder, dot, Permuted(ShapeOf(dot), order), factors), map.shape);
}

// Reduces the transpose's input instead, and transposes what is left.
Replacement ReduceBeforeTranspose(ReduceOp op, ArrayRef<int64_t> order, Builder& builder) {
  Dims dims, kept, reduced;
  for (auto [dim, old_dim] : llvm::enumerate(order)) {
    const bool is_reduced = llvm::is_contained(op.getDims(), old_dim);
    if (is_reduced) dims.push_back(dim);
    (is_reduced ? reduced : kept).push_back(old_dim);
  }
  if (!op.getAnyOrder() && !llvm::is_sorted(reduced)) return {};
  const Dims shape = Permuted(ShapeOf(op.getInputs()[0]), kept);
  Dims back = ViewMap::Identity(shape).dims;
  llvm::sort(back, [&](int64_t a, int64_t b) { return kept[a] < kept[b]; });

  const auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value input) { return builder.Transpose(input, order); });
  auto reduce = mlir::cast<ReduceOp>(builder.op_builder().clone(*op));
  reduce.getInputsMutable().assign(inputs);
  reduce.setDims(dims);
  return llvm::map_to_vector<2>(reduce.getResults(), [&](Value result) {
    result.setType(TypeOf(result).clone(shape));
    return builder.Transpose(result, back);
  });
}

}  // namespace

Value Simplify(DotOp op, Builder& builder) {
  const int64_t terms = mlir::ShapedType::getNumElements(op.getContractedShape());
  if (terms == 0) return BuildZeros(builder, op.getType());
  if (terms == 1) return ExpandOuterProduct(op, builder);
  Factors factors = FactorsOf(op);
  bool changed = llvm::is_contained(op.getContractedShape(), 1);
  if (changed) DropSummedLabelsOfSizeOne(op, factors, builder);
  changed |= DropRepeatedBatch(factors[0], factors[1], RankOf(op), builder);
  changed |= DropRepeatedBatch(factors[1], factors[0], RankOf(op), builder);
  for (Factor& factor : factors) {
    if (const auto order = UndoingOrder(factor.value)) {
      factor = {builder.Transpose(factor.value, *order), Permuted(factor.labels, *order)};
      changed = true;
    }
  }
  return changed ? BuildDot(builder, op, ShapeOf(op), factors) : Value();
}

Value FoldViewIntoDot(const ViewMap& map, DotOp dot, Builder& builder) {
  if (map.Rearranges(ShapeOf(dot))) return map.KeepsOrder() ? Value() : TransposeDot(map, dot, builder);
  const auto parts = map.SplitOffSlice();
  if (!parts || ShapeOf(dot).equals(parts->first.shape)) return {};
  return BuildView(builder, SliceDot(parts->first, dot, builder), parts->second);
}

Replacement Simplify(ReduceOp op, Builder& builder) {
  const ArrayRef<int64_t> shape = ShapeOf(op.getResult(0));
  const int64_t terms = SizeOf(op.getInputs()[0]) / SizeOf(op.getResult(0));
  if (terms <= 1) {
    Replacement inits =
        llvm::map_to_vector<2>(op.getInits(), [&](Value init) { return BroadcastScalar(builder, init, shape); });
    if (terms == 0) return inits;
    const auto inputs = llvm::map_to_vector(op.getInputs(), [&](Value input) { return builder.Reshape(input, shape); });
    return InlineCombiner(op.getCombiner(), inits, inputs, builder);
  }
  // The other inputs must not mind: an argmax has an iota there.
  const auto order = UndoingOrder(op.getInputs()[0]);
  const auto follows = [&](Value input) { return input.getDefiningOp<IotaOp>() || UndoingOrder(input) == order; };
  return order && llvm::all_of(op.getInputs(), follows) ? ReduceBeforeTranspose(op, *order, builder) : Replacement();
}

Replacement InlineCombiner(mlir::Region& combiner, mlir::ValueRange old_values, mlir::ValueRange new_values,
                           Builder& builder) {
  const ArrayRef<int64_t> shape = ShapeOf(old_values[0]);
  mlir::IRMapping tensors;
  tensors.map(combiner.getArguments().take_front(old_values.size()), old_values);
  tensors.map(combiner.getArguments().drop_front(old_values.size()), new_values);
  const auto tensor_of = [&](Value scalar) {
    return tensors.contains(scalar) ? tensors.lookup(scalar) : BroadcastScalar(builder, scalar, shape);
  };
  for (mlir::Operation& op : combiner.front().without_terminator()) {
    Value tensor;
    if (auto map = mlir::dyn_cast<MapOp>(op)) {
      const auto inputs = llvm::map_to_vector(map.getInputs(), tensor_of);
      tensor = builder.Create<MapOp>(map.getType().clone(shape), map.getKind(), inputs);
    } else {
      tensor = BroadcastScalar(builder, builder.Constant(mlir::cast<ConstantOp>(op).getValue()), shape);
    }
    tensors.map(op.getResult(0), tensor);
  }
  return llvm::map_to_vector<2>(combiner.front().back().getOperands(), tensor_of);
}

}  // namespace ferry::hlo
