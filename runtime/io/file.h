// Whole files in, and whole files out or not at all. Errors name the path.

#ifndef FERRY_RUNTIME_IO_FILE_H_
#define FERRY_RUNTIME_IO_FILE_H_

#include <span>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "runtime/core/allocator.h"

namespace ferry {

// Between strings and host memory.
Buffer BufferOf(std::string bytes);
inline std::string_view BytesOf(const Buffer& buffer) { return {buffer.data(), static_cast<size_t>(buffer.size())}; }

// Pipes and devices work too.
absl::StatusOr<std::string> ReadFile(const std::string& path);
// The same, but a regular file goes straight into host memory from `allocator`.
absl::StatusOr<Buffer> ReadFile(const std::string& path, Allocator& allocator);

// The same, but a regular file of 1 MiB or more is mapped, read-only. It must then not be written while the result
// lives.
absl::StatusOr<Buffer> MapFile(const std::string& path, Allocator& allocator, bool* is_mapped = nullptr);

// Gives the whole pages of host memory back to the system. Those of a mapped file are read again if need be, and others
// lose their contents.
void DiscardPages(const Buffer& buffer);

// Writes `pieces` to a new file beside `path` and renames that into place, so a failure leaves what was there before.
// Symbolic links are followed, and a pipe or device is written directly.
absl::Status WriteFile(const std::string& path, std::span<const std::string_view> pieces);

// Whether `path` is named like the new file of a WriteFile that has not finished.
bool IsUnfinishedFile(const std::string& path);

// Finds out now whether WriteFile could create `path`, and changes nothing.
absl::Status CheckWritable(const std::string& path);

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_FILE_H_
