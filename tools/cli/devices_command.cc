// `ferry devices`: one line for each device, or for why a kind of device has none.

#include "compiler/cuda/emit/ptx.h"
#include "runtime/cuda/cuda_platform.h"
#include "runtime/platforms.h"
#include "tools/cli/command.h"
#include "tools/cli/process.h"

namespace ferry::cli {
namespace {

absl::Status ListDevices() {
  for (const std::unique_ptr<Platform>& platform : Platforms()) {
    const int count = platform->device_count();
    if (count == 0) {
      FERRY_RETURN_IF_ERROR(
          Print(absl::StrCat("no ", platform->name(), " device: ", platform->why_no_devices(), "\n")));
    }
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      const absl::StatusOr<std::unique_ptr<Device>> device = platform->OpenDevice(ordinal, {});
      // A bad setting is the user's mistake. Anything else is news about the device.
      if (absl::IsInvalidArgument(device.status())) return device.status();
      FERRY_RETURN_IF_ERROR(Print(device.ok() ? absl::StrCat((*device)->name(), "  ", (*device)->description(), "\n")
                                              : absl::StrCat("cannot use ", platform->name(), ":", ordinal, ": ",
                                                             device.status().message(), "\n")));
    }
    if (count == 0 || platform->name() != "cuda") continue;
    for (const std::vector<std::string>& lines : {cuda::DescribeInstallation(), cuda::DescribeToolkit()}) {
      for (const std::string& line : lines) FERRY_RETURN_IF_ERROR(Print(absl::StrCat("  ", line, "\n")));
    }
  }
  return absl::OkStatus();
}

}  // namespace

Command DevicesCommand() { return {"devices", "List the devices that programs can run on", {}, ListDevices}; }

}  // namespace ferry::cli
