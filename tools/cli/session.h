// What `ferry run` and `ferry bench` share: their options, and a program that is compiled, loaded and given its inputs.

#ifndef FERRY_TOOLS_CLI_SESSION_H_
#define FERRY_TOOLS_CLI_SESSION_H_

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/report.h"
#include "device_context/general_device_context.h"
#include "runtime/device.h"
#include "runtime/platforms.h"
#include "tools/cli/command.h"
#include "tools/cli/file_channels.h"
#include "tools/cli/shape_flags.h"

namespace ferry::cli {

struct SessionOptions {
  // The parsers write to this object.
  std::vector<Option> Describe();

  std::string program, output, trace;
  std::vector<std::string> inputs;
  std::vector<ChannelFile> feeds, collects;
  ShapeFlags shapes;
  DeviceName device;
  int threads = 0;
  std::optional<double> timeout_seconds;
  std::string entry, cpu, dump_to;
  bool mark_steps = false;
  // Without one there is no cache. Empty means FERRY_CACHE_DIR.
  std::optional<std::string> cache_dir;
};

class Session {
 public:
  // Finds what it can of the user's mistakes before the run. `options` outlives the session.
  static absl::StatusOr<std::unique_ptr<Session>> Open(const SessionOptions& options);

  Device& device() const { return *device_; }
  // From the program's bytes to loaded code.
  double compile_seconds() const { return compile_seconds_; }

  int64_t temporary_bytes() const { return temporary_bytes_; }
  // Filled in with `mark_steps`.
  const Report& report() const { return report_; }

  // Runs, and writes --collect and --output. What was collected is saved even after a failure or an interrupt.
  absl::StatusOr<std::vector<Tensor>> RunAndSave(Sends sends);
  // The results are complete, and on the device.
  absl::StatusOr<std::vector<Tensor>> Run(Sends sends, RunObserver* observer = nullptr);

  const Signature& signature() const { return executable_->signature(); }

 private:
  explicit Session(const SessionOptions& options) : options_(options) {}

  absl::Status Prepare();
  absl::Status CheckOutputPaths() const;
  absl::Status CompileAndLoad(const Buffer& program, std::span<const Input> inputs);

  const SessionOptions& options_;
  std::unique_ptr<Device> device_;
  std::optional<GeneralDeviceContext> context_;
  std::shared_ptr<LoadedExecutable> executable_;
  std::vector<Tensor> arguments_;
  std::unique_ptr<FileChannels> channels_;
  double compile_seconds_ = 0;
  int64_t temporary_bytes_ = 0;
  Report report_;
};

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_SESSION_H_
