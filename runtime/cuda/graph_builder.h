// Builds a CUDA graph as a chain of nodes. Operations are recorded into graphs of their own, and those are copied in:
// the driver destroys a graph whose recording fails, and so must never be given a loop's body to record into.

#ifndef FERRY_RUNTIME_CUDA_GRAPH_BUILDER_H_
#define FERRY_RUNTIME_CUDA_GRAPH_BUILDER_H_

#include <vector>

#include "runtime/cuda/frame.h"

namespace ferry::cuda {

class Operation;

class GraphBuilder {
 public:
  using Body = absl::FunctionRef<absl::Status(GraphBuilder&)>;

  static absl::StatusOr<Owned<CUgraphExec>> Build(Frame& frame, Body body);

  Frame& frame() const { return frame_; }

  // What its Enqueue does. Neighbours share one recording.
  void Add(const Operation& operation) { unrecorded_.push_back(&operation); }
  // One thread of the kernel of kernels.h that takes these arguments.
  template <typename Arguments>
  absl::Status AddKernel(Arguments arguments) {
    return AddKernel(Arguments::kName, &arguments);
  }
  absl::StatusOr<CUgraphConditionalHandle> NewCondition();
  absl::Status AddConditional(CUgraphConditionalNodeType type, CUgraphConditionalHandle condition, Body body);

 private:
  GraphBuilder(Frame& frame, CUgraph graph) : frame_(frame), graph_(graph) {}

  static absl::Status Fill(Frame& frame, CUgraph graph, Body body);
  absl::Status AddKernel(const char* name, void* arguments);
  absl::Status AddRecording();
  absl::Status AddNode(CUgraphNodeParams& parameters);

  Frame& frame_;
  const CUgraph graph_;
  CUgraphNode last_ = nullptr;
  std::vector<const Operation*> unrecorded_;
};

}  // namespace ferry::cuda

#endif  // FERRY_RUNTIME_CUDA_GRAPH_BUILDER_H_
