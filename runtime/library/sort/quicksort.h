// A vector quicksort of distinct 64-bit records, which moves them between two arrays and ends in sorting networks.

#ifndef FERRY_RUNTIME_LIBRARY_SORT_QUICKSORT_H_
#define FERRY_RUNTIME_LIBRARY_SORT_QUICKSORT_H_

#include <cstdint>

#include "runtime/library/common/team.h"

namespace ferry::library {
inline namespace FERRY_ISA {

// A record is kRecordMark plus a payload. That makes it a normal double too, and every instruction set has a vector
// minimum of those.
using Record = int64_t;
inline constexpr int kPayloadBits = 61;
inline constexpr Record kRecordMark = Record{1} << kPayloadBits;

// Moves the `k` least of `count` records to the front, in order; the others follow. `spare` is as long as `records`.
void SortRecords(Team team, Record* records, Record* spare, int64_t count, int64_t k);

}  // namespace FERRY_ISA
}  // namespace ferry::library

#endif  // FERRY_RUNTIME_LIBRARY_SORT_QUICKSORT_H_
