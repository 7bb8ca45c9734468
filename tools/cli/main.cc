// The `ferry` command.

#include <cstdlib>

#include "tools/cli/command.h"
#include "tools/cli/frameworks.h"
#include "tools/cli/mains.h"
#include "tools/cli/process.h"

namespace ferry::cli {
namespace {

int Main(int argc, char** argv) {
  // libzip converts a date for each array of an .npz. Without TZ, the C library looks at a file every time.
  setenv("TZ", "UTC0", /*replace=*/0);
  HandleSignals();
  AllowManyOpenFiles();
  Command commands[] = {RunCommand(),     BenchCommand(),   CompileCommand(), CheckGradientCommand(),
                        ConvertCommand(), InspectCommand(), DevicesCommand()};
  std::string program;
  for (Command& each : commands) {
    for (Option& option : each.options) {
      if (option.name != "PROGRAM") continue;
      option.parse = [&program, own = option.parse](const std::string& path) { return own(program = path); };
    }
  }
  int exit_status = 0;
  const Command* command = ParseCommandLine(argc, argv, commands, exit_status);
  if (command == nullptr) return exit_status;
  const absl::Status status =
      IsFrameworkModel(program) ? HandOverToPython(program, std::span(argv, argc).subspan(1)) : command->run();
  if (status.ok()) return 0;
  PrintError(status);
  return kExitFailure;
}

}  // namespace
}  // namespace ferry::cli

int FerryMain(int argc, char** argv) { return ferry::cli::Main(argc, argv); }
