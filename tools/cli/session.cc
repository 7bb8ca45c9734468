#include "tools/cli/session.h"

#include <chrono>
#include <filesystem>
#include <set>

#include <absl/strings/numbers.h>

#include "compiler/load.h"
#include "runtime/host_limits.h"
#include "runtime/io/file.h"
#include "runtime/io/tensor_file.h"
#include "tools/cli/process.h"

namespace ferry::cli {
namespace {

using Clock = std::chrono::steady_clock;

absl::StatusOr<double> ParseSeconds(const std::string& text) {
  constexpr double kMaxSeconds = 1e9;
  double seconds;
  if (absl::SimpleAtod(text, &seconds) && seconds > 0 && seconds <= kMaxSeconds) return seconds;
  return InvalidArgument("'", text, "' is not a positive number of seconds");
}

template <typename Target, typename Parser>
auto ParseInto(Target& target, Parser parse) {
  return [&target, parse](const std::string& text) -> absl::Status {
    FERRY_ASSIGN_OR_RETURN(target, parse(text));
    return absl::OkStatus();
  };
}

auto AppendTo(std::vector<ChannelFile>& list) {
  return [&list](const std::string& text) { return ParseInto(list.emplace_back(), ChannelFile::Parse)(text); };
}

}  // namespace

std::vector<Option> SessionOptions::Describe() {
  constexpr bool kRepeatable = true;
  return {
      {"PROGRAM", "FILE", "StableHLO text, VHLO bytecode, a serialized jax.export or a .ferry file", StoreIn(program)},
      {"-i,--input", "FILE", "Arguments, from .npy, .npz or .safetensors; may be repeated",
       [this](const std::string& path) { return StoreIn(inputs.emplace_back())(path); }, kRepeatable},
      {"-o,--output", "FILE", "Save the results as .npy, .npz or .safetensors", StoreIn(output)},
      {"--feed", "CHANNEL=FILE", "The values that the program receives on a channel", AppendTo(feeds), kRepeatable},
      {"--collect", "CHANNEL=FILE", "Save the values that it sends on a channel", AppendTo(collects), kRepeatable},
      {"--entry", "NAME", "The function to run (default: main)", StoreIn(entry)},
      shapes.Describe(),
      {"--device", "cpu|cuda[:N]", "Where to run (default: cpu)", ParseInto(device, DeviceName::Parse)},
      {"--threads", "N", "Default: FERRY_NUM_THREADS, else the CPUs that the process may use",
       ParseInto(threads, ParseThreadCount)},
      {"--timeout", "SECONDS", "Stop a run that takes longer", ParseInto(timeout_seconds, ParseSeconds)},
      {"--cpu", "NAME", "Compile for this LLVM CPU, such as x86-64-v3 (default: the host's)", StoreIn(cpu)},
      {"--dump-to", "DIR", "Write the program after each phase of the compiler", StoreIn(dump_to)},
  };
}

absl::StatusOr<std::unique_ptr<Session>> Session::Open(const SessionOptions& options) {
  std::unique_ptr<Session> session(new Session(options));
  FERRY_RETURN_IF_ERROR(session->Prepare());
  return session;
}

absl::Status Session::Prepare() {
  FERRY_ASSIGN_OR_RETURN(device_, OpenDevice(options_.device, {.threads = options_.threads}));
  context_.emplace(*device_);
  FERRY_ASSIGN_OR_RETURN(const Buffer program, MapFile(options_.program, ExecutableFile::kPrefix));
  FERRY_RETURN_IF_ERROR(CheckOutputPaths());
  FERRY_ASSIGN_OR_RETURN(const std::vector<Input> inputs, ReadInputs(options_.inputs));
  FERRY_RETURN_IF_ERROR(CompileAndLoad(program, inputs));

  FERRY_ASSIGN_OR_RETURN(arguments_, BindInputs(signature(), inputs));
  FERRY_ASSIGN_OR_RETURN(channels_, FileChannels::Create(signature(), options_.feeds, options_.collects));
  std::vector<Shape> result_shapes;
  for (const TensorSpec& result : signature().results) result_shapes.push_back(result.shape);
  FERRY_RETURN_IF_ERROR(CheckFormatHolds(options_.output, result_shapes));

  for (Tensor& argument : arguments_) {
    if (device_->CanRead(argument)) continue;
    FERRY_ASSIGN_OR_RETURN(argument, context_->CopyCPUTensorToDeviceSync(argument));
  }
  return absl::OkStatus();
}

absl::Status Session::CheckOutputPaths() const {
  std::vector<std::string> paths;
  if (!options_.output.empty()) paths.push_back(options_.output);
  if (!options_.trace.empty()) paths.push_back(options_.trace);
  for (const ChannelFile& collect : options_.collects) paths.push_back(collect.path);

  const auto no_interrupts = DelayInterrupts();
  std::error_code ignored;
  const auto identity = [&](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  };
  // A collection is saved even after a failure, so it must not replace what the run reads.
  for (const ChannelFile& collect : options_.collects) {
    const auto is_target = [&](const std::string& read) { return identity(read) == identity(collect.path); };
    if (std::ranges::any_of(options_.inputs, is_target) ||
        std::ranges::any_of(options_.feeds, is_target, &ChannelFile::path)) {
      return InvalidArgument("cannot write ", collect.path, ": it is also an input or a feed");
    }
  }
  std::set<std::filesystem::path> taken = {identity(options_.program)};
  for (const std::string& path : paths) {
    FERRY_RETURN_IF_ERROR(CheckWritable(path));
    if (!std::filesystem::is_other(path, ignored) && !taken.insert(identity(path)).second) {
      return InvalidArgument("cannot write ", path, ": it is also the program or another output");
    }
  }
  return absl::OkStatus();
}

absl::Status Session::CompileAndLoad(const Buffer& program, std::span<const Input> inputs) {
  proto::CompileOptions compile_options;
  compile_options.set_entry(options_.entry.substr(options_.entry.starts_with('@')));
  compile_options.set_device(options_.device.platform);
  compile_options.set_arch(device_->architecture());
  compile_options.set_cpu(options_.cpu);
  compile_options.set_dump_to(options_.dump_to);
  compile_options.set_mark_steps(options_.mark_steps);
  const auto shapes = [&](const std::vector<DeclaredInput>& declared) {
    return options_.shapes.empty() ? ShapesOfInputs(declared, inputs) : options_.shapes(declared);
  };
  std::unique_ptr<CompilationCache> cache;
  if (options_.cache_dir) {
    FERRY_ASSIGN_OR_RETURN(cache, CompilationCache::Open(*options_.cache_dir));
  }
  const Clock::time_point start = Clock::now();
  FERRY_ASSIGN_OR_RETURN(const LoadedProgram loaded,
                         ferry::CompileAndLoad(program, options_.program, compile_options, shapes, *device_,
                                               cache.get(), options_.mark_steps ? &report_ : nullptr));
  compile_seconds_ = std::chrono::duration<double>(Clock::now() - start).count();
  executable_ = loaded.executable;
  temporary_bytes_ = loaded.arena_bytes;
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Tensor>> Session::Run(Sends sends, RunObserver* observer) {
  RunOptions run_options{.observer = observer};
  std::optional<Rendezvous> rendezvous;
  if (!signature().transfers.empty()) {
    run_options.channels = &rendezvous.emplace();
    channels_->Connect(*rendezvous, sends);
  }
  if (options_.timeout_seconds) {
    const std::chrono::duration<double> timeout(*options_.timeout_seconds);
    run_options.deadline = Clock::now() + std::chrono::ceil<Clock::duration>(timeout);
  }
  return executable_->Run(arguments_, run_options);
}

absl::StatusOr<std::vector<Tensor>> Session::RunAndSave(Sends sends) {
  const OnInterrupt save_collected([this] { return channels_->Save(); });
  // The deadline alone cannot end a run that is inside one long kernel, or printing to a full pipe.
  constexpr double kGraceSeconds = 0.1;
  std::optional<Watchdog> watchdog;
  if (options_.timeout_seconds) watchdog.emplace(*options_.timeout_seconds + kGraceSeconds);
  absl::StatusOr<std::vector<Tensor>> results = Run(sends);
  watchdog.reset();
  absl::Status saved = channels_->Save();
  if (!results.ok()) {
    PrintError(saved);
    return results;
  }
  for (Tensor& result : *results) {
    if (device_->shares_host_memory()) break;
    FERRY_ASSIGN_OR_RETURN(result, context_->CopyDeviceTensorToCPUSync(result));
  }
  if (!options_.output.empty()) {
    const auto no_interrupts = DelayInterrupts(options_.output);
    saved.Update(WriteTensorFile(options_.output, *results));
  }
  FERRY_RETURN_IF_ERROR(saved);
  return results;
}

}  // namespace ferry::cli
