// The options of `ferry compile` that make a model of a program: weights, names, sizes and quantization.

#ifndef FERRY_TOOLS_CLI_MODEL_FLAGS_H_
#define FERRY_TOOLS_CLI_MODEL_FLAGS_H_

#include <string>
#include <vector>

#include "compiler/compiler.h"
#include "tools/cli/command.h"

namespace ferry::cli {

struct ModelFlags {
  // The parsers write to this object and to `options`.
  void AddTo(std::vector<Option>& list, proto::CompileOptions& options);
  absl::Status Check(const proto::CompileOptions& options) const;

  absl::StatusOr<std::vector<StoredArray>> ReadAllWeights() const;

  std::vector<std::string> weights, samples;  // Paths
};

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_MODEL_FLAGS_H_
