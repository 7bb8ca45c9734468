// How a subcommand of `ferry` describes itself, and the parser that picks one.

#ifndef FERRY_TOOLS_CLI_COMMAND_H_
#define FERRY_TOOLS_CLI_COMMAND_H_

#include <functional>
#include <span>
#include <string>
#include <vector>

#include <absl/status/status.h>
#include <absl/strings/numbers.h>

namespace ferry::cli {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

struct Option {
  // "--name", or a bare word for a required positional argument.
  std::string name;
  // Empty for a flag.
  std::string value_name;
  std::string help;
  // Called for each occurrence. An error is bad usage.
  std::function<absl::Status(const std::string& value)> parse;
  bool repeatable = false;
  bool required = false;
};

// A parser that keeps the value as it is.
inline auto StoreIn(std::string& target) {
  return [&target](const std::string& value) {
    target = value;
    return value.empty() ? absl::InvalidArgumentError("the value is empty") : absl::OkStatus();
  };
}

inline auto StoreCount(int& target) {
  return [&target](const std::string& value) {
    if (absl::SimpleAtoi(value, &target) && target > 0) return absl::OkStatus();
    return absl::InvalidArgumentError("'" + value + "' is not a positive number");
  };
}

// For a program of several devices. Zero is the command's default.
struct DeviceCounts {
  // The parsers write to this object.
  void AddTo(std::vector<Option>& options, const std::string& by_default) {
    options.push_back({"--replicas", "N", "Run N copies of the program side by side (default: " + by_default + ")",
                       StoreCount(replicas)});
    options.push_back(
        {"--partitions", "N", "Devices for each replica (default: " + by_default + ")", StoreCount(partitions)});
  }

  int replicas = 0, partitions = 0;
};

inline auto SetTrue(bool& flag) {
  return [&flag](const std::string&) {
    flag = true;
    return absl::OkStatus();
  };
}

struct Command {
  std::string name;
  std::string help;
  std::vector<Option> options;
  // Called after the options' parsers. It owns what they write to.
  std::function<absl::Status()> run;
};

// Returns the chosen command. Otherwise prints help or a usage error, sets `exit_status` and returns null.
const Command* ParseCommandLine(int argc, char** argv, std::span<const Command> commands, int& exit_status);

// One file each.
Command RunCommand();
Command BenchCommand();
Command CompileCommand();
Command CheckGradientCommand();
Command ConvertCommand();
Command InspectCommand();
Command DevicesCommand();

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_COMMAND_H_
