// When each value of a scheduled function is live, on a time line that runs through loops and branches once.

#ifndef FERRY_COMPILER_LIVENESS_H_
#define FERRY_COMPILER_LIVENESS_H_

#include <vector>

#include <llvm/ADT/MapVector.h>
#include <mlir/IR/Block.h>
#include <mlir/IR/Value.h>

namespace ferry {

struct Interval {
  int start;  // when it is written
  int end;    // when it is last read
};

// Looks through the reshapes that stand outside fusions: they share their input's buffer.
mlir::Value SourceOf(mlir::Value value);

class Liveness {
 public:
  explicit Liveness(mlir::Block& body);

  // Of every value that is its own SourceOf, in order of definition.
  const llvm::MapVector<mlir::Value, Interval>& intervals() const { return intervals_; }
  // Null at the edges of blocks.
  mlir::Operation* OpAt(int time) const { return ops_[time]; }

 private:
  struct OpenLoop {
    int start;
    std::vector<mlir::Value> captured;
  };

  int Tick(mlir::Operation* op);
  void Visit(mlir::Block& block);
  void Read(mlir::Value value, int time);

  llvm::MapVector<mlir::Value, Interval> intervals_;
  std::vector<mlir::Operation*> ops_;
  std::vector<OpenLoop> loops_;
};

}  // namespace ferry

#endif  // FERRY_COMPILER_LIVENESS_H_
