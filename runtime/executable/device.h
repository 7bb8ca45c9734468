// What the runtime needs of a kind of hardware. docs/host-transfer.md says how to add one.

#ifndef FERRY_RUNTIME_EXECUTABLE_DEVICE_H_
#define FERRY_RUNTIME_EXECUTABLE_DEVICE_H_

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "runtime/core/allocator.h"
#include "runtime/core/stream.h"
#include "runtime/core/tensor.h"
#include "runtime/executable/executable.h"

namespace ferry {

// Thread-safe. It outlives its tensors, streams and executables.
class Device {
 public:
  virtual ~Device() = default;

  // As `--device` takes it, such as "cpu:0".
  virtual std::string name() const = 0;
  virtual std::string description() const = 0;
  // What to compile for, such as "sm_90". Empty if that is the host.
  virtual std::string architecture() const { return ""; }
  // How many of the host's threads share a kernel.
  virtual int host_threads() const { return 1; }

  // Whether the host and the device can read each other's memory, so that no copy is needed.
  virtual bool shares_host_memory() const = 0;
  virtual Allocator& allocator() = 0;
  // For host tensors that copies to and from this device should use.
  virtual Allocator& host_allocator() = 0;

  virtual std::unique_ptr<Stream> CreateStream() = 0;

  // `constants` stands for Executable.constants: host memory that is aligned to abi::kAlignment and never changes. The
  // result may keep it. Fails with kFailedPrecondition if the code was compiled for other hardware.
  virtual absl::StatusOr<std::shared_ptr<LoadedExecutable>> Load(const proto::Executable& executable,
                                                                 Buffer constants) = 0;
  // Copies the constants out of `executable`, and loads its preparation too.
  absl::StatusOr<std::shared_ptr<LoadedExecutable>> Load(const proto::Executable& executable);
  // A copy that Load can take.
  absl::StatusOr<Buffer> CopyConstants(std::string_view constants);

  // An uninitialized tensor on this device.
  absl::StatusOr<Tensor> Allocate(const Shape& shape, EventRef definition_event = nullptr) {
    FERRY_ASSIGN_OR_RETURN(Buffer buffer, Buffer::Allocate(allocator(), shape.byte_size()));
    return Tensor(shape, std::move(buffer), this, std::move(definition_event));
  }

  bool CanRead(const Tensor& tensor) const {
    return tensor.device() == this || (tensor.device() == nullptr && shares_host_memory());
  }

  // A number that no other run on this device, or on one of another name, has had.
  uint64_t NumberRun();

 private:
  std::atomic<uint64_t> numbered_runs_ = 0;
};

struct DeviceOptions {
  // For work on the host's CPUs, the caller's thread included. Zero means DefaultThreadCount().
  int threads = 0;
  // For host memory. Null means HostAllocator::Default().
  Allocator* host_allocator = nullptr;
  // Whether a CPU takes subnormals for zeros. By default, as FERRY_FLUSH_SUBNORMALS says.
  std::optional<bool> flush_subnormals;
};

// Finds the devices of one kind.
class Platform {
 public:
  virtual ~Platform() = default;

  virtual std::string name() const = 0;
  virtual int device_count() const = 0;
  // For when that is zero.
  virtual std::string why_no_devices() const { return ""; }
  // `ordinal` is less than device_count().
  virtual absl::StatusOr<std::unique_ptr<Device>> OpenDevice(int ordinal, const DeviceOptions& options) const = 0;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_EXECUTABLE_DEVICE_H_
