#include "runtime/cuda/graph_builder.h"

#include "runtime/cuda/operation.h"

namespace ferry::cuda {

absl::StatusOr<Owned<CUgraphExec>> GraphBuilder::Build(Frame& frame, Body body) {
  FERRY_ASSIGN_OR_RETURN(const Owned<CUgraph> graph, CreateOwned(Cu().cuGraphCreate, Cu().cuGraphDestroy, 0U));
  FERRY_RETURN_IF_ERROR(Fill(frame, graph.get(), body));
  return CreateOwned(Cu().cuGraphInstantiateWithFlags, Cu().cuGraphExecDestroy, graph.get(), 0ULL);
}

absl::Status GraphBuilder::Fill(Frame& frame, CUgraph graph, Body body) {
  GraphBuilder builder(frame, graph);
  FERRY_RETURN_IF_ERROR(body(builder));
  return builder.AddRecording();
}

absl::StatusOr<CUgraphConditionalHandle> GraphBuilder::NewCondition() {
  CUgraphConditionalHandle condition;
  FERRY_RETURN_IF_ERROR(Cu().cuGraphConditionalHandleCreate(&condition, graph_, frame_.gpu().context(), 0, 0));
  return condition;
}

absl::Status GraphBuilder::AddConditional(CUgraphConditionalNodeType type, CUgraphConditionalHandle condition,
                                          Body body) {
  FERRY_RETURN_IF_ERROR(AddRecording());
  CUgraphNodeParams parameters{};
  parameters.type = CU_GRAPH_NODE_TYPE_CONDITIONAL;
  parameters.conditional = {.handle = condition, .type = type, .size = 1, .ctx = frame_.gpu().context()};
  FERRY_RETURN_IF_ERROR(AddNode(parameters));
  return Fill(frame_, parameters.conditional.phGraph_out[0], body);
}

absl::Status GraphBuilder::AddKernel(const char* name, void* arguments) {
  FERRY_RETURN_IF_ERROR(AddRecording());
  CUgraphNodeParams parameters{};
  parameters.type = CU_GRAPH_NODE_TYPE_KERNEL;
  CUDA_KERNEL_NODE_PARAMS_v3& kernel = parameters.kernel;
  FERRY_ASSIGN_OR_RETURN(kernel.func, frame_.gpu().RuntimeKernel(name));
  kernel.gridDimX = kernel.gridDimY = kernel.gridDimZ = kernel.blockDimX = kernel.blockDimY = kernel.blockDimZ = 1;
  kernel.kernelParams = &arguments;
  return AddNode(parameters);
}

absl::Status GraphBuilder::AddRecording() {
  if (unrecorded_.empty()) return absl::OkStatus();
  FERRY_ASSIGN_OR_RETURN(const Owned<CUgraph> recorded, frame_.Record([&] {
    for (const Operation* operation : std::exchange(unrecorded_, {})) FERRY_RETURN_IF_ERROR(operation->Enqueue(frame_));
    return absl::OkStatus();
  }));
  CUgraphNodeParams parameters{};
  parameters.type = CU_GRAPH_NODE_TYPE_GRAPH;
  parameters.graph.graph = recorded.get();
  return AddNode(parameters);
}

absl::Status GraphBuilder::AddNode(CUgraphNodeParams& parameters) {
  const CUgraphNode before = last_;
  return Cu().cuGraphAddNode(&last_, graph_, before ? &before : nullptr, nullptr, before ? 1 : 0, &parameters);
}

}  // namespace ferry::cuda
