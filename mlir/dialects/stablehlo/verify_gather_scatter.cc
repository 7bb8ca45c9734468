// The verifiers of gather and scatter, which mirror each other.

#include "mlir/dialects/stablehlo/checker.h"
#include "mlir/dialects/stablehlo/ops.h"

namespace ferry::stablehlo {
namespace {

using mlir::LogicalResult;

// A list of dimensions, with the op's name for it and the numbers of its constraints.
struct Field {
  const char* name;
  DimList dims;
  Checker::Constraint in_range, unique, sorted = nullptr;
};

struct Indexing {
  Field window, collapsed, operand_batching, indices_batching, index_map;
  int64_t index_vector_dim;
  struct {
    Checker::Constraint rank, index_vector_dim, index_count, vector_not_batch, batch_count, batch_sizes;
  } constraints;
};

// Returns the rank of the gather's result or of the scatter's updates.
int64_t CheckIndexing(Checker& check, const Indexing& indexing, DimList operand, DimList indices) {
  const auto& [window, collapsed, operand_batching, indices_batching, index_map, vector_dim, constraints] = indexing;
  const size_t named = window.dims.size() + collapsed.dims.size() + operand_batching.dims.size();
  check.That(named == operand.size(), constraints.rank, "has {} dimensions in {}, {} and {}, but an operand of rank {}",
             {named, window.name, collapsed.name, operand_batching.name, operand.size()});
  check.That(vector_dim >= 0 && vector_dim <= std::ssize(indices), constraints.index_vector_dim,
             "has index_vector_dim {}, but indices of rank {}", {vector_dim, indices.size()});
  if (check.failed()) return 0;
  const int64_t count = vector_dim < std::ssize(indices) ? indices[vector_dim] : 1;
  if (count != kDynamic) check.Length(constraints.index_count, index_map.name, index_map.dims, count);

  const int64_t rank = std::ssize(Without(indices, vector_dim)) + std::ssize(window.dims);
  for (const Field* field : {&window, &collapsed, &operand_batching, &indices_batching, &index_map}) {
    const int64_t limit = field == &window ? rank : std::ssize(field == &indices_batching ? indices : operand);
    check.Dimensions(field->in_range, field->name, field->dims, limit);
    check.Unique(field->unique, field->name, field->dims);
    if (field->sorted) check.Sorted(field->sorted, field->name, field->dims);
  }
  for (const Field* field : {&collapsed, &index_map}) {
    for (const int64_t dim : field->dims) {
      check.That(!llvm::is_contained(operand_batching.dims, dim), field->unique, "has {} in both {} and {}",
                 {dim, field->name, operand_batching.name});
    }
  }
  check.That(!llvm::is_contained(indices_batching.dims, vector_dim), constraints.vector_not_batch,
             "has its index_vector_dim in {}", {indices_batching.name});
  check.Length(constraints.batch_count, indices_batching.name, indices_batching.dims,
               std::ssize(operand_batching.dims));
  if (check.failed()) return 0;
  const Shape operand_batch = Pick(operand, operand_batching.dims);
  const Shape indices_batch = Pick(indices, indices_batching.dims);
  check.That(MayEqual(operand_batch, indices_batch), constraints.batch_sizes,
             "pairs batch dimensions of sizes {} with ones of sizes {}", {operand_batch, indices_batch});
  return rank;
}

// Puts the window's sizes at `window_dims`, and those of the indices around them.
Shape Interleave(const Indexing& indexing, DimList window_sizes, DimList indices) {
  Shape shape = Without(indices, indexing.index_vector_dim);
  for (auto [dim, size] : llvm::zip(indexing.window.dims, window_sizes)) shape.insert(shape.begin() + dim, size);
  return shape;
}

// Errors in a dynamic_gather also cite the constraints of gather, as its own lack batching dimensions.
LogicalResult VerifyGather(mlir::Operation* op, GatherDimensionNumbersAttr dims, DimList slice_sizes) {
  const Indexing indexing = {{"offset_dims", dims.getOffsetDims(), "C5", "C4", "C4"},
                             {"collapsed_slice_dims", dims.getCollapsedSliceDims(), "C8", "C6", "C7"},
                             {"operand_batching_dims", dims.getOperandBatchingDims(), "C11", "C6", "C10"},
                             {"start_indices_batching_dims", dims.getStartIndicesBatchingDims(), "C14", "C13"},
                             {"start_index_map", dims.getStartIndexMap(), "C19", "C18"},
                             dims.getIndexVectorDim(),
                             {"C1", "C2", "C3", "C15", "C16", "C17"}};
  const DimList operand = ShapeOf(op->getOperand(0));
  const DimList indices = ShapeOf(op->getOperand(1));
  Checker check(op);
  CheckIndexing(check, indexing, operand, indices);
  check.Length("C20", "slice_sizes", slice_sizes, std::ssize(operand));
  check.FitsIn("C21", "a slice", slice_sizes, operand);
  check.SameElements("C23", {op->getOperand(0), op->getResult(0)});
  if (check.failed()) return check.result();
  const Shape dropped = Concat(indexing.collapsed.dims, indexing.operand_batching.dims);
  for (const int64_t dim : dropped) {
    check.That(slice_sizes[dim] <= 1, "C9, C12", "drops dimension {}, whose slice size is {}", {dim, slice_sizes[dim]});
  }
  check.ResultShape("C22", Interleave(indexing, Without(slice_sizes, dropped), indices));
  return check.result();
}

}  // namespace

LogicalResult GatherOp::verify() {
  Checker check(*this);
  check.That(!llvm::is_contained(getSliceSizes(), kDynamic), "C21", "has a negative slice size");
  return check.failed() ? check.result() : VerifyGather(*this, getDimensionNumbers(), getSliceSizes());
}

LogicalResult DynamicGatherOp::verify() {
  const std::optional<Shape> sizes = SizesIn(getSliceSizes());
  Checker check(*this);
  check.That(sizes.has_value(), "C11", "needs slice sizes of static length, not {}", {getSliceSizes().getType()});
  return check.failed() ? check.result() : VerifyGather(*this, getDimensionNumbers(), *sizes);
}

LogicalResult ScatterOp::verifyRegions() {
  Checker check(*this);
  check.That(getNumResults() > 0 && getNumOperands() == 2 * getNumResults() + 1, "C5",
             "needs as many inputs and updates as results, and at least one");
  if (check.failed()) return check.result();
  const ScatterDimensionNumbersAttr dims = getScatterDimensionNumbers();
  const Indexing indexing = {{"update_window_dims", dims.getUpdateWindowDims(), "C8", "C7", "C7"},
                             {"inserted_window_dims", dims.getInsertedWindowDims(), "C11", "C9", "C10"},
                             {"input_batching_dims", dims.getInputBatchingDims(), "C13", "C9", "C12"},
                             {"scatter_indices_batching_dims", dims.getScatterIndicesBatchingDims(), "C15", "C14"},
                             {"scatter_dims_to_operand_dims", dims.getScatterDimsToOperandDims(), "C21", "C20"},
                             dims.getIndexVectorDim(),
                             {"C2", "C22", "C19", "C16", "C17", "C18"}};
  const DimList input = ShapeOf(getInputs()[0]);
  const DimList indices = ShapeOf(getScatterIndices());
  const mlir::Value update = getUpdates()[0];
  check.SameShapes("C1", getInputs());
  check.SameShapes("C3", getUpdates());
  const int64_t rank = CheckIndexing(check, indexing, input, indices);
  check.That(RankOf(update) == rank, "C4", "needs updates of rank {}, not {}", {rank, update.getType()});
  if (check.failed()) return check.result();
  const Shape window = Pick(ShapeOf(update), indexing.window.dims);
  check.FitsIn("C4", "an update window", window,
               Without(input, Concat(indexing.collapsed.dims, indexing.operand_batching.dims)));
  check.ShapeIs("C4", "updates", update, Interleave(indexing, window, indices));
  for (auto [old_values, new_values] : llvm::zip(getInputs(), getUpdates())) {
    check.SameBaselines("C6", {old_values, new_values});
  }
  check.Reducer("C23, C25", getUpdateComputation(), getInputs(), getResults());
  check.ResultShape("C24", input);
  return check.result();
}

}  // namespace ferry::stablehlo
