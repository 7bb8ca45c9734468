// Elementwise work on rows that fill their vectors badly, such as points of 3 or 7 numbers. A broadcast keeps such rows
// from merging into one axis. Joined anyway, they are read and written as whole vectors, and the broadcast is a lookup.

#ifndef FERRY_COMPILER_CPU_SCHEDULE_SHORT_ROWS_H_
#define FERRY_COMPILER_CPU_SCHEDULE_SHORT_ROWS_H_

#include <vector>

#include "compiler/cpu/target/target.h"
#include "compiler/kernel/nest.h"

namespace ferry::cpu {

// The nests that do the work of `nest`, and that cost least: with its rows joined, or else the pieces of Partition.
std::vector<kernel::Nest> JoinRowsOrPartition(kernel::Nest nest, const Target& target);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_SCHEDULE_SHORT_ROWS_H_
