// The host's processors as a device.

#ifndef FERRY_RUNTIME_CPU_CPU_DEVICE_H_
#define FERRY_RUNTIME_CPU_CPU_DEVICE_H_

#include <functional>
#include <memory>
#include <string>
#include <utility>

#include <absl/status/statusor.h>

#include "runtime/abi.h"
#include "runtime/device.h"

namespace ferry::proto {
class CpuCode;
}  // namespace ferry::proto

namespace ferry::cpu {

// Maps code into this process, for as long as the result lives. The runtime has none of its own: see
// compiler/cpu/jit.h.
using Linker = std::function<absl::StatusOr<std::shared_ptr<const abi::Entry>>(const proto::CpuCode&)>;

// Each device that it opens has a thread pool of its own.
class CpuPlatform final : public Platform {
 public:
  explicit CpuPlatform(Linker linker) : linker_(std::move(linker)) {}

  std::string name() const override { return "cpu"; }
  int device_count() const override { return 1; }
  absl::StatusOr<std::unique_ptr<Device>> OpenDevice(int ordinal, const DeviceOptions& options) const override;

 private:
  Linker linker_;
};

}  // namespace ferry::cpu

#endif  // FERRY_RUNTIME_CPU_CPU_DEVICE_H_
