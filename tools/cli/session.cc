#include "tools/cli/session.h"

#include <chrono>
#include <filesystem>
#include <list>
#include <set>

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include "compiler/cache/load.h"
#include "runtime/ffi/registry.h"
#include "runtime/io/file.h"
#include "runtime/io/tensor_file.h"
#include "runtime/os/host_limits.h"
#include "runtime/os/seed.h"
#include "tools/cli/derivative_flags.h"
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

absl::StatusOr<uint64_t> ParseSeed(const std::string& text) {
  if (const std::optional<uint64_t> seed = ToSeed(text)) return *seed;
  return InvalidArgument("'", text, "' is not a whole number from 0 to 2^64 - 1");
}

absl::StatusOr<std::pair<std::string, std::string>> ParseFfiTarget(const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) return InvalidArgument("'", text, "' is not TARGET=SYMBOL");
  return std::pair(text.substr(0, equals), text.substr(equals + 1));
}

absl::Status LoadHandlers(const SessionOptions& options) {
  // A bare name is a file here too, and not one that the loader searches for.
  for (const std::string& path : options.ffi_libraries)
    FERRY_RETURN_IF_ERROR(ffi::LoadLibrary(std::filesystem::path(".") / path));
  for (const auto& [target, symbol] : options.ffi_targets) FERRY_RETURN_IF_ERROR(ffi::RegisterSymbol(target, symbol));
  return absl::OkStatus();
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

// How many different values the files hold for each array. The partitions of a sharded program have the same.
int StackHeight(const Signature& signature) {
  return signature.is_sharded ? signature.replicas : signature.device_count();
}

// The arrays as the files hold them.
absl::StatusOr<std::vector<TensorSpec>> Stacked(std::vector<TensorSpec> specs, int height) {
  for (TensorSpec& spec : height > 1 ? std::span(specs) : std::span<TensorSpec>()) {
    std::vector<int64_t> dims = {height};
    dims.insert(dims.end(), spec.shape.dims().begin(), spec.shape.dims().end());
    FERRY_ASSIGN_OR_RETURN(spec.shape, Shape::Create(spec.shape.type(), dims));
  }
  return specs;
}

// With several devices, `{}` in a path stands for the number of each.
std::vector<ChannelFile> ForDevice(std::vector<ChannelFile> files, size_t device, size_t devices) {
  for (ChannelFile& file : files) {
    if (devices > 1) absl::StrReplaceAll({{"{}", absl::StrCat(device)}}, &file.path);
  }
  return files;
}

}  // namespace

std::vector<Option> SessionOptions::Describe() {
  constexpr bool kRepeatable = true;
  std::vector<Option> options = {
      {"PROGRAM", "FILE", "StableHLO text, VHLO bytecode, a serialized jax.export or a .ferry file", StoreIn(program)},
      {"-i,--input", "FILE", "Arguments, from .npy, .npz or .safetensors; may be repeated",
       [this](const std::string& path) { return StoreIn(inputs.emplace_back())(path); }, kRepeatable},
      {"-o,--output", "FILE", "Save the results as .npy, .npz or .safetensors", StoreIn(output)},
      {"--feed", "CHANNEL=FILE", "The values that the program receives on a channel", AppendTo(feeds), kRepeatable},
      {"--collect", "CHANNEL=FILE", "Save the values that it sends on a channel", AppendTo(collects), kRepeatable},
      {"--strings", "", "Print and save each ui8[..., width] that i32[...] follows as strings of those lengths",
       SetTrue(texts.are_joined)},
      {"--ffi-library", "FILE", "A shared library of handlers of XLA's FFI; may be repeated",
       [this](const std::string& path) { return StoreIn(ffi_libraries.emplace_back())(path); }, kRepeatable},
      {"--ffi-target", "TARGET=SYMBOL", "The function of such a library that serves a custom call's target",
       [this](const std::string& text) { return ParseInto(ffi_targets.emplace_back(), ParseFfiTarget)(text); },
       kRepeatable},
      {"--entry", "NAME", "The function to run (default: main)", StoreIn(entry)},
      shapes.Describe(),
      {"--device", "cpu|cuda[:N]", "Where to run, or the first of several devices (default: cpu)",
       ParseInto(device, DeviceName::Parse)},
      {"--threads", "N", "Default: FERRY_NUM_THREADS, else the CPUs that the process may use",
       ParseInto(threads, ParseThreadCount)},
      {"--timeout", "SECONDS", "Stop a run that takes longer", ParseInto(timeout_seconds, ParseSeconds)},
      {"--seed", "N", "Fix the numbers of stablehlo.rng (default: from FERRY_SEED, else new ones)",
       ParseInto(seed, ParseSeed)},
      {"--cpu", "NAME", "Compile for this LLVM CPU, such as x86-64-v3 (default: the host's)", StoreIn(cpu)},
      {"--dump-to", "DIR", "Write the program after each phase of the compiler", StoreIn(dump_to)},
      {"--share-pages", "", "Map a .ferry file in place of reading it; it must not be written over meanwhile",
       SetTrue(share_pages)},
  };
  AddDerivativeFlags(options, compile);
  devices.AddTo(options, "as the program declares");
  return options;
}

absl::StatusOr<std::unique_ptr<Session>> Session::Open(const SessionOptions& options) {
  std::unique_ptr<Session> session(new Session(options));
  FERRY_RETURN_IF_ERROR(session->Prepare());
  return session;
}

absl::Status Session::Prepare() {
  FERRY_ASSIGN_OR_RETURN(members_.emplace_back().device, OpenDevice(options_.device, {.threads = options_.threads}));
  FERRY_ASSIGN_OR_RETURN(const Buffer program, options_.share_pages
                                                   ? MapFile(options_.program, HostAllocator::Default())
                                                   : ReadFile(options_.program, HostAllocator::Default()));
  FERRY_RETURN_IF_ERROR(CheckOutputPaths());
  FERRY_ASSIGN_OR_RETURN(const std::vector<Input> inputs, ReadInputs(options_.inputs));
  FERRY_RETURN_IF_ERROR(LoadHandlers(options_));
  FERRY_RETURN_IF_ERROR(CompileAndLoad(program, inputs));
  FERRY_RETURN_IF_ERROR(BindMembers(inputs));
  if (members_.size() > 1) FERRY_RETURN_IF_ERROR(CheckOutputPaths());
  FERRY_ASSIGN_OR_RETURN(const std::vector<TensorSpec> results, Stacked(signature().results, StackHeight(signature())));
  std::vector<Shape> result_shapes(results.size());
  std::ranges::transform(results, result_shapes.begin(), &TensorSpec::shape);
  return CheckFormatHolds(options_.output, options_.texts.ShapesOf(result_shapes));
}

absl::Status Session::BindMembers(std::span<const Input> inputs) {
  const int height = StackHeight(signature());
  Signature in_files{.entry = signature().entry};
  if (height > 1) absl::StrAppend(&in_files.entry, " on ", height, " devices");
  FERRY_ASSIGN_OR_RETURN(in_files.parameters, Stacked(signature().parameters, height));
  FERRY_ASSIGN_OR_RETURN(const std::vector<Tensor> stacks, BindInputs(in_files, inputs));
  for (size_t number = 0; number < members_.size(); ++number) {
    Member& member = members_[number];
    member.context.emplace(*member.device);
    FERRY_ASSIGN_OR_RETURN(member.channels,
                           FileChannels::Create(signature(), ForDevice(options_.feeds, number, members_.size()),
                                                ForDevice(options_.collects, number, members_.size()), options_.texts));
    const auto row = static_cast<int64_t>(number * height / members_.size());
    for (size_t i = 0; i < stacks.size(); ++i) {
      const Shape& shape = height > 1 ? signature().parameters[i].shape : stacks[i].shape();
      Tensor& argument =
          member.arguments.emplace_back(shape, stacks[i].buffer().Slice(row * shape.byte_size(), shape.byte_size()));
      if (member.device->CanRead(argument)) continue;
      FERRY_ASSIGN_OR_RETURN(argument, member.context->CopyCPUTensorToDeviceSync(argument));
    }
  }
  return absl::OkStatus();
}

absl::Status Session::CheckOutputPaths() const {
  std::vector<ChannelFile> collects, feeds;
  for (size_t number = 0; number < members_.size(); ++number) {
    std::ranges::move(ForDevice(options_.collects, number, members_.size()), std::back_inserter(collects));
    std::ranges::move(ForDevice(options_.feeds, number, members_.size()), std::back_inserter(feeds));
  }
  std::vector<std::string> paths;
  if (!options_.output.empty()) paths.push_back(options_.output);
  if (!options_.trace.empty()) paths.push_back(options_.trace);
  for (const ChannelFile& collect : collects) paths.push_back(collect.path);

  const auto no_interrupts = DelayInterrupts();
  std::error_code ignored;
  const auto identity = [&](const std::string& path) {
    return std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  };
  // A collection stays even after a failure, so it must not replace what the run reads.
  for (const ChannelFile& collect : collects) {
    const auto is_target = [&](const std::string& read) { return identity(read) == identity(collect.path); };
    if (std::ranges::any_of(options_.inputs, is_target) || std::ranges::any_of(feeds, is_target, &ChannelFile::path)) {
      return InvalidArgument("cannot write ", collect.path, ": it is also an input or a feed");
    }
  }
  std::set<std::filesystem::path> taken = {identity(options_.program)};
  for (const std::string& path : paths) {
    FERRY_RETURN_IF_ERROR(CheckWritable(path));
    if (!std::filesystem::is_other(path, ignored) && !taken.insert(identity(path)).second) {
      return InvalidArgument("cannot write ", path, ": it is also the program or another output",
                             members_.size() > 1 ? "; put {} in its name, for the number of each device" : "");
    }
  }
  return absl::OkStatus();
}

absl::Status Session::CompileAndLoad(const Buffer& program, std::span<const Input> inputs) {
  proto::CompileOptions compile_options = options_.compile;
  compile_options.set_entry(options_.entry.substr(options_.entry.starts_with('@')));
  AimAt(device(), options_.device.platform, compile_options);
  if (options_.for_any_threads) compile_options.clear_threads();
  compile_options.set_cpu(options_.cpu);
  compile_options.set_dump_to(options_.dump_to);
  compile_options.set_mark_steps(options_.mark_steps);
  compile_options.set_calls_ffi(ffi::IsInUse());
  compile_options.set_replicas(options_.devices.replicas);
  compile_options.set_partitions(options_.devices.partitions);
  compile_options.set_devices_as_declared(true);
  const auto shapes = [&](const std::vector<DeclaredInput>& declared) {
    if (!options_.shapes.empty()) return options_.shapes(declared);
    if (options_.devices.replicas <= 1) return ShapesOfInputs(declared, inputs);
    return absl::StatusOr<InputShapes>(
        InvalidArgument("with --replicas, give the dynamic sizes of one replica's inputs by --shape"));
  };
  std::unique_ptr<CompilationCache> cache;
  if (options_.cache_dir) {
    FERRY_ASSIGN_OR_RETURN(cache, CompilationCache::Open(*options_.cache_dir));
    if (cache && !cache->folder_status().ok()) PrintWarning(std::string(cache->folder_status().message()));
  }
  const Clock::time_point start = Clock::now();
  FERRY_ASSIGN_OR_RETURN(LoadedProgram loaded,
                         ferry::CompileAndLoad(program, options_.program, compile_options, shapes, device(),
                                               cache.get(), options_.mark_steps ? &report_ : nullptr));
  compile_seconds_ = std::chrono::duration<double>(Clock::now() - start).count();
  members_.front().executable = loaded.executable;
  temporary_bytes_ = loaded.arena_bytes;
  const int count = signature().device_count();
  if (count == 1) return absl::OkStatus();

  // Only now is it known how many share the threads.
  FERRY_ASSIGN_OR_RETURN(auto devices, OpenDevices(options_.device, count, {.threads = options_.threads}));
  const std::unique_ptr<Device> first = std::move(members_.front().device);
  loaded.executable.reset();
  members_.clear();
  for (std::unique_ptr<Device>& device : devices) {
    Member& member = members_.emplace_back(std::move(device));
    FERRY_ASSIGN_OR_RETURN(member.executable, loaded.load_on(*member.device));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<DeviceRun>> Session::Run(Sends sends, RunObserver* observer) {
  std::vector<DeviceRun> runs;
  std::list<Rendezvous> rendezvous;
  for (Member& member : members_) {
    RunOptions& options = runs.emplace_back(member.executable.get(), member.arguments).options;
    options.observer = std::exchange(observer, nullptr);
    options.seed = options_.seed;
    if (!signature().transfers.empty()) {
      options.channels = &rendezvous.emplace_back();
      member.channels->Connect(rendezvous.back(), sends);
    }
    if (options_.timeout_seconds) {
      const std::chrono::duration<double> timeout(*options_.timeout_seconds);
      options.deadline = Clock::now() + std::chrono::ceil<Clock::duration>(timeout);
    }
  }
  FERRY_RETURN_IF_ERROR(RunOnDevices(runs));
  return runs;
}

absl::Status Session::CloseCollections() {
  const auto no_interrupts = DelayInterrupts();
  absl::Status status;
  for (Member& member : members_) status.Update(member.channels->Close());
  return status;
}

// On the host, as the files hold them.
absl::StatusOr<std::vector<Tensor>> Session::JoinResults(std::span<const DeviceRun> runs) {
  const int height = StackHeight(signature());
  FERRY_ASSIGN_OR_RETURN(const std::vector<TensorSpec> specs, Stacked(signature().results, height));
  const auto on_host = [&](int row, size_t i) -> absl::StatusOr<Tensor> {
    const size_t number = row * members_.size() / height;
    const Tensor& result = runs[number].results[i];
    return device().shares_host_memory() ? result : members_[number].context->CopyDeviceTensorToCPUSync(result);
  };
  std::vector<Tensor> stacks(specs.size());
  for (size_t i = 0; i < specs.size(); ++i) {
    FERRY_ASSIGN_OR_RETURN(stacks[i], height == 1 ? on_host(0, i) : Tensor::Allocate(specs[i].shape));
    for (int row = 0; row < height && height > 1; ++row) {
      FERRY_ASSIGN_OR_RETURN(const Tensor result, on_host(row, i));
      std::ranges::copy(result.elements<char>(), stacks[i].buffer().data() + row * result.buffer().size());
    }
  }
  return stacks;
}

absl::StatusOr<std::vector<Tensor>> Session::RunAndSave(Sends sends) {
  const OnInterrupt close_collections([this] { return CloseCollections(); });
  // The deadline alone cannot end a run that is inside one long kernel, or printing to a full pipe.
  constexpr double kGraceSeconds = 0.1;
  std::optional<Watchdog> watchdog;
  if (options_.timeout_seconds) watchdog.emplace(*options_.timeout_seconds + kGraceSeconds);
  const absl::StatusOr<std::vector<DeviceRun>> runs = Run(sends);
  watchdog.reset();
  absl::Status saved = CloseCollections();
  if (!runs.ok()) {
    PrintError(saved);
    return runs.status();
  }
  FERRY_ASSIGN_OR_RETURN(const std::vector<Tensor> arrays, JoinResults(*runs));
  FERRY_ASSIGN_OR_RETURN(std::vector<Tensor> results, options_.texts.Of(arrays));
  if (!options_.output.empty()) {
    const auto no_interrupts = DelayInterrupts(options_.output);
    saved.Update(WriteTensorFile(options_.output, results));
  }
  FERRY_RETURN_IF_ERROR(saved);
  return results;
}

}  // namespace ferry::cli
