// --shape: the sizes of the inputs of a program with dynamic shapes.

#ifndef FERRY_TOOLS_CLI_SHAPE_FLAGS_H_
#define FERRY_TOOLS_CLI_SHAPE_FLAGS_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include <absl/status/statusor.h>

#include "compiler/compiler.h"
#include "tools/cli/command.h"

namespace ferry::cli {

class ShapeFlags {
 public:
  // The parser writes to this object.
  Option Describe();

  bool empty() const { return shapes_.empty(); }

  // As the compiler's ShapeSource.
  absl::StatusOr<InputShapes> operator()(const std::vector<DeclaredInput>& inputs) const;

 private:
  absl::Status Parse(const std::string& text);

  std::map<size_t, std::vector<int64_t>> shapes_;
};

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_SHAPE_FLAGS_H_
