// A GPU program's launches, for people to read.

#ifndef FERRY_COMPILER_REPORT_LAUNCHES_H_
#define FERRY_COMPILER_REPORT_LAUNCHES_H_

#include <string>

#include "proto/executable.pb.h"

namespace ferry {

// Their number and the bytes that they move, and then a line for each command. Every line is indented.
std::string DescribeLaunches(const proto::Executable& executable);

}  // namespace ferry

#endif  // FERRY_COMPILER_REPORT_LAUNCHES_H_
