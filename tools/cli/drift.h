// --sample: how far quantizing moves a program's results.

#ifndef FERRY_TOOLS_CLI_DRIFT_H_
#define FERRY_TOOLS_CLI_DRIFT_H_

#include <string>

#include "tools/cli/model_flags.h"

namespace ferry::cli {

// Runs the program on this machine as it is and as `options` quantize it. Returns a line for each result.
absl::StatusOr<std::string> DescribeDrift(const std::string& program, const std::string& name,
                                          proto::CompileOptions options, const ShapeSource& shapes,
                                          const ModelFlags& model);

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_DRIFT_H_
