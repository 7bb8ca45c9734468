// `ferry compile`: a program as a .ferry file, or as a library with a C header.

#include <array>
#include <filesystem>
#include <optional>

#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>

#include "compiler/aot/header.h"
#include "compiler/aot/library.h"
#include "compiler/cache/load.h"
#include "compiler/compiler.h"
#include "runtime/io/file.h"
#include "runtime/os/status.h"
#include "runtime/platforms.h"
#include "tools/cli/command.h"
#include "tools/cli/derivative_flags.h"
#include "tools/cli/drift.h"
#include "tools/cli/model_flags.h"
#include "tools/cli/process.h"
#include "tools/cli/progress.h"
#include "tools/cli/shape_flags.h"

namespace ferry::cli {
namespace {

enum class Emit { kExecutable, kStatic, kShared };

struct CompileFlags {
  std::string program, output, name, entry;
  std::optional<Emit> emit;
  proto::CompileOptions options;
  ShapeFlags shapes;
  ModelFlags model;
  DeviceCounts devices;
  bool carry_prepared = false;
};

absl::Status ParseEmit(const std::string& text, CompileFlags& flags) {
  if (text == "executable") flags.emit = Emit::kExecutable;
  if (text == "static") flags.emit = Emit::kStatic;
  if (text == "shared") flags.emit = Emit::kShared;
  return flags.emit ? absl::OkStatus() : InvalidArgument("'", text, "' is not executable, static or shared");
}

absl::Status ParseDevice(const std::string& text, CompileFlags& flags) {
  FERRY_ASSIGN_OR_RETURN(const DeviceName device, DeviceName::Parse(text));
  flags.options.set_device(device.platform);
  return absl::OkStatus();
}

Emit EmitFor(const std::filesystem::path& output) {
  if (output.extension() == ".a") return Emit::kStatic;
  return output.extension() == ".so" ? Emit::kShared : Emit::kExecutable;
}

absl::Status CheckOutput(const CompileFlags& flags, const std::string& path) {
  const auto is_target = [&](const std::string& read) {
    std::error_code ignored;
    return std::filesystem::equivalent(path, read, ignored);
  };
  if (is_target(flags.program)) return InvalidArgument("cannot write ", path, ": it is also the program");
  if (std::ranges::any_of(flags.model.weights, is_target) || std::ranges::any_of(flags.model.samples, is_target))
    return InvalidArgument("cannot write ", path, ": it also holds weights or samples");
  const auto no_interrupts = DelayInterrupts();
  return CheckWritable(path);
}

absl::StatusOr<CompileInputs> InputsFor(const CompileFlags& flags, Progress& progress) {
  FERRY_ASSIGN_OR_RETURN(std::vector<StoredArray> weights, flags.model.ReadAllWeights());
  return CompileInputs{std::move(weights), std::bind_front(&Progress::TurnTo, &progress)};
}

absl::Status EmitExecutable(const CompileFlags& flags, const std::string& program, Progress& progress) {
  FERRY_ASSIGN_OR_RETURN(CompileInputs inputs, InputsFor(flags, progress));
  FERRY_ASSIGN_OR_RETURN(const ExecutableFile file,
                         ferry::CompileToFile(program, flags.program, flags.options, flags.shapes, std::move(inputs)));
  progress.TurnTo("writing " + flags.output);
  const auto no_interrupts = DelayInterrupts(flags.output);
  return file.Write(flags.output);
}

// "libmy-model.so.1" gives "my_model".
std::string NameOfLibrary(const std::string& file_name) {
  std::string name(absl::StripPrefix(file_name.substr(0, file_name.find('.')), "lib"));
  for (char& c : name) c = absl::ascii_isalnum(c) ? c : '_';
  return name;
}

// Nobody named the header's path, so a file of the user's own may be there.
absl::Status CheckGeneratedOrMissing(const std::string& header) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(header, ignored)) return absl::OkStatus();
  FERRY_ASSIGN_OR_RETURN(const std::string text, ReadFile(header));
  if (text.empty() || aot::IsGeneratedHeader(text)) return absl::OkStatus();
  return InvalidArgument("cannot write ", header, ": a file that Ferry did not make is there; choose another --name");
}

absl::Status EmitLibrary(const CompileFlags& flags, const std::string& program, Progress& progress) {
  if (flags.options.device() == "cuda") {
    return InvalidArgument("a library runs on a CPU; for a GPU, use --emit executable");
  }
  const std::filesystem::path output = flags.output;
  const aot::LibraryOptions options = {.name = flags.name.empty() ? NameOfLibrary(output.filename()) : flags.name,
                                       .shared = flags.emit == Emit::kShared,
                                       .file_name = output.filename()};
  if (const absl::Status status = aot::CheckLibraryName(options.name); !status.ok()) {
    return InvalidArgument(status.message(), "; give the library a --name");
  }
  const std::string header = output.parent_path() / (options.name + ".h");
  if (options.file_name == options.name + ".h") {
    return InvalidArgument("cannot write ", header, ": it is also the header");
  }
  FERRY_RETURN_IF_ERROR(CheckOutput(flags, header));
  FERRY_RETURN_IF_ERROR(CheckGeneratedOrMissing(header));

  FERRY_ASSIGN_OR_RETURN(CompileInputs inputs, InputsFor(flags, progress));
  FERRY_ASSIGN_OR_RETURN(proto::Executable executable,
                         Compile(program, flags.program, flags.options, flags.shapes, nullptr, std::move(inputs)));
  progress.TurnTo("writing " + flags.output);
  FERRY_ASSIGN_OR_RETURN(const aot::Library library, aot::MakeLibrary(std::move(executable), options));
  const auto no_interrupts = DelayInterrupts(flags.output);
  FERRY_RETURN_IF_ERROR(
      WriteFile(flags.output, std::vector<std::string_view>(library.pieces.begin(), library.pieces.end())));
  return WriteFile(header, std::array<std::string_view, 1>{library.header});
}

absl::Status CompileToFile(CompileFlags& flags) {
  flags.options.set_entry(flags.entry.substr(flags.entry.starts_with('@')));
  flags.options.set_replicas(flags.devices.replicas);
  flags.options.set_partitions(flags.devices.partitions);
  if (!flags.emit) flags.emit = EmitFor(flags.output);
  flags.options.set_carry_prepared(flags.carry_prepared);
  flags.options.set_for_library(flags.emit != Emit::kExecutable);
  if (!flags.shapes.empty() && !flags.options.sizes().empty())
    return InvalidArgument("--shape fixes all sizes; to fix one beside --size, give it equal bounds");
  FERRY_RETURN_IF_ERROR(flags.model.Check(flags.options));
  FERRY_ASSIGN_OR_RETURN(const std::string program, ReadFile(flags.program));
  FERRY_RETURN_IF_ERROR(CheckOutput(flags, flags.output));
  Progress progress;
  if (!flags.model.samples.empty()) {
    progress.TurnTo("running the samples");
    FERRY_ASSIGN_OR_RETURN(const std::string drift,
                           DescribeDrift(program, flags.program, flags.options, flags.shapes, flags.model));
    FERRY_RETURN_IF_ERROR(Print(drift));
  }
  return (flags.emit == Emit::kExecutable ? EmitExecutable : EmitLibrary)(flags, program, progress);
}

}  // namespace

Command CompileCommand() {
  auto flags = std::make_shared<CompileFlags>();
  proto::CompileOptions& options = flags->options;
  Command command{
      "compile",
      "Compile a program to a .ferry file, or to a library with a C header",
      {{"PROGRAM", "FILE", "StableHLO text, VHLO bytecode, a serialized jax.export or a .ferry file",
        StoreIn(flags->program)},
       {"-o,--output", "FILE", "Where to write", StoreIn(flags->output), /*repeatable=*/false, /*required=*/true},
       {"--emit", "executable|static|shared", "Default: static for FILE.a, shared for FILE.so, else executable",
        [flags](const std::string& text) { return ParseEmit(text, *flags); }},
       {"--name", "SYMBOL", "A library's prefix, as in SYMBOL_run and SYMBOL.h (default: from libSYMBOL.so)",
        [flags](const std::string& text) { return aot::CheckLibraryName(flags->name = text); }},
       {"--entry", "NAME", "The function to compile (default: main)", StoreIn(flags->entry)},
       {"--device", "cpu|cuda", "What will run it (default: cpu)",
        [flags](const std::string& text) { return ParseDevice(text, *flags); }},
       {"--target", "TRIPLE", "x86_64-linux-gnu or aarch64-linux-gnu (default: this machine)",
        StoreIn(*options.mutable_target())},
       {"--cpu", "NAME",
        "An LLVM CPU such as x86-64-v3, or for a library a list (default: the host's, and for a library each level)",
        StoreIn(*options.mutable_cpu())},
       {"--arch", "sm_90", "The GPU's architecture, for --device cuda", StoreIn(*options.mutable_arch())},
       {"--carry-prepared", "", "Do the work on constants now, and not in the first run; a library always does",
        SetTrue(flags->carry_prepared)},
       flags->shapes.Describe(),
       {"--dump-to", "DIR", "Write the program after each phase of the compiler", StoreIn(*options.mutable_dump_to())}},
      [flags] { return CompileToFile(*flags); }};
  flags->model.AddTo(command.options, options);
  AddDerivativeFlags(command.options, options);
  flags->devices.AddTo(command.options, "1");
  return command;
}

}  // namespace ferry::cli
