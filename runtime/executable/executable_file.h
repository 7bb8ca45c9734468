// The .ferry file: an executable, its weights and its source. docs/executables.md describes the format.

#ifndef FERRY_RUNTIME_EXECUTABLE_EXECUTABLE_FILE_H_
#define FERRY_RUNTIME_EXECUTABLE_EXECUTABLE_FILE_H_

#include <memory>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "proto/manifest.pb.h"
#include "runtime/executable/device.h"

namespace ferry {

// Immutable. Copies share everything, and errors about damage are kDataLoss.
class ExecutableFile {
 public:
  // `source` is the program that `executable` was compiled from with `options`, or empty. The weights that it shares
  // with the executable's constants are stored once.
  static ExecutableFile FromExecutable(proto::Executable executable, std::string_view source = {},
                                       const proto::CompileOptions& options = {});

  static bool Recognizes(std::string_view bytes) { return bytes.starts_with("\211FERRY"); }

  // Checks every byte. The result, and what is loaded from it, refer to `bytes`.
  static absl::StatusOr<ExecutableFile> Parse(const Buffer& bytes);
  // Parse in two steps. The first reads neither weights nor source, so its time does not depend on their size.
  static absl::StatusOr<ExecutableFile> ParseManifest(const Buffer& bytes);
  absl::Status CheckSections() const;

  // Without its constants.
  const proto::Executable& executable() const { return manifest_->executable(); }
  const Buffer& constants() const { return constants_; }
  const proto::CompileOptions& options() const { return manifest_->options(); }
  bool has_source() const { return manifest_->source_pieces_size() > 0; }
  std::string Source() const;

  // Fails with kFailedPrecondition if the code is for other hardware or another version of the runtime.
  absl::StatusOr<std::shared_ptr<LoadedExecutable>> LoadOn(Device& device) const;

  std::string Serialize() const;
  // Atomically, as WriteFile does.
  absl::Status Write(const std::string& path) const;
  // Of what those two write.
  int64_t byte_size() const;

 private:
  ExecutableFile() = default;

  // All that comes before the sections.
  std::string Head() const;

  std::shared_ptr<const proto::Manifest> manifest_;
  Buffer constants_, source_;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_EXECUTABLE_EXECUTABLE_FILE_H_
