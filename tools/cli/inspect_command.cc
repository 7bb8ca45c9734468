// `ferry inspect`: what a program takes and holds, and what it compiles to.

#include <array>
#include <filesystem>

#include <absl/strings/str_format.h>

#include "compiler/compiler.h"
#include "compiler/report/graph.h"
#include "compiler/report/launches.h"
#include "runtime/executable/signature.h"
#include "runtime/io/file.h"
#include "runtime/os/status.h"
#include "runtime/platforms.h"
#include "tools/cli/command.h"
#include "tools/cli/process.h"
#include "tools/cli/shape_flags.h"

namespace ferry::cli {
namespace {

struct InspectFlags {
  std::string program, graph, entry;
  ShapeFlags shapes;
  DeviceCounts devices;
  DeviceName device;
  bool why = false;
};

void AppendTensors(std::string& text, const char* heading, const std::vector<TensorSpec>& tensors) {
  absl::StrAppend(&text, heading, "\n");
  for (size_t number = 0; const TensorSpec& tensor : tensors) {
    absl::StrAppend(&text, "  ", number++, ": ", tensor.shape.ToString(), tensor.name.empty() ? "" : " ", tensor.name,
                    "\n");
  }
}

std::string Format(const Signature& signature, const proto::Executable& executable, const Report& report) {
  std::string text = absl::StrCat("@", signature.entry, "\n");
  if (signature.device_count() > 1)
    absl::StrAppend(&text, "on each device, of ", signature.replicas, " replicas of ", signature.partitions,
                    " partitions\n");
  AppendTensors(text, "inputs", signature.parameters);
  AppendTensors(text, "results", signature.results);
  for (const Transfer& transfer : signature.transfers) {
    if (transfer.direction == Direction::kCall) continue;
    const char* verb = transfer.direction == Direction::kToHost ? "sends on " : "receives on ";
    AppendTensors(text, absl::StrCat(verb, transfer.ChannelLabel()).c_str(), transfer.values);
  }
  text += "ops\n";
  for (const auto& [name, count] : report.op_counts) absl::StrAppendFormat(&text, "  %6d %s\n", count, name);
  absl::StrAppendFormat(&text,
                        "FLOPs\n  %.0f in one run, with each branch and each loop of unknown length counted once\n",
                        executable.cost().flops());
  absl::StrAppendFormat(
      &text, "memory\n  %d bytes of temporaries\n  %d bytes of scratch for each thread\n  %d bytes of constants\n",
      executable.arena_bytes(), executable.worker_scratch_bytes(), executable.constants().size());
  int64_t prepared_bytes = 0;
  for (const proto::TensorType& bytes : executable.preparation().results()) prepared_bytes += bytes.dims(0);
  if (prepared_bytes > 0) {
    absl::StrAppendFormat(&text, "  %d bytes prepared once from those, in %.0f FLOPs\n", prepared_bytes,
                          executable.preparation().cost().flops());
  }
  if (executable.has_cuda()) text += "launches\n" + DescribeLaunches(executable);
  text += "steps\n";
  for (const Report::Step& step : report.steps) {
    const std::string indent(2 * step.depth + 2, ' ');
    absl::StrAppend(&text, indent, step.what, "  ", step.place, "\n");
    if (!step.why_stored.empty()) absl::StrAppend(&text, indent, "    not fused further: ", step.why_stored, "\n");
  }
  return text;
}

std::string FormatReasons(const Report& report) {
  std::string text = "why\n";
  for (const Report::Reason& reason : report.reasons)
    absl::StrAppend(&text, "  ", reason.place, reason.place.empty() ? "" : ": ", reason.what, " ", reason.outcome, ": ",
                    reason.cause, "\n");
  return text;
}

absl::Status Inspect(const InspectFlags& flags) {
  FERRY_ASSIGN_OR_RETURN(const std::string program, ReadFile(flags.program));
  proto::CompileOptions options;
  options.set_entry(flags.entry.substr(flags.entry.starts_with('@')));
  options.set_device(flags.device.platform);
  options.set_replicas(flags.devices.replicas);
  options.set_partitions(flags.devices.partitions);
  options.set_devices_as_declared(true);
  options.set_pass_shards(true);
  Report report;
  FERRY_ASSIGN_OR_RETURN(const proto::Executable executable,
                         Compile(program, flags.program, options, flags.shapes, &report));
  FERRY_ASSIGN_OR_RETURN(const Signature signature, Signature::FromProto(executable));
  if (!flags.graph.empty()) {
    const std::string extension = std::filesystem::path(flags.graph).extension();
    FERRY_ASSIGN_OR_RETURN(const std::string picture,
                           DrawGraph(report, extension.empty() ? "dot" : extension.substr(1)));
    const auto lock = DelayInterrupts(flags.graph);
    FERRY_RETURN_IF_ERROR(WriteFile(flags.graph, std::array<std::string_view, 1>{picture}));
  }
  return Print(Format(signature, executable, report) + (flags.why ? FormatReasons(report) : ""));
}

}  // namespace

Command InspectCommand() {
  auto flags = std::make_shared<InspectFlags>();
  Command command{
      "inspect",
      "Show a program's signature, ops, cost and kernels",
      {{"PROGRAM", "FILE", "StableHLO text, VHLO bytecode, a serialized jax.export or a .ferry file",
        StoreIn(flags->program)},
       {"--graph", "FILE", "Draw the kernels: FILE.dot, or through Graphviz FILE.svg, .png or .pdf",
        StoreIn(flags->graph)},
       {"--why", "", "Say why each value is stored, each copy kept and each kernel left serial", SetTrue(flags->why)},
       {"--entry", "NAME", "The function to show (default: main)", StoreIn(flags->entry)},
       {"--device", "cpu|cuda", "What to compile for (default: cpu)",
        [flags](const std::string& text) {
          FERRY_ASSIGN_OR_RETURN(flags->device, DeviceName::Parse(text));
          return absl::OkStatus();
        }},
       flags->shapes.Describe()},
      [flags] { return Inspect(*flags); }};
  flags->devices.AddTo(command.options, "as the program declares");
  return command;
}

}  // namespace ferry::cli
