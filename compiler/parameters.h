// What the options and the weights say of the entry function's parameters, put on that function before it is lowered.

#ifndef FERRY_COMPILER_PARAMETERS_H_
#define FERRY_COMPILER_PARAMETERS_H_

#include <map>

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "compiler/compiler.h"
#include "mlir/differentiate/passes.h"

namespace ferry {

// By the number of the parameter, without tokens.
using Weights = std::map<int64_t, Tensor>;

absl::Status SetNames(mlir::func::FuncOp entry, const proto::CompileOptions& options);
// Marks the parameters that `arrays` name.
absl::StatusOr<Weights> SetWeights(mlir::func::FuncOp entry, std::vector<StoredArray> arrays);
// Turns the names of inputs into their numbers.
absl::StatusOr<differentiate::Request> FindDerivatives(mlir::func::FuncOp entry, const proto::Derivatives& wanted);
absl::Status SetInputShapes(mlir::func::FuncOp entry, const ShapeSource& source);
// In place of that, for options that have sizes.
absl::Status SetSizes(mlir::func::FuncOp entry, const proto::CompileOptions& options);

}  // namespace ferry

#endif  // FERRY_COMPILER_PARAMETERS_H_
