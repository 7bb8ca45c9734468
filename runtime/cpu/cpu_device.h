// The host's processors as a device.

#ifndef FERRY_RUNTIME_CPU_CPU_DEVICE_H_
#define FERRY_RUNTIME_CPU_CPU_DEVICE_H_

#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "runtime/cpu/loader.h"
#include "runtime/executable/device.h"

namespace ferry::cpu {

// Each device that it opens has a thread pool of its own, by default with an equal share of the threads. It opens any
// ordinal, since a CPU device is only that pool.
class CpuPlatform final : public Platform {
 public:
  // Without `routines`, its devices refuse programs that sort, transform or factorize. See runtime/platforms.h.
  explicit CpuPlatform(RoutineFinder routines = nullptr) : routines_(routines) {}

  std::string name() const override { return "cpu"; }
  int device_count() const override;
  absl::StatusOr<std::unique_ptr<Device>> OpenDevice(int ordinal, const DeviceOptions& options) const override;

 private:
  RoutineFinder routines_;
};

}  // namespace ferry::cpu

#endif  // FERRY_RUNTIME_CPU_CPU_DEVICE_H_
