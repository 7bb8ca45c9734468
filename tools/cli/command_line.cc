// The only file that sees CLI11, which is slow to compile and reports by exceptions.

#include <iostream>

#include <CLI/CLI.hpp>

#include "tools/cli/command.h"

namespace ferry::cli {
namespace {

void AddOption(CLI::App& app, const Option& option) {
  auto parse = [&option](const CLI::results_t& values) {
    for (const std::string& value : values) {
      const absl::Status status = option.parse(value);
      if (!status.ok()) throw CLI::ValidationError(option.name, std::string(status.message()));
    }
    return true;
  };
  CLI::Option* added = app.add_option(option.name, CLI::callback_t(parse), option.help);
  added->type_name(option.value_name)->required(option.required || !option.name.starts_with('-'));
  if (option.value_name.empty()) added->expected(0);
  if (option.repeatable) added->take_all();
}

}  // namespace

const Command* ParseCommandLine(int argc, char** argv, std::span<const Command> commands, int& exit_status) {
  CLI::App app("Ferry compiles and runs StableHLO programs.", "ferry");
  app.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App& subcommand = *app.add_subcommand(command.name, command.help);
    for (const Option& option : command.options) AddOption(subcommand, option);
  }
  exit_status = kExitUsage;
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    exit_status = app.exit(help);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands()[0]->get_name() + " ";
    std::cerr << "error: " << error.what() << "\nSee `ferry " << command << "--help`.\n";
    return nullptr;
  }
  for (const Command& command : commands) {
    if (app.got_subcommand(command.name)) return &command;
  }
  std::cerr << app.help();
  return nullptr;
}

}  // namespace ferry::cli
