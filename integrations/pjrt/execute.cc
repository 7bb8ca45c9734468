#include "integrations/pjrt/execute.h"

#include <algorithm>
#include <csignal>
#include <optional>

#include <absl/container/flat_hash_map.h>
#include <absl/strings/match.h>

#include "integrations/pjrt/buffer.h"
#include "integrations/pjrt/executable.h"
#include "integrations/pjrt/host_callbacks.h"
#include "integrations/pjrt/named_channels.h"

namespace ferry::pjrt {
namespace {

using Args = PJRT_LoadedExecutable_Execute_Args;

// Waking another thread and being woken by it would be a noticeable part of a shorter run.
constexpr std::chrono::milliseconds kMaxInlineTime(1);

struct Arguments {
  std::vector<Tensor> tensors;
  // Second references, which keep a run from taking over read-only memory.
  std::vector<Buffer> protections;
  bool donates = false;
};

absl::StatusOr<Tensor> ReadArgument(const PJRT_Buffer& buffer, const PJRT_Device& device) {
  if (buffer.memory().device != &device) return InvalidArgument("it is not on ", device.description.text);
  FERRY_ASSIGN_OR_RETURN(Tensor tensor, buffer.tensor());
  if (device.device->CanRead(tensor)) return tensor;
  return CopyToMemory(tensor, buffer.memory(), *device.memories[0]);
}

// Deletes the buffers that the program may overwrite, or none if it fails.
absl::Status Donate(const Args& args, std::span<PJRT_Buffer* const> buffers, Arguments& arguments) {
  const Program& program = *args.executable->program;
  const std::span kept(args.options->non_donatable_input_indices, args.options->num_non_donatable_input_indices);
  absl::flat_hash_map<PJRT_Buffer*, int> donated;
  for (int i = 0; i < std::ssize(buffers); ++i) {
    const int parameter = program.parameter_of_argument[i];
    if (parameter == Program::kToken || !program.signature.parameters[parameter].donated) continue;
    if (std::ranges::find(kept, i) == kept.end()) donated.emplace(buffers[i], i);
    if (buffers[i]->access() == PJRT_Buffer::Access::kReadOnly) {
      arguments.protections.push_back(arguments.tensors[parameter].buffer());
    }
  }
  if (donated.empty()) return absl::OkStatus();
  for (int i = 0; i < std::ssize(buffers); ++i) {
    if (const auto found = donated.find(buffers[i]); found != donated.end() && found->second != i) {
      return InvalidArgument("argument ", found->second, " of ", program.name,
                             " is donated, but the same buffer is also argument ", i);
    }
  }
  for (const auto& [buffer, index] : donated) buffer->Delete();
  arguments.donates = true;
  return absl::OkStatus();
}

absl::StatusOr<Arguments> TakeArguments(const Args& args) {
  const Program& program = *args.executable->program;
  if (args.num_args != program.parameter_of_argument.size()) {
    return InvalidArgument(program.name, " takes ", program.parameter_of_argument.size(), " arguments, but got ",
                           args.num_args);
  }
  const std::span<PJRT_Buffer* const> buffers(args.argument_lists[0], args.num_args);
  Arguments arguments;
  arguments.tensors.reserve(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    // Effects are in order without tokens, because a run that has any is over when Execute returns.
    if (program.parameter_of_argument[i] == Program::kToken) continue;
    absl::StatusOr<Tensor> tensor = ReadArgument(*buffers[i], *args.executable->device);
    if (!tensor.ok()) return ErrorAt(absl::StrCat("argument ", i, " of ", program.name), tensor.status());
    arguments.tensors.push_back(*std::move(tensor));
  }
  FERRY_RETURN_IF_ERROR(Donate(args, buffers, arguments));
  return arguments;
}

void ConnectChannels(const Args& args, Rendezvous& rendezvous) {
  ConnectCallbacks(*args.options, rendezvous);
  for (const Transfer& transfer : args.executable->program->signature.transfers) {
    if (!IsNamedChannel(transfer)) continue;
    const auto exchange = [&transfer](auto values) { return ExchangeByName(transfer, values); };
    transfer.direction == Direction::kToHost ? rendezvous.OnSend(transfer, exchange)
                                             : rendezvous.OnRecv(transfer, exchange);
  }
}

// After Ctrl-C the interpreter raises its own exception as soon as Execute returns, unless Execute fails. So the
// failure goes to whoever still uses a result.
absl::StatusOr<PendingRun> InterruptedRun(const LoadedExecutable& executable, const absl::Status& cause) {
  PendingRun run;
  const EventRef failed = ResolvedEvent(cause);
  for (const TensorSpec& result : executable.signature().results) {
    FERRY_ASSIGN_OR_RETURN(run.results.emplace_back(), executable.device().Allocate(result.shape, failed));
  }
  return run;
}

absl::StatusOr<PendingRun> RunInline(const Args& args, std::span<const Tensor> arguments) {
  PJRT_LoadedExecutable& executable = *args.executable;
  InterruptibleRun interruptible(executable.device->queue.cancellation(), *executable.run_time);
  RunOptions options = {.cancellation = &interruptible.cancellation(), .donate = true};
  std::optional<Rendezvous> rendezvous;
  if (!executable.program->signature.transfers.empty()) {
    ConnectChannels(args, rendezvous.emplace());
    options.channels = &*rendezvous;
  }
  const Clock::time_point start = Clock::now();
  absl::StatusOr<std::vector<Tensor>> results = executable.loaded->Run(arguments, options);
  if (results.ok()) {
    *executable.run_time = std::max(Clock::now() - start, Clock::duration(1));
    return PendingRun{*std::move(results), nullptr};
  }
  if (!interruptible.SawInterrupt()) return results.status();
  // jaxlib has turned the exception into text if a callback was running, so the interpreter must raise it again.
  const absl::string_view message = results.status().message();
  if (absl::StrContains(message, "CpuCallback error") && absl::StrContains(message, "KeyboardInterrupt")) {
    std::raise(SIGINT);
  } else if (!absl::IsCancelled(results.status())) {
    return results.status();
  }
  return InterruptedRun(*executable.loaded, results.status());
}

bool IsReady(const Tensor& tensor) { return !tensor.definition_event() || tensor.definition_event()->IsReady(); }

absl::StatusOr<PendingRun> Dispatch(const Args& args, Arguments& arguments) {
  PJRT_LoadedExecutable& executable = *args.executable;
  RunQueue& queue = executable.device->queue;
  // Memory that an earlier run still holds would be copied, not updated in place.
  if (arguments.donates) queue.Drain();
  // No stream ever waits for the host, so a callback may run other programs and wait for them.
  if (!executable.program->signature.transfers.empty()) return RunInline(args, arguments.tensors);
  const Clock::duration time = *executable.run_time;
  if (time != Clock::duration::zero() && time <= kMaxInlineTime && queue.IsIdle() &&
      std::ranges::all_of(arguments.tensors, IsReady)) {
    return RunInline(args, arguments.tensors);
  }
  return queue.Enqueue(*executable.loaded, std::move(arguments.tensors), executable.run_time);
}

absl::Status Execute(Args& args) {
  PJRT_Device& device = *args.executable->device;
  const Program& program = *args.executable->program;
  if (args.executable->deleted) return InvalidArgument(program.name, " has been deleted");
  if (args.num_devices != 1 || (args.execute_device != nullptr && args.execute_device != &device)) {
    return InvalidArgument(program.name, " was compiled to run on ", device.description.text, " alone");
  }
  FERRY_ASSIGN_OR_RETURN(Arguments arguments, TakeArguments(args));
  FERRY_ASSIGN_OR_RETURN(PendingRun run, Dispatch(args, arguments));

  const auto memory_of = [&](size_t output) -> PJRT_Memory& {
    return *device.memories[program.outputs.memory_kinds[output]];
  };
  for (size_t i = 0; i < program.result_of_output.size() && !device.device->shares_host_memory(); ++i) {
    if (program.result_of_output[i] == Program::kToken || !memory_of(i).is_on_host()) continue;
    Tensor& result = run.results[program.result_of_output[i]];
    FERRY_ASSIGN_OR_RETURN(result, CopyToMemory(result, *device.memories[0], memory_of(i)));
  }
  for (size_t i = 0; i < program.result_of_output.size(); ++i) {
    const int result = program.result_of_output[i];
    args.output_lists[0][i] = new PJRT_Buffer(
        memory_of(i), result == Program::kToken ? Tensor({}, {}, nullptr, run.done) : std::move(run.results[result]));
  }
  if (args.device_complete_events != nullptr) args.device_complete_events[0] = new PJRT_Event{std::move(run.done)};
  return absl::OkStatus();
}

}  // namespace

void DefineExecute(PJRT_Api& api) {
  Define(api.PJRT_LoadedExecutable_Execute, [](auto& args) { return Execute(args); });
}

}  // namespace ferry::pjrt
