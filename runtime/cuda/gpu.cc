#include "runtime/cuda/gpu.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_format.h>

#include "proto/executable.pb.h"
#include "runtime/core/host_allocator.h"
#include "runtime/cuda/cuda_executable.h"
#include "runtime/cuda/driver/memory.h"

namespace ferry::cuda {

extern const char kRuntimeKernels[];

Lane::Lane(Gpu& gpu) : transfers_(gpu, gpu.context(), gpu.pinned_allocator()) {}

absl::StatusOr<std::unique_ptr<Lane>> Lane::Create(Gpu& gpu) {
  std::unique_ptr<Lane> lane(new Lane(gpu));
  FERRY_ASSIGN_OR_RETURN(lane->event_, CreateCudaEvent());
  FERRY_ASSIGN_OR_RETURN(lane->mailbox_, Buffer::Allocate(gpu.pinned_allocator(), sizeof(Mailbox)));
  new (lane->mailbox_.data()) Mailbox{};
  FERRY_RETURN_IF_ERROR(Cu().cuMemHostGetDevicePointer(&lane->stop_flag_, &lane->mailbox().stop, 0));
  FERRY_ASSIGN_OR_RETURN(lane->last_poll_, Buffer::Allocate(gpu.allocator(), sizeof(uint64_t)));
  FERRY_ASSIGN_OR_RETURN(lane->stream_, CreateCudaStream());
  FERRY_ASSIGN_OR_RETURN(lane->recording_stream_, CreateCudaStream());
  FERRY_RETURN_IF_ERROR(Cu().cuMemsetD8Async(lane->last_poll(), 0, sizeof(uint64_t), lane->stream()));
  FERRY_RETURN_IF_ERROR(Cu().cuStreamSynchronize(lane->stream()));
  return lane;
}

absl::StatusOr<std::unique_ptr<Gpu>> Gpu::Open(int ordinal, const DeviceOptions& options) {
  constexpr int kOldestMajor = 8;
  CUdevice device;
  char model[256] = {};
  int major, minor, multiprocessors, version;
  size_t bytes;
  FERRY_RETURN_IF_ERROR(Cu().cuDeviceGet(&device, ordinal));
  FERRY_RETURN_IF_ERROR(Cu().cuDeviceGetName(model, sizeof(model) - 1, device));
  FERRY_RETURN_IF_ERROR(Cu().cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
  FERRY_RETURN_IF_ERROR(Cu().cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
  FERRY_RETURN_IF_ERROR(Cu().cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device));
  FERRY_RETURN_IF_ERROR(Cu().cuDeviceTotalMem(&bytes, device));
  FERRY_RETURN_IF_ERROR(Cu().cuDriverGetVersion(&version));
  if (major < kOldestMajor) {
    return absl::FailedPreconditionError(
        absl::StrCat(model, " is sm_", major, minor, ", and Ferry needs sm_", kOldestMajor, "0 or later"));
  }

  std::unique_ptr<Gpu> gpu(new Gpu(ordinal));
  gpu->architecture_ = absl::StrCat("sm_", major, minor);
  gpu->description_ =
      absl::StrFormat("%s, %s, %d multiprocessors, %d MiB, driver for CUDA %d.%d", model, gpu->architecture_,
                      multiprocessors, bytes >> 20, version / 1000, version % 1000 / 10);
  gpu->multiprocessors_ = multiprocessors;
  FERRY_ASSIGN_OR_RETURN(gpu->context_, RetainPrimaryContext(ordinal));
  const CUcontext context = gpu->context();
  const ScopedContext scope(context);
  FERRY_ASSIGN_OR_RETURN(gpu->foreign_stream_, CreateCudaStream());
  FERRY_ASSIGN_OR_RETURN(gpu->allocator_, CreateDeviceAllocator(context, ordinal, bytes));
  gpu->pinned_allocator_ = CreatePinnedAllocator(context);
  gpu->host_allocator_ = CreateHostAllocator(
      *gpu->pinned_allocator_, options.host_allocator ? *options.host_allocator : HostAllocator::Default());
  return gpu;
}

Gpu::~Gpu() {
  if (context_ == nullptr) return;
  const ScopedContext scope(context());
  idle_lanes_.clear();
  foreign_stream_.reset();
  runtime_kernels_.reset();
}

std::unique_ptr<Stream> Gpu::CreateStream() {
  return std::make_unique<CudaStream>(*this, context(), *pinned_allocator_);
}

absl::StatusOr<std::shared_ptr<LoadedExecutable>> Gpu::Load(const proto::Executable& executable, Buffer constants) {
  return LoadExecutable(*this, executable, constants);
}

absl::StatusOr<std::shared_ptr<Lane>> Gpu::BorrowLane() {
  const std::lock_guard lock(mutex_);
  if (idle_lanes_.empty()) {
    FERRY_ASSIGN_OR_RETURN(std::unique_ptr<Lane> lane, Lane::Create(*this));
    idle_lanes_.push_back(std::move(lane));
  }
  Lane* lane = idle_lanes_.back().release();
  idle_lanes_.pop_back();
  return std::shared_ptr<Lane>(lane, [this](Lane* lane) {
    const std::lock_guard lock(mutex_);
    idle_lanes_.emplace_back(lane);
  });
}

absl::StatusOr<Owned<CUmodule>> Gpu::LoadModule(const std::string& cubin, const char* ptx) const {
  constexpr size_t kLogBytes = 2048;
  char log[kLogBytes + 1] = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  CUmodule module;
  const auto load = [&](const char* image) {
    void* values[] = {log, std::bit_cast<void*>(kLogBytes)};
    return Cu().cuModuleLoadDataEx.pointer(&module, image, std::size(options), options, values);
  };
  const CUresult code = !cubin.empty() && load(cubin.data()) == CUDA_SUCCESS ? CUDA_SUCCESS : load(ptx);
  if (code == CUDA_SUCCESS) return Owned<CUmodule>(module, Cu().cuModuleUnload.pointer);
  const absl::Status error = ErrorOf(code);
  const bool too_old = code == CUDA_ERROR_UNSUPPORTED_PTX_VERSION || code == CUDA_ERROR_NO_BINARY_FOR_GPU;
  return absl::Status(too_old ? absl::StatusCode::kFailedPrecondition : error.code(),
                      absl::StrCat(name(), " cannot load the kernels: ", error.message(), *log ? ": " : "",
                                   absl::StripAsciiWhitespace(log)));
}

absl::StatusOr<CUfunction> Gpu::RuntimeKernel(const char* name) {
  const std::lock_guard lock(mutex_);
  if (runtime_kernels_ == nullptr) {
    FERRY_ASSIGN_OR_RETURN(runtime_kernels_, LoadModule("", kRuntimeKernels));
  }
  CUfunction function;
  FERRY_RETURN_IF_ERROR(Cu().cuModuleGetFunction(&function, runtime_kernels_.get(), name));
  return function;
}

}  // namespace ferry::cuda
