// The kinds of device that this build can run on.

#ifndef FERRY_RUNTIME_PLATFORMS_H_
#define FERRY_RUNTIME_PLATFORMS_H_

#include <memory>
#include <string>
#include <vector>

#include "runtime/executable/device.h"

namespace ferry {

std::vector<std::unique_ptr<Platform>> Platforms();

struct DeviceName {
  // "cpu" or "cuda", optionally followed by ":N".
  static absl::StatusOr<DeviceName> Parse(const std::string& text);

  std::string platform = "cpu";
  int ordinal = 0;
};

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const DeviceName& name = {}, const DeviceOptions& options = {});

// `count` devices from `first` on, which share the threads of `options`. Of CPU devices there are as many as one asks.
absl::StatusOr<std::vector<std::unique_ptr<Device>>> OpenDevices(const DeviceName& first, int count,
                                                                 DeviceOptions options = {});

}  // namespace ferry

#endif  // FERRY_RUNTIME_PLATFORMS_H_
