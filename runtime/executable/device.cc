#include "runtime/executable/device.h"

#include <algorithm>

#include "proto/executable.pb.h"
#include "runtime/executable/stages.h"

namespace ferry {

absl::StatusOr<std::shared_ptr<LoadedExecutable>> Device::Load(const proto::Executable& executable) {
  FERRY_ASSIGN_OR_RETURN(Buffer constants, CopyConstants(executable.constants()));
  return LoadStages(*this, executable, std::move(constants));
}

absl::StatusOr<Buffer> Device::CopyConstants(std::string_view constants) {
  if (constants.empty()) return Buffer();
  Allocator& memory = shares_host_memory() ? allocator() : HostAllocator::Default();
  FERRY_ASSIGN_OR_RETURN(Buffer copy, Buffer::Allocate(memory, std::ssize(constants)));
  std::ranges::copy(constants, copy.data());
  return copy;
}

uint64_t Device::NumberRun() {
  uint64_t of_name = 0;
  for (const char letter : name()) of_name = of_name * 131 + letter;
  return (of_name << 40) + numbered_runs_++;
}

}  // namespace ferry
