// Finds the long runs of bytes that two strings have in common, as a program's source and its constants do.

#ifndef FERRY_RUNTIME_EXECUTABLE_SHARED_RANGES_H_
#define FERRY_RUNTIME_EXECUTABLE_SHARED_RANGES_H_

#include <cstddef>
#include <string_view>
#include <vector>

namespace ferry {

struct SharedRange {
  size_t in_text, in_dictionary, bytes;
};

// They follow each other in `text`, without overlap. Runs of less than 1,280 bytes may be missed. Takes linear time.
std::vector<SharedRange> FindSharedRanges(std::string_view text, std::string_view dictionary);

}  // namespace ferry

#endif  // FERRY_RUNTIME_EXECUTABLE_SHARED_RANGES_H_
