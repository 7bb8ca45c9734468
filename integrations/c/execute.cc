// Runs, blocking or not.

#include <chrono>

#include "integrations/c/handles.h"
#include "runtime/distributed/launch.h"

namespace ferry::c {
namespace {

// One call of ferry_execute or ferry_execute_async. It keeps alive all that the run points to.
struct Call {
  absl::Status Prepare(const ferry_executable* handle, std::span<ferry_tensor* const> handles,
                       std::span<ferry_tensor*> results, const ferry_execute_options* given);
  absl::Status ReadRunOptions(const ferry_execute_options& given);
  void Donate(std::span<ferry_tensor* const> handles);
  void Deliver(std::span<const Tensor> tensors, ferry_tensor** results) const;

  std::shared_ptr<const ExecutableState> executable;
  std::vector<std::shared_ptr<DeviceState>> other_devices;  // Whose allocators the arguments came from
  std::shared_ptr<ChannelsState> channels;
  std::shared_ptr<CancellationManager> cancellation;
  std::vector<Tensor> arguments;
  std::vector<Buffer> imported;  // Second owners, which keep donation away
  RunOptions options;
};

absl::Status CheckArgument(const ferry_tensor* argument, const TensorSpec& spec, const Device& device) {
  FERRY_RETURN_IF_ERROR(CheckUsable(argument));
  FERRY_RETURN_IF_ERROR(argument->tensor.CheckShape(spec.ShapeLike(argument->tensor.shape())));
  if (device.CanRead(argument->tensor)) return absl::OkStatus();
  return InvalidArgument("it is not on ", device.name(), "; use ferry_tensor_copy");
}

// The runtime checks the arguments too, but only after they are donated and the channels are used up.
absl::Status Call::Prepare(const ferry_executable* handle, std::span<ferry_tensor* const> handles,
                           std::span<ferry_tensor*> results, const ferry_execute_options* given) {
  if (handle == nullptr) return InvalidArgument("`executable` is null");
  executable = handle->state;
  const Signature& signature = executable->loaded->signature();
  if (handles.size() != signature.parameters.size() || results.size() != signature.results.size()) {
    return InvalidArgument("@", signature.entry, " has ", signature.parameters.size(), " parameters and ",
                           signature.results.size(), " results, not ", handles.size(), " and ", results.size());
  }
  arguments.reserve(handles.size());
  for (const ferry_tensor* argument : handles) {
    const size_t number = arguments.size();
    const absl::Status status = CheckArgument(argument, signature.parameters[number], *executable->device->device);
    if (!status.ok()) return ErrorAt(absl::StrCat("argument ", number, " of @", signature.entry), status);
    arguments.push_back(argument->tensor);
    if (argument->device && argument->device != executable->device) other_devices.push_back(argument->device);
  }
  if (executable->check) FERRY_RETURN_IF_ERROR(executable->check());
  FERRY_ASSIGN_OR_RETURN(const ferry_execute_options read, ReadOptions(given));
  FERRY_RETURN_IF_ERROR(ReadRunOptions(read));
  if (options.donate) Donate(handles);
  return absl::OkStatus();
}

absl::Status Call::ReadRunOptions(const ferry_execute_options& given) {
  constexpr double kNever = 1e9;
  if (!(given.timeout_seconds >= 0)) return InvalidArgument("`timeout_seconds` is ", given.timeout_seconds);
  if (given.timeout_seconds > 0 && given.timeout_seconds < kNever) {
    const std::chrono::duration<double> timeout(given.timeout_seconds);
    options.deadline = Deadline::clock::now() + std::chrono::ceil<Deadline::duration>(timeout);
  }
  if (given.seed) options.seed = *given.seed;
  if (given.channels) {
    channels = given.channels->state;
    if (channels->executable != executable) return InvalidArgument("the channels are those of another executable");
    const std::lock_guard lock(channels->mutex);
    if (std::exchange(channels->has_run, true)) {
      return absl::FailedPreconditionError("a ferry_channels serves one run; create one for each");
    }
  } else if (!executable->custom_calls.empty()) {
    channels = std::make_shared<ChannelsState>(executable);
  }
  if (given.cancellation) cancellation = given.cancellation->manager;
  options.channels = channels ? &channels->rendezvous : nullptr;
  options.cancellation = cancellation.get();
  options.donate = given.donate;
  return absl::OkStatus();
}

void Call::Donate(std::span<ferry_tensor* const> handles) {
  for (size_t number = 0; number < handles.size(); ++number) {
    if (!executable->loaded->signature().parameters[number].donated) continue;
    ferry_tensor& handle = *handles[number];
    if (handle.is_imported) imported.push_back(handle.tensor.buffer());
    handle.tensor = Tensor(handle.tensor.shape(), Buffer());
    handle.was_donated = true;
  }
}

void Call::Deliver(std::span<const Tensor> tensors, ferry_tensor** results) const {
  for (const Tensor& tensor : tensors) *results++ = new ferry_tensor(HandleOf(executable->device, tensor));
}

}  // namespace
}  // namespace ferry::c

struct ferry_execution {
  ferry::c::Call call;
  std::unique_ptr<ferry::Stream> own_stream;
  ferry::EventRef done;
};

namespace ferry::c {
namespace {

absl::Status Begin(Call& call, const ferry_executable* executable, ferry_tensor* const* arguments,
                   size_t argument_count, ferry_tensor** results, size_t result_count,
                   const ferry_execute_options* options) {
  if (result_count > 0) FERRY_REQUIRE(results);
  if (argument_count > 0) FERRY_REQUIRE(arguments);
  // The results are cleared last, in case the caller has one array for both.
  const absl::Status status = call.Prepare(executable, {arguments, argument_count}, {results, result_count}, options);
  std::fill_n(results, result_count, nullptr);
  return status;
}

// Members trust each other's sizes.
bool AreOneProgram(const Signature& a, const Signature& b) {
  const auto same_shapes = [](const std::vector<TensorSpec>& x, const std::vector<TensorSpec>& y) {
    return std::ranges::equal(x, y, {}, &TensorSpec::shape, &TensorSpec::shape);
  };
  return a.replicas == b.replicas && a.partitions == b.partitions &&
         std::ranges::equal(a.collectives, b.collectives, [&](const Collective& x, const Collective& y) {
           return x.kind == y.kind && x.groups == y.groups && same_shapes(x.inputs, y.inputs) &&
                  same_shapes(x.results, y.results);
         });
}

absl::Status CheckTogether(std::span<const ferry_device_run> runs) {
  for (const ferry_device_run& run : runs) {
    FERRY_REQUIRE(run.executable);
    const ExecutableState &first = *runs[0].executable->state, &own = *run.executable->state;
    const Signature& signature = own.loaded->signature();
    if (std::cmp_not_equal(signature.device_count(), runs.size()))
      return InvalidArgument("@", signature.entry, " runs on ", signature.device_count(), " devices, not on ",
                             runs.size());
    if (own.device->id.platform != first.device->id.platform || !AreOneProgram(signature, first.loaded->signature()))
      return InvalidArgument("the runs are not of one program on one kind of device");
  }
  return absl::OkStatus();
}

}  // namespace

extern "C" {

ferry_status* ferry_execute(const ferry_executable* executable, ferry_tensor* const* arguments, size_t argument_count,
                            ferry_tensor** results, size_t result_count, const ferry_execute_options* options) {
  return Guard([&] {
    Call call;
    FERRY_RETURN_IF_ERROR(Begin(call, executable, arguments, argument_count, results, result_count, options));
    FERRY_ASSIGN_OR_RETURN(const std::vector<Tensor> tensors,
                           call.executable->loaded->Run(call.arguments, call.options));
    call.Deliver(tensors, results);
    return absl::OkStatus();
  });
}

ferry_status* ferry_execute_together(const ferry_device_run* given, size_t count) {
  return Guard([&] {
    if (given == nullptr || count == 0) return InvalidArgument("there are no runs");
    absl::Status status = CheckTogether({given, count});
    std::vector<Call> calls(count);
    std::vector<DeviceRun> runs;
    for (size_t i = 0; i < count; ++i) {
      const ferry_device_run& run = given[i];
      if (status.ok())
        status = Begin(calls[i], run.executable, run.arguments, run.argument_count, run.results, run.result_count,
                       run.options);
      if (status.ok()) runs.push_back({calls[i].executable->loaded.get(), calls[i].arguments, calls[i].options});
      if (run.results != nullptr) std::fill_n(run.results, run.result_count, nullptr);
    }
    FERRY_RETURN_IF_ERROR(status);
    FERRY_RETURN_IF_ERROR(RunOnDevices(runs));
    for (size_t i = 0; i < count; ++i) calls[i].Deliver(runs[i].results, given[i].results);
    return absl::OkStatus();
  });
}

ferry_status* ferry_execute_async(const ferry_executable* executable, ferry_tensor* const* arguments,
                                  size_t argument_count, ferry_tensor** results, size_t result_count,
                                  const ferry_execute_options* options, ferry_execution** execution) {
  if (execution == nullptr && results != nullptr) std::fill_n(results, result_count, nullptr);
  return Produce(execution, [&]() -> absl::StatusOr<ferry_execution*> {
    auto started = std::make_unique<ferry_execution>();
    Call& call = started->call;
    FERRY_RETURN_IF_ERROR(Begin(call, executable, arguments, argument_count, results, result_count, options));
    const DeviceState& device = *call.executable->device;
    // It may wait for the host for as long as it likes, and the host for a later run.
    if (call.channels) started->own_stream = device.device->CreateStream();
    Stream& stream = started->own_stream ? *started->own_stream : device.context->compute_stream();
    FERRY_ASSIGN_OR_RETURN(const PendingRun run,
                           call.executable->loaded->Enqueue(stream, std::move(call.arguments), call.options));
    call.Deliver(run.results, results);
    started->done = run.done;
    return started.release();
  });
}

bool ferry_execution_is_done(const ferry_execution* execution) { return execution && execution->done->IsReady(); }

ferry_status* ferry_execution_wait(const ferry_execution* execution) {
  return Guard([&]() -> absl::Status {
    FERRY_REQUIRE(execution);
    return execution->done->Await();
  });
}

ferry_status* ferry_execution_on_done(const ferry_execution* execution, void (*callback)(void*, const ferry_status*),
                                      void* user_data) {
  return Guard([&] {
    FERRY_REQUIRE(execution);
    FERRY_REQUIRE(callback);
    // The callback may release the execution.
    EventRef(execution->done)->AndThen([=](const absl::Status& outcome) {
      callback(user_data, std::unique_ptr<ferry_status>(ToC(outcome)).get());
    });
    return absl::OkStatus();
  });
}

void ferry_execution_release(ferry_execution* execution) {
  if (execution) execution->done->Await().IgnoreError();
  delete execution;
}

ferry_status* ferry_cancellation_create(ferry_cancellation** cancellation) {
  return Produce(cancellation, [] { return new ferry_cancellation{std::make_shared<CancellationManager>()}; });
}

void ferry_cancellation_cancel(ferry_cancellation* cancellation) {
  if (cancellation) cancellation->manager->StartCancel();
}

void ferry_cancellation_release(ferry_cancellation* cancellation) { delete cancellation; }

}  // extern "C"
}  // namespace ferry::c
