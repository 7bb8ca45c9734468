// Rewrites a program in another format. Its users need not see MLIR.

#ifndef FERRY_MLIR_IO_CONVERT_H_
#define FERRY_MLIR_IO_CONVERT_H_

#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "mlir/vhlo/version.h"

namespace ferry {

struct ConvertOptions {
  // The version of VHLO to write, from vhlo::kOldestVersion to vhlo::kNewestVersion. Without one, text is written.
  std::optional<vhlo::Version> vhlo_version;
  bool strip_debug_info = false;
};

// Takes what ReadProgram takes. Thread-safe.
absl::StatusOr<std::string> ConvertProgram(std::string_view bytes, std::string_view name,
                                           const ConvertOptions& options);

}  // namespace ferry

#endif  // FERRY_MLIR_IO_CONVERT_H_
