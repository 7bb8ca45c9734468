// Releases of StableHLO.

#ifndef FERRY_MLIR_DIALECTS_VHLO_VERSION_H_
#define FERRY_MLIR_DIALECTS_VHLO_VERSION_H_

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
inline constexpr Version kNewestVersion = {1, 27};
// What is written unless the user or the program asks for another. Later ones lock out readers that are still in use.
inline constexpr Version kUsualVersion = {1, 20};
// From here on an artifact may hold ops and attributes of other dialects.
inline constexpr Version kOtherDialects = {1, 11};

// An artifact's producer string is this and a version.
inline constexpr std::string_view kProducerPrefix = "StableHLO_v";

}  // namespace ferry::vhlo

#endif  // FERRY_MLIR_DIALECTS_VHLO_VERSION_H_
