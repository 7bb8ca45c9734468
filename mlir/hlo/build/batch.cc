#include "mlir/hlo/build/batch.h"

#include <llvm/ADT/TypeSwitch.h>

namespace ferry::hlo {
namespace {

using mlir::Operation;
using mlir::Value;

Dims Prefixed(int64_t first, llvm::ArrayRef<int64_t> rest) {
  Dims all = {first};
  llvm::append_range(all, rest);
  return all;
}

// Numbers of dimensions, where -1 means none.
Dims Shifted(llvm::ArrayRef<int64_t> dims) {
  return llvm::map_to_vector<6>(dims, [](int64_t dim) { return dim < 0 ? dim : dim + 1; });
}

}  // namespace

mlir::RankedTensorType BatchOf(mlir::RankedTensorType type, int64_t count) {
  return type.clone(Prefixed(count, type.getShape()));
}

bool CanBatch(Operation* op, llvm::function_ref<bool(Value)> is_shared) {
  if (auto pad = mlir::dyn_cast<PadOp>(op)) return is_shared(pad.getFill());
  if (auto reduce = mlir::dyn_cast<ReduceOp>(op)) {
    const auto takes_only_shared = [&](Operation& step) {
      return llvm::all_of(step.getOperands(),
                          [&](Value input) { return input.getParentBlock() == step.getBlock() || is_shared(input); });
    };
    return llvm::all_of(reduce.getInits(), is_shared) && llvm::all_of(reduce.getCombiner().front(), takes_only_shared);
  }
  return mlir::isa<ConstantOp, IotaOp, MapOp, ViewOp, ReshapeOp, ConcatenateOp, GatherOp, DotOp>(op);
}

Value Batch::Of(Value value) {
  if (const Value known = batched_.lookup(value)) return known;
  const mlir::RankedTensorType type = BatchOf(TypeOf(value), count_);
  if (auto constant = value.getDefiningOp<ConstantOp>(); constant && constant.getValue().isSplat())
    return builder_.Constant(constant.getValue().resizeSplat(type));
  return builder_.Broadcast(shared_.lookupOrDefault(value), type.getShape(),
                            llvm::to_vector(llvm::seq<int64_t>(1, type.getRank())));
}

void Batch::Add(Operation* op) {
  Operation* batched = builder_.op_builder().clone(*op, shared_);
  if (llvm::none_of(op->getOperands(), [&](Value input) { return batched_.contains(input); })) return;
  const mlir::OpBuilder::InsertionGuard keep_place(builder_.op_builder());
  builder_.op_builder().setInsertionPoint(batched);
  const auto take_all = [&](mlir::ValueRange inputs) {
    for (auto [number, input] : llvm::enumerate(inputs)) batched->setOperand(number, Of(input));
  };
  llvm::TypeSwitch<Operation*>(batched)
      .Case([&](DotOp dot) { Adjust(mlir::cast<DotOp>(op), dot); })
      .Case([&](GatherOp gather) { Adjust(mlir::cast<GatherOp>(op), gather); })
      .Case([&](ViewOp view) {
        take_all(op->getOperands());
        view.setDims(Prefixed(0, Shifted(view.getDims())));
        view.setSteps(Prefixed(1, view.getSteps()));
        view.setOffsets(Prefixed(0, view.getOffsets()));
      })
      .Case([&](PadOp pad) {
        take_all(op->getOperand(0));
        pad.setLow(Prefixed(0, pad.getLow()));
        pad.setInterior(Prefixed(0, pad.getInterior()));
      })
      .Case([&](ConcatenateOp concatenate) {
        take_all(op->getOperands());
        concatenate.setDim(concatenate.getDim() + 1);
      })
      .Case([&](ReduceOp reduce) {
        take_all(op->getOperands().take_front(op->getNumResults()));
        reduce.setDims(Shifted(reduce.getDims()));
      })
      .Default([&](Operation*) { take_all(op->getOperands()); });
  for (auto [result, all] : llvm::zip(op->getResults(), batched->getResults())) {
    all.setType(BatchOf(TypeOf(result), count_));
    Set(result, all);
  }
}

void Batch::Adjust(DotOp dot, DotOp batched) {
  const auto labels_of = [&](unsigned side, llvm::ArrayRef<int64_t> labels) {
    const Value factor = batched_.lookup(dot->getOperand(side));
    if (factor) batched->setOperand(side, factor);
    return factor ? Prefixed(0, Shifted(labels)) : Shifted(labels);
  };
  batched.setLhsDims(labels_of(0, dot.getLhsDims()));
  batched.setRhsDims(labels_of(1, dot.getRhsDims()));
}

void Batch::Adjust(GatherOp gather, GatherOp batched) {
  if (const Value input = batched_.lookup(gather.getInput())) {
    batched.getInputMutable().assign(input);
    batched.setDims(Prefixed(0, Shifted(gather.getDims())));
    batched.setStartDims(Shifted(gather.getStartDims()));
  } else {
    batched.setDims(Prefixed(-1, gather.getDims()));
  }
  for (auto [start, use] : llvm::zip(gather.getStarts(), batched.getStartsMutable())) {
    if (RankOf(start) > 0) {
      use.set(Of(start));
    } else if (batched_.contains(start)) {
      use.set(builder_.Broadcast(Of(start), Prefixed(count_, ShapeOf(gather)), 0));
    }
  }
}

}  // namespace ferry::hlo
