#include "runtime/executable/executable.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include <absl/cleanup/cleanup.h>
#include <absl/container/inlined_vector.h>

#include "proto/executable.pb.h"
#include "runtime/executable/device.h"
#include "runtime/os/seed.h"
#include "runtime/os/status.h"

namespace ferry {
namespace {

absl::Status CheckArgument(const Tensor& argument, const TensorSpec& spec, const Device& device) {
  const Shape shape = spec.ShapeLike(argument.shape());
  FERRY_RETURN_IF_ERROR(argument.CheckShape(shape));
  if (!device.CanRead(argument)) return InvalidArgument("it is not on ", device.name());
  const auto address = reinterpret_cast<uintptr_t>(argument.buffer().data());
  if (shape.byte_size() > 0 && (address == 0 || (address & (Info(shape.type()).part_bytes() - 1)) != 0)) {
    return InvalidArgument("its memory is null, or not aligned for ", Info(shape.type()).name);
  }
  return absl::OkStatus();
}

absl::StatusOr<Tensor> SeedOn(Device& device, uint64_t seed) {
  FERRY_ASSIGN_OR_RETURN(Tensor tensor, device.Allocate(Shape(ElementType::kU64, {})));
  if (device.shares_host_memory()) {
    std::memcpy(tensor.buffer().data(), &seed, sizeof(seed));
  } else {
    const Buffer from(&seed, sizeof(seed));
    FERRY_RETURN_IF_ERROR(
        device.CreateStream()->Copy(CopyKind::kHostToDevice, from, tensor.buffer(), nullptr)->Await());
  }
  return tensor;
}

}  // namespace

absl::Status LoadedExecutable::BindCalls() {
  for (const Transfer& transfer : signature_.transfers) {
    calls_.emplace_back();
    if (transfer.needs_channels()) continue;
    std::vector<Shape> shapes(transfer.values.size());
    std::ranges::transform(transfer.values, shapes.begin(), &TensorSpec::shape);
    const std::string device = device_.name(), &place = transfer.frame->place();
    auto call = ffi::Call::Bind(transfer.channel_name, device.substr(0, device.find(':')), *transfer.frame, shapes);
    if (!call.ok())
      return ErrorAt(absl::StrCat(place, place.empty() ? "" : ": ", "custom call @", transfer.channel_name),
                     call.status());
    calls_.back() = *std::move(call);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> LoadedExecutable::Run(std::span<const Tensor> arguments,
                                                          const RunOptions& options) const {
  Execution execution(*this, options);
  std::vector<Tensor> results;
  absl::Status status = execution.Begin(options.channels, arguments);
  if (status.ok()) status = execution.AllocateResults(arguments, nullptr, results);
  if (status.ok()) status = execution.Execute(arguments, results);
  FERRY_RETURN_IF_ERROR(execution.End(status));
  for (size_t i = 0; i < results.size() && !execution.sizes().empty(); ++i) {
    const Shape shape = signature_.results[i].ShapeFor(execution.sizes());
    results[i] = Tensor(shape, results[i].buffer().Slice(0, shape.byte_size()), &device_);
  }
  return results;
}

absl::StatusOr<PendingRun> LoadedExecutable::Enqueue(Stream& stream, std::vector<Tensor> arguments,
                                                     const RunOptions& options) const {
  struct State {
    std::shared_ptr<const LoadedExecutable> executable;
    std::vector<Tensor> arguments, results;
    Execution execution;
  };
  std::shared_ptr<State> state(new State{shared_from_this(), std::move(arguments), {}, Execution(*this, options)});
  const auto done = std::make_shared<Event>();
  absl::Status status = state->execution.Begin(options.channels, state->arguments);
  if (std::ranges::any_of(signature_.results, [](const TensorSpec& result) { return !result.dims.empty(); }))
    status.Update(absl::UnimplementedError("the sizes of the results are known only after the run, so wait for it"));
  if (status.ok()) status = state->execution.AllocateResults(state->arguments, done, state->results);
  if (!status.ok()) return state->execution.End(status);

  PendingRun run{state->results, done};
  const EventRef executed =
      stream.Call([state = state.get()] { return state->execution.Execute(state->arguments, state->results); });
  // The run lets go of everything before it is seen to be done, even if the stream failed without calling it.
  executed->AndThen([state = std::move(state), done](const absl::Status& outcome) mutable {
    const absl::Status status = state->execution.End(outcome);
    state.reset();
    done->Resolve(status);
  });
  return run;
}

absl::Status LoadedExecutable::Execution::Begin(HostChannels* channels, std::span<const Tensor> arguments) {
  const Signature& signature = executable_.signature();
  // First, so that hosts that wait on a channel learn of every later failure.
  if (channels != nullptr) FERRY_RETURN_IF_ERROR(channels->Begin(signature, cancellation_));
  channels_ = channels;
  if (signature.device_count() > 1 && peers_ == nullptr) {
    return InvalidArgument("@", signature.entry, " runs on ", signature.device_count(), " devices at once, not on one");
  }

  if (arguments.size() != signature.parameters.size()) {
    return InvalidArgument("@", signature.entry, " takes ", signature.parameters.size(), " arguments, but got ",
                           arguments.size());
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const absl::Status status = CheckArgument(arguments[i], signature.parameters[i], executable_.device());
    if (!status.ok()) return ErrorAt(absl::StrCat("argument ", i, " of @", signature.entry), status);
  }
  // On the caller's thread, so that the order of the calls alone decides.
  if (signature.takes_seed && !seed_) seed_ = DefaultSeed(executable_.device().NumberRun());
  if (signature.takes_seed && !seed_) return InvalidArgument(kSeedVariable, " must be a whole number below 2^64");
  return absl::OkStatus();
}

absl::Status LoadedExecutable::Execution::AllocateResults(std::span<const Tensor> arguments,
                                                          const EventRef& definition_event,
                                                          std::vector<Tensor>& results) const {
  results.reserve(executable_.signature().results.size());
  for (const TensorSpec& spec : executable_.signature().results) {
    if (donate_ && spec.aliased_parameter >= 0 && arguments[spec.aliased_parameter].buffer().IsSoleOwner()) {
      results.emplace_back(spec.shape, arguments[spec.aliased_parameter].buffer(), &executable_.device(),
                           definition_event);
      continue;
    }
    absl::StatusOr<Tensor> result = executable_.device().Allocate(spec.shape, definition_event);
    if (!result.ok())
      return ErrorAt(absl::StrCat("result ", results.size(), ", ", spec.shape.ToString()), result.status());
    results.push_back(*std::move(result));
  }
  return absl::OkStatus();
}

absl::Status LoadedExecutable::Execution::Execute(std::span<const Tensor> arguments, std::span<const Tensor> results) {
  for (const Tensor& argument : arguments) {
    if (argument.definition_event()) FERRY_RETURN_IF_ERROR(cancellation_.Await(*argument.definition_event()));
  }
  FERRY_RETURN_IF_ERROR(cancellation_.status());
  if (observer_) observer_->StepBegins(-1);
  const absl::Cleanup end_last_step = [&] {
    if (observer_) observer_->StepBegins(-1);
  };
  if (!executable_.signature().takes_seed) return executable_.Execute(arguments, results, *this);
  std::vector<Tensor> seeded(arguments.begin(), arguments.end());
  FERRY_ASSIGN_OR_RETURN(seeded.emplace_back(), SeedOn(executable_.device(), *seed_));
  return executable_.Execute(seeded, results, *this);
}

absl::Status LoadedExecutable::Execution::Exchange(int64_t index, Stream& stream, void* const* buffers) {
  FERRY_RETURN_IF_ERROR(cancellation_.status());
  if (index < 0) {
    const absl::Status status = peers_->Exchange(~index, stream, buffers, cancellation_);
    return status.ok() ? status : ErrorAt(executable_.signature().collectives[~index].Label(), status);
  }
  const Transfer& transfer = executable_.signature().transfers[index];
  absl::InlinedVector<Tensor, 4> values;
  for (const TensorSpec& spec : transfer.values) {
    values.emplace_back(spec.shape, Buffer(*buffers++, spec.shape.byte_size()), &executable_.device());
  }
  const absl::Status status =
      !transfer.needs_channels()
          ? executable_.calls_[index]->Run(values, stream, executable_.device().allocator(), InfoForHandlers())
      : channels_ != nullptr ? channels_->Exchange(index, stream, values)
                             : absl::FailedPreconditionError("the run was given no channels");
  if (status.ok()) return absl::OkStatus();
  if (transfer.direction == Direction::kCall) return ErrorAt("custom call @" + transfer.channel_name, status);
  return ErrorAt((transfer.direction == Direction::kToHost ? "send on " : "recv on ") + transfer.ChannelLabel(),
                 status);
}

const ffi::RunInfo& LoadedExecutable::Execution::InfoForHandlers() {
  static std::atomic<int64_t> runs = 0;
  if (info_) return *info_;
  const std::string device = executable_.device().name();
  info_ = {.id = ++runs,
           .threads = executable_.device().host_threads(),
           .device_number = peers_ ? peers_->device_number() : 0,
           .replicas = executable_.signature().replicas,
           .partitions = executable_.signature().partitions,
           .user_data = user_data_};
  std::from_chars(device.data() + (device.find(':') + 1), device.data() + device.size(), info_->ordinal);
  return *info_;
}

absl::Status LoadedExecutable::Execution::End(absl::Status outcome) {
  if (peers_ != nullptr) outcome = peers_->End(outcome, cancellation_);
  if (channels_ != nullptr) channels_->End(outcome);
  return outcome;
}

}  // namespace ferry
