// The index map of an hlo.view as a value, so that rules can compose and classify views before they build one.

#ifndef FERRY_MLIR_OPTIMIZE_CORE_VIEW_MAP_H_
#define FERRY_MLIR_OPTIMIZE_CORE_VIEW_MAP_H_

#include <optional>
#include <utility>

#include <llvm/ADT/SmallBitVector.h>

#include "mlir/hlo/build/builder.h"

namespace ferry::hlo {

// The fields are those of hlo.view. In canonical form, a result dimension that does not move through the input (one of
// size 1, above all) has dim -1 and step 1, so equal maps have equal fields.
struct ViewMap {
  static ViewMap Of(ViewOp view);
  static ViewMap Identity(llvm::ArrayRef<int64_t> shape);

  void Canonicalize();
  // This map, applied to the result of `inner`.
  ViewMap After(const ViewMap& inner) const;
  // The least and the greatest index that it reads along the input's `dim`.
  std::pair<int64_t, int64_t> RangeAlong(int64_t dim) const;

  // The rest needs canonical form. `from` is the input's shape.

  // Whether it reads each element exactly once: a transpose, give or take dimensions of size 1.
  bool Rearranges(llvm::ArrayRef<int64_t> from) const;
  // Whether it goes through the input's dimensions in their order.
  bool KeepsOrder() const;
  // The transpose of the result after which it would keep their order. It leaves the dimensions with dim -1 in place.
  Dims SortingOrder() const;
  // Splits it into a strided slice, which keeps the input's rank, and a transpose or broadcast of that slice. Sliding
  // windows cannot be split.
  std::optional<std::pair<ViewMap, ViewMap>> SplitOffSlice() const;

  bool operator==(const ViewMap&) const = default;

  Dims shape, dims, steps, offsets;
};

// Builds one canonical view, also if `input` is a view itself; or none, if it would change nothing.
mlir::Value BuildView(Builder& builder, mlir::Value input, ViewMap map);

// The dimensions along which a splat, an iota or a view may change. Nothing for any other value.
std::optional<llvm::SmallBitVector> VaryingDims(mlir::Value value);
// Drops all dimensions but `kept`, by reading their first element.
mlir::Value KeepDims(Builder& builder, mlir::Value input, const llvm::SmallBitVector& kept);
// The converse: broadcasts `input` to `shape`, of which it has the dimensions `kept`.
mlir::Value RestoreDims(Builder& builder, mlir::Value input, llvm::ArrayRef<int64_t> shape,
                        const llvm::SmallBitVector& kept);
mlir::Value BroadcastScalar(Builder& builder, mlir::Value scalar, llvm::ArrayRef<int64_t> shape);

}  // namespace ferry::hlo

#endif  // FERRY_MLIR_OPTIMIZE_CORE_VIEW_MAP_H_
