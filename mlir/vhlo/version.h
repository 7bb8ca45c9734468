// Releases of StableHLO.

#ifndef FERRY_MLIR_VHLO_VERSION_H_
#define FERRY_MLIR_VHLO_VERSION_H_

#include <compare>
#include <optional>
#include <string>
#include <string_view>

namespace ferry::vhlo {

struct Version {
  int major = 0;
  int minor = 0;
  int patch = 0;

  // From "1.2.3".
  static std::optional<Version> Parse(std::string_view text);
  std::string ToString() const;
  auto operator<=>(const Version&) const = default;
};

inline constexpr Version kOldestVersion = {0, 9};
inline constexpr Version kNewestVersion = {1, 20};

// An artifact's producer string is this and a version.
inline constexpr std::string_view kProducerPrefix = "StableHLO_v";

}  // namespace ferry::vhlo

#endif  // FERRY_MLIR_VHLO_VERSION_H_
