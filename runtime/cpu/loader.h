// Maps an executable's CPU code into this process.

#ifndef FERRY_RUNTIME_CPU_LOADER_H_
#define FERRY_RUNTIME_CPU_LOADER_H_

#include <memory>
#include <string_view>

#include <absl/status/statusor.h>

#include "runtime/os/abi.h"

namespace ferry::proto {
class CpuCode;
}  // namespace ferry::proto

namespace ferry::cpu {

// Gives the routine of runtime/library that has this name, or null.
using RoutineFinder = abi::LibraryKernel (*)(std::string_view name);

// The code stays mapped while the returned pointer, or a copy of it, lives. It takes one mapping of whole pages, which
// is never writable and executable at once. What it calls comes from `routines`, if not null, and else from libc and
// libm. Fails with kFailedPrecondition if the code is for another kind of machine. Thread-safe.
absl::StatusOr<std::shared_ptr<const abi::Entry>> LoadCode(const proto::CpuCode& code, RoutineFinder routines);

}  // namespace ferry::cpu

#endif  // FERRY_RUNTIME_CPU_LOADER_H_
