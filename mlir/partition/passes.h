// From a program on whole arrays to the one that each device runs on its shards.

#ifndef FERRY_MLIR_PARTITION_PASSES_H_
#define FERRY_MLIR_PARTITION_PASSES_H_

#include "mlir/pass/function_pass.h"

namespace ferry {

llvm::ArrayRef<const PassInfo*> PartitionPasses();

}  // namespace ferry

#endif  // FERRY_MLIR_PARTITION_PASSES_H_
