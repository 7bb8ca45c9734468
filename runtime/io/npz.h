// NumPy's .npz format: a ZIP archive of .npy files, compressed or not.

#ifndef FERRY_RUNTIME_IO_NPZ_H_
#define FERRY_RUNTIME_IO_NPZ_H_

#include <memory>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "runtime/io/layout.h"
#include "runtime/io/stored_array.h"

namespace ferry {

inline constexpr std::string_view kZipMagic = "PK";

absl::StatusOr<std::vector<StoredArray>> ParseNpz(std::string_view bytes, absl::FunctionRef<void()> after_each);

// arr_0, arr_1 and so on, not compressed.
std::unique_ptr<Layout> NpzLayout();

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_NPZ_H_
