// The GPU that code is made for.

#ifndef FERRY_COMPILER_CUDA_TARGET_TARGET_H_
#define FERRY_COMPILER_CUDA_TARGET_TARGET_H_

#include <string>

#include <absl/status/statusor.h>

namespace ferry::cuda {

inline constexpr char kTriple[] = "nvptx64-nvidia-cuda";

struct Target {
  std::string gpu;       // as it was asked for
  std::string arch;      // of the PTX: that, or for a GPU that is newer than LLVM, the last before it
  std::string features;  // as LLVM writes them
  unsigned number = 0;   // of `arch`
};

// `arch` is like "sm_90". Empty means the oldest that Ferry supports, whose PTX every later GPU can run.
absl::StatusOr<Target> FindTarget(const std::string& arch);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_TARGET_TARGET_H_
