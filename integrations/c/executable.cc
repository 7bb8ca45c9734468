// Loads .ferry files, and describes what an executable takes and gives.

#include <mutex>

#include "integrations/c/handles.h"
#include "runtime/executable/executable_file.h"
#include "runtime/executable/weights.h"
#include "runtime/io/file.h"
#include "runtime/io/tensor_file.h"

namespace ferry::c {
namespace {

// Checking this much takes about a millisecond.
constexpr int64_t kMaxCheckedAtOnce = 4 << 20;

std::span<const ferry_tensor_info* const> Describe(const std::vector<TensorSpec>& specs, ferry_executable& owner) {
  std::vector<const ferry_tensor_info*>& list = owner.lists.emplace_back();
  for (const TensorSpec& spec : specs) {
    owner.infos.push_back({spec.name.c_str(),
                           TypeToC(spec.shape.type()),
                           {spec.shape.dims().data(), spec.shape.dims().size()},
                           static_cast<size_t>(spec.shape.byte_size()),
                           spec.donated});
    list.push_back(&owner.infos.back());
  }
  return list;
}

std::function<absl::Status()> CheckOnce(const ExecutableFile& file, const std::string& name) {
  struct Once {
    std::once_flag flag;
    absl::Status status;
  };
  return [file, name, once = std::make_shared<Once>()] {
    std::call_once(once->flag, [&] { once->status = file.CheckSections(); });
    return once->status.ok() ? once->status : ErrorAt(name, once->status);
  };
}

absl::StatusOr<ferry_executable*> Load(const ferry_device& device, const Buffer& bytes, const char* check_later_as,
                                       const char* weights) {
  FERRY_ASSIGN_OR_RETURN(const ExecutableFile file,
                         check_later_as ? ExecutableFile::ParseManifest(bytes) : ExecutableFile::Parse(bytes));
  absl::StatusOr<std::shared_ptr<LoadedExecutable>> loaded = file.LoadOn(*device.state->device);
  const bool checks_later = loaded.ok() && check_later_as;
  if (absl::IsFailedPrecondition(loaded.status()) && file.has_source())
    loaded = Recompile(bytes, *device.state, loaded.status());
  FERRY_RETURN_IF_ERROR(loaded.status());
  if (weights) {
    FERRY_ASSIGN_OR_RETURN(std::vector<StoredArray> arrays, ReadSafetensors(weights));
    FERRY_ASSIGN_OR_RETURN(loaded, BindWeights(*loaded, std::move(arrays)));
  }
  return NewExecutable(device, *loaded, checks_later ? CheckOnce(file, check_later_as) : nullptr);
}

}  // namespace

absl::StatusOr<ferry_executable*> NewExecutable(const ferry_device& device, std::shared_ptr<LoadedExecutable> loaded,
                                                std::function<absl::Status()> check) {
  const Signature& signature = loaded->signature();
  if (std::ranges::any_of(signature.parameters, &TensorSpec::is_weight))
    return InvalidArgument(
        "the program was compiled with --weights-at-load; give `weights` in the options for loading");
  auto executable = std::make_unique<ferry_executable>();
  executable->parameters = Describe(signature.parameters, *executable);
  executable->results = Describe(signature.results, *executable);
  const CustomCalls registered = RegisteredCustomCalls();
  CustomCalls called;
  for (const Transfer& transfer : signature.transfers) {
    if (!transfer.needs_channels()) continue;
    if (transfer.direction != Direction::kCall) {
      const std::span<const ferry_tensor_info* const> values = Describe(transfer.values, *executable);
      executable->channels.push_back({transfer.channel_name.c_str(), transfer.channel,
                                      transfer.direction == Direction::kToHost, values.data(), values.size()});
    } else if (const auto found = registered.find(transfer.channel_name); found != registered.end()) {
      called.insert(*found);
    } else {
      return absl::NotFoundError(
          absl::StrCat("the program calls @", transfer.channel_name, "; call ferry_register_custom_call first"));
    }
  }
  executable->state =
      std::make_shared<ExecutableState>(device.state, std::move(loaded), std::move(called), std::move(check));
  return executable.release();
}

extern "C" {

ferry_status* ferry_load(ferry_device* device, const void* file, size_t bytes, ferry_executable** executable) {
  return Produce(executable, [&]() -> absl::StatusOr<ferry_executable*> {
    FERRY_REQUIRE(device);
    FERRY_REQUIRE(file);
    FERRY_ASSIGN_OR_RETURN(const Buffer copy,
                           device->state->device->CopyConstants({static_cast<const char*>(file), bytes}));
    return Load(*device, copy, nullptr, nullptr);
  });
}

ferry_status* ferry_load_file(ferry_device* device, const char* path, ferry_executable** executable) {
  return ferry_load_file_with_options(device, path, nullptr, executable);
}

ferry_status* ferry_load_file_with_options(ferry_device* device, const char* path, const ferry_load_options* given,
                                           ferry_executable** executable) {
  return Produce(executable, [&]() -> absl::StatusOr<ferry_executable*> {
    FERRY_REQUIRE(device);
    FERRY_REQUIRE(path);
    FERRY_ASSIGN_OR_RETURN(const ferry_load_options options, ReadOptions(given));
    Device& target = *device->state->device;
    Allocator& memory = target.shares_host_memory() ? target.allocator() : HostAllocator::Default();
    FERRY_ASSIGN_OR_RETURN(const Buffer bytes, options.share_pages ? MapFile(path, memory) : ReadFile(path, memory));
    const absl::StatusOr<ferry_executable*> loaded =
        Load(*device, bytes, options.share_pages && bytes.size() > kMaxCheckedAtOnce ? path : nullptr, options.weights);
    return loaded.ok() ? loaded : ErrorAt(path, loaded.status());
  });
}

ferry_status* ferry_executable_check(const ferry_executable* executable) {
  return Guard([&] {
    FERRY_REQUIRE(executable);
    return executable->state->check ? executable->state->check() : absl::OkStatus();
  });
}

void ferry_executable_release(ferry_executable* executable) { delete executable; }

size_t ferry_executable_parameter_count(const ferry_executable* executable) {
  return executable ? executable->parameters.size() : 0;
}

size_t ferry_executable_device_count(const ferry_executable* executable) {
  return executable ? executable->state->loaded->signature().device_count() : 0;
}
size_t ferry_executable_result_count(const ferry_executable* executable) {
  return executable ? executable->results.size() : 0;
}

size_t ferry_executable_channel_count(const ferry_executable* executable) {
  return executable ? executable->channels.size() : 0;
}

const ferry_tensor_info* ferry_executable_parameter(const ferry_executable* executable, size_t index) {
  return index < ferry_executable_parameter_count(executable) ? executable->parameters[index] : nullptr;
}

const ferry_tensor_info* ferry_executable_result(const ferry_executable* executable, size_t index) {
  return index < ferry_executable_result_count(executable) ? executable->results[index] : nullptr;
}

const ferry_channel_info* ferry_executable_channel(const ferry_executable* executable, size_t index) {
  return index < ferry_executable_channel_count(executable) ? &executable->channels[index] : nullptr;
}

}  // extern "C"
}  // namespace ferry::c
