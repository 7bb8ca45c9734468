// NumPy's .npz format: a ZIP archive of .npy files, compressed or not.

#ifndef FERRY_RUNTIME_IO_NPZ_H_
#define FERRY_RUNTIME_IO_NPZ_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "runtime/io/stored_array.h"

namespace ferry {

inline constexpr std::string_view kZipMagic = "PK";

absl::StatusOr<std::vector<StoredArray>> ParseNpz(std::string_view bytes);

absl::StatusOr<std::string> SerializeNpz(std::span<const StoredArray> arrays);

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_NPZ_H_
