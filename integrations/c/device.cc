// Statuses and devices.

#include <bit>

#include "integrations/c/handles.h"
#include "runtime/os/abi.h"

namespace ferry::c {
namespace {

class HostsAllocator final : public Allocator {
 public:
  explicit HostsAllocator(const ferry_device_options& options) : options_(options) {}

  absl::StatusOr<void*> Allocate(int64_t bytes) override {
    void* data = options_.allocate(options_.allocator_data, Rounded(bytes), abi::kAlignment);
    if (!data) return absl::ResourceExhaustedError(absl::StrCat("the host's allocator refused ", bytes, " bytes"));
    if (std::bit_cast<uintptr_t>(data) % abi::kAlignment == 0) return data;
    Deallocate(data, bytes);
    return InvalidArgument("the host's allocator gave memory that is not aligned to ", abi::kAlignment, " bytes");
  }
  void Deallocate(void* data, int64_t bytes) override {
    options_.deallocate(options_.allocator_data, data, Rounded(bytes));
  }

 private:
  // As aligned_alloc needs it.
  static size_t Rounded(size_t bytes) { return (std::max<size_t>(bytes, 1) + abi::kAlignment - 1) & -abi::kAlignment; }

  const ferry_device_options options_;
};

}  // namespace

ferry_status* ToC(const absl::Status& status) {
  return status.ok() ? nullptr : new ferry_status{status.code(), std::string(status.message())};
}

absl::Status FromC(ferry_status* status) {
  const std::unique_ptr<ferry_status> owned(status);
  return owned ? absl::Status(owned->code, owned->message) : absl::OkStatus();
}

extern "C" {

int ferry_api_version() { return FERRY_API_VERSION; }

ferry_status* ferry_status_create(ferry_code code, const char* message) {
  const bool is_known = code >= FERRY_CODE_OK && code <= FERRY_CODE_UNAUTHENTICATED;
  return ToC(absl::Status(static_cast<absl::StatusCode>(is_known ? code : FERRY_CODE_UNKNOWN), message ? message : ""));
}

ferry_code ferry_status_code(const ferry_status* status) { return status ? static_cast<ferry_code>(status->code) : 0; }
const char* ferry_status_message(const ferry_status* status) { return status ? status->message.c_str() : ""; }
void ferry_status_release(ferry_status* status) { delete status; }

int32_t ferry_device_count(const char* platform) {
  for (const std::unique_ptr<Platform>& known : Platforms()) {
    if (platform && known->name() == platform) return known->device_count();
  }
  return 0;
}

ferry_status* ferry_device_open(const char* name, const ferry_device_options* given, ferry_device** device) {
  return Produce(device, [&]() -> absl::StatusOr<ferry_device*> {
    FERRY_REQUIRE(name);
    FERRY_ASSIGN_OR_RETURN(const ferry_device_options options, ReadOptions(given));
    if (options.threads < 0) return InvalidArgument("`threads` is negative");
    if (!options.allocate != !options.deallocate) return InvalidArgument("give both `allocate` and `deallocate`");
    const auto state = std::make_shared<DeviceState>();
    if (options.allocate) state->allocator = std::make_unique<HostsAllocator>(options);
    FERRY_ASSIGN_OR_RETURN(state->id, DeviceName::Parse(name));
    FERRY_ASSIGN_OR_RETURN(state->device, OpenDevice(state->id, {options.threads, state->allocator.get()}));
    state->name = state->device->name();
    state->description = state->device->description();
    state->context = std::make_unique<GeneralDeviceContext>(*state->device);
    return new ferry_device{state};
  });
}

const char* ferry_device_name(const ferry_device* device) { return device ? device->state->name.c_str() : nullptr; }

const char* ferry_device_description(const ferry_device* device) {
  return device ? device->state->description.c_str() : nullptr;
}

void ferry_device_release(ferry_device* device) { delete device; }

}  // extern "C"
}  // namespace ferry::c
