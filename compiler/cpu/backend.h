// The CPU back end: from scheduled hlo with its buffers to machine code.

#ifndef FERRY_COMPILER_CPU_BACKEND_H_
#define FERRY_COMPILER_CPU_BACKEND_H_

#include "compiler/buffers/buffer_assignment.h"
#include "compiler/cpu/target/target.h"
#include "compiler/report/dump.h"
#include "compiler/report/steps.h"
#include "mlir/fusion/target.h"
#include "proto/executable.pb.h"

namespace ferry::cpu {

const hlo::Target& FusionTarget();

// Fills in all of `executable` but its signature. With `steps`, the code marks them as it runs. `interactive` is
// that of CompileOptions.
void GenerateCode(mlir::func::FuncOp function, const BufferAssignment& buffers, const StepNumbers* steps,
                  const Target& target, bool interactive, Dump& dump, proto::Executable& executable);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_BACKEND_H_
