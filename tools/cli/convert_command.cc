// `ferry convert`: a program as text, or as VHLO of any version.

#include <array>
#include <memory>

#include <absl/strings/str_cat.h>

#include "compiler/stored_program.h"
#include "mlir/io/convert.h"
#include "runtime/io/file.h"
#include "runtime/os/status.h"
#include "tools/cli/command.h"
#include "tools/cli/process.h"

namespace ferry::cli {
namespace {

struct ConvertFlags {
  std::string program;
  std::string output;
  ConvertOptions options;
};

absl::Status ParseVersion(const std::string& text, std::optional<vhlo::Version>& version) {
  version = vhlo::Version::Parse(text);
  if (version && *version >= vhlo::kOldestVersion && *version <= vhlo::kNewestVersion) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("expected a version from ", vhlo::kOldestVersion.ToString(), " to ",
                                                 vhlo::kNewestVersion.ToString(), ", not ", text));
}

absl::Status Convert(ConvertFlags& flags) {
  std::optional<vhlo::Version>& version = flags.options.vhlo_version;
  if (version && flags.output.ends_with(".mlir")) {
    return absl::InvalidArgumentError("text has no version; write a .vhlo file, or leave out --target-version");
  }
  flags.options.as_vhlo = version || flags.output.ends_with(".vhlo");
  FERRY_ASSIGN_OR_RETURN(std::string program, ReadFile(flags.program));
  if (StoredProgram::IsIn(program)) {
    FERRY_ASSIGN_OR_RETURN(StoredProgram stored, StoredProgram::Open(program, flags.program, {}, nullptr));
    program = std::move(stored.source);
  }
  FERRY_ASSIGN_OR_RETURN(const std::string converted, ConvertProgram(program, flags.program, flags.options));
  const auto lock = DelayInterrupts(flags.output);
  return WriteFile(flags.output, std::array<std::string_view, 1>{converted});
}

}  // namespace

Command ConvertCommand() {
  auto flags = std::make_shared<ConvertFlags>();
  return {
      "convert",
      "Write a program as StableHLO text, or as VHLO of any version",
      {{"PROGRAM", "FILE", "StableHLO text, VHLO bytecode, a serialized jax.export or a .ferry file",
        StoreIn(flags->program)},
       {"-o,--output", "FILE", "Where to write: OUT.vhlo for bytecode, OUT.mlir for text", StoreIn(flags->output),
        /*repeatable=*/false, /*required=*/true},
       {"--target-version", "X.Y.Z", "The version of VHLO to write (default: 1.20.0, or later if the program needs it)",
        [flags](const std::string& text) { return ParseVersion(text, flags->options.vhlo_version); }},
       {"--strip-debuginfo", "", "Leave out source locations", SetTrue(flags->options.strip_debug_info)},
       {"--strip-shardings", "", "Leave out shardings, for a program that runs on one device",
        SetTrue(flags->options.strip_shardings)}},
      [flags] { return Convert(*flags); }};
}

}  // namespace ferry::cli
