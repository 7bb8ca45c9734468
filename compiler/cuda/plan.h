// What a GPU must do, in order, before it is known which phases will share a launch.

#ifndef FERRY_COMPILER_CUDA_PLAN_H_
#define FERRY_COMPILER_CUDA_PLAN_H_

#include <vector>

#include "compiler/cuda/emit/emitter.h"
#include "proto/cuda.pb.h"

namespace ferry::cuda {

struct Argument {
  proto::cuda::Slice slice;
  bool changes = false;
};

struct Step;
using Plan = std::vector<Step>;

struct Step {
  // With its label. A loop or a case lacks its sequences, and a phase has no kind unless a command could replace it.
  proto::cuda::Command command;
  PhaseOf phase;
  std::vector<Argument> arguments;  // of the phase
  std::vector<Plan> inner;          // a loop's condition and body, or the branches
};

proto::cuda::Slice SliceAt(proto::cuda::Slice::Space space, int64_t index, int64_t offset, int64_t bytes);

// Sorts steps into levels, so that each depends only on those of earlier levels.
class Levels {
 public:
  // Returns the earliest level that a step with these arguments can be in, after all that were added before it.
  size_t Add(llvm::ArrayRef<Argument> arguments);
  bool IsWritten(const proto::cuda::Slice& slice) const { return After(slice).write > 0; }

 private:
  struct Ends {
    size_t read = 0, write = 0;  // the levels after the last that do so
  };
  Ends After(const proto::cuda::Slice& slice) const;

  // By space and index, and then by offset and size.
  using Pair = std::pair<int64_t, int64_t>;
  llvm::DenseMap<Pair, llvm::MapVector<Pair, Ends>> ends_;
};

}  // namespace ferry::cuda

#endif  // FERRY_COMPILER_CUDA_PLAN_H_
