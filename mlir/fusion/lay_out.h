// Lays out anew a matrix that a dot multiplies with again and again: transposed, if its rows would otherwise be summed
// lane by lane each time, and in panels, if it would be packed each time for a few rows.

#ifndef FERRY_MLIR_FUSION_LAY_OUT_H_
#define FERRY_MLIR_FUSION_LAY_OUT_H_

#include <llvm/ADT/SetVector.h>

#include "mlir/fusion/target.h"
#include "mlir/hlo/build/builder.h"

namespace ferry::hlo {

// Dots that want one layout of a matrix in one place share it.
class Layouts {
 public:
  // The op before which a matrix can be laid out so that this is seldom done, or null.
  using Place = llvm::function_ref<mlir::Operation*(mlir::Value matrix)>;

  enum class Reuse { kInRun, kAcrossRuns };

  explicit Layouts(const Target& target) : target_(target) {}

  // May replace `dot`.
  void LayOutFactors(DotOp dot, Reuse reuse, Place place_for);

  const llvm::SetVector<mlir::Value>& made() const { return made_; }
  int64_t bytes_made() const { return bytes_made_; }

 private:
  void Transpose(DotOp dot, bool is_lhs, Place place_for);
  bool CutIntoPanels(DotOp dot, Reuse reuse, Place place_for);
  // `order` tells the layouts of one matrix apart.
  mlir::Value Make(mlir::Value matrix, llvm::ArrayRef<int64_t> order, mlir::Operation* place,
                   llvm::function_ref<mlir::Value(Builder&)> build);

  const Target& target_;
  llvm::DenseMap<std::tuple<mlir::Value, mlir::Attribute, mlir::Operation*>, mlir::Value> known_;
  llvm::SetVector<mlir::Value> made_;
  int64_t bytes_made_ = 0;
};

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_FUSION_LAY_OUT_H_
