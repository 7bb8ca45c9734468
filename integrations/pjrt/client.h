// A client: the devices of one platform, their memory spaces and their descriptions.

#ifndef FERRY_INTEGRATIONS_PJRT_CLIENT_H_
#define FERRY_INTEGRATIONS_PJRT_CLIENT_H_

#include <array>
#include <deque>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "device_context/general_device_context.h"
#include "integrations/pjrt/entry.h"
#include "integrations/pjrt/run_queue.h"
#include "runtime/device.h"

namespace ferry::pjrt {

// JAX's names. The first is the default, and the others are on the host.
inline constexpr std::array<std::string_view, 3> kMemoryKinds = {"device", "pinned_host", "unpinned_host"};

void DefineClient(PJRT_Api& api);

}  // namespace ferry::pjrt

struct PJRT_Memory {
  // Whether the host can read it.
  bool is_on_host() const;
  // An uninitialized tensor.
  absl::StatusOr<ferry::Tensor> Allocate(const ferry::Shape& shape) const;

  PJRT_Device* device;
  int kind;  // In kMemoryKinds
  std::string text;
};

struct PJRT_DeviceDescription {
  int id;
  std::string kind, text;
};

struct PJRT_Device {
  PJRT_Device(std::unique_ptr<ferry::Device> opened, const std::string& platform_name, int id);

  const std::unique_ptr<ferry::Device> device;
  ferry::GeneralDeviceContext context;
  ferry::pjrt::RunQueue queue;
  PJRT_DeviceDescription description;
  std::deque<PJRT_Memory> owned_memories;
  std::vector<PJRT_Memory*> memories;  // By kind
};

struct PJRT_TopologyDescription {
  std::string platform_name, platform_version;
  std::vector<PJRT_DeviceDescription*> devices;
};

// It outlives its buffers and executables.
struct PJRT_Client {
  absl::StatusOr<PJRT_Device*> FindDevice(int64_t id) const;

  std::string platform;  // Ferry's name for it
  std::deque<PJRT_Device> owned_devices;
  std::vector<PJRT_Device*> devices;  // By id
  std::vector<PJRT_Memory*> memories;
  PJRT_TopologyDescription topology;
};

#endif  // FERRY_INTEGRATIONS_PJRT_CLIENT_H_
