// Bounds attributes and types. Both text and VHLO can name one and use it again, so that a short file could hold one
// that is too deep to recurse over or too large to print.

#ifndef FERRY_MLIR_DIALECTS_VHLO_EXTENT_H_
#define FERRY_MLIR_DIALECTS_VHLO_EXTENT_H_

#include <algorithm>
#include <cstdint>
#include <string>

namespace ferry::vhlo {

// Of an attribute or a type, with the names in it written out.
struct Extent {
  static constexpr int kMaxDepth = 256;
  static constexpr int kMaxLocationDepth = 2500;  // Python stops at 1,000 frames, and each is two levels of text
  static constexpr int kMaxMembers = 1'000'000;

  // `part` stands `levels` deep in this one. Returns the limit that this passes, if any.
  std::string Include(Extent part, int levels) {
    depth = std::max(depth, part.depth + levels);
    // Locations are printed under names, and so only once.
    if (!part.is_location) members += part.members + 1;
    const int limit = is_location ? kMaxLocationDepth : kMaxDepth;
    if (depth > limit) return "attributes or types nest more than " + std::to_string(limit) + " deep";
    return members > kMaxMembers ? "an attribute or type has more than " + std::to_string(kMaxMembers) + " members"
                                 : "";
  }

  int depth = 0;
  int64_t members = 0;
  bool is_location = false;
};

}  // namespace ferry::vhlo

#endif  // FERRY_MLIR_DIALECTS_VHLO_EXTENT_H_
