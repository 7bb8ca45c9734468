// Makes the CPU kernel for a fusion, a row fusion or a copy.

#ifndef FERRY_COMPILER_CPU_SCHEDULE_LOWER_FUSION_H_
#define FERRY_COMPILER_CPU_SCHEDULE_LOWER_FUSION_H_

#include "compiler/codegen/kernel_table.h"
#include "compiler/cpu/target/target.h"

namespace ferry::cpu {

// True of fusions that must run, and of copies that are large enough to spread over threads.
bool HasKernel(mlir::Operation* op, const BufferAssignment& buffers);

// A KernelTable::Schedule.
void LowerFusion(const Target& target, mlir::Operation* op, const BufferMap& buffers, kernel::Kernel& kernel);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_SCHEDULE_LOWER_FUSION_H_
