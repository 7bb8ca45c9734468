// Keeps compiled programs on disk, by their bytes, options, input shapes, machine and the build of the compiler.

#ifndef FERRY_COMPILER_CACHE_CACHE_H_
#define FERRY_COMPILER_CACHE_CACHE_H_

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "compiler/cache/store.h"
#include "compiler/compiler.h"

namespace ferry {

// A hash of the program or library that holds the compiler.
const std::string& CompilerBuild();

// Thread-safe.
class CompilationCache {
 public:
  // An empty `folder` means FERRY_CACHE_DIR, and the result is null if that is not set. A `max_bytes` of zero means
  // FERRY_CACHE_MIB, or else 2 GiB. Creates the folder if it can.
  static absl::StatusOr<std::unique_ptr<CompilationCache>> Open(std::string folder = "", int64_t max_bytes = 0);

  // Why the folder could not be made. Programs are then compiled all the same, and not kept.
  const absl::Status& folder_status() const { return folder_status_; }

  // Like ferry::Compile. The result has no source.
  absl::StatusOr<ExecutableFile> Compile(std::string_view program, std::string_view name,
                                         const proto::CompileOptions& options,
                                         const ShapeSource& shapes = nullptr) const;

 private:
  CompilationCache(FileStore store, absl::Status folder_status)
      : store_(std::move(store)), folder_status_(std::move(folder_status)) {}

  const FileStore store_;
  const absl::Status folder_status_;
};

}  // namespace ferry

#endif  // FERRY_COMPILER_CACHE_CACHE_H_
