#include "device_context/rendezvous.h"

#include "device_context/xla_host_device_context.h"
#include "runtime/executable/device.h"

namespace ferry {
namespace {

using DoneEvents = absl::InlinedVector<AsyncValue<EventRef>, 4>;

// Waits for all even if one fails, because the program's memory is only lent.
absl::Status AwaitAll(const DoneEvents& done_events) {
  absl::Status status;
  for (const AsyncValue<EventRef>& done_event : done_events) status.Update(done_event.Await().status());
  return status;
}

absl::StatusOr<Message> CopyToHost(Stream& stream, std::span<const Tensor> values) {
  Message message(values.size());
  DoneEvents done_events(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    XlaHostRecvDeviceContext(stream, values[i].buffer(), values[i].shape(), done_events[i])
        .CopyDeviceTensorToCPU(values[i], &message[i], [](const absl::Status&) {});
  }
  FERRY_RETURN_IF_ERROR(AwaitAll(done_events));
  return message;
}

absl::StatusOr<Message> AllocateOnHost(Stream& stream, std::span<const Tensor> values) {
  Message message;
  for (const Tensor& value : values) {
    FERRY_ASSIGN_OR_RETURN(message.emplace_back(), Tensor::Allocate(value.shape(), stream.device().host_allocator()));
  }
  return message;
}

absl::Status CopyToDevice(Stream& stream, const Message& message, std::span<const Tensor> values) {
  if (message.size() != values.size()) {
    return InvalidArgument("got ", message.size(), " tensors in place of ", values.size());
  }
  DoneEvents done_events(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    XlaHostSendDeviceContext(stream, values[i].buffer(), values[i].shape(), done_events[i])
        .CopyCPUTensorToDevice(message[i], nullptr, [](const absl::Status&) {});
  }
  return AwaitAll(done_events);
}

}  // namespace

void Rendezvous::OnSend(ChannelKey channel, Handler handler) {
  endpoints_[{Direction::kToHost, std::move(channel)}] = std::move(handler);
}

void Rendezvous::OnRecv(ChannelKey channel, Handler handler) {
  endpoints_[{Direction::kFromHost, std::move(channel)}] = std::move(handler);
}

void Rendezvous::OnCall(std::string target, Function function) { functions_[std::move(target)] = std::move(function); }

ChannelQueue& Rendezvous::ToHostQueue(ChannelKey channel, int capacity) {
  return AddQueue(Direction::kToHost, std::move(channel), capacity);
}

ChannelQueue& Rendezvous::FromHostQueue(ChannelKey channel, int capacity) {
  return AddQueue(Direction::kFromHost, std::move(channel), capacity);
}

ChannelQueue& Rendezvous::AddQueue(Direction direction, ChannelKey channel, int capacity) {
  Endpoint& endpoint = endpoints_[{direction, std::move(channel)}];
  if (!std::holds_alternative<ChannelQueue*>(endpoint)) endpoint = &queues_.emplace_back(capacity);
  return *std::get<ChannelQueue*>(endpoint);
}

const Rendezvous::Endpoint* Rendezvous::Find(const Transfer& transfer) const {
  for (const ChannelKey& key :
       {ChannelKey(transfer), ChannelKey(transfer.channel_name), ChannelKey(transfer.channel)}) {
    if (const auto found = endpoints_.find({transfer.direction, key}); found != endpoints_.end()) return &found->second;
  }
  return nullptr;
}

absl::Status Rendezvous::Begin(const Signature& signature, CancellationManager& cancellation) {
  if (begun_.exchange(true)) return absl::FailedPreconditionError("a rendezvous serves one run; make one for each");
  signature_ = &signature;
  for (const Transfer& transfer : signature.transfers) endpoint_of_transfer_.push_back(Find(transfer));
  cancellation_ = &cancellation;
  cancellation_token_ = cancellation.RegisterCallback([this](const absl::Status& cause) { CloseQueues(cause); });
  return absl::OkStatus();
}

absl::Status Rendezvous::Exchange(int64_t index, Stream& stream, std::span<const Tensor> values) {
  if (signature_->transfers[index].direction == Direction::kCall)
    return Call(signature_->transfers[index], stream, values);
  const Endpoint* endpoint = endpoint_of_transfer_[index];
  if (endpoint == nullptr) return absl::FailedPreconditionError("it has no queue or handler on the host");
  if (const auto* handler = std::get_if<Handler>(endpoint); handler && stream.device().shares_host_memory()) {
    return (*handler)(values);
  }
  return signature_->transfers[index].direction == Direction::kToHost ? Send(*endpoint, stream, values)
                                                                      : Recv(*endpoint, stream, values);
}

absl::Status Rendezvous::Send(const Endpoint& endpoint, Stream& stream, std::span<const Tensor> values) {
  FERRY_ASSIGN_OR_RETURN(Message message, CopyToHost(stream, values));
  if (const auto* handler = std::get_if<Handler>(&endpoint)) return (*handler)(message);
  return std::get<ChannelQueue*>(endpoint)->Push(std::move(message));
}

absl::Status Rendezvous::Recv(const Endpoint& endpoint, Stream& stream, std::span<const Tensor> values) {
  Message message;
  if (const auto* handler = std::get_if<Handler>(&endpoint)) {
    FERRY_ASSIGN_OR_RETURN(message, AllocateOnHost(stream, values));
    FERRY_RETURN_IF_ERROR((*handler)(message));
  } else {
    FERRY_ASSIGN_OR_RETURN(message, std::get<ChannelQueue*>(endpoint)->Pop());
    // Here and not on the stream, where a cancellation could not end the wait.
    for (const Tensor& tensor : message) {
      if (tensor.definition_event()) FERRY_RETURN_IF_ERROR(cancellation_->Await(*tensor.definition_event()));
    }
  }
  return CopyToDevice(stream, message, values);
}

absl::Status Rendezvous::Call(const Transfer& call, Stream& stream, std::span<const Tensor> values) {
  const auto found = functions_.find(call.channel_name);
  if (found == functions_.end()) return absl::FailedPreconditionError("the host has registered no function for it");
  const std::span<const Tensor> operands = values.first(call.operands), results = values.subspan(call.operands);
  if (stream.device().shares_host_memory()) return found->second(call, operands, results);
  FERRY_ASSIGN_OR_RETURN(const Message host_operands, CopyToHost(stream, operands));
  FERRY_ASSIGN_OR_RETURN(const Message host_results, AllocateOnHost(stream, results));
  FERRY_RETURN_IF_ERROR(found->second(call, host_operands, host_results));
  return CopyToDevice(stream, host_results, results);
}

void Rendezvous::End(const absl::Status& outcome) {
  cancellation_->DeregisterCallback(cancellation_token_);
  CloseQueues(outcome);
}

void Rendezvous::CloseQueues(const absl::Status& outcome) {
  // A failure must not look like the ordinary end of a stream.
  const absl::Status cause = absl::IsOutOfRange(outcome) ? absl::AbortedError(outcome.message()) : outcome;
  for (ChannelQueue& queue : queues_) queue.Close(cause);
}

}  // namespace ferry
