// The .safetensors format: the size of a JSON header, the header, and then the elements.

#ifndef FERRY_RUNTIME_IO_SAFETENSORS_H_
#define FERRY_RUNTIME_IO_SAFETENSORS_H_

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "runtime/io/stored_array.h"

namespace ferry {

// The format has no magic number, but its header starts with a brace.
bool LooksLikeSafetensors(std::string_view bytes);

absl::StatusOr<std::vector<StoredArray>> ParseSafetensors(std::string_view bytes);

// What goes before the elements of `arrays`, whose names need no escaping.
absl::StatusOr<std::string> SafetensorsHeader(std::span<const StoredArray> arrays);

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_SAFETENSORS_H_
