// Puts MLIR's types and constants in the executable's terms.

#ifndef FERRY_COMPILER_CODEGEN_DESCRIBE_H_
#define FERRY_COMPILER_CODEGEN_DESCRIBE_H_

#include <string>

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "compiler/buffers/buffer_assignment.h"
#include "mlir/hlo/ir/ops.h"
#include "proto/executable.pb.h"

namespace ferry {

// From the function as it was read: the names that matter only to a framework.
void DescribeForFramework(mlir::func::FuncOp entry, proto::Executable& executable);

// As the user wrote it, from the attributes that lowering leaves on the function.
void DescribeSignature(mlir::func::FuncOp function, proto::Executable& executable);

// The arguments that callers have no further use for.
llvm::ArrayRef<int64_t> DonatedArguments(mlir::func::FuncOp function);

void DescribeAliases(const BufferAssignment& buffers, proto::Executable& executable);

proto::Transfer DescribeTransfer(hlo::SendOp send);
proto::Transfer DescribeTransfer(hlo::RecvOp recv);
proto::Transfer DescribeTransfer(hlo::CustomCallOp call);
proto::Collective DescribeCollective(hlo::CollectiveOp collective);

// Appends the elements as they lie in memory at run time.
void AppendElements(mlir::DenseElementsAttr elements, std::string& bytes);

}  // namespace ferry

#endif  // FERRY_COMPILER_CODEGEN_DESCRIBE_H_
