// The options that ask for derivatives of a program.

#ifndef FERRY_TOOLS_CLI_DERIVATIVE_FLAGS_H_
#define FERRY_TOOLS_CLI_DERIVATIVE_FLAGS_H_

#include <vector>

#include "proto/options.pb.h"
#include "tools/cli/command.h"

namespace ferry::cli {

// The parsers write to `options`.
void AddDerivativeFlags(std::vector<Option>& list, proto::CompileOptions& options);

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_DERIVATIVE_FLAGS_H_
