// Makes a lowered function compute in f64, so that differences of its results mean something.

#ifndef FERRY_MLIR_DIFFERENTIATE_IN_F64_H_
#define FERRY_MLIR_DIFFERENTIATE_IN_F64_H_

#include "mlir/differentiate/activity.h"

namespace ferry::differentiate {

// Its arguments keep their types, and so does what the host or a bitcast sees. Gives each argument in f64.
Values ComputeInF64(mlir::Block& body);

}  // namespace ferry::differentiate

#endif  // FERRY_MLIR_DIFFERENTIATE_IN_F64_H_
