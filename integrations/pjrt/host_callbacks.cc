#include "integrations/pjrt/host_callbacks.h"

#include <algorithm>
#include <memory>
#include <mutex>

namespace ferry::pjrt {
namespace {

// One recv, which the framework may fill in pieces, from any thread, and even after the run has given up on it.
struct Delivery {
  explicit Delivery(std::span<char> destination) : total_bytes(std::ssize(destination)), missing(destination) {}

  const int64_t total_bytes;
  Event complete;

  std::mutex mutex;
  std::span<char> missing;
  bool abandoned = false;  // The memory of `missing` is gone
};

}  // namespace
}  // namespace ferry::pjrt

struct PJRT_CopyToDeviceStream {
  std::shared_ptr<ferry::pjrt::Delivery> delivery;
};

namespace ferry::pjrt {
namespace {

absl::Status CheckOneValue(std::span<const Tensor> values) {
  if (values.size() == 1) return absl::OkStatus();
  return InvalidArgument("a PJRT callback carries one array, not ", values.size());
}

absl::Status Send(const PJRT_SendCallbackInfo& info, std::span<const Tensor> values) {
  FERRY_RETURN_IF_ERROR(CheckOneValue(values));
  // A copy, because the framework keeps each operand of a callback until the last one has been sent.
  FERRY_ASSIGN_OR_RETURN(const Tensor copy, Tensor::Allocate(values[0].shape()));
  std::ranges::copy(values[0].elements<char>(), copy.buffer().data());
  PJRT_Chunk chunk = {.data = copy.buffer().data(),
                      .size = static_cast<size_t>(copy.buffer().size()),
                      .deleter = [](void*, void* owner) { delete static_cast<Buffer*>(owner); },
                      .deleter_arg = new Buffer(copy.buffer())};
  PJRT_CallbackError make_error = MakeError;
  const std::unique_ptr<PJRT_Error> error(
      info.send_callback(&chunk, &make_error, chunk.size, /*done=*/true, info.user_arg));
  return error ? error->status : absl::OkStatus();
}

absl::Status Recv(const PJRT_RecvCallbackInfo& info, std::span<const Tensor> values, CancellationManager& run) {
  FERRY_RETURN_IF_ERROR(CheckOneValue(values));
  const auto delivery = std::make_shared<Delivery>(values[0].elements<char>());
  if (delivery->total_bytes == 0) delivery->complete.Resolve(absl::OkStatus());
  info.recv_callback(new PJRT_CopyToDeviceStream{delivery}, info.user_arg);
  absl::Status status = run.Await(delivery->complete);
  const std::lock_guard lock(delivery->mutex);
  delivery->abandoned = true;
  return status;
}

// XLA aborts if this fails, so a chunk that does not fit ends the run instead.
void AddChunk(Delivery& delivery, const PJRT_Chunk& chunk) {
  const std::lock_guard lock(delivery.mutex);
  if (chunk.size > delivery.missing.size()) {
    return delivery.complete.Resolve(InvalidArgument("the callback gave more than ", delivery.total_bytes, " bytes"));
  }
  if (!delivery.abandoned) std::copy_n(static_cast<const char*>(chunk.data), chunk.size, delivery.missing.data());
  delivery.missing = delivery.missing.subspan(chunk.size);
  if (delivery.missing.empty()) delivery.complete.Resolve(absl::OkStatus());
}

}  // namespace

void ConnectCallbacks(const PJRT_ExecuteOptions& options, size_t device, Rendezvous& rendezvous) {
  for (size_t i = 0; i < options.num_send_ops; ++i) {
    const PJRT_SendCallbackInfo& info = options.send_callbacks[device][i];
    rendezvous.OnSend(info.channel_id, [&info](auto values) { return Send(info, values); });
  }
  for (size_t i = 0; i < options.num_recv_ops; ++i) {
    const PJRT_RecvCallbackInfo& info = options.recv_callbacks[device][i];
    rendezvous.OnRecv(info.channel_id,
                      [&info, &rendezvous](auto values) { return Recv(info, values, rendezvous.cancellation()); });
  }
}

void DefineHostCallbacks(PJRT_Api& api) {
  Define(api.PJRT_CopyToDeviceStream_AddChunk, [](auto& args) {
    AddChunk(*args.stream->delivery, *args.chunk);
    if (args.chunk->deleter != nullptr) args.chunk->deleter(args.chunk->data, args.chunk->deleter_arg);
    args.transfer_complete = new PJRT_Event;
  });
  Define(api.PJRT_CopyToDeviceStream_TotalBytes,
         [](auto& args) { args.total_bytes = args.stream->delivery->total_bytes; });
  Define(api.PJRT_CopyToDeviceStream_GranuleSize, [](auto& args) { args.granule_size_in_bytes = 1; });
  Define(api.PJRT_CopyToDeviceStream_CurrentBytes, [](auto& args) {
    Delivery& delivery = *args.stream->delivery;
    const std::lock_guard lock(delivery.mutex);
    args.current_bytes = delivery.total_bytes - std::ssize(delivery.missing);
  });
  Define(api.PJRT_CopyToDeviceStream_Destroy, [](auto& args) {
    const std::unique_ptr<PJRT_CopyToDeviceStream> stream(args.stream);
    Event& complete = stream->delivery->complete;
    if (!complete.IsReady()) complete.Resolve(absl::AbortedError("the callback ended before it gave the whole array"));
  });
}

}  // namespace ferry::pjrt
