// When each value of a scheduled function is live, on a time line that runs through loops and branches once.

#ifndef FERRY_COMPILER_BUFFERS_LIVENESS_H_
#define FERRY_COMPILER_BUFFERS_LIVENESS_H_

#include <vector>

#include <llvm/ADT/MapVector.h>
#include <mlir/IR/Block.h>
#include <mlir/IR/Value.h>

namespace ferry {

struct Interval {
  int start;  // when it is written, or when a branch that reads it begins
  int end;    // when it is last read
};

// In order. A value has several if it is dead in some branches of a case, or in the rest of them.
using Lifetime = llvm::SmallVector<Interval, 1>;

// Looks through the reshapes that stand outside fusions: they share their input's buffer.
mlir::Value SourceOf(mlir::Value value);

class Liveness {
 public:
  explicit Liveness(mlir::Block& body);

  // Of every value that is its own SourceOf, in order of definition.
  const llvm::MapVector<mlir::Value, Lifetime>& lifetimes() const { return lifetimes_; }
  // Null at the edges of blocks.
  mlir::Operation* OpAt(int time) const { return ops_[time]; }
  // Widened to the whole time of the overlapping loops that it starts or ends in, whose steps come in any order.
  Interval WithOverlaps(Interval interval) const;

 private:
  struct OpenLoop {
    int start;
    std::vector<mlir::Value> captured;
  };

  struct OpenBranch {
    int case_start;
    int start;
  };

  int Tick(mlir::Operation* op);
  void Visit(mlir::Block& block);
  void Read(mlir::Value value, int time);

  llvm::MapVector<mlir::Value, Lifetime> lifetimes_;
  std::vector<mlir::Operation*> ops_;
  std::vector<Interval> overlaps_;  // in order
  std::vector<OpenLoop> loops_;
  std::vector<OpenBranch> branches_;
};

}  // namespace ferry

#endif  // FERRY_COMPILER_BUFFERS_LIVENESS_H_
