// The entries that compile, load, describe and serialize programs.

#ifndef FERRY_INTEGRATIONS_PJRT_EXECUTABLE_H_
#define FERRY_INTEGRATIONS_PJRT_EXECUTABLE_H_

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "integrations/pjrt/client.h"
#include "integrations/pjrt/program.h"
#include "runtime/distributed/launch.h"

struct PJRT_Executable {
  std::shared_ptr<ferry::pjrt::Program> program;

  // Made when they are first asked for.
  std::once_flag has_fingerprint, has_hlo_module;
  std::string fingerprint, hlo_module;
};

struct PJRT_LoadedExecutable {
  std::shared_ptr<ferry::pjrt::Program> program;
  PJRT_Client* client;
  std::vector<ferry::Launch::Member> members;  // All the program's devices, in its order

  // Each has an element for each member that is in this process.
  std::vector<PJRT_Device*> devices;
  std::vector<int> member_numbers;
  std::vector<std::shared_ptr<ferry::LoadedExecutable>> loaded;

  std::shared_ptr<ferry::pjrt::RunTime> run_time = std::make_shared<ferry::pjrt::RunTime>();
  std::atomic<bool> deleted = false;
};

namespace ferry::pjrt {

void DefineExecutables(PJRT_Api& api);

}  // namespace ferry::pjrt

#endif  // FERRY_INTEGRATIONS_PJRT_EXECUTABLE_H_
