// Reads and writes tensors as .npy, .npz or .safetensors files.

#ifndef FERRY_RUNTIME_IO_TENSOR_FILE_H_
#define FERRY_RUNTIME_IO_TENSOR_FILE_H_

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "runtime/io/stored_array.h"

namespace ferry {

enum class TensorFormat { kNpy, kNpz, kSafetensors };

// By the extension, in either case. Any other name gets kNpz, which can hold everything.
TensorFormat FormatForWriting(const std::string& path);

// N if `name` is "arr_N".
std::optional<uint64_t> PositionOf(std::string_view name);

// The bytes tell the format. Positional arrays come first, in numeric order, and then the others by name. An
// entry of an archive that holds no numbers is not an error: see StoredArray::why_unusable.
absl::StatusOr<std::vector<StoredArray>> ParseTensorFile(std::string_view bytes);
absl::StatusOr<std::vector<StoredArray>> ReadTensorFile(const std::string& path);
// The same, in no order, and in little more memory than the arrays take.
absl::StatusOr<std::vector<StoredArray>> ReadWeights(const std::string& path);
// Likewise for the one format that needs no other library.
absl::StatusOr<std::vector<StoredArray>> ReadSafetensors(const std::string& path);

// Writes complete host tensors as arr_0, arr_1 and so on, atomically.
absl::Status WriteTensorFile(const std::string& path, std::span<const Tensor> tensors);

// Whether the format of `path` can hold tensors of these shapes.
absl::Status CheckFormatHolds(const std::string& path, std::span<const Shape> shapes);

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_TENSOR_FILE_H_
