// The CPU back end: from scheduled hlo with its buffers to machine code.

#ifndef FERRY_COMPILER_CPU_BACKEND_H_
#define FERRY_COMPILER_CPU_BACKEND_H_

#include "compiler/buffer_assignment.h"
#include "compiler/cpu/target.h"
#include "compiler/dump.h"
#include "compiler/steps.h"
#include "proto/executable.pb.h"

namespace ferry::cpu {

// Fills in all of `executable` but its signature. With `steps`, the code marks them as it runs. `interactive` is
// that of CompileOptions, and relies on the executable's cost.
void GenerateCode(mlir::func::FuncOp function, const BufferAssignment& buffers, const StepNumbers* steps,
                  const Target& target, bool interactive, Dump& dump, proto::Executable& executable);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_BACKEND_H_
