// NumPy's .npy format, versions 1 to 3.

#ifndef FERRY_RUNTIME_IO_NPY_H_
#define FERRY_RUNTIME_IO_NPY_H_

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "runtime/io/stored_array.h"

namespace ferry {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

absl::StatusOr<StoredArray> ParseNpy(std::string_view bytes);

// What goes before the elements.
std::string NpyHeader(const Shape& shape);

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_NPY_H_
