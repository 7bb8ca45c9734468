// Rewrites a program in another format. Its users need not see MLIR.

#ifndef FERRY_MLIR_IO_CONVERT_H_
#define FERRY_MLIR_IO_CONVERT_H_

#include <optional>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "mlir/dialects/vhlo/version.h"

namespace ferry {

struct ConvertOptions {
  bool as_vhlo = false;  // or else as text
  // From vhlo::kOldestVersion to vhlo::kNewestVersion. By default the first from vhlo::kUsualVersion on that fits.
  std::optional<vhlo::Version> vhlo_version;
  bool strip_debug_info = false;
  bool strip_shardings = false;
};

// Takes what ReadProgram takes. Thread-safe.
absl::StatusOr<std::string> ConvertProgram(std::string_view bytes, std::string_view name,
                                           const ConvertOptions& options);

}  // namespace ferry

#endif  // FERRY_MLIR_IO_CONVERT_H_
