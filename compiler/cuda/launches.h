// Turns a plan into commands. Small phases that do not depend on each other share a launch, and a loop of small phases
// becomes one persistent kernel, together with the small phases around it.

#ifndef FERRY_COMPILER_CUDA_LAUNCHES_H_
#define FERRY_COMPILER_CUDA_LAUNCHES_H_

#include "compiler/cuda/emit/bundle.h"
#include "compiler/cuda/plan.h"
#include "proto/executable.pb.h"

namespace ferry::cuda {

// What is compiled together.
struct Module {
  std::vector<PhaseOf> phases;
  std::vector<std::pair<std::string, Bundle>> bundles;  // with their symbols
  int64_t code_size = 0;
};

// Whether the step, with all that it holds, can be in a bundle.
bool CanBeBundled(const Step& step);

// Sets the executable's commands, and may enlarge its arena.
std::vector<Module> WriteLaunches(const Plan& plan, proto::Executable& executable);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_LAUNCHES_H_
