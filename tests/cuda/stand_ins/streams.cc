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
  return graph.unused_conditions == 0 && !graph.is_recording &&
         std::ranges::all_of(graph.bodies, [](CUgraph body) { return IsComplete(*body); });
}

CUresult BeginRecording(CUstream stream, CUgraph graph) {
  if (const CUresult failure = CheckContext()) return failure;
  if (stream == nullptr || stream->recording) return Refuse(CUDA_ERROR_ILLEGAL_STATE, "the stream cannot record");
  stream->owns_recording = graph == nullptr;
  stream->recording = graph ? graph : new CUgraph_st;
  stream->recording->is_recording = true;
  stream->recording_is_broken = false;
  stream->last_node = nullptr;
  return CUDA_SUCCESS;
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
  if (stream->last_node != LastNodeOf(stream->recording)) {
    return Refuse(CUDA_ERROR_INVALID_VALUE, "a recorded node does not depend on the one before it");
  }
  stream->recording->nodes.push_back(std::move(work));
  stream->last_node = LastNodeOf(stream->recording);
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

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) { return sim::BeginRecording(stream, nullptr); }

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode*, const CUgraphEdgeData*,
                                     size_t dependency_count, CUstreamCaptureMode) {
  return graph && dependency_count == 0 ? sim::BeginRecording(stream, graph) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph* graph) {
  if (stream->recording == nullptr) return CUDA_ERROR_ILLEGAL_STATE;
  *graph = std::exchange(stream->recording, nullptr);
  (*graph)->is_recording = false;
  if (!stream->recording_is_broken) return CUDA_SUCCESS;
  if (stream->owns_recording) delete *graph;
  *graph = nullptr;
  return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t*, CUgraph* graph,
                                const CUgraphNode** dependencies, const CUgraphEdgeData** edges, size_t* count) {
  *status = stream->recording == nullptr  ? CU_STREAM_CAPTURE_STATUS_NONE
            : stream->recording_is_broken ? CU_STREAM_CAPTURE_STATUS_INVALIDATED
                                          : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  *graph = stream->recording;
  *dependencies = &stream->last_node;
  *edges = nullptr;
  *count = stream->last_node ? 1 : 0;
  return sim::CheckContext();
}

CUresult cuStreamUpdateCaptureDependencies(CUstream stream, CUgraphNode* dependencies, const CUgraphEdgeData*,
                                           size_t count, unsigned flags) {
  if (!stream->recording || count != 1 || flags != CU_STREAM_SET_CAPTURE_DEPENDENCIES) return CUDA_ERROR_INVALID_VALUE;
  stream->last_node = dependencies[0];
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
  CUDA_CONDITIONAL_NODE_PARAMS& conditional = parameters->conditional;
  if (parameters->type != CU_GRAPH_NODE_TYPE_CONDITIONAL || conditional.size != 1 || conditional.ctx == nullptr ||
      conditional.type == CU_GRAPH_COND_TYPE_SWITCH || count > 1 ||
      (count ? dependencies[0] : nullptr) != sim::LastNodeOf(graph)) {
    return sim::Refuse(CUDA_ERROR_INVALID_VALUE, "only a conditional node at the end of a chain can be added");
  }
  const auto body = std::make_shared<CUgraph_st>();
  const auto* value = reinterpret_cast<const uint32_t*>(sim::Translate(conditional.handle, sizeof(uint32_t)));
  graph->nodes.emplace_back([body, value, repeats = conditional.type == CU_GRAPH_COND_TYPE_WHILE] {
    for (bool first = true; *value != 0 && (first || repeats); first = false) {
      if (const CUresult failure = body->Run()) return failure;
    }
    return CUDA_SUCCESS;
  });
  --graph->unused_conditions;
  conditional.phGraph_out = &graph->bodies.emplace_back(body.get());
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
