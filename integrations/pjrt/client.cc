#include "integrations/pjrt/client.h"

#include <numeric>

#include "compiler/cache/cache.h"
#include "runtime/platforms.h"

using ferry::Shape, ferry::Tensor;

bool PJRT_Memory::is_on_host() const { return kind != 0 || device->device->shares_host_memory(); }

absl::StatusOr<Tensor> PJRT_Memory::Allocate(const Shape& shape) const {
  return kind == 0 ? device->device->Allocate(shape) : Tensor::Allocate(shape, device->device->host_allocator());
}

PJRT_Device::PJRT_Device(std::unique_ptr<ferry::Device> opened, const std::string& platform_name, int id)
    : device(std::move(opened)),
      context(*device),
      queue(context.compute_stream()),
      description{id, device->description(), absl::StrCat(platform_name, ":", id)} {
  for (const std::string_view kind : ferry::pjrt::kMemoryKinds) {
    const std::string text = absl::StrCat(description.text, " ", std::string(kind));
    memories.push_back(&owned_memories.emplace_back(this, static_cast<int>(memories.size()), text));
  }
}

absl::StatusOr<PJRT_Device*> PJRT_Client::FindDevice(int64_t id) const {
  if (id >= 0 && id < std::ssize(devices)) return devices[id];
  return ferry::InvalidArgument("there is no device ", topology.platform_name, ":", id);
}

namespace ferry::pjrt {
namespace {

// A framework adds options of its own, so those that are unknown are passed over.
absl::StatusOr<std::string> PlatformOption(std::span<const PJRT_NamedValue> options) {
  for (const PJRT_NamedValue& option : options) {
    if (std::string_view(option.name, option.name_size) != "device") continue;
    if (option.type != PJRT_NamedValue_kString) return InvalidArgument("the option 'device' must be a string");
    return std::string(option.string_value, option.value_size);
  }
  return "cpu";
}

absl::Status CreateClient(PJRT_Client_Create_Args& args) {
  auto client = std::make_unique<PJRT_Client>();
  FERRY_ASSIGN_OR_RETURN(client->platform, PlatformOption({args.create_options, args.num_options}));
  PJRT_TopologyDescription& topology = client->topology;
  topology.platform_name = client->platform == "cpu" ? "ferry" : "ferry_" + client->platform;
  topology.platform_version = "Ferry, build " + CompilerBuild();  // So JAX's persistent cache has it in its keys

  int count = 1;  // With none, opening the first says why.
  for (const auto& platform : Platforms()) {
    if (platform->name() == client->platform) count = std::max(count, platform->device_count());
  }
  for (int id = 0; id < count; ++id) {
    FERRY_ASSIGN_OR_RETURN(std::unique_ptr<Device> opened, OpenDevice({client->platform, id}, {}));
    PJRT_Device& device = client->owned_devices.emplace_back(std::move(opened), topology.platform_name, id);
    client->devices.push_back(&device);
    client->memories.insert(client->memories.end(), device.memories.begin(), device.memories.end());
    topology.devices.push_back(&device.description);
  }
  args.client = client.release();
  return absl::OkStatus();
}

absl::Status AssignDevices(PJRT_Client_DefaultDeviceAssignment_Args& args) {
  const int64_t count = int64_t{args.num_replicas} * args.num_partitions;
  FERRY_RETURN_IF_ERROR(args.client->FindDevice(count - 1).status());
  if (std::cmp_less(args.default_assignment_size, count)) return InvalidArgument("the assignment has too little room");
  std::iota(args.default_assignment, args.default_assignment + count, 0);
  return absl::OkStatus();
}

absl::Status FindDevice(const PJRT_Client& client, int id, PJRT_Device*& found) {
  FERRY_ASSIGN_OR_RETURN(found, client.FindDevice(id));
  return absl::OkStatus();
}

void DefineTopology(PJRT_Api& api) {
  Define(api.PJRT_Client_TopologyDescription, [](auto& args) { args.topology = &args.client->topology; });
  Define(api.PJRT_TopologyDescription_PlatformName,
         [](auto& args) { Lend(args.topology->platform_name, args.platform_name, args.platform_name_size); });
  Define(api.PJRT_TopologyDescription_PlatformVersion,
         [](auto& args) { Lend(args.topology->platform_version, args.platform_version, args.platform_version_size); });
  Define(api.PJRT_TopologyDescription_GetDeviceDescriptions,
         [](auto& args) { Lend(args.topology->devices, args.descriptions, args.num_descriptions); });
  Define(api.PJRT_TopologyDescription_Attributes, [](auto& args) { args.attributes = {}, args.num_attributes = 0; });
  // JAX's persistent cache has these bytes in its keys.
  Define(api.PJRT_TopologyDescription_Serialize, [](auto& args) {
    std::string bytes = args.topology->platform_name;
    for (const PJRT_DeviceDescription* device : args.topology->devices) absl::StrAppend(&bytes, "\n", device->kind);
    GiveBytes(std::move(bytes), args, args.serialized_topology, args.serialized_topology_deleter);
  });
}

void DefineDevices(PJRT_Api& api) {
  Define(api.PJRT_DeviceDescription_Id, [](auto& args) { args.id = args.device_description->id; });
  Define(api.PJRT_DeviceDescription_ProcessIndex, [](auto& args) { args.process_index = 0; });
  Define(api.PJRT_DeviceDescription_Attributes, [](auto& args) { args.attributes = {}, args.num_attributes = 0; });
  Define(api.PJRT_DeviceDescription_Kind,
         [](auto& args) { Lend(args.device_description->kind, args.device_kind, args.device_kind_size); });
  Define(api.PJRT_DeviceDescription_DebugString,
         [](auto& args) { Lend(args.device_description->text, args.debug_string, args.debug_string_size); });
  Define(api.PJRT_DeviceDescription_ToString,
         [](auto& args) { Lend(args.device_description->text, args.to_string, args.to_string_size); });

  Define(api.PJRT_Device_GetDescription, [](auto& args) { args.device_description = &args.device->description; });
  Define(api.PJRT_Device_IsAddressable, [](auto& args) { args.is_addressable = true; });
  Define(api.PJRT_Device_LocalHardwareId, [](auto& args) { args.local_hardware_id = args.device->description.id; });
  Define(api.PJRT_Device_AddressableMemories,
         [](auto& args) { Lend(args.device->memories, args.memories, args.num_memories); });
  Define(api.PJRT_Device_DefaultMemory, [](auto& args) { args.memory = args.device->memories[0]; });
  // These only serve a profiler, and a framework aborts if they fail.
  Define(api.PJRT_Device_CreateAsyncTrackingEvent, [](auto& args) { args.event = nullptr; });
  Define(api.PJRT_AsyncTrackingEvent_Destroy, [](auto&) {});
}

void DefineMemories(PJRT_Api& api) {
  Define(api.PJRT_Memory_Id,
         [](auto& args) { args.id = args.memory->device->description.id * kMemoryKinds.size() + args.memory->kind; });
  Define(api.PJRT_Memory_Kind, [](auto& args) { Lend(kMemoryKinds[args.memory->kind], args.kind, args.kind_size); });
  Define(api.PJRT_Memory_Kind_Id, [](auto& args) { args.kind_id = args.memory->kind; });
  Define(api.PJRT_Memory_DebugString,
         [](auto& args) { Lend(args.memory->text, args.debug_string, args.debug_string_size); });
  Define(api.PJRT_Memory_ToString, [](auto& args) { Lend(args.memory->text, args.to_string, args.to_string_size); });
  Define(api.PJRT_Memory_AddressableByDevices,
         [](auto& args) { args.devices = &args.memory->device, args.num_devices = 1; });
}

}  // namespace

void DefineClient(PJRT_Api& api) {
  Define(api.PJRT_Client_Create, [](auto& args) { return CreateClient(args); });
  Define(api.PJRT_Client_Destroy, [](auto& args) { delete args.client; });
  Define(api.PJRT_Client_PlatformName,
         [](auto& args) { Lend(args.client->topology.platform_name, args.platform_name, args.platform_name_size); });
  Define(api.PJRT_Client_PlatformVersion, [](auto& args) {
    Lend(args.client->topology.platform_version, args.platform_version, args.platform_version_size);
  });
  Define(api.PJRT_Client_ProcessIndex, [](auto& args) { args.process_index = 0; });
  Define(api.PJRT_Client_UpdateGlobalProcessInfo, [](auto&) {});
  Define(api.PJRT_Client_Devices, [](auto& args) { Lend(args.client->devices, args.devices, args.num_devices); });
  Define(api.PJRT_Client_AddressableDevices,
         [](auto& args) { Lend(args.client->devices, args.addressable_devices, args.num_addressable_devices); });
  Define(api.PJRT_Client_AddressableMemories,
         [](auto& args) { Lend(args.client->memories, args.addressable_memories, args.num_addressable_memories); });
  Define(api.PJRT_Client_LookupDevice, [](auto& args) { return FindDevice(*args.client, args.id, args.device); });
  Define(api.PJRT_Client_LookupAddressableDevice,
         [](auto& args) { return FindDevice(*args.client, args.local_hardware_id, args.addressable_device); });
  Define(api.PJRT_Client_DefaultDeviceAssignment, [](auto& args) { return AssignDevices(args); });
  DefineTopology(api);
  DefineDevices(api);
  DefineMemories(api);
}

}  // namespace ferry::pjrt
