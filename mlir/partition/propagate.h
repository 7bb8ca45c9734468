// Chooses how each op is cut, going forward from the shardings that the program names.

#ifndef FERRY_MLIR_PARTITION_PROPAGATE_H_
#define FERRY_MLIR_PARTITION_PROPAGATE_H_

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir/dialects/sdy/sharding.h"
#include "mlir/partition/factors.h"

namespace ferry::partition {

// One way to do an op: the shardings that it then takes and gives.
struct Cut {
  std::vector<Sharding> operands, results;
  Split reduced;  // What its combiner has to join afterwards
};

// Nothing if the op cannot give that sharding by itself.
std::optional<Cut> CutFor(Operation* op, const Sharding& result);

class Propagation {
 public:
  // The function's arguments have these shardings.
  Propagation(mlir::func::FuncOp function, llvm::ArrayRef<Sharding> arguments);

  // How a value lies when it is made.
  const Sharding& Of(Value value) const { return shardings_.at(value); }
  // For any op without blocks of its own.
  const Cut& CutOf(Operation* op) const { return cuts_.at(op); }
  // The devices of one part share the values of `block`. Those of other parts may not even run it.
  const Split& ContextOf(mlir::Block* block) const { return contexts_.at(block); }
  // What `attribute` makes of the sharding of `value`, which is used in `block`.
  Sharding Constrain(Value value, mlir::Attribute attribute, mlir::Block* block) const;

 private:
  void Visit(mlir::Block& block, const Split& context);
  void VisitWhile(hlo::WhileOp loop, const Split& context);
  void VisitCase(hlo::CaseOp choice, const Split& context);
  Cut CutShard(hlo::ShardOp shard) const;
  Cut CutAsOperands(Operation* op) const;

  llvm::DenseMap<Value, Sharding> shardings_;
  llvm::DenseMap<Operation*, Cut> cuts_;
  llvm::DenseMap<mlir::Block*, Split> contexts_;
};

}  // namespace ferry::partition

#endif  // FERRY_MLIR_PARTITION_PROPAGATE_H_
