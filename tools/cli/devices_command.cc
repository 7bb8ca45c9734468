// `ferry devices`: one line for each device.

#include "tools/cli/command.h"
#include "tools/cli/platforms.h"
#include "tools/cli/process.h"

namespace ferry::cli {
namespace {

absl::Status ListDevices() {
  for (const std::unique_ptr<Platform>& platform : Platforms()) {
    for (int ordinal = 0; ordinal < platform->device_count(); ++ordinal) {
      FERRY_ASSIGN_OR_RETURN(const std::unique_ptr<Device> device, platform->OpenDevice(ordinal, {}));
      FERRY_RETURN_IF_ERROR(Print(absl::StrCat(device->name(), "  ", device->description(), "\n")));
    }
  }
  return absl::OkStatus();
}

}  // namespace

Command DevicesCommand() { return {"devices", "List the devices that programs can run on", {}, ListDevices}; }

}  // namespace ferry::cli
