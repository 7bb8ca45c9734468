// Makes the CPU kernel for a fusion, a row fusion or a copy.

#ifndef FERRY_COMPILER_CPU_LOWER_FUSION_H_
#define FERRY_COMPILER_CPU_LOWER_FUSION_H_

#include <memory>

#include <mlir/IR/Operation.h>

#include "compiler/cpu/target.h"
#include "compiler/kernel/kernel.h"

namespace ferry::cpu {

// `arguments` numbers the buffer of each operand and then each result, from zero up in order of first appearance.
std::unique_ptr<kernel::Kernel> LowerFusion(mlir::Operation* op, llvm::ArrayRef<int> arguments, const Target& target);

}  // namespace ferry::cpu

#endif  // FERRY_COMPILER_CPU_LOWER_FUSION_H_
