// An open GPU, and what its runs share.

#ifndef FERRY_RUNTIME_CUDA_GPU_H_
#define FERRY_RUNTIME_CUDA_GPU_H_

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <typeindex>
#include <vector>

#include "runtime/cuda/cuda_platform.h"
#include "runtime/cuda/driver/cuda_stream.h"
#include "runtime/cuda/driver/driver.h"
#include "runtime/executable/device.h"

namespace ferry::cuda {

class Gpu;

// What one run at a time needs. Lanes are slow to make, so the GPU keeps them. Its context must be current.
class Lane {
 public:
  // Pinned, and mapped for the GPU.
  struct Mailbox {
    std::atomic<int32_t> stop;
    int32_t value;  // Read back for a loop or a branch
  };

  static absl::StatusOr<std::unique_ptr<Lane>> Create(Gpu& gpu);

  CUstream stream() const { return stream_.get(); }
  // Nothing runs on it.
  CUstream recording_stream() const { return recording_stream_.get(); }
  CudaStream& transfers() { return transfers_; }
  CUevent event() const { return event_.get(); }

  Mailbox& mailbox() const { return *reinterpret_cast<Mailbox*>(mailbox_.data()); }
  CUdeviceptr stop_flag() const { return stop_flag_; }
  // For kernels::TestLoop.
  CUdeviceptr last_poll() const { return AddressOf(last_poll_); }

  // The lane's own handle of a library, made on first use.
  template <typename Create, typename Code, typename Handle>
  absl::StatusOr<Handle> LibraryHandle(const Create& create, const Function<Code(Handle)>& destroy) {
    std::shared_ptr<void>& handle = handles_[typeid(Handle)];
    if (handle == nullptr) {
      FERRY_ASSIGN_OR_RETURN(handle, CreateOwned(create, destroy));
    }
    return static_cast<Handle>(handle.get());
  }

 private:
  explicit Lane(Gpu& gpu);

  Owned<CUstream> stream_, recording_stream_;
  CudaStream transfers_;
  Owned<CUevent> event_;
  Buffer mailbox_, last_poll_;
  CUdeviceptr stop_flag_ = 0;
  std::map<std::type_index, std::shared_ptr<void>> handles_;
};

class Gpu final : public Device {
 public:
  static absl::StatusOr<std::unique_ptr<Gpu>> Open(int ordinal, const DeviceOptions& options);
  ~Gpu() override;

  std::string name() const override { return absl::StrCat("cuda:", ordinal_); }
  std::string description() const override { return description_; }
  std::string architecture() const override { return architecture_; }
  bool shares_host_memory() const override { return false; }
  Allocator& allocator() override { return *allocator_; }
  Allocator& host_allocator() override { return *host_allocator_; }
  std::unique_ptr<Stream> CreateStream() override;
  absl::StatusOr<std::shared_ptr<LoadedExecutable>> Load(const proto::Executable& executable,
                                                         Buffer constants) override;

  CUcontext context() const { return context_.get(); }
  int multiprocessors() const { return multiprocessors_; }
  CUstream foreign_stream() const { return foreign_stream_.get(); }
  Allocator& pinned_allocator() { return *pinned_allocator_; }
  GraphCounts& graph_counts() { return graph_counts_; }

  // The rest need the context to be current.

  // The lane comes back when the last owner lets go, and must then be idle.
  absl::StatusOr<std::shared_ptr<Lane>> BorrowLane();
  // Uses `cubin` if it can. Fails with kFailedPrecondition if this GPU or its driver is too old for the code.
  absl::StatusOr<Owned<CUmodule>> LoadModule(const std::string& cubin, const char* ptx) const;
  // One of kernels.h.
  absl::StatusOr<CUfunction> RuntimeKernel(const char* name);

 private:
  explicit Gpu(int ordinal) : ordinal_(ordinal) {}

  const int ordinal_;
  std::string description_, architecture_;
  int multiprocessors_ = 0;
  Owned<CUcontext> context_;
  Owned<CUstream> foreign_stream_;
  std::unique_ptr<Allocator> allocator_, pinned_allocator_, host_allocator_;
  GraphCounts graph_counts_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<Lane>> idle_lanes_;
  Owned<CUmodule> runtime_kernels_;  // Loaded on first use
};

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_GPU_H_
