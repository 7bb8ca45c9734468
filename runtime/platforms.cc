#include "runtime/platforms.h"

#include <absl/strings/numbers.h>

#include "runtime/cpu/cpu_device.h"
#include "runtime/cuda/cuda_platform.h"
#include "runtime/library/library.h"
#include "runtime/os/host_limits.h"

namespace ferry {

std::vector<std::unique_ptr<Platform>> Platforms() {
  std::vector<std::unique_ptr<Platform>> platforms;
  platforms.push_back(std::make_unique<cpu::CpuPlatform>(library::FindRoutine));
  platforms.push_back(std::make_unique<cuda::CudaPlatform>());
  return platforms;
}

absl::StatusOr<DeviceName> DeviceName::Parse(const std::string& text) {
  const size_t colon = text.find(':');
  DeviceName name{text.substr(0, colon)};
  const bool good_ordinal =
      colon == std::string::npos || (absl::SimpleAtoi(text.substr(colon + 1), &name.ordinal) && name.ordinal >= 0);
  if (good_ordinal && (name.platform == "cpu" || name.platform == "cuda")) return name;
  return InvalidArgument("'", text, "' is not cpu, cuda, cpu:N or cuda:N");
}

absl::StatusOr<std::unique_ptr<Device>> OpenDevice(const DeviceName& name, const DeviceOptions& options) {
  for (const std::unique_ptr<Platform>& platform : Platforms()) {
    if (platform->name() != name.platform) continue;
    const int count = platform->device_count();
    if (name.ordinal < count) return platform->OpenDevice(name.ordinal, options);
    if (count == 0)
      return absl::NotFoundError(absl::StrCat("there is no ", name.platform, " device: ", platform->why_no_devices()));
  }
  return absl::NotFoundError(absl::StrCat("there is no device ", name.platform, ":", name.ordinal,
                                          "; `ferry devices` lists those that this build can use"));
}

absl::StatusOr<std::vector<std::unique_ptr<Device>>> OpenDevices(const DeviceName& first, int count,
                                                                 DeviceOptions options) {
  if (count > kMaxThreads) return InvalidArgument("a process has at most ", kMaxThreads, " devices, not ", count);
  FERRY_ASSIGN_OR_RETURN(const int threads, options.threads > 0 ? options.threads : DefaultThreadCount());
  options.threads = std::max(threads / count, 1);
  std::vector<std::unique_ptr<Device>> devices;
  for (DeviceName name = first; std::ssize(devices) < count; ++name.ordinal) {
    FERRY_ASSIGN_OR_RETURN(devices.emplace_back(),
                           name.platform == "cpu"
                               ? cpu::CpuPlatform(library::FindRoutine).OpenDevice(name.ordinal, options)
                               : OpenDevice(name, options));
  }
  return devices;
}

}  // namespace ferry
