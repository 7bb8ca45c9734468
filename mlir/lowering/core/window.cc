#include "mlir/lowering/core/window.h"

#include <algorithm>

namespace ferry::lowering {
namespace {

int64_t Dilated(int64_t size, int64_t dilation) { return size == 0 ? 0 : (size - 1) * dilation + 1; }

int64_t Padded(const Window& window, int64_t size) {
  return std::max<int64_t>(window.low + Dilated(size, window.input_dilation) + window.high, 0);
}

}  // namespace

int64_t CountWindows(const Window& window, int64_t size) {
  const int64_t padded = Padded(window, size), room = padded - Dilated(window.size, window.dilation);
  return room < 0 || padded == 0 ? 0 : room / window.stride + 1;
}

Window WindowAttributes::At(int64_t index, int64_t size) const {
  const auto or_one = [&](ArrayRef<int64_t> list) { return list.empty() ? 1 : list[index]; };
  return {.size = size,
          .stride = or_one(strides),
          .dilation = or_one(dilations),
          .input_dilation = or_one(input_dilations),
          .low = padding.empty() ? 0 : padding[2 * index],
          .high = padding.empty() ? 0 : padding[2 * index + 1]};
}

Dims OrEmpty(std::optional<mlir::DenseIntElementsAttr> list) {
  return list ? Dims(list->getValues<int64_t>()) : Dims();
}

WindowView SlideWindows(Emitter& emitter, Value input, Value fill, const Windows& windows) {
  WindowView view;
  Dims padded, low, interior, shape, dims, steps;
  const auto add_dim = [&](int64_t size, int64_t dim, int64_t step) {
    shape.push_back(size);
    dims.push_back(dim);
    steps.push_back(step);
    return std::ssize(shape) - 1;
  };
  for (auto [dim, size] : llvm::enumerate(ShapeOf(input))) {
    const Window window = windows[dim].value_or(Window());
    padded.push_back(Padded(window, size));
    low.push_back(window.low);
    interior.push_back(window.input_dilation - 1);
    view.outer_dims.push_back(add_dim(CountWindows(window, size), dim, window.stride));
    if (windows[dim]) view.inner_dims.push_back(add_dim(window.size, dim, window.dilation));
  }
  view.value = emitter.View(emitter.Pad(input, fill, padded, low, interior), shape, dims, steps, Dims(low.size(), 0));
  return view;
}

}  // namespace ferry::lowering
