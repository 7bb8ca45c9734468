// Links an executable's CPU code into this process.

#ifndef FERRY_COMPILER_CPU_JIT_H_
#define FERRY_COMPILER_CPU_JIT_H_

#include <memory>

#include <absl/status/statusor.h>

#include "proto/executable.pb.h"
#include "runtime/abi.h"

namespace ferry::cpu {

// The code stays mapped while the returned pointer, or a copy of it, lives. Thread-safe.
absl::StatusOr<std::shared_ptr<const abi::Entry>> Link(const proto::CpuCode& code);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_JIT_H_
