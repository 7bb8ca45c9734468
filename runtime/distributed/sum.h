// Adds arrays on the host, always in the order in which they are given.

#ifndef FERRY_RUNTIME_DISTRIBUTED_SUM_H_
#define FERRY_RUNTIME_DISTRIBUTED_SUM_H_

#include <span>

#include "runtime/core/element_type.h"

namespace ferry {

// For integers and floats of 32 and 64 bits. Each of `totals` gets the sum of bytes [begin, end) of `terms`, of which
// there are at least two. A total overlaps no term.
void AddArrays(ElementType type, std::span<const char* const> terms, std::span<char* const> totals, int64_t begin,
               int64_t end);

}  // namespace ferry

#endif  // FERRY_RUNTIME_DISTRIBUTED_SUM_H_
