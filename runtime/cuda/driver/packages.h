// Finds the files of NVIDIA's packages that pip has installed, such as those of the extras cuda12 and cuda13.

#ifndef FERRY_RUNTIME_CUDA_DRIVER_PACKAGES_H_
#define FERRY_RUNTIME_CUDA_DRIVER_PACKAGES_H_

#include <string>
#include <vector>

namespace ferry::cuda {

// The files that `pattern` matches, as "*/lib/libnccl.so.2" may, in the folders named nvidia that Python imports from.
// Those are in FERRY_NVIDIA_PATH, which Ferry's Python package sets, and else in the environment that holds this code.
std::vector<std::string> FindInPackages(const std::string& pattern);

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_DRIVER_PACKAGES_H_
