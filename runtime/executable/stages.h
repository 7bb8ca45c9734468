// Loads an executable together with its preparation, if it has one.

#ifndef FERRY_RUNTIME_EXECUTABLE_STAGES_H_
#define FERRY_RUNTIME_EXECUTABLE_STAGES_H_

#include "runtime/executable/device.h"

namespace ferry {

// As Device::Load, which needs to know nothing of stages. The first run does the preparation, and other runs wait for
// it. If that fails or is cancelled, the next run tries again.
absl::StatusOr<std::shared_ptr<LoadedExecutable>> LoadStages(Device& device, const proto::Executable& executable,
                                                             Buffer constants);

}  // namespace ferry

#endif  // FERRY_RUNTIME_EXECUTABLE_STAGES_H_
