// The stand-in driver's streams and graphs. Work runs as late as CUDA allows: only once something waits for it, and on
// the thread that does. A missing wait therefore always shows.

#ifndef FERRY_TESTS_CUDA_STAND_INS_STREAMS_H_
#define FERRY_TESTS_CUDA_STAND_INS_STREAMS_H_

#include <cuda.h>

#include <condition_variable>
#include <cstdio>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tests/cuda/simulator/address_space.h"

namespace ferry::cuda::sim {

// A failure ends all use of the context, as a kernel's does.
using Work = std::function<CUresult()>;

// Prints why, which the real driver would not, and returns `code`.
template <typename Code>
Code Refuse(Code code, const std::string& reason) {
  std::fprintf(stderr, "simulated GPU: %s\n", reason.c_str());
  return code;
}

// Fails if this thread has no current context, or if that has failed.
CUresult CheckContext();
void SetContextFailure(CUresult failure);
int CurrentDevice();
int DeviceOf(CUcontext context);
// Host memory is on every device.
bool IsOn(int device, Address address);
bool HasPools();
// From the environment.
int Setting(const char* variable, int otherwise);
// Nothing if the hardware would not start it.
std::optional<Work> PrepareLaunch(const CUDA_KERNEL_NODE_PARAMS_v3& given, bool is_cooperative);

class Queue {
 public:
  // Returns the number of items so far.
  uint64_t Push(Work work);
  // Thread-safe. Returns once that many items are done.
  void RunUntil(uint64_t count);
  uint64_t size();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Work> items_;
  uint64_t pushed_ = 0, done_ = 0;
  bool busy_ = false;
};

// Adds `work` to a stream, or to the graph that it records.
CUresult Enqueue(CUstream stream, Work work);
// For calls that wait for a stream. That breaks a recording.
CUresult Synchronize(CUstream stream);

}  // namespace ferry::cuda::sim

// A chain of nodes.
struct CUgraph_st {
  CUresult Run() const;

  std::deque<ferry::cuda::sim::Work> nodes;
  std::deque<CUgraph> bodies;
  std::vector<std::shared_ptr<void>> conditions;  // Each frees its value
  int unused_conditions = 0;
};

struct CUstream_st {
  const std::shared_ptr<ferry::cuda::sim::Queue> queue = std::make_shared<ferry::cuda::sim::Queue>();
  CUgraph recording = nullptr;
  bool recording_is_broken = false;
};

#endif  // FERRY_TESTS_CUDA_STAND_INS_STREAMS_H_
