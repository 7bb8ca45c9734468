// `ferry check-gradient`: compares a program's gradient with central differences, both in f64.

#include <memory>

#include "compiler/cache/load.h"
#include "runtime/io/file.h"
#include "runtime/io/gradient_check.h"
#include "runtime/io/names.h"
#include "runtime/platforms.h"
#include "tools/cli/derivative_flags.h"
#include "tools/cli/inputs.h"
#include "tools/cli/process.h"

namespace ferry::cli {
namespace {

struct CheckFlags {
  std::string program, entry;
  std::vector<std::string> inputs;
  proto::CompileOptions options;
  GradientCheckOptions check;
};

absl::Status Check(CheckFlags& flags) {
  proto::Derivatives& derivatives = *flags.options.mutable_derivatives();
  *derivatives.mutable_offset() = derivatives.gradient();
  flags.options.set_entry(flags.entry.substr(flags.entry.starts_with('@')));
  FERRY_ASSIGN_OR_RETURN(const Buffer program, ReadFile(flags.program, HostAllocator::Default()));
  FERRY_ASSIGN_OR_RETURN(const std::vector<Input> inputs, ReadInputs(flags.inputs));
  FERRY_ASSIGN_OR_RETURN(const auto device, OpenDevice({}, {}));
  const auto shapes = [&](const std::vector<DeclaredInput>& declared) { return ShapesOfInputs(declared, inputs); };
  FERRY_ASSIGN_OR_RETURN(const LoadedProgram loaded,
                         CompileAndLoad(program, flags.program, flags.options, shapes, *device, nullptr));
  Signature own = loaded.executable->signature();
  if (!own.transfers.empty()) return InvalidArgument("a program that sends or receives cannot be checked");
  if (ExecutableFile::Recognizes(BytesOf(program))) {
    FERRY_ASSIGN_OR_RETURN(const ExecutableFile file, ExecutableFile::Parse(program));
    if (!file.executable().weights().empty())
      return InvalidArgument("weights that are bound cannot be checked; give the program, and the weights as inputs");
  }

  // The offsets come after the inputs, and have no names.
  std::vector<std::string> names(own.parameters.size());
  std::vector<size_t> numbers;
  std::ranges::transform(own.parameters, names.begin(), &TensorSpec::name);
  for (const std::string& name : derivatives.gradient()) {
    FERRY_ASSIGN_OR_RETURN(const std::vector<size_t> found, ParameterNames(names).FindAll(name));
    numbers.insert(numbers.end(), found.begin(), found.end());
  }
  own.parameters.resize(own.parameters.size() - numbers.size());
  FERRY_ASSIGN_OR_RETURN(const std::vector<Tensor> bound, BindInputs(own, inputs));
  std::vector<CheckedInput> checked;
  checked.reserve(numbers.size());
  for (size_t number : numbers)
    checked.push_back({names[number].empty() ? absl::StrCat("input ", number) : names[number], bound[number]});
  const auto run = [&](std::span<const Tensor> offsets) {
    std::vector<Tensor> arguments = bound;
    arguments.insert(arguments.end(), offsets.begin(), offsets.end());
    return loaded.executable->Run(arguments, {.seed = 0});
  };
  FERRY_ASSIGN_OR_RETURN(const std::string outcome, CheckGradient(run, checked, flags.check));
  return Print("The gradient agrees: " + outcome + "\n");
}

}  // namespace

Command CheckGradientCommand() {
  auto flags = std::make_shared<CheckFlags>();
  Command command{
      "check-gradient",
      "Compare a program's gradient with central differences in f64",
      {{"PROGRAM", "FILE", "StableHLO text, VHLO bytecode, a serialized jax.export or a .ferry file",
        StoreIn(flags->program)},
       {"-i,--input", "FILE", "Arguments, from .npy, .npz or .safetensors; may be repeated",
        [flags](const std::string& path) { return StoreIn(flags->inputs.emplace_back())(path); }, /*repeatable=*/true},
       {"--entry", "NAME", "The function to check (default: main)", StoreIn(flags->entry)},
       {"--elements", "N", "How many of each input to check (default: 100)", StoreCount(flags->check.elements)},
       {"--tolerance", "X", "The relative error that passes (default: 1e-5)",
        [flags](const std::string& text) {
          const bool is_number = absl::SimpleAtod(text, &flags->check.tolerance) && flags->check.tolerance > 0;
          return is_number ? absl::OkStatus() : InvalidArgument("'", text, "' is not a positive number");
        }}},
      [flags] { return Check(*flags); }};
  AddDerivativeFlags(command.options, flags->options);
  std::erase_if(command.options, [](const Option& option) { return option.name == "--tangent"; });
  std::ranges::find(command.options, "--gradient", &Option::name)->required = true;
  return command;
}

}  // namespace ferry::cli
