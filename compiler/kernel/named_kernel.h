// A kernel as a part of a program.

#ifndef FERRY_COMPILER_KERNEL_NAMED_KERNEL_H_
#define FERRY_COMPILER_KERNEL_NAMED_KERNEL_H_

#include <string>

#include "compiler/kernel/kernel.h"

namespace ferry {

struct NamedKernel {
  std::string name;
  std::string place;  // in the user's program, of the first op that runs it
  kernel::Kernel kernel;
  int64_t code_size = 0;
  bool needs_code = false;  // something calls it, and does not just inline it

  // Each phase is a function.
  std::string SymbolOf(size_t phase) const { return name + "_" + std::to_string(phase); }
};

}  // namespace ferry

#endif  // FERRY_COMPILER_KERNEL_NAMED_KERNEL_H_
