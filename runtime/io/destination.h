// What stands at a path that is about to be written.

#ifndef FERRY_RUNTIME_IO_DESTINATION_H_
#define FERRY_RUNTIME_IO_DESTINATION_H_

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "runtime/io/descriptor.h"

namespace ferry {

inline constexpr char kUnfinishedPrefix[] = ".ferry-", kUnfinishedSuffix[] = ".part";

// As in "cannot write out.npz: No space left on device".
absl::Status FileError(const char* verb, const std::string& path, int error = errno);

// At the file's own position. Returns zero or an errno.
int WriteAll(const Descriptor& file, std::string_view bytes);

// A function that gives no descriptor leaves the cause in errno.
class Destination {
 public:
  // Fails on a folder, and on a file that may not be written.
  static absl::StatusOr<Destination> Find(const std::string& path);

  // A pipe, a device or standard output. It is written from start to end, and never replaced.
  bool is_stream() const { return is_stream_; }
  Descriptor OpenStream() const;

  // Of any other: the file that the path leads to, through its symbolic links.
  const std::filesystem::path& target() const { return target_; }
  // A hidden name in the target's folder.
  std::filesystem::path UnfinishedName(uint64_t number) const;
  // A new file with the permissions of the target.
  Descriptor Create(const std::filesystem::path& name) const;

 private:
  std::filesystem::path target_;
  std::optional<mode_t> permissions_;
  bool is_stream_ = false, is_stdout_ = false;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_DESTINATION_H_
