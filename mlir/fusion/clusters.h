// Groups the ops of a block greedily, in one sweep and without ever making a cycle.

#ifndef FERRY_MLIR_FUSION_CLUSTERS_H_
#define FERRY_MLIR_FUSION_CLUSTERS_H_

#include <deque>

#include <mlir/IR/Builders.h>

#include "mlir/hlo/analysis/access.h"

namespace ferry::hlo {

// What is placed as a whole: an op whose results are stored, last, after the ops that are computed inside it.
struct Unit {
  llvm::SmallVector<mlir::Operation*> ops;
  Accesses reads;
  llvm::SmallVector<mlir::Value> sizes;  // among those, the ones that only its limits use
  int64_t weight = 0;

  mlir::Operation* root() const { return ops.back(); }
};

struct Cluster {
  llvm::SmallVector<Unit, 1> units;
  int64_t weight = 0;
  int64_t read_count = 0;

 private:
  friend class Clustering;
  int64_t position_ = 0;  // clusters run in this order
  bool movable_ = true;   // to the end, because nothing waits for it yet
};

// The loops and branches' blocks and the functions' bodies, but no combiner or fusion.
llvm::SmallVector<mlir::Block*> ProgramBlocks(mlir::Operation* root);

class Clustering {
 public:
  explicit Clustering(mlir::Block& block) : block_(block) {}

  // Units come in program order. Puts `unit` in the latest cluster that makes or reads one of its inputs, that it can
  // run with, and that `fits` accepts; else in a new one.
  Cluster& Add(Unit unit, llvm::function_ref<bool(const Unit&, const Cluster&)> fits);
  // For an op that joins nothing.
  void AddAlone(mlir::Operation* op);

  const Cluster* ClusterOf(mlir::Value value) const { return makers_.lookup(value.getDefiningOp()); }

  // Replaces the block's ops by the clusters, in order. `wrap` makes the op whose empty region receives a cluster, or
  // returns null to leave the cluster's roots as they are. A scatter's inputs become the first operands, unshared.
  void Rewrite(llvm::function_ref<mlir::Operation*(mlir::OpBuilder&, const Cluster&, mlir::TypeRange results,
                                                   mlir::ValueRange inputs)>
                   wrap);

 private:
  llvm::SmallVector<Cluster*> CandidatesFor(const Unit& unit) const;

  mlir::Block& block_;
  std::deque<Cluster> clusters_;
  int64_t next_position_ = 0;
  llvm::DenseMap<mlir::Operation*, Cluster*> makers_;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Cluster*, 2>> readers_;
  llvm::DenseSet<mlir::Value> escaping_;
  llvm::DenseSet<mlir::Value> overwritten_;
};

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_FUSION_CLUSTERS_H_
