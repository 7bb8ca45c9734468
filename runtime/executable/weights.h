// Binds the weights of an executable that was compiled without them.

#ifndef FERRY_RUNTIME_EXECUTABLE_WEIGHTS_H_
#define FERRY_RUNTIME_EXECUTABLE_WEIGHTS_H_

#include "runtime/executable/executable.h"
#include "runtime/io/stored_array.h"

namespace ferry {

// The result lacks the parameters that are weights. `arrays` must name them all, and may hold more.
absl::StatusOr<std::shared_ptr<LoadedExecutable>> BindWeights(std::shared_ptr<LoadedExecutable> executable,
                                                              std::vector<StoredArray> arrays);

}  // namespace ferry

#endif  // FERRY_RUNTIME_EXECUTABLE_WEIGHTS_H_
