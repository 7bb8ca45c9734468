#include "integrations/pjrt/client.h"

#include <climits>
#include <cstdlib>
#include <numeric>

#include "compiler/cache/cache.h"
#include "integrations/pjrt/cluster.h"
#include "runtime/distributed/launch.h"
#include "runtime/platforms.h"

using ferry::Shape, ferry::Tensor;

bool PJRT_Memory::is_on_host() const { return kind != 0 || device->device->shares_host_memory(); }

absl::StatusOr<Tensor> PJRT_Memory::Allocate(const Shape& shape) const {
  return kind == 0 ? device->device->Allocate(shape) : Tensor::Allocate(shape, device->device->host_allocator());
}

PJRT_Device::PJRT_Device(std::unique_ptr<ferry::Device> opened, PJRT_DeviceDescription described, int ordinal)
    : device(std::move(opened)), ordinal(ordinal), description(std::move(described)) {
  if (!is_local()) return;
  queue.emplace(context.emplace(*device).compute_stream());
  for (const std::string_view kind : ferry::pjrt::kMemoryKinds) {
    const std::string text = absl::StrCat(description.text, " ", std::string(kind));
    memories.push_back(&owned_memories.emplace_back(this, static_cast<int>(memories.size()), text));
  }
}

// Runs use the transport, and it uses the devices. A run may wait for those of the other devices.
PJRT_Client::~PJRT_Client() {
  for (PJRT_Device* device : local_devices) device->queue->cancellation().StartCancel();
  for (PJRT_Device* device : local_devices) device->queue->Drain();
}

absl::StatusOr<PJRT_Device*> PJRT_Client::FindDevice(int64_t id) const {
  if (id >= 0 && id < std::ssize(devices)) return devices[id];
  return ferry::InvalidArgument("there is no device ", topology.platform_name, ":", id);
}

namespace ferry::pjrt {
namespace {

struct ClientOptions {
  std::string device = "cpu";
  std::string platform_name;  // For the framework; by default "ferry" or "ferry_cuda"
  std::string coordinator;    // "host:port", which tells on which network the processes of a job meet
  int64_t node_id = 0, num_nodes = 1;
  int64_t connect = 1;               // With 0, the client has its own devices only, and opens no port
  int64_t num_devices = 0;           // Of the CPU, unless FERRY_NUM_DEVICES is set
  std::vector<int> visible_devices;  // The numbers of the GPUs to use; by default all
};

// A framework adds options of its own, so those that are unknown are passed over.
absl::StatusOr<ClientOptions> ReadOptions(std::span<const PJRT_NamedValue> given) {
  constexpr std::pair<std::string_view, int64_t ClientOptions::*> kNumbers[] = {
      {"node_id", &ClientOptions::node_id},
      {"num_nodes", &ClientOptions::num_nodes},
      {"connect", &ClientOptions::connect},
      {"num_devices", &ClientOptions::num_devices}};
  constexpr std::pair<std::string_view, std::string ClientOptions::*> kStrings[] = {
      {"device", &ClientOptions::device},
      {"platform_name", &ClientOptions::platform_name},
      {"coordinator", &ClientOptions::coordinator}};
  ClientOptions options;
  for (const PJRT_NamedValue& option : given) {
    const std::string name(option.name, option.name_size);
    for (const auto& [known, text] : kStrings) {
      if (name != known) continue;
      if (option.type != PJRT_NamedValue_kString) return InvalidArgument("the option '", name, "' must be a string");
      (options.*text).assign(option.string_value, option.value_size);
    }
    if (name == "visible_devices") {
      if (option.type != PJRT_NamedValue_kInt64List) return InvalidArgument("the option '", name, "' must be a list");
      for (const int64_t number : std::span(option.int64_array_value, option.value_size)) {
        if (number < 0 || number > INT_MAX || std::ranges::count(options.visible_devices, number) > 0)
          return InvalidArgument("the visible devices cannot include ", number);
        options.visible_devices.push_back(static_cast<int>(number));
      }
    }
    for (const auto& [known, number] : kNumbers) {
      if (name != known) continue;
      if (option.type != PJRT_NamedValue_kInt64 || option.int64_value < 0 || option.int64_value > INT_MAX)
        return InvalidArgument("the option '", name, "' must be a count");
      options.*number = option.int64_value;
    }
  }
  return options;
}

int CountDevices(const ClientOptions& options) {
  if (options.device == "cpu" && options.num_devices > 0 && !std::getenv("FERRY_NUM_DEVICES"))
    return static_cast<int>(options.num_devices);
  int count = 1;  // With none, opening the first says why.
  for (const auto& platform : Platforms()) {
    if (platform->name() == options.device) count = std::max(count, platform->device_count());
  }
  return count;
}

// Under one of XLA's names, in XLA's words, which checkpoints store and libraries test.
PJRT_DeviceDescription Describe(const std::string& platform, int id, const Job& job) {
  const std::string text = absl::StrCat(platform, ":", id), &hardware = job.kind_of_device[id];
  const std::string representation = platform == "cpu"    ? absl::StrCat("CpuDevice(id=", id, ")")
                                     : platform == "cuda" ? absl::StrCat("CudaDevice(id=", id, ")")
                                                          : text;
  return {id, job.process_of_device[id], platform == "cpu" ? platform : hardware, text, representation, hardware};
}

absl::Status CreateClient(PJRT_Client_Create_Args& args) {
  FERRY_ASSIGN_OR_RETURN(const ClientOptions options, ReadOptions({args.create_options, args.num_options}));
  auto client = std::make_unique<PJRT_Client>();
  client->platform = options.device;
  client->process = static_cast<int>(options.node_id);
  FERRY_ASSIGN_OR_RETURN(client->timeout, CollectiveTimeout());
  PJRT_TopologyDescription& topology = client->topology;
  topology.platform_name = client->platform == "cpu" ? "ferry" : "ferry_" + client->platform;
  if (!options.platform_name.empty()) topology.platform_name = options.platform_name;
  topology.platform_version = "Ferry, build " + CompilerBuild();  // So JAX's persistent cache has it in its keys
  if (client->platform == "cuda") topology.platform_version += ", for cuda";  // JAX's DLPack looks for that word

  std::vector<int> ordinals = options.visible_devices;
  std::vector<std::unique_ptr<Device>> opened;
  for (const int ordinal : ordinals) {
    FERRY_ASSIGN_OR_RETURN(opened.emplace_back(), OpenDevice({options.device, ordinal}, {}));
  }
  if (ordinals.empty()) {
    FERRY_ASSIGN_OR_RETURN(opened, OpenDevices({options.device, 0}, CountDevices(options)));
    ordinals.resize(opened.size());
    std::iota(ordinals.begin(), ordinals.end(), 0);
  }
  Job job;
  std::vector<Device*> own;
  for (const std::unique_ptr<Device>& device : opened) {
    own.push_back(device.get());
    job.process_of_device.push_back(client->process);
    job.kind_of_device.push_back(device->description());
  }
  if (options.num_nodes > 1 && options.connect != 0) {
    FERRY_ASSIGN_OR_RETURN(job, JoinJob(args, options.device, client->process, static_cast<int>(options.num_nodes),
                                        options.coordinator, own));
    client->transport = std::move(job.transport);
  }
  for (int id = 0; id < std::ssize(job.process_of_device); ++id) {
    const PJRT_DeviceDescription description = Describe(topology.platform_name, id, job);
    const size_t next = client->local_devices.size();
    const bool is_own = description.process == client->process;
    PJRT_Device& device = client->owned_devices.emplace_back(is_own ? std::move(opened[next]) : nullptr, description,
                                                             is_own ? ordinals[next] : -1);
    client->devices.push_back(&device);
    if (device.is_local()) client->local_devices.push_back(&device);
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

absl::Status FindLocalDevice(PJRT_Client_LookupAddressableDevice_Args& args) {
  const std::vector<PJRT_Device*>& devices = args.client->local_devices;
  const auto found = std::ranges::find(devices, args.local_hardware_id, &PJRT_Device::ordinal);
  if (found == devices.end()) return InvalidArgument("this process has no device number ", args.local_hardware_id);
  args.addressable_device = *found;
  return absl::OkStatus();
}

absl::Status GetDefaultMemory(PJRT_Device_DefaultMemory_Args& args) {
  if (!args.device->is_local()) return InvalidArgument(args.device->description.text, " is in another process");
  args.memory = args.device->memories[0];
  return absl::OkStatus();
}

absl::Status MeasureMemory(PJRT_Device_MemoryStats_Args& args) {
  const std::optional<MemoryUse> use = args.device->is_local() ? args.device->device->allocator().use() : std::nullopt;
  if (!use) return absl::UnimplementedError("the device keeps no count of its memory");
  args.bytes_in_use = use->in_use;
  args.peak_bytes_in_use = use->peak;
  args.bytes_limit = use->limit;
  args.pool_bytes = use->in_use + use->cached;
  args.peak_bytes_in_use_is_set = args.bytes_limit_is_set = args.pool_bytes_is_set = true;
  args.num_allocs_is_set = args.largest_alloc_size_is_set = args.bytes_reserved_is_set =
      args.peak_bytes_reserved_is_set = args.bytes_reservable_limit_is_set = args.largest_free_block_bytes_is_set =
          args.peak_pool_bytes_is_set = false;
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
    for (const PJRT_DeviceDescription* device : args.topology->devices) absl::StrAppend(&bytes, "\n", device->hardware);
    GiveBytes(std::move(bytes), args, args.serialized_topology, args.serialized_topology_deleter);
  });
}

void DefineDevices(PJRT_Api& api) {
  Define(api.PJRT_DeviceDescription_Id, [](auto& args) { args.id = args.device_description->id; });
  Define(api.PJRT_DeviceDescription_ProcessIndex,
         [](auto& args) { args.process_index = args.device_description->process; });
  Define(api.PJRT_DeviceDescription_Attributes, [](auto& args) { args.attributes = {}, args.num_attributes = 0; });
  Define(api.PJRT_DeviceDescription_Kind,
         [](auto& args) { Lend(args.device_description->kind, args.device_kind, args.device_kind_size); });
  Define(api.PJRT_DeviceDescription_DebugString,
         [](auto& args) { Lend(args.device_description->text, args.debug_string, args.debug_string_size); });
  Define(api.PJRT_DeviceDescription_ToString,
         [](auto& args) { Lend(args.device_description->representation, args.to_string, args.to_string_size); });

  Define(api.PJRT_Device_GetDescription, [](auto& args) { args.device_description = &args.device->description; });
  Define(api.PJRT_Device_IsAddressable, [](auto& args) { args.is_addressable = args.device->is_local(); });
  Define(api.PJRT_Device_LocalHardwareId, [](auto& args) { args.local_hardware_id = args.device->ordinal; });
  Define(api.PJRT_Device_AddressableMemories,
         [](auto& args) { Lend(args.device->memories, args.memories, args.num_memories); });
  Define(api.PJRT_Device_DefaultMemory, [](auto& args) { return GetDefaultMemory(args); });
  Define(api.PJRT_Device_MemoryStats, [](auto& args) { return MeasureMemory(args); });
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
  Define(api.PJRT_Client_ProcessIndex, [](auto& args) { args.process_index = args.client->process; });
  Define(api.PJRT_Client_UpdateGlobalProcessInfo, [](auto&) {});
  Define(api.PJRT_Client_Devices, [](auto& args) { Lend(args.client->devices, args.devices, args.num_devices); });
  Define(api.PJRT_Client_AddressableDevices,
         [](auto& args) { Lend(args.client->local_devices, args.addressable_devices, args.num_addressable_devices); });
  Define(api.PJRT_Client_AddressableMemories,
         [](auto& args) { Lend(args.client->memories, args.addressable_memories, args.num_addressable_memories); });
  Define(api.PJRT_Client_LookupDevice, [](auto& args) { return FindDevice(*args.client, args.id, args.device); });
  Define(api.PJRT_Client_LookupAddressableDevice, [](auto& args) { return FindLocalDevice(args); });
  Define(api.PJRT_Client_DefaultDeviceAssignment, [](auto& args) { return AssignDevices(args); });
  DefineTopology(api);
  DefineDevices(api);
  DefineMemories(api);
}

}  // namespace ferry::pjrt
