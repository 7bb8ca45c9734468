// The driver's functions for streams, events and graphs.

#include "tests/cuda/stand_ins/streams.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace sim = ferry::cuda::sim;

struct CUevent_st {
  std::shared_ptr<sim::Queue> queue;
  uint64_t position = 0;
};

struct CUgraphExec_st {
  std::shared_ptr<const CUgraph_st> graph;
};

namespace ferry::cuda::sim {
namespace {

CUgraphNode LastNodeOf(CUgraph graph) {
  return graph->nodes.empty() ? nullptr : reinterpret_cast<CUgraphNode>(&graph->nodes.back());
}

bool IsComplete(const CUgraph_st& graph) {
  return graph.unused_conditions == 0 &&
         std::ranges::all_of(graph.bodies, [](CUgraph body) { return IsComplete(*body); });
}

std::optional<Work> MakeConditional(CUgraph graph, CUDA_CONDITIONAL_NODE_PARAMS& conditional) {
  if (conditional.size != 1 || conditional.ctx == nullptr || conditional.type == CU_GRAPH_COND_TYPE_SWITCH)
    return std::nullopt;
  const auto body = std::make_shared<CUgraph_st>();
  const auto* value = reinterpret_cast<const uint32_t*>(Translate(conditional.handle, sizeof(uint32_t)));
  --graph->unused_conditions;
  conditional.phGraph_out = &graph->bodies.emplace_back(body.get());
  return [body, value, repeats = conditional.type == CU_GRAPH_COND_TYPE_WHILE] {
    for (bool first = true; *value != 0 && (first || repeats); first = false) {
      if (const CUresult failure = body->Run()) return failure;
    }
    return CUDA_SUCCESS;
  };
}

std::optional<Work> MakeNode(CUgraph graph, CUgraphNodeParams& parameters) {
  if (parameters.type == CU_GRAPH_NODE_TYPE_CONDITIONAL) return MakeConditional(graph, parameters.conditional);
  if (parameters.type == CU_GRAPH_NODE_TYPE_KERNEL) return PrepareLaunch(parameters.kernel, /*is_cooperative=*/false);
  // A graph with conditional nodes cannot be copied.
  if (parameters.type != CU_GRAPH_NODE_TYPE_GRAPH || !parameters.graph.graph->bodies.empty()) return std::nullopt;
  return [child = *parameters.graph.graph] { return child.Run(); };
}

}  // namespace

uint64_t Queue::Push(Work work) {
  const std::lock_guard lock(mutex_);
  items_.push_back(std::move(work));
  return ++pushed_;
}

uint64_t Queue::size() {
  const std::lock_guard lock(mutex_);
  return pushed_;
}

void Queue::RunUntil(uint64_t count) {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return !busy_ || done_ >= count; });
    if (done_ >= count) return;
    const Work work = std::move(items_.front());
    items_.pop_front();
    busy_ = true;
    lock.unlock();
    if (CheckContext() == CUDA_SUCCESS) SetContextFailure(work());
    lock.lock();
    busy_ = false;
    ++done_;
    changed_.notify_all();
  }
}

CUresult Enqueue(CUstream stream, Work work) {
  if (const CUresult failure = CheckContext()) return failure;
  if (stream == nullptr) return Refuse(CUDA_ERROR_INVALID_HANDLE, "the default stream is not simulated");
  if (stream->recording == nullptr) {
    stream->queue->Push(std::move(work));
    return CUDA_SUCCESS;
  }
  if (stream->recording_is_broken) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  stream->recording->nodes.push_back(std::move(work));
  return CUDA_SUCCESS;
}

CUresult Synchronize(CUstream stream) {
  if (const CUresult failure = CheckContext()) return failure;
  if (stream->recording) {
    stream->recording_is_broken = true;
    return Refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a stream that records cannot be waited for");
  }
  stream->queue->RunUntil(stream->queue->size());
  return CheckContext();
}

}  // namespace ferry::cuda::sim

CUresult CUgraph_st::Run() const {
  for (const sim::Work& node : nodes) {
    if (const CUresult failure = node()) return failure;
  }
  return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream* stream, unsigned) {
  if (const CUresult failure = sim::CheckContext()) return failure;
  *stream = new CUstream_st;
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  const CUresult result = sim::Synchronize(stream);
  delete stream;
  return result;
}

CUresult cuStreamSynchronize(CUstream stream) { return sim::Synchronize(stream); }

CUresult cuStreamQuery(CUstream stream) { return sim::Synchronize(stream); }

CUresult cuEventCreate(CUevent* event, unsigned) {
  if (const CUresult failure = sim::CheckContext()) return failure;
  *event = new CUevent_st;
  return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
  delete event;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  if (stream->recording) return sim::Refuse(CUDA_ERROR_NOT_SUPPORTED, "events in graphs are not simulated");
  *event = {stream->queue, stream->queue->size()};
  return sim::CheckContext();
}

CUresult cuEventSynchronize(CUevent event) {
  if (event->queue) event->queue->RunUntil(event->position);
  return sim::CheckContext();
}

// There is no cuStreamBeginCaptureToGraph: the real one destroys the caller's graph if the recording fails.
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) {
  if (const CUresult failure = sim::CheckContext()) return failure;
  if (stream == nullptr || stream->recording) return sim::Refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream cannot record");
  stream->recording = new CUgraph_st;
  stream->recording_is_broken = false;
  return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  if (stream->recording == nullptr) return CUDA_ERROR_ILLEGAL_STATE;
  *graph = std::exchange(stream->recording, nullptr);
  if (!stream->recording_is_broken) return CUDA_SUCCESS;
  delete std::exchange(*graph, nullptr);
  return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphCreate(CUgraph* graph, unsigned) {
  *graph = new CUgraph_st;
  return CUDA_SUCCESS;
}

// The handle is the address of the value, which is poison until a kernel sets it.
CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph graph, CUcontext context, unsigned,
                                        unsigned flags) {
  if (context == nullptr || flags != 0) return CUDA_ERROR_INVALID_VALUE;
  *handle = sim::Allocate(sizeof(uint32_t));
  graph->conditions.emplace_back(nullptr, [address = *handle](void*) { sim::Free(address); });
  ++graph->unused_conditions;
  return CUDA_SUCCESS;
}

CUresult cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* dependencies, const CUgraphEdgeData*,
                        size_t count, CUgraphNodeParams* parameters) {
  const bool is_at_end = count <= 1 && (count ? dependencies[0] : nullptr) == sim::LastNodeOf(graph);
  std::optional<sim::Work> work = is_at_end ? sim::MakeNode(graph, *parameters) : std::nullopt;
  if (!work) return sim::Refuse(CUDA_ERROR_INVALID_VALUE, "a node is not valid, or not at the end of its chain");
  graph->nodes.push_back(*std::move(work));
  *node = sim::LastNodeOf(graph);
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  delete graph;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  if (flags != 0 || !sim::IsComplete(*graph)) return sim::Refuse(CUDA_ERROR_INVALID_VALUE, "the graph is not complete");
  *executable = new CUgraphExec_st{std::make_shared<CUgraph_st>(*graph)};
  return sim::CheckContext();
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
  delete executable;
  return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  if (stream->recording)
    return sim::Refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "a graph's launch cannot be recorded");
  return sim::Enqueue(stream, [graph = executable->graph] { return graph->Run(); });
}
