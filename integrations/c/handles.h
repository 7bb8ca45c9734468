// What stands behind the handles of ferry.h, and the steps that all of its functions share.

#ifndef FERRY_INTEGRATIONS_C_HANDLES_H_
#define FERRY_INTEGRATIONS_C_HANDLES_H_

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "device_context/general_device_context.h"
#include "device_context/rendezvous.h"
#include "integrations/c/ferry.h"
#include "runtime/executable/device.h"
#include "runtime/platforms.h"

namespace ferry::c {

struct DeviceState {
  DeviceName id;
  std::string name, description;
  std::unique_ptr<Allocator> allocator;  // The host's own, or null
  std::unique_ptr<Device> device;
  std::unique_ptr<GeneralDeviceContext> context;
};

struct CustomCall {
  ferry_custom_call function;
  void* user_data;
};
using CustomCalls = std::map<std::string, CustomCall>;

struct ExecutableState {
  std::shared_ptr<DeviceState> device;
  std::shared_ptr<LoadedExecutable> loaded;
  CustomCalls custom_calls;
  // Null, or what must pass before a run. Thread-safe, and quick after its first call.
  std::function<absl::Status()> check;
};

struct ChannelsState;

// Never zero.
inline uint64_t NewIdentity() {
  static std::atomic<uint64_t> given = 0;
  return given.fetch_add(1, std::memory_order_relaxed) + 1;
}

}  // namespace ferry::c

struct ferry_status {
  absl::StatusCode code;
  std::string message;
};

struct ferry_device {
  std::shared_ptr<ferry::c::DeviceState> state;
};

struct ferry_tensor {
  // The device whose allocator the memory may have come from, or null.
  std::shared_ptr<ferry::c::DeviceState> device;
  // Its device() is null whenever the host can read it.
  ferry::Tensor tensor;
  bool is_imported = false;  // Another library shares the memory
  bool is_read_only = false;
  bool was_donated = false;
  bool is_stand_in = false;                     // For a value of a function that is being recorded; it has no memory
  uint64_t identity = ferry::c::NewIdentity();  // By which a tape knows it
};

struct ferry_executable {
  std::shared_ptr<const ferry::c::ExecutableState> state;
  std::list<ferry_tensor_info> infos;
  std::list<std::vector<const ferry_tensor_info*>> lists;
  std::span<const ferry_tensor_info* const> parameters, results;
  std::vector<ferry_channel_info> channels;
};

struct ferry_queue {
  ferry::c::ChannelsState& channels;
  ferry::ChannelQueue& queue;
  std::vector<const ferry::Transfer*> transfers;  // Those of its channel
};

struct ferry_channels {
  std::shared_ptr<ferry::c::ChannelsState> state;
};

struct ferry_cancellation {
  std::shared_ptr<ferry::CancellationManager> manager;
};

namespace ferry::c {

struct ChannelsState {
  explicit ChannelsState(std::shared_ptr<const ExecutableState> executable);

  const std::shared_ptr<const ExecutableState> executable;
  Rendezvous rendezvous;  // With the executable's custom calls connected
  std::mutex mutex;       // For connecting
  std::list<ferry_queue> queues;
  bool has_run = false;
};

ferry_status* ToC(const absl::Status& status);
// Releases `status`.
absl::Status FromC(ferry_status* status);

inline const char* TextOf(const char* text) { return text ? text : ""; }

// The body of a function that can fail.
template <typename Body>
ferry_status* Guard(Body body) {
  return ToC(body());
}

// The body of a function that gives a pointer, and gives null when it fails.
template <typename T, typename Body>
ferry_status* Produce(T** output, Body body) {
  if (output == nullptr) return ToC(InvalidArgument("the pointer for the output is null"));
  const absl::StatusOr<T*> made = body();
  *output = made.value_or(nullptr);
  return ToC(made.status());
}

#define FERRY_REQUIRE(pointer) \
  if ((pointer) == nullptr) return ::ferry::InvalidArgument("`" #pointer "` is null")

// Options as this version defines them, from a caller's of any version.
template <typename Options>
absl::StatusOr<Options> ReadOptions(const Options* given) {
  Options options = {};
  if (given == nullptr) return options;
  constexpr size_t kMaxBytes = 4096;
  if (given->struct_size < sizeof(size_t) || given->struct_size > kMaxBytes) {
    return InvalidArgument("the options' struct_size is ", given->struct_size, "; set it to their sizeof");
  }
  const std::string_view bytes(reinterpret_cast<const char*>(given), given->struct_size);
  if (bytes.find_first_not_of('\0', sizeof(Options)) != std::string_view::npos) {
    return absl::UnimplementedError("the options set a field that this version of Ferry lacks");
  }
  std::memcpy(&options, given, std::min(sizeof(Options), bytes.size()));
  return options;
}

ferry_type TypeToC(ElementType type);
absl::StatusOr<Shape> ShapeFromC(ferry_type type, const int64_t* dims, size_t rank);
ferry_tensor HandleOf(std::shared_ptr<DeviceState> device, const Tensor& tensor);
// Fails if it is null or was donated.
absl::Status CheckUsable(const ferry_tensor* tensor);
// That, and waits until its elements are there.
absl::Status AwaitElements(const ferry_tensor* tensor);
// A tensor in memory from outside. `release` may be null, and is not called after a failure.
absl::StatusOr<ferry_tensor*> Wrap(ferry_device* device, const Shape& shape, void* data, std::function<void()> release);

CustomCalls RegisteredCustomCalls();
// Finds the custom calls, and describes the signature.
absl::StatusOr<ferry_executable*> NewExecutable(const ferry_device& device, std::shared_ptr<LoadedExecutable> loaded,
                                                std::function<absl::Status()> check = nullptr);

// For a .ferry file whose code was refused for `reason`. compile.cc or no_compiler.cc defines it.
absl::StatusOr<std::shared_ptr<LoadedExecutable>> Recompile(const Buffer& file, const DeviceState& device,
                                                            const absl::Status& reason);

}  // namespace ferry::c

#endif  // FERRY_INTEGRATIONS_C_HANDLES_H_
