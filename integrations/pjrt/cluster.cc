#include "integrations/pjrt/cluster.h"

#include <atomic>

#include <absl/strings/str_split.h>

#include "runtime/cuda/nccl_transport.h"
#include "runtime/distributed/address.h"
#include "runtime/distributed/launch.h"
#include "runtime/distributed/tcp_transport.h"

namespace ferry::pjrt {
namespace {

absl::Status Consume(PJRT_Error* error) {
  const std::unique_ptr<PJRT_Error> owned(error);
  return owned ? ErrorAt("the key-value store", owned->status) : absl::OkStatus();
}

void ConnectStore(const PJRT_Client_Create_Args& args, const std::string& prefix, Cluster& cluster) {
  cluster.put = [args, prefix](const std::string& name, const std::string& value) {
    const std::string key = prefix + name;
    PJRT_CallbackError make_error = MakeError;
    PJRT_KeyValuePutCallback_Args call = {.struct_size = PJRT_KeyValuePutCallback_Args_STRUCT_SIZE,
                                          .key = key.data(),
                                          .key_size = key.size(),
                                          .value = value.data(),
                                          .value_size = value.size(),
                                          .callback_error = &make_error,
                                          .user_arg = args.kv_put_user_arg};
    return Consume(args.kv_put_callback(&call));
  };
  cluster.get = [args, prefix, timeout = cluster.timeout](const std::string& name) -> absl::StatusOr<std::string> {
    const std::string key = prefix + name;
    PJRT_CallbackError make_error = MakeError;
    PJRT_KeyValueGetCallback_Args call = {.struct_size = PJRT_KeyValueGetCallback_Args_STRUCT_SIZE,
                                          .key = key.data(),
                                          .key_size = key.size(),
                                          .timeout_in_ms = static_cast<int>(timeout.count()),
                                          .callback_error = &make_error,
                                          .user_arg = args.kv_get_user_arg};
    FERRY_RETURN_IF_ERROR(Consume(args.kv_get_callback(&call)));
    std::string value(call.value, call.value_size);
    call.value_deleter_callback(call.value);
    return value;
  };
}

absl::StatusOr<std::unique_ptr<Transport>> Connect(const Cluster& cluster, const std::string& coordinator,
                                                   const std::string& platform, std::span<Device* const> devices) {
  const absl::StatusOr<std::string> address = ChooseAddress(cluster, Site::Here(coordinator));
  if (platform != "cpu") return cuda::ConnectNccl(cluster, address, devices);
  FERRY_RETURN_IF_ERROR(address.status());
  return ConnectTcp(cluster, *address);
}

}  // namespace

absl::StatusOr<Job> JoinJob(const PJRT_Client_Create_Args& args, const std::string& platform, int process,
                            int process_count, const std::string& coordinator, std::span<Device* const> devices) {
  if (args.kv_get_callback == nullptr || args.kv_put_callback == nullptr || process < 0 || process >= process_count)
    return InvalidArgument("a job of ", process_count, " processes needs a key-value store and a node_id below that");
  Cluster cluster{.process = process, .process_count = process_count};
  FERRY_ASSIGN_OR_RETURN(cluster.timeout, CollectiveTimeout());
  // A framework may start over, in all its processes.
  static std::atomic<int> jobs_on_cpus = 0, jobs_on_gpus = 0;
  ConnectStore(args, absl::StrCat("ferry/", platform, "/", ++(platform == "cpu" ? jobs_on_cpus : jobs_on_gpus), "/"),
               cluster);

  std::string kinds;
  for (const Device* device : devices) absl::StrAppend(&kinds, device->description(), "\n");
  FERRY_RETURN_IF_ERROR(cluster.put(absl::StrCat("devices/", process), kinds));
  Job job;
  for (int other = 0; other < process_count; ++other) {
    FERRY_ASSIGN_OR_RETURN(kinds, cluster.get(absl::StrCat("devices/", other)));
    for (const absl::string_view kind : absl::StrSplit(kinds, '\n', absl::SkipEmpty())) {
      job.kind_of_device.emplace_back(kind);
      job.process_of_device.push_back(other);
    }
  }
  cluster.process_of_device = job.process_of_device;
  FERRY_ASSIGN_OR_RETURN(job.transport, Connect(cluster, coordinator, platform, devices));
  return job;
}

}  // namespace ferry::pjrt
