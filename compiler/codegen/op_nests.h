// The loop nests of the ops that become kernels on every device: fusions, row fusions and copies.

#ifndef FERRY_COMPILER_CODEGEN_OP_NESTS_H_
#define FERRY_COMPILER_CODEGEN_OP_NESTS_H_

#include "compiler/codegen/build_nest.h"

namespace ferry {

// The kernel's buffer for each value.
using BufferMap = llvm::DenseMap<mlir::Value, int>;
using BufferOf = llvm::function_ref<int(mlir::Value)>;

// Nothing if there is nothing to compute.
std::optional<kernel::Nest> WholeNest(hlo::FusionOp fusion, BufferOf buffer_of, kernel::Builder& builder);

kernel::Nest CopyNest(int from, int to, kernel::Type type, int64_t count, kernel::Builder& builder);

// A row fusion that runs a tile of rows at a time. The device chooses the tile, and where the inner values lie.
class RowGroup {
 public:
  // `outside` has the buffers of the op's operands and results.
  RowGroup(hlo::RowFusionOp op, const BufferMap& outside);

  int64_t rows() const { return rows_; }
  llvm::ArrayRef<hlo::FusionOp> fusions() const { return fusions_; }
  // What only passes between the fusions.
  llvm::ArrayRef<mlir::Value> inner() const { return inner_; }
  bool IsInner(mlir::Value value) const { return llvm::is_contained(inner_, value); }
  int64_t RowBytesOf(mlir::Value value) const { return hlo::BytesOf(value) / rows_; }

  // An inner value's buffer holds one tile.
  int& BufferOf(mlir::Value value) { return buffers_[value]; }
  // Has the inner values hold a tile of `records` field by field, where a record is so many rows. Zero undoes that.
  void HoldByFields(int64_t rows_of_record, int64_t records) { rows_of_record_ = rows_of_record, records_ = records; }
  // Gives each fusion's nest, in order, for `count` rows from `first` on.
  void ForEachNest(kernel::Expr first, int64_t count, llvm::function_ref<void(kernel::Nest)> take) const;
  // The limits that all results share, at the first element of such a tile. If that fails one, the whole tile does.
  std::vector<kernel::Expr> LimitsFrom(kernel::Expr first, int64_t count) const;

 private:
  int64_t rows_;
  int64_t rows_of_record_ = 0, records_ = 0;
  llvm::SmallVector<hlo::FusionOp> fusions_;
  llvm::SmallVector<mlir::Value> inner_;
  BufferMap buffers_;
};

}  // namespace ferry

#endif  // FERRY_COMPILER_CODEGEN_OP_NESTS_H_
