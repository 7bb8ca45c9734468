// The rules of hlo-simplify. Each returns what replaces its op, or nothing. No result of the op is empty.

#ifndef FERRY_MLIR_OPTIMIZE_SIMPLIFY_H_
#define FERRY_MLIR_OPTIMIZE_SIMPLIFY_H_

#include "mlir/optimize/core/rewrite.h"
#include "mlir/optimize/core/view_map.h"

namespace ferry::hlo {

// simplify_maps.cc
mlir::Value Simplify(MapOp op, Builder& builder);

// simplify_views.cc
mlir::Value Simplify(IotaOp op, Builder& builder);
mlir::Value Simplify(ViewOp op, Builder& builder);
mlir::Value Simplify(ReshapeOp op, Builder& builder);
mlir::Value Simplify(PadOp op, Builder& builder);
mlir::Value Simplify(ConcatenateOp op, Builder& builder);

// simplify_indexing.cc
mlir::Value Simplify(GatherOp op, Builder& builder);
Replacement Simplify(ScatterOp op, Builder& builder);
// The view `map` of `gather` as a gather, or null.
mlir::Value FoldViewIntoGather(const ViewMap& map, GatherOp gather, Builder& builder);
// How a box of that shape reads the updates, if each of its elements gets exactly one. Starts are left aside.
std::optional<ViewMap> CoveringMap(ScatterOp op, llvm::ArrayRef<int64_t> box);
// The greatest start along each dimension of `whole`.
Dims StartLimits(mlir::Value whole, mlir::Value window, llvm::ArrayRef<int64_t> dims);

// simplify_reductions.cc
mlir::Value Simplify(DotOp op, Builder& builder);
Replacement Simplify(ReduceOp op, Builder& builder);
// The view `map` of `dot` as a smaller or differently labelled dot, or null.
mlir::Value FoldViewIntoDot(const ViewMap& map, DotOp dot, Builder& builder);
// Applies a combiner to whole tensors of one shape.
Replacement InlineCombiner(mlir::Region& combiner, mlir::ValueRange old_values, mlir::ValueRange new_values,
                           Builder& builder);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_OPTIMIZE_SIMPLIFY_H_
