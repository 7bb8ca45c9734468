// Runs code that was planned for bounds on arrays of any size within them.

#ifndef FERRY_RUNTIME_EXECUTABLE_SIZES_H_
#define FERRY_RUNTIME_EXECUTABLE_SIZES_H_

#include "runtime/executable/executable.h"

namespace ferry {

// `padded` passes sizes, and is on a CPU.
std::shared_ptr<LoadedExecutable> AcceptAnySize(std::shared_ptr<LoadedExecutable> padded);

}  // namespace ferry

#endif  // FERRY_RUNTIME_EXECUTABLE_SIZES_H_
