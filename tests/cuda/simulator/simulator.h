// Runs PTX on the host: one block after the other, and in a block each warp up to the next barrier. The
// blocks of a cooperative launch take turns, whenever one polls.

#ifndef FERRY_TESTS_CUDA_SIMULATOR_SIMULATOR_H_
#define FERRY_TESTS_CUDA_SIMULATOR_SIMULATOR_H_

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "tests/cuda/simulator/machine.h"

namespace ferry::cuda::sim {

// By default the simulated GPU is an sm_90, with CUDA 13.0's PTX.
inline constexpr int kArchitecture = 90, kPtxVersion = 90;
inline constexpr uint64_t kDefaultSharedBytes = 48 << 10, kMaxSharedBytes = 99 << 10;  // The least of any GPU
inline constexpr int kResidentBlocks = 3;

class Module {
 public:
  explicit Module(std::string_view ptx, int architecture = kArchitecture);
  ~Module();
  Module(const Module&) = delete;

  // Empty if it has loaded.
  const std::string& error() const { return error_; }
  const std::vector<Kernel>& kernels() const { return kernels_; }

 private:
  std::string error_;
  std::vector<Kernel> kernels_;
  std::vector<Address> variables_;
};

struct Launch {
  // Why the hardware would not start it; empty if it would.
  std::string Check() const;
  Fault Run() const;

  const Kernel* kernel;
  std::array<uint32_t, 3> grid, block;
  uint64_t dynamic_shared_bytes;
  std::vector<char> parameters;
  bool is_cooperative = false;
};

}  // namespace ferry::cuda::sim

#endif  // FERRY_TESTS_CUDA_SIMULATOR_SIMULATOR_H_
