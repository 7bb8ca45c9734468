// Loads the code of proto/cuda.proto onto a GPU.

#ifndef FERRY_RUNTIME_CUDA_CUDA_EXECUTABLE_H_
#define FERRY_RUNTIME_CUDA_CUDA_EXECUTABLE_H_

#include <memory>

#include "runtime/cuda/gpu.h"
#include "runtime/executable/executable.h"

namespace ferry::cuda {

// Loads the libraries that the code calls, and plans those calls. `constants` is host memory.
absl::StatusOr<std::shared_ptr<LoadedExecutable>> LoadExecutable(Gpu& gpu, const proto::Executable& executable,
                                                                 const Buffer& constants);

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_CUDA_EXECUTABLE_H_
