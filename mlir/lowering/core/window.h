// Sliding windows as a view of a padded array.

#ifndef FERRY_MLIR_LOWERING_CORE_WINDOW_H_
#define FERRY_MLIR_LOWERING_CORE_WINDOW_H_

#include <optional>

#include "mlir/lowering/core/emitter.h"

namespace ferry::lowering {

// How a window moves along one dimension.
struct Window {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t input_dilation = 1;
  int64_t low = 0;
  int64_t high = 0;

  bool operator==(const Window&) const = default;
};
// How many windows fit along a dimension of `size`.
int64_t CountWindows(const Window& window, int64_t size);

// A dimension without a window stays as it is.
using Windows = llvm::SmallVector<std::optional<Window>>;

// StableHLO's attributes, where an empty list means the default. `padding` is a list of (low, high) pairs.
struct WindowAttributes {
  ArrayRef<int64_t> strides;
  ArrayRef<int64_t> dilations;
  ArrayRef<int64_t> input_dilations;
  Dims padding;

  Window At(int64_t index, int64_t size) const;
};
inline ArrayRef<int64_t> OrEmpty(std::optional<ArrayRef<int64_t>> list) { return list.value_or(ArrayRef<int64_t>()); }
Dims OrEmpty(std::optional<mlir::DenseIntElementsAttr> list);

// Each dimension with a window becomes two: which window, then the place inside it.
struct WindowView {
  Value value;
  Dims outer_dims;  // for each dimension of the input
  Dims inner_dims;  // for each window
};
WindowView SlideWindows(Emitter& emitter, Value input, Value fill, const Windows& windows);

}  // namespace ferry::lowering

#endif  // FERRY_MLIR_LOWERING_CORE_WINDOW_H_
