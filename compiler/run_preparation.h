// Runs a program's preparation inside the compiler, in little more memory than the weights take.

#ifndef FERRY_COMPILER_RUN_PREPARATION_H_
#define FERRY_COMPILER_RUN_PREPARATION_H_

#include <vector>

#include "compiler/codegen/constant_pool.h"
#include "compiler/report/steps.h"
#include "proto/executable.pb.h"
#include "runtime/core/tensor.h"

namespace ferry {

// For each argument, the last step that reads it.
std::vector<int> LastReads(mlir::func::FuncOp function, const BufferAssignment& buffers, const StepNumbers& steps);

// `code` marks its steps. An argument that nothing else holds is freed after its last read. The results are on the
// host.
absl::StatusOr<std::vector<Tensor>> RunPreparation(const proto::Executable& code, std::vector<Tensor> arguments,
                                                   const std::vector<int>& last_reads);

// Returns the position, and empties `tensor`. If nothing else holds its memory, that shrinks as the pool grows.
int64_t MoveIntoPool(Tensor& tensor, ConstantPool& pool);

}  // namespace ferry

#endif  // FERRY_COMPILER_RUN_PREPARATION_H_
