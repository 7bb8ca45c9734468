#include "mlir/dialects/vhlo/version.h"

#include <llvm/ADT/StringRef.h>
#include <llvm/Support/FormatVariadic.h>

namespace ferry::vhlo {

std::optional<Version> Version::Parse(std::string_view text) {
  llvm::SmallVector<llvm::StringRef, 3> parts;
  llvm::StringRef(text).split(parts, '.');
  uint16_t numbers[3];
  if (parts.size() != 3) return std::nullopt;
  for (auto [part, number] : llvm::zip(parts, numbers)) {
    if (part.getAsInteger(10, number)) return std::nullopt;
  }
  return Version{numbers[0], numbers[1], numbers[2]};
}

std::string Version::ToString() const { return llvm::formatv("{0}.{1}.{2}", major, minor, patch); }

}  // namespace ferry::vhlo
