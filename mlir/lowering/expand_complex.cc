// hlo-expand-complex: turns each complex value into a real and an imaginary one. Where a complex array leaves its
// device, it is a real one with a last dimension of 2.

#include <vector>

#include <mlir/Dialect/Func/IR/FuncOps.h>
#include <mlir/IR/TypeUtilities.h>

#include "mlir/lowering/core/entry.h"
#include "mlir/lowering/math/complex_math.h"
#include "mlir/lowering/passes.h"

namespace ferry::lowering {
namespace {

using mlir::DenseElementsAttr;
using mlir::RankedTensorType;
using mlir::TypeRange;
using mlir::func::FuncOp;
using Types = llvm::SmallVector<Type>;

bool HoldsComplex(Type type) { return IsComplex(mlir::getElementTypeOrSelf(type)); }

bool TouchesComplex(Operation* op) {
  return llvm::any_of(op->getOperandTypes(), HoldsComplex) || llvm::any_of(op->getResultTypes(), HoldsComplex);
}

RankedTensorType TypeOfPart(Type type) {
  auto tensor = mlir::cast<RankedTensorType>(type);
  return tensor.clone(PartType(tensor.getElementType()));
}

Types SplitTypes(TypeRange types) {
  Types split;
  for (Type type : types) split.append(HoldsComplex(type) ? 2 : 1, TypeOfPart(type));
  return split;
}

Types InterleavedTypes(TypeRange types) {
  return llvm::map_to_vector(types, [](Type type) -> Type {
    Dims shape(TypeOfPart(type).getShape());
    if (HoldsComplex(type)) shape.push_back(2);
    return TypeOfPart(type).clone(shape);
  });
}

Values SplitConstant(Emitter& b, DenseElementsAttr value) {
  const RankedTensorType type = TypeOfPart(value.getType());
  const size_t bytes = hlo::ElementBytes(type.getElementType());
  const ArrayRef<char> data = value.getRawData();
  Values parts;
  for (size_t first : {size_t{0}, bytes}) {
    std::vector<char> part;
    for (size_t i = first; i < data.size(); i += 2 * bytes) llvm::append_range(part, data.slice(i, bytes));
    parts.push_back(b.Constant(DenseElementsAttr::getFromRawBuffer(type, part)));
  }
  return parts;
}

// Copies a function's body, with complex values split.
class Expander {
 public:
  explicit Expander(mlir::MLIRContext* context) : builder_(context) {}

  LogicalResult Expand(FuncOp function) {
    mlir::Region expanded;
    mlir::Block* body = builder_.createBlock(&expanded);
    Emitter b(builder_, function.getLoc());
    for (Value argument : function.getArguments()) {
      BindInterleaved(b, argument, body->addArgument(InterleavedTypes(argument.getType())[0], argument.getLoc()));
    }
    if (mlir::failed(ExpandBlock(function.front()))) return mlir::failure();
    EraseDeadOps(*body);
    function.setType(builder_.getFunctionType(body->getArgumentTypes(), body->back().getOperandTypes()));
    function.getBody().takeBody(expanded);
    function->setAttr(kExpandedAttribute, builder_.getUnitAttr());
    return mlir::success();
  }

 private:
  Values Split(ValueRange old) {
    Values split;
    for (Value value : old) llvm::append_range(split, parts_.at(value));
    return split;
  }

  Values Interleaved(Emitter& b, ValueRange old) {
    return llvm::map_to_vector<2>(old, [&](Value value) {
      return HoldsComplex(value.getType()) ? b.Stack(parts_.at(value), RankOf(value)) : parts_.at(value)[0];
    });
  }

  void Bind(ValueRange old, ValueRange split) {
    for (Value value : old) {
      const int count = HoldsComplex(value.getType()) ? 2 : 1;
      parts_[value] = split.take_front(count);
      split = split.drop_front(count);
    }
  }

  void BindInterleaved(Emitter& b, ValueRange old, ValueRange interleaved) {
    for (auto [value, array] : llvm::zip(old, interleaved)) {
      parts_[value] = HoldsComplex(value.getType())
                          ? Values{b.Pick(array, RankOf(value), 0), b.Pick(array, RankOf(value), 1)}
                          : Values{array};
    }
  }

  // With empty regions.
  Operation* Copy(Operation* op, TypeRange types, ValueRange operands) {
    return builder_.insert(Operation::create(op->getLoc(), op->getName(), types, operands, op->getRawDictionaryAttrs(),
                                             op->getPropertiesStorage(), {}, op->getNumRegions()));
  }

  LogicalResult ExpandBlock(mlir::Block& block) {
    return mlir::success(llvm::all_of(block, [&](Operation& op) { return mlir::succeeded(ExpandOp(&op)); }));
  }

  LogicalResult ExpandOp(Operation* op) {
    Emitter b(builder_, op->getLoc());
    if (mlir::isa<mlir::func::ReturnOp, hlo::SendOp, hlo::RecvOp, hlo::CustomCallOp, hlo::CollectiveOp>(op)) {
      const Operation::result_range results =
          Copy(op, InterleavedTypes(op->getResultTypes()), Interleaved(b, op->getOperands()))->getResults();
      BindInterleaved(b, op->getResults(), results);
    } else if (!TouchesComplex(op) || op->getNumRegions() > 0 || mlir::isa<hlo::YieldOp, hlo::BarrierOp>(op)) {
      return ExpandVariadic(op);
    } else if (auto constant = mlir::dyn_cast<hlo::ConstantOp>(op)) {
      Bind(op->getResults(), SplitConstant(b, constant.getValue()));
    } else if (auto dot = mlir::dyn_cast<hlo::DotOp>(op)) {
      Bind(op->getResults(), ExpandDot(b, dot));
    } else if (auto map = mlir::dyn_cast<hlo::MapOp>(op);
               map &&
               !llvm::is_contained({Kind::add, Kind::sub, Kind::neg, Kind::select, Kind::opaque, Kind::only_where},
                                   map.getKind())) {
      const Values parts = MapComplex(b, map.getKind(), Split(map.getInputs()), map.getType().getElementType());
      if (parts.empty()) {
        return mlir::emitError(op->getLoc())
               << hlo::stringifyKind(map.getKind()) << " is not defined on complex numbers";
      }
      Bind(op->getResults(), parts);
    } else {
      Bind(op->getResults(), {CopyForPart(op, 0), CopyForPart(op, 1)});
    }
    return mlir::success();
  }

  // For an op that treats both parts alike.
  Value CopyForPart(Operation* op, size_t part) {
    Values operands;
    for (Value operand : op->getOperands()) {
      operands.push_back(parts_.at(operand)[HoldsComplex(operand.getType()) ? part : 0]);
    }
    return Copy(op, TypeOfPart(op->getResultTypes()[0]), operands)->getResult(0);
  }

  // For an op that takes two values wherever it takes one.
  LogicalResult ExpandVariadic(Operation* op) {
    Operation* copy = Copy(op, SplitTypes(op->getResultTypes()), Split(op->getOperands()));
    Bind(op->getResults(), copy->getResults());
    if (auto scatter = mlir::dyn_cast<hlo::ScatterOp>(copy)) {
      auto& sizes = scatter.getProperties().operandSegmentSizes;
      sizes[0] = sizes[1] = copy->getNumResults();
    }
    const mlir::OpBuilder::InsertionGuard guard(builder_);
    for (auto [from, to] : llvm::zip(op->getRegions(), copy->getRegions())) {
      const Types types = SplitTypes(from.getArgumentTypes());
      const llvm::SmallVector<mlir::Location> locations(types.size(), op->getLoc());
      Bind(from.getArguments(), builder_.createBlock(&to, {}, types, locations)->getArguments());
      if (mlir::failed(ExpandBlock(from.front()))) return mlir::failure();
    }
    return mlir::success();
  }

  Values ExpandDot(Emitter& b, hlo::DotOp op) {
    const Values lhs = Split(op.getLhs()), rhs = Split(op.getRhs());
    // If no element is used twice, one pass over the pairs beats four over their parts.
    if (op.getLhsDims() == op.getRhsDims() && llvm::is_sorted(op.getLhsDims())) {
      const Term re(b, lhs[0]), im(b, lhs[1]), other_re(b, rhs[0]), other_im(b, rhs[1]);
      const Dims summed = OtherDims(RankOf(re), Sequence(RankOf(op)));
      return {b.Sum(re * other_re - im * other_im, summed), b.Sum(re * other_im + im * other_re, summed)};
    }
    const auto dot = [&](int left, int right) {
      return Term(b, Copy(op, TypeOfPart(op.getType()), {lhs[left], rhs[right]})->getResult(0));
    };
    return {dot(0, 0) - dot(1, 1), dot(0, 1) + dot(1, 0)};
  }

  mlir::OpBuilder builder_;
  llvm::DenseMap<Value, Values> parts_;
};

LogicalResult ExpandComplex(mlir::ModuleOp module) {
  for (FuncOp function : module.getOps<FuncOp>()) {
    const auto stop_at_complex = [](Operation* op) { return mlir::WalkResult(mlir::failure(TouchesComplex(op))); };
    const bool needed =
        llvm::any_of(function.getArgumentTypes(), HoldsComplex) || function->walk(stop_at_complex).wasInterrupted();
    if (needed && mlir::failed(Expander(module.getContext()).Expand(function))) return mlir::failure();
  }
  return mlir::success();
}

}  // namespace

const PassInfo kExpandComplexPass = {"hlo-expand-complex", "Split complex values into real and imaginary parts",
                                     ExpandComplex};

}  // namespace ferry::lowering
