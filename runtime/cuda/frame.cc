#include "runtime/cuda/frame.h"

#include <utility>

namespace ferry::cuda {
namespace {

// A run waits for each of its transfers, so its own thread makes the copies.
class ImmediateStream final : public Stream {
 public:
  ImmediateStream(CudaStream& stream, CUstream kernels) : Stream(stream.device()), stream_(stream), kernels_(kernels) {}

  EventRef Copy(CopyKind kind, Buffer from, Buffer to, EventRef after) override {
    return Call([&] { return after && !after->Await().ok() ? after->Await() : stream_.CopyNow(kind, from, to); });
  }
  EventRef Call(std::function<absl::Status()> work) override { return ResolvedEvent(work()); }

  absl::Status WithNativeHandle(absl::FunctionRef<absl::Status(void*)> enqueue) override {
    absl::Status status = enqueue(kernels_);
    status.Update(Cu().cuStreamSynchronize(kernels_));
    return status;
  }

 private:
  CudaStream& stream_;
  CUstream kernels_;
};

}  // namespace

Frame::Frame(Gpu& gpu, Lane& lane, std::span<const CUdeviceptr> bases, CancellationManager& cancellation,
             Exchanger exchange)
    : gpu_(gpu),
      lane_(lane),
      stream_(lane.stream()),
      bases_(bases),
      cancellation_(cancellation),
      cancellation_token_(cancellation.RegisterCallback([&lane](const absl::Status&) { lane.mailbox().stop = 1; })),
      exchange_(exchange) {}

Frame::~Frame() {
  cancellation_.DeregisterCallback(cancellation_token_);
  lane_.mailbox().stop = 1;
  Cu().cuStreamSynchronize(stream_).IgnoreError();
  lane_.mailbox().stop = 0;
}

absl::StatusOr<Owned<CUgraph>> Frame::Record(absl::FunctionRef<absl::Status()> enqueue) {
  // The other modes forbid calls that libraries make, such as allocations, and one of them does so in other threads
  // too.
  FERRY_RETURN_IF_ERROR(Cu().cuStreamBeginCapture(lane_.recording_stream(), CU_STREAM_CAPTURE_MODE_RELAXED));
  stream_ = lane_.recording_stream();
  absl::Status status = enqueue();
  CUgraph recorded = nullptr;
  status.Update(Cu().cuStreamEndCapture(std::exchange(stream_, lane_.stream()), &recorded));
  Owned<CUgraph> graph = recorded ? Owned<CUgraph>(recorded, Cu().cuGraphDestroy.pointer) : nullptr;
  FERRY_RETURN_IF_ERROR(status);
  return graph;
}

absl::Status Frame::Launch(const char* kernel, void* arguments, int64_t threads) {
  constexpr int64_t kBlock = 256, kMaxBlocks = 1 << 16;
  if (threads == 0) return absl::OkStatus();
  FERRY_ASSIGN_OR_RETURN(const CUfunction function, gpu_.RuntimeKernel(kernel));
  return Cu().cuLaunchKernel(function, std::min((threads + kBlock - 1) / kBlock, kMaxBlocks), 1, 1,
                             std::min(threads, kBlock), 1, 1, 0, stream_, &arguments, nullptr);
}

absl::Status Frame::CopyStrided(CUdeviceptr from, CUdeviceptr to, int element_bytes,
                                std::vector<kernels::StridedCopy::Dimension> dims, double scale) {
  using Dimension = kernels::StridedCopy::Dimension;
  // Neighboring threads then write neighboring elements.
  std::ranges::sort(dims, {}, [](const Dimension& dim) { return std::abs(dim.to_stride); });
  kernels::StridedCopy copy{.from = from, .to = to, .count = 1, .element_bytes = element_bytes, .scale = scale};
  for (const Dimension& dim : dims) {
    if (dim.size == 1) continue;
    copy.count *= dim.size;
    Dimension* inner = copy.rank > 0 ? &copy.dims[copy.rank - 1] : nullptr;
    if (inner && dim.from_stride == inner->size * inner->from_stride &&
        dim.to_stride == inner->size * inner->to_stride) {
      inner->size *= dim.size;
    } else {
      copy.dims[copy.rank++] = dim;
    }
  }
  return Launch(copy, copy.count);
}

absl::Status Frame::Wait() {
  FERRY_RETURN_IF_ERROR(FinishSend());
  FERRY_RETURN_IF_ERROR(Cu().cuStreamSynchronize(stream_));
  in_use_.clear();
  return cancellation_.status();
}

absl::StatusOr<uint32_t> Frame::Read(const Place& place) {
  int32_t& value = lane_.mailbox().value = 0;
  FERRY_RETURN_IF_ERROR(Cu().cuMemcpyDtoHAsync(&value, (*this)[place], place.bytes, stream_));
  FERRY_RETURN_IF_ERROR(Wait());
  return value;
}

absl::Status Frame::Send(int64_t transfer, std::span<const Place> values) {
  FERRY_RETURN_IF_ERROR(FinishSend());
  FERRY_RETURN_IF_ERROR(AllocateCopies(values));
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].bytes == 0) continue;
    FERRY_RETURN_IF_ERROR(
        Cu().cuMemcpyDtoDAsync(std::bit_cast<CUdeviceptr>(copies_[i]), (*this)[values[i]], values[i].bytes, stream_));
  }
  FERRY_RETURN_IF_ERROR(Cu().cuEventRecord(lane_.event(), stream_));
  unfinished_send_ = transfer;
  return absl::OkStatus();
}

absl::Status Frame::FinishSend() {
  if (!unfinished_send_) return absl::OkStatus();
  FERRY_RETURN_IF_ERROR(Cu().cuEventSynchronize(lane_.event()));
  FERRY_RETURN_IF_ERROR(Exchange(*std::exchange(unfinished_send_, std::nullopt)));
  // The event came after every use of them.
  in_use_.clear();
  return absl::OkStatus();
}

absl::Status Frame::Receive(int64_t transfer, std::span<const Place> values) {
  FERRY_RETURN_IF_ERROR(FinishSend());
  FERRY_RETURN_IF_ERROR(AllocateCopies(values));
  FERRY_RETURN_IF_ERROR(Exchange(transfer));
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i].bytes == 0) continue;
    FERRY_RETURN_IF_ERROR(
        Cu().cuMemcpyDtoDAsync((*this)[values[i]], std::bit_cast<CUdeviceptr>(copies_[i]), values[i].bytes, stream_));
  }
  return absl::OkStatus();
}

absl::Status Frame::ExchangeInPlace(int64_t index, std::span<const Place> values) {
  FERRY_RETURN_IF_ERROR(Wait());
  copies_.clear();
  for (const Place& value : values) copies_.push_back(AsPointer((*this)[value]));
  return Exchange(index);
}

absl::Status Frame::AllocateCopies(std::span<const Place> values) {
  copies_.clear();
  for (const Place& value : values) {
    FERRY_ASSIGN_OR_RETURN(Buffer copy, Buffer::Allocate(gpu_.allocator(), value.bytes));
    copies_.push_back(in_use_.emplace_back(std::move(copy)).data());
  }
  return absl::OkStatus();
}

absl::Status Frame::Exchange(int64_t transfer) {
  ImmediateStream stream(lane_.transfers(), stream_);
  return exchange_(transfer, stream, copies_.data());
}

}  // namespace ferry::cuda
