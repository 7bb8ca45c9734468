// The .safetensors format: the size of a JSON header, the header, and then the elements.

#ifndef FERRY_RUNTIME_IO_SAFETENSORS_H_
#define FERRY_RUNTIME_IO_SAFETENSORS_H_

#include <memory>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "runtime/io/layout.h"
#include "runtime/io/stored_array.h"

namespace ferry {

// The format has no magic number, but its header starts with a brace.
bool LooksLikeSafetensors(std::string_view bytes);

absl::StatusOr<std::vector<StoredArray>> ParseSafetensors(std::string_view bytes, absl::FunctionRef<void()> after_each);

// arr_0, arr_1 and so on. It reads no elements.
std::unique_ptr<Layout> SafetensorsLayout();

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_SAFETENSORS_H_
