// Whole files in, and whole files out or not at all. Errors name the path.

#ifndef FERRY_RUNTIME_IO_FILE_H_
#define FERRY_RUNTIME_IO_FILE_H_

#include <span>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

namespace ferry {

// Pipes and devices work too.
absl::StatusOr<std::string> ReadFile(const std::string& path);

// Writes `pieces` to a new file beside `path` and renames that into place, so a failure leaves what was there before.
// Symbolic links are followed, and a pipe or device is written directly.
absl::Status WriteFile(const std::string& path, std::span<const std::string_view> pieces);

// Finds out now whether WriteFile could create `path`, and changes nothing.
absl::Status CheckWritable(const std::string& path);

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_FILE_H_
