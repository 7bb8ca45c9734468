// A model of PyTorch or TensorFlow needs its framework's exporter, and so the Python package.

#ifndef FERRY_TOOLS_CLI_FRAMEWORKS_H_
#define FERRY_TOOLS_CLI_FRAMEWORKS_H_

#include <span>
#include <string>

#include <absl/status/status.h>

namespace ferry::cli {

// A .pt2 file, a .keras file or a SavedModel's folder.
bool IsFrameworkModel(const std::string& path);

// Becomes `python -m ferry MODEL ARGUMENTS`, which exports the model and then runs the command again. Returns only if
// that cannot start.
absl::Status HandOverToPython(const std::string& model, std::span<char*> arguments);

}  // namespace ferry::cli

#endif  // FERRY_TOOLS_CLI_FRAMEWORKS_H_
