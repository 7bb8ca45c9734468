// Follows the axes of a computation, such as the queries and keys of attention, through arrays that hold them in any
// order, and with any of them merged.

#ifndef FERRY_MLIR_ATTENTION_AXES_H_
#define FERRY_MLIR_ATTENTION_AXES_H_

#include <optional>

#include "mlir/hlo/build/builder.h"

namespace ferry::attention {

// The default is an axis along which the array does not vary.
struct Axis {
  int64_t size = 1, stride = 0;

  explicit operator bool() const { return stride != 0; }
  auto operator<=>(const Axis&) const = default;
};

// Where each axis lies in a dense array. A reshape does not change it.
using Layout = llvm::SmallVector<Axis, 8>;

// The layout in an array of shape `to`, where dimension d of `from` moves along dimension `dims[d]`, by `steps[d]` or
// else by 1, or not at all for -1. Nothing if an axis lies across two dimensions.
std::optional<Layout> Relayout(const Layout& layout, llvm::ArrayRef<int64_t> from, llvm::ArrayRef<int64_t> to,
                               llvm::ArrayRef<int64_t> dims, llvm::ArrayRef<int64_t> steps = {});
// In the view's input, given that in its result.
std::optional<Layout> LayoutUnder(hlo::ViewOp view, const Layout& layout);
// The converse, for a view that only changes the order of dimensions.
std::optional<Layout> LayoutOver(hlo::ViewOp view, const Layout& layout);

// The dot's result, and then its contracted dimensions: what its labels number.
hlo::Dims SpaceOf(hlo::DotOp dot);
llvm::ArrayRef<int64_t> LabelsOf(hlo::DotOp dot, unsigned operand);
// Puts `layout[axis]` on the only one of `dims` whose size is not 1. False if there is no such one.
bool PlaceAxis(Layout& layout, size_t axis, llvm::ArrayRef<int64_t> shape, llvm::ArrayRef<int64_t> dims);

// An array that holds each point of its axes once.
struct Placed {
  mlir::Value value;
  Layout layout;

  bool operator==(const Placed&) const = default;
};

// Null unless `value` is a constant whose elements are all the same.
mlir::DenseElementsAttr SplatIn(mlir::Value value);

// An operand of a dot, before it was widened and transposed. `space` is a layout in SpaceOf(dot).
std::optional<Placed> OperandOf(hlo::DotOp dot, unsigned operand, const Layout& space);

// The array before it was transposed and broadcast, and so perhaps with fewer axes.
std::optional<Placed> Unrepeated(Placed array);

// With its axes in the order of their numbers, in `shape`.
mlir::Value InOrder(hlo::Builder& builder, const Placed& array, llvm::ArrayRef<int64_t> shape);
// The converse.
mlir::Value InLayoutOf(hlo::Builder& builder, mlir::Value in_order, const Placed& like);

}  // namespace ferry::attention

#endif  // FERRY_MLIR_ATTENTION_AXES_H_
