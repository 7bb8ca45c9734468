// Emits the program's entry: native control flow around calls of kernels, library routines and the host.

#ifndef FERRY_COMPILER_CPU_DRIVER_H_
#define FERRY_COMPILER_CPU_DRIVER_H_

#include <memory>
#include <vector>

#include "compiler/buffers/buffer_assignment.h"
#include "compiler/codegen/kernel_table.h"
#include "compiler/cpu/emit/machine_code.h"
#include "compiler/cpu/target/target.h"
#include "compiler/report/steps.h"
#include "proto/executable.pb.h"

namespace ferry::cpu {

// The entry, or one of the parts that it calls.
struct DriverFunction {
  std::unique_ptr<LoneModule> code;
  bool repeats;  // it holds a loop, or lies in one
};

// Also fills in the executable's transfers, constants and memory sizes. With `steps`, the code marks them as it runs.
std::vector<DriverFunction> EmitDriver(mlir::func::FuncOp function, const BufferAssignment& buffers,
                                       const StepNumbers* steps, const Target& target, KernelTable& kernels,
                                       proto::Executable& executable);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_DRIVER_H_
