// What `ferry run` and `ferry bench` share: their options, and a program that is compiled, loaded and given its inputs.

#ifndef FERRY_TOOLS_CLI_SESSION_H_
#define FERRY_TOOLS_CLI_SESSION_H_

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "compiler/report/report.h"
#include "device_context/general_device_context.h"
#include "runtime/distributed/launch.h"
#include "runtime/executable/device.h"
#include "runtime/platforms.h"
#include "tools/cli/command.h"
#include "tools/cli/file_channels.h"
#include "tools/cli/shape_flags.h"

namespace ferry::cli {

struct SessionOptions {
  // The parsers write to this object.
  std::vector<Option> Describe();

  std::string program, output, trace;
  std::vector<std::string> inputs, ffi_libraries;
  std::vector<std::pair<std::string, std::string>> ffi_targets;
  std::vector<ChannelFile> feeds, collects;
  ShapeFlags shapes;
  Texts texts;
  proto::CompileOptions compile;  // Only the derivatives
  DeviceCounts devices;
  DeviceName device;
  int threads = 0;
  std::optional<double> timeout_seconds;
  std::optional<uint64_t> seed;
  std::string entry, cpu, dump_to;
  bool mark_steps = false, share_pages = false, for_any_threads = false;
  // Without one there is no cache. Empty means FERRY_CACHE_DIR.
  std::optional<std::string> cache_dir;
};

class Session {
 public:
  // Finds what it can of the user's mistakes before the run. `options` outlives the session.
  static absl::StatusOr<std::unique_ptr<Session>> Open(const SessionOptions& options);

  Device& device() const { return *members_.front().device; }
  // From the program's bytes to loaded code.
  double compile_seconds() const { return compile_seconds_; }

  int64_t temporary_bytes() const { return temporary_bytes_; }
  // Filled in with `mark_steps`.
  const Report& report() const { return report_; }

  // Runs, and writes --collect and --output. What was collected stays even after a failure or an interrupt.
  absl::StatusOr<std::vector<Tensor>> RunAndSave(Sends sends);
  // The results of each device are complete, and on it. `observer` watches the first.
  absl::StatusOr<std::vector<DeviceRun>> Run(Sends sends, RunObserver* observer = nullptr);

  const Signature& signature() const { return members_.front().executable->signature(); }

 private:
  struct Member {
    std::unique_ptr<Device> device;
    std::optional<GeneralDeviceContext> context;
    std::shared_ptr<LoadedExecutable> executable;
    std::vector<Tensor> arguments;
    std::unique_ptr<FileChannels> channels;
  };

  explicit Session(const SessionOptions& options) : options_(options) {}

  absl::Status Prepare();
  absl::Status CheckOutputPaths() const;
  absl::Status CompileAndLoad(const Buffer& program, std::span<const Input> inputs);
  absl::Status BindMembers(std::span<const Input> inputs);
  absl::Status CloseCollections();
  absl::StatusOr<std::vector<Tensor>> JoinResults(std::span<const DeviceRun> runs);

  const SessionOptions& options_;
  std::deque<Member> members_;  // One for each of the program's devices
  double compile_seconds_ = 0;
  int64_t temporary_bytes_ = 0;
  Report report_;
};

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_SESSION_H_
