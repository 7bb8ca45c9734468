#include "runtime/cuda/cuda_executable.h"

#include <cstdlib>
#include <functional>

#include <absl/container/inlined_vector.h>

#include "proto/executable.pb.h"
#include "runtime/cuda/driver/memory.h"
#include "runtime/cuda/operation.h"

namespace ferry::cuda {
namespace {

// 90 for "sm_90" and "sm_90a".
int NumberOf(const std::string& architecture) {
  return architecture.starts_with("sm_") ? static_cast<int>(std::strtol(architecture.c_str() + 3, nullptr, 10)) : 0;
}

class CudaExecutable final : public LoadedExecutable {
 public:
  CudaExecutable(Gpu& gpu, Signature signature) : LoadedExecutable(gpu, std::move(signature)), gpu_(gpu) {}

  ~CudaExecutable() override {
    const ScopedContext scope(gpu_.context());
    main_.reset();
    modules_.clear();
  }

  absl::Status Load(const proto::Executable& executable, const Buffer& constants) {
    const ScopedContext scope(gpu_.context());
    for (const proto::cuda::Module& module : executable.cuda().modules()) {
      FERRY_ASSIGN_OR_RETURN(modules_.emplace_back(), gpu_.LoadModule(module.cubin(), module.ptx().c_str()));
    }
    FERRY_ASSIGN_OR_RETURN(const std::shared_ptr<Lane> lane, gpu_.BorrowLane());
    FERRY_ASSIGN_OR_RETURN(constants_, Buffer::Allocate(gpu_.allocator(), constants.size()));
    FERRY_RETURN_IF_ERROR(lane->transfers().CopyNow(CopyKind::kHostToDevice, constants, constants_));

    arena_bytes_ = Product({executable.arena_bytes()});
    std::vector<int64_t> base_bytes = {arena_bytes_, 0, constants.size(), sizeof(int32_t)};
    for (const TensorSpec& spec : signature().parameters) base_bytes.push_back(spec.shape.byte_size());
    if (signature().takes_seed) base_bytes.push_back(sizeof(uint64_t));
    for (const TensorSpec& spec : signature().results) base_bytes.push_back(spec.shape.byte_size());
    Loader loader(gpu_, *lane, signature(), modules_, std::move(base_bytes));
    FERRY_ASSIGN_OR_RETURN(main_, loader.Load(executable.cuda().main()));
    workspace_bytes_ = loader.workspace_bytes();
    return absl::OkStatus();
  }

 private:
  absl::Status Execute(std::span<const Tensor> arguments, std::span<const Tensor> results,
                       Execution& execution) const override {
    const ScopedContext scope(gpu_.context());
    FERRY_ASSIGN_OR_RETURN(const std::shared_ptr<Lane> lane, gpu_.BorrowLane());
    FERRY_ASSIGN_OR_RETURN(const Buffer arena, AllocateTemporary(arena_bytes_));
    FERRY_ASSIGN_OR_RETURN(const Buffer workspace, AllocateTemporary(workspace_bytes_));
    absl::InlinedVector<CUdeviceptr, 32> bases = {AddressOf(arena), AddressOf(workspace), AddressOf(constants_),
                                                  lane->stop_flag()};

    // Kernels count on aligned buffers, and a slice of another buffer may not be one. Such a slice gets a stand-in.
    std::vector<std::pair<const Tensor*, Buffer>> stand_ins;
    for (std::span<const Tensor> tensors : {arguments, results}) {
      for (const Tensor& tensor : tensors) {
        bases.push_back(AddressOf(tensor.buffer()));
        if (bases.back() % kAlignment == 0 || tensor.buffer().size() == 0) continue;
        FERRY_ASSIGN_OR_RETURN(const Buffer aligned, AllocateTemporary(tensor.buffer().size()));
        FERRY_RETURN_IF_ERROR(lane->transfers().CopyNow(CopyKind::kDeviceToDevice, tensor.buffer(), aligned));
        bases.back() = AddressOf(aligned);
        stand_ins.emplace_back(tensors.data() == results.data() ? &tensor : nullptr, aligned);
      }
    }

    const auto exchange = std::bind_front(&Execution::Exchange, &execution);
    Frame frame(gpu_, *lane, bases, execution.cancellation(), exchange);
    FERRY_RETURN_IF_ERROR(main_->Enqueue(frame));
    FERRY_RETURN_IF_ERROR(frame.Wait());
    for (const auto& [result, aligned] : stand_ins) {
      if (result)
        FERRY_RETURN_IF_ERROR(lane->transfers().CopyNow(CopyKind::kDeviceToDevice, aligned, result->buffer()));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<Buffer> AllocateTemporary(int64_t bytes) const {
    if (bytes == 0) return Buffer();
    absl::StatusOr<Buffer> buffer = Buffer::Allocate(gpu_.allocator(), bytes);
    return buffer.ok() ? buffer : ErrorAt("temporaries of @" + signature().entry, buffer.status());
  }

  Gpu& gpu_;
  std::vector<Owned<CUmodule>> modules_;
  Buffer constants_;
  std::unique_ptr<Operation> main_;
  int64_t arena_bytes_ = 0, workspace_bytes_ = 0;
};

}  // namespace

absl::StatusOr<std::shared_ptr<LoadedExecutable>> LoadExecutable(Gpu& gpu, const proto::Executable& executable,
                                                                 const Buffer& constants) {
  if (!executable.has_cuda()) return absl::FailedPreconditionError("the executable has no code for an NVIDIA GPU");
  const std::string& arch = executable.cuda().arch();
  // PTX runs on later GPUs too, unless a suffix ties it to its own.
  const int wanted = NumberOf(arch), found = NumberOf(gpu.architecture());
  if (wanted > found || (wanted < found && arch.ends_with('a'))) {
    return absl::FailedPreconditionError(
        absl::StrCat("the executable is for ", arch, ", but ", gpu.name(), " is ", gpu.architecture()));
  }
  FERRY_ASSIGN_OR_RETURN(Signature signature, Signature::FromProto(executable));
  auto loaded = std::make_shared<CudaExecutable>(gpu, std::move(signature));
  FERRY_RETURN_IF_ERROR(loaded->Load(executable, constants));
  return loaded;
}

}  // namespace ferry::cuda
