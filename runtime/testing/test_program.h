// Programs whose code is a C++ function, for tests that need no compiler.

#ifndef FERRY_RUNTIME_TESTING_TEST_PROGRAM_H_
#define FERRY_RUNTIME_TESTING_TEST_PROGRAM_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/executable/device.h"
#include "runtime/os/abi.h"

namespace ferry {

struct TestProgram {
  absl::StatusOr<std::shared_ptr<LoadedExecutable>> LoadOn(Device& device) const;

  abi::Entry entry;
  std::vector<TensorSpec> parameters, results;
  std::vector<Transfer> transfers;
  int64_t arena_bytes = 0, worker_scratch_bytes = 0;
  std::string constants;
  // What a GPU runs in place of `entry`: a sequence of gpu_commands.h.
  std::string gpu_commands;
};

}  // namespace ferry

#endif  // FERRY_RUNTIME_TESTING_TEST_PROGRAM_H_
