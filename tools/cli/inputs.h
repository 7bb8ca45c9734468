// Matches the arrays of a user's files with a program's parameters.

#ifndef FERRY_TOOLS_CLI_INPUTS_H_
#define FERRY_TOOLS_CLI_INPUTS_H_

#include <span>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "compiler/compiler.h"
#include "runtime/executable/signature.h"
#include "runtime/io/stored_array.h"

namespace ferry::cli {

struct Input {
  std::string path;
  StoredArray array;

  // As in "weights.npz: arr_2".
  std::string Origin() const { return array.name.empty() ? path : path + ": " + array.name; }
  bool IsPositional() const;
  // Why no program can take it, with its origin.
  absl::Status CheckUsable() const;
  absl::StatusOr<Tensor> As(const Shape& shape, const std::string& taker) const {
    return array.As(shape, "(" + Origin() + ")", taker);
  }
};

absl::StatusOr<std::vector<Input>> ReadInputs(std::span<const std::string> paths);

// Removes the named entries that no program can take, with a warning.
void LeaveOutUnusable(std::vector<Input>& inputs);

// Puts the bytes and the lengths in place of each array of strings that is in order, or whose name two parameters
// share.
absl::StatusOr<std::vector<Input>> SplitStrings(std::span<const Input> inputs, const Signature& signature);

// One host tensor for each parameter. Named arrays go to the parameters of those names, and positional ones fill the
// rest in order. docs/cli.md has the rules.
absl::StatusOr<std::vector<Tensor>> BindInputs(const Signature& signature, std::span<const Input> given);

// The sizes of the inputs that would be bound to these parameters, whose shapes are not all known yet.
absl::StatusOr<InputShapes> ShapesOfInputs(const std::vector<DeclaredInput>& declared, std::span<const Input> given);

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_INPUTS_H_
