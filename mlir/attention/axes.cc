#include "mlir/attention/axes.h"

#include "mlir/hlo/build/arrange.h"

namespace ferry::attention {
namespace {

using hlo::DenseStrides;
using hlo::Dims;
using hlo::ShapeOf;
using mlir::Value;

Dims AxesOf(const Layout& layout) {
  return llvm::filter_to_vector<6>(llvm::seq<int64_t>(std::ssize(layout)), [&](int64_t a) { return layout[a].stride; });
}

Dims OutermostFirst(const Layout& layout) {
  Dims axes = AxesOf(layout);
  llvm::sort(axes, [&](int64_t a, int64_t b) { return layout[a].stride > layout[b].stride; });
  return axes;
}

Dims SizesOf(const Layout& layout, const Dims& axes) {
  return llvm::map_to_vector<6>(axes, [&](int64_t axis) { return layout[axis].size; });
}

bool IsDense(const Placed& array) {
  int64_t elements = 1;
  const Dims axes = OutermostFirst(array.layout);
  for (int64_t axis : llvm::reverse(axes)) {
    if (array.layout[axis].stride != elements) return false;
    elements *= array.layout[axis].size;
  }
  return elements == hlo::SizeOf(array.value);
}

// Of a reshape, or of a view that reads all of it.
std::optional<Placed> InputOf(const Placed& array) {
  if (auto reshape = array.value.getDefiningOp<hlo::ReshapeOp>()) return Placed{reshape.getInput(), array.layout};
  auto view = array.value.getDefiningOp<hlo::ViewOp>();
  const std::optional<Layout> layout = view ? LayoutUnder(view, array.layout) : std::nullopt;
  if (!layout) return std::nullopt;
  const Placed input{view.getInput(), *layout};
  return IsDense(input) ? std::optional(input) : std::nullopt;
}

std::optional<Placed> Before(const Placed& array) {
  if (auto map = array.value.getDefiningOp<hlo::MapOp>(); map && map.getKind() == hlo::Kind::convert) {
    const Value input = map.getInputs()[0];
    if (hlo::ElementTypeOf(map).isF32() && hlo::BytesOf(input) < hlo::BytesOf(map)) return Placed{input, array.layout};
  }
  const std::optional<Placed> input = InputOf(array);
  return input && AxesOf(input->layout) == AxesOf(array.layout) ? input : std::nullopt;
}

}  // namespace

std::optional<Layout> Relayout(const Layout& layout, llvm::ArrayRef<int64_t> from, llvm::ArrayRef<int64_t> to,
                               llvm::ArrayRef<int64_t> dims, llvm::ArrayRef<int64_t> steps) {
  if (llvm::is_contained(from, 0) || llvm::is_contained(to, 0)) return std::nullopt;
  const Dims from_strides = DenseStrides(from), to_strides = DenseStrides(to);
  Dims reach(from.size());
  Layout moved(layout.size());
  for (auto [axis, result] : llvm::zip(layout, moved)) {
    if (!axis) continue;
    const size_t dim = llvm::find_if(from_strides, [&](int64_t s) { return s <= axis.stride; }) - from_strides.begin();
    if (dim == from.size() || axis.stride % from_strides[dim] != 0) return std::nullopt;
    const int64_t multiple = axis.stride / from_strides[dim], step = steps.empty() ? 1 : steps[dim];
    reach[dim] += multiple * (axis.size - 1);
    if (reach[dim] >= from[dim] || step <= 0) return std::nullopt;
    if (dims[dim] >= 0) result = {axis.size, multiple * step * to_strides[dims[dim]]};
  }
  return moved;
}

std::optional<Layout> LayoutUnder(hlo::ViewOp view, const Layout& layout) {
  if (llvm::any_of(view.getOffsets(), std::identity())) return std::nullopt;
  return Relayout(layout, ShapeOf(view), ShapeOf(view.getInput()), view.getDims(), view.getSteps());
}

std::optional<Layout> LayoutOver(hlo::ViewOp view, const Layout& layout) {
  Dims dims(hlo::RankOf(view.getInput()), -1);
  for (auto [dim, source] : llvm::enumerate(view.getDims())) {
    if (source >= 0 && ShapeOf(view)[dim] > 1) dims[source] = static_cast<int64_t>(dim);
  }
  const std::optional<Layout> over = Relayout(layout, ShapeOf(view.getInput()), ShapeOf(view), dims);
  const bool keeps_all =
      over && hlo::SizeOf(view) == hlo::SizeOf(view.getInput()) && LayoutUnder(view, *over) == layout;
  return keeps_all ? over : std::nullopt;
}

Dims SpaceOf(hlo::DotOp dot) {
  Dims space(ShapeOf(dot));
  space.append(dot.getContractedShape());
  return space;
}

llvm::ArrayRef<int64_t> LabelsOf(hlo::DotOp dot, unsigned operand) {
  return operand == 0 ? dot.getLhsDims() : dot.getRhsDims();
}

bool PlaceAxis(Layout& layout, size_t axis, llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> dims) {
  const auto long_ones = llvm::filter_to_vector(dims, [&](int64_t dim) { return shape[dim] != 1; });
  if (long_ones.size() != 1 || layout[axis]) return false;
  layout[axis] = {shape[long_ones[0]], DenseStrides(shape)[long_ones[0]]};
  return true;
}

mlir::DenseElementsAttr SplatIn(Value value) {
  auto constant = value.getDefiningOp<hlo::ConstantOp>();
  return constant && constant.getValue().isSplat() ? constant.getValue() : nullptr;
}

std::optional<Placed> OperandOf(hlo::DotOp dot, unsigned operand, const Layout& space) {
  const Dims sizes = SpaceOf(dot);
  Dims dims(sizes.size(), -1);
  for (auto [dim, label] : llvm::enumerate(LabelsOf(dot, operand))) dims[label] = static_cast<int64_t>(dim);
  const Value value = dot->getOperand(operand);
  const std::optional<Layout> layout = Relayout(space, sizes, ShapeOf(value), dims);
  if (!layout || !IsDense({value, *layout})) return std::nullopt;
  Placed array{value, *layout};
  while (const std::optional<Placed> earlier = Before(array)) array = *earlier;
  return array;
}

std::optional<Placed> Unrepeated(Placed array) {
  if (!IsDense(array)) return std::nullopt;
  while (const std::optional<Placed> input = InputOf(array)) array = *input;
  return array;
}

Value InOrder(hlo::Builder& builder, const Placed& array, llvm::ArrayRef<int64_t> shape) {
  const Dims axes = OutermostFirst(array.layout);
  return Arrange(builder, {builder.Reshape(array.value, SizesOf(array.layout, axes)), axes}, AxesOf(array.layout),
                 shape);
}

Value InLayoutOf(hlo::Builder& builder, Value in_order, const Placed& like) {
  const Dims axes = AxesOf(like.layout);
  return Arrange(builder, {builder.Reshape(in_order, SizesOf(like.layout, axes)), axes}, OutermostFirst(like.layout),
                 ShapeOf(like.value));
}

}  // namespace ferry::attention
