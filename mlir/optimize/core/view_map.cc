#include "mlir/optimize/core/view_map.h"

#include <llvm/ADT/Sequence.h>

#include "mlir/optimize/core/evaluate.h"

namespace ferry::hlo {

using llvm::ArrayRef;
using mlir::Value;

ViewMap ViewMap::Of(ViewOp view) {
  return {Dims(ShapeOf(view)), Dims(view.getDims()), Dims(view.getSteps()), Dims(view.getOffsets())};
}

ViewMap ViewMap::Identity(ArrayRef<int64_t> shape) {
  return {Dims(shape), llvm::to_vector<6>(llvm::seq<int64_t>(shape.size())), Dims(shape.size(), 1),
          Dims(shape.size(), 0)};
}

void ViewMap::Canonicalize() {
  for (auto [size, dim, step] : llvm::zip(shape, dims, steps)) {
    if (size == 1 || step == 0) dim = -1;
    if (dim == -1) step = 1;
  }
}

ViewMap ViewMap::After(const ViewMap& inner) const {
  ViewMap result = {shape, dims, steps, inner.offsets};
  for (auto [dim, step] : llvm::zip(result.dims, result.steps)) {
    if (dim == -1) continue;
    step *= inner.steps[dim];
    dim = inner.dims[dim];
  }
  for (auto [offset, dim, step] : llvm::zip(offsets, inner.dims, inner.steps)) {
    if (dim != -1) result.offsets[dim] += offset * step;
  }
  result.Canonicalize();
  return result;
}

std::pair<int64_t, int64_t> ViewMap::RangeAlong(int64_t dim) const {
  int64_t first = offsets[dim], last = first;
  for (auto [size, along, step] : llvm::zip(shape, dims, steps)) {
    if (along == dim) (step < 0 ? first : last) += step * (size - 1);
  }
  return {first, last};
}

bool ViewMap::Rearranges(ArrayRef<int64_t> from) const {
  for (auto [size, dim, step] : llvm::zip(shape, dims, steps)) {
    if (step != 1 || size != (dim == -1 ? 1 : from[dim])) return false;
  }
  return mlir::ShapedType::getNumElements(shape) == mlir::ShapedType::getNumElements(from);
}

bool ViewMap::KeepsOrder() const {
  return llvm::is_sorted(llvm::make_filter_range(dims, [](int64_t dim) { return dim != -1; }));
}

Dims ViewMap::SortingOrder() const {
  Dims order = Identity(shape).dims;
  const auto moves = [&](int64_t r) { return dims[r] != -1; };
  Dims sorted(llvm::make_filter_range(order, moves));
  llvm::sort(sorted, [&](int64_t a, int64_t b) { return std::pair(dims[a], a) < std::pair(dims[b], b); });
  const int64_t* next = sorted.begin();
  for (int64_t& r : order) {
    if (moves(r)) r = *next++;
  }
  return order;
}

std::optional<std::pair<ViewMap, ViewMap>> ViewMap::SplitOffSlice() const {
  ViewMap slice = Identity(Dims(offsets.size(), 1));
  slice.offsets = offsets;
  for (auto [size, dim, step] : llvm::zip(shape, dims, steps)) {
    if (dim == -1) continue;
    if (slice.shape[dim] != 1) return std::nullopt;
    slice.shape[dim] = size;
    slice.steps[dim] = step;
  }
  return std::pair(slice, ViewMap{shape, dims, Dims(shape.size(), 1), Dims(offsets.size(), 0)});
}

Value BuildView(Builder& builder, Value input, ViewMap map) {
  if (auto inner = input.getDefiningOp<ViewOp>()) {
    map = map.After(ViewMap::Of(inner));
    input = inner.getInput();
  }
  map.Canonicalize();
  if (ShapeOf(input).equals(map.shape) && map.Rearranges(map.shape) && map.KeepsOrder()) return input;
  return builder.View(input, map.shape, map.dims, map.steps, map.offsets);
}

std::optional<llvm::SmallBitVector> VaryingDims(Value value) {
  llvm::SmallBitVector varying(RankOf(value));
  if (auto view = value.getDefiningOp<ViewOp>()) {
    for (auto [r, dim] : llvm::enumerate(view.getDims())) varying[r] = dim != -1;
  } else if (auto iota = value.getDefiningOp<IotaOp>()) {
    varying.set(iota.getDim());
  } else if (!SplatOf(value)) {
    return std::nullopt;
  }
  return varying;
}

Value KeepDims(Builder& builder, Value input, const llvm::SmallBitVector& kept) {
  ViewMap map = {{}, Dims(kept.set_bits()), Dims(kept.count(), 1), Dims(kept.size(), 0)};
  for (int64_t dim : map.dims) map.shape.push_back(ShapeOf(input)[dim]);
  return BuildView(builder, input, map);
}

Value RestoreDims(Builder& builder, Value input, ArrayRef<int64_t> shape, const llvm::SmallBitVector& kept) {
  ViewMap map = {Dims(shape), Dims(shape.size(), -1), Dims(shape.size(), 1), Dims(kept.count(), 0)};
  for (auto [dim, r] : llvm::enumerate(kept.set_bits())) map.dims[r] = dim;
  return BuildView(builder, input, map);
}

Value BroadcastScalar(Builder& builder, Value scalar, ArrayRef<int64_t> shape) {
  return RestoreDims(builder, scalar, shape, llvm::SmallBitVector(shape.size()));
}

}  // namespace ferry::hlo
