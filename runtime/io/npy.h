// NumPy's .npy format, versions 1 to 3.

#ifndef FERRY_RUNTIME_IO_NPY_H_
#define FERRY_RUNTIME_IO_NPY_H_

#include <memory>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "runtime/io/layout.h"
#include "runtime/io/stored_array.h"

namespace ferry {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// Fails with kUnimplemented on elements that no program can take.
absl::StatusOr<StoredArray> ParseNpy(std::string_view bytes);

// What goes before the elements.
std::string NpyHeader(const Shape& shape);

// One array, of tensors of the shape `row` along a new first axis. It is valid in the middle of a change too.
std::unique_ptr<Layout> NpyStackLayout(const Shape& row);

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_NPY_H_
