// The loop nest of an op that has just one: a fusion, a copy, or a tiny factorization or solve.

#ifndef FERRY_COMPILER_CUDA_SCHEDULE_NESTS_H_
#define FERRY_COMPILER_CUDA_SCHEDULE_NESTS_H_

#include <optional>

#include "compiler/codegen/op_nests.h"

namespace ferry::cuda {

bool HasNest(mlir::Operation* op);

// Nothing if there is nothing to compute.
std::optional<kernel::Nest> NestOf(mlir::Operation* op, BufferOf buffer_of, kernel::Builder& builder);

kernel::Nest CopyNest(int from, int to, mlir::Value like, kernel::Builder& builder);

// The size of an op's nest, without building it.
struct Extent {
  int64_t points = 0;     // that can be computed at once
  int64_t steps = 1;      // of each point
  int64_t work = 0;       // in the units of tuning.h
  bool collides = false;  // it is a scatter, and its steps are updates that may collide
};
Extent ExtentOf(mlir::Operation* op);

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_SCHEDULE_NESTS_H_
