#include "mlir/io/shape_ops.h"

#include <mlir/AsmParser/AsmParser.h>
#include <mlir/IR/Builders.h>
#include <mlir/IR/Verifier.h>

namespace ferry {
namespace {

using llvm::StringRef;
using mlir::Operation;
using mlir::RankedTensorType;
using mlir::Value;
using Values = llvm::SmallVector<Value>;

constexpr struct {
  llvm::StringLiteral from, to;
} kRenamed[] = {
    {"arith.addi", "add"},       {"arith.subi", "subtract"},   {"arith.muli", "multiply"},
    {"arith.divsi", "divide"},   {"arith.remsi", "remainder"}, {"arith.maxsi", "maximum"},
    {"arith.minsi", "minimum"},  {"arith.andi", "and"},        {"arith.ori", "or"},
    {"arith.xori", "xor"},       {"arith.addf", "add"},        {"arith.subf", "subtract"},
    {"arith.mulf", "multiply"},  {"arith.divf", "divide"},     {"arith.select", "select"},
    {"arith.extsi", "convert"},  {"arith.sitofp", "convert"},  {"arith.fptosi", "convert"},
    {"arith.truncf", "convert"}, {"arith.extf", "convert"},    {"arith.index_cast", "convert"},
    {"arith.trunci", "convert"}, {"tensor.cast", "convert"},
};

// By the number of arith.cmpi's predicate. The unsigned ones follow.
constexpr llvm::StringLiteral kDirections[] = {"EQ", "NE", "LT", "LE", "GT", "GE"};

bool IsShapeOp(Operation* op) {
  return llvm::is_contained({"arith", "tensor", "shape"}, op->getName().getDialectNamespace());
}

mlir::Type AsTensor(mlir::Type type) {
  auto tensor = mlir::dyn_cast<RankedTensorType>(type);
  if (!tensor && !type.isIntOrIndexOrFloat()) return type;
  const mlir::Type element = tensor ? tensor.getElementType() : type;
  if (tensor && !element.isIndex()) return type;
  return RankedTensorType::get(tensor ? tensor.getShape() : llvm::ArrayRef<int64_t>(),
                               element.isIndex() ? mlir::IntegerType::get(type.getContext(), 64) : element);
}

// Its operands are tensors already.
class Replacer {
 public:
  explicit Replacer(Operation* op) : op_(op), b_(op) {}

  // Null if the op is not one that exporters use.
  Value Replace() {
    const StringRef name = op_->getName().getStringRef();
    if (op_->getNumResults() != 1 ||
        !llvm::all_of(op_->getOperandTypes(), [](mlir::Type each) { return mlir::isa<RankedTensorType>(each); }))
      return nullptr;
    auto type = mlir::dyn_cast<RankedTensorType>(AsTensor(op_->getResult(0).getType()));
    const Values operands = op_->getOperands();
    if (!type) return nullptr;
    for (const auto& [from, to] : kRenamed) {
      if (name == from) return Create(to, type, operands);
    }
    if (name == "arith.constant") return Constant(type, op_->getAttr("value"));
    if (name == "shape.const_shape") return Constant(type, op_->getAttr("shape"));
    if (name == "arith.cmpi") {
      const uint64_t predicate = op_->getAttrOfType<mlir::IntegerAttr>("predicate").getInt();
      return predicate < std::size(kDirections) ? Compare(kDirections[predicate], operands[0], operands[1]) : nullptr;
    }
    if (name == "tensor.from_elements") return operands.empty() ? nullptr : Create("reshape", type, List(operands));
    if (name == "shape.shape_of") return List(SizesOf(operands[0]));
    if (name == "tensor.dim") return Element(List(SizesOf(operands[0])), operands[1]);
    if (name == "tensor.extract" || name == "shape.get_extent")
      return Element(operands[0], llvm::ArrayRef(operands).drop_front());
    if (!llvm::all_of(operands,
                      [](Value list) { return TypeOf(list).getRank() == 1 && TypeOf(list).hasStaticShape(); }))
      return nullptr;
    if (name == "shape.broadcast") return Broadcast(operands);
    if (name != "shape.num_elements") return nullptr;
    Value product = Number(1);
    for (const Value size : ElementsOf(operands[0])) product = Create("multiply", type, {product, size});
    return product;
  }

 private:
  static RankedTensorType TypeOf(Value value) { return mlir::cast<RankedTensorType>(value.getType()); }
  RankedTensorType Sizes(llvm::ArrayRef<int64_t> shape) { return RankedTensorType::get(shape, b_.getI64Type()); }

  Value Create(StringRef name, mlir::Type type, mlir::ValueRange operands,
               llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) {
    return b_.create(op_->getLoc(), b_.getStringAttr("stablehlo." + name), operands, type, attributes)->getResult(0);
  }

  Value Constant(RankedTensorType type, mlir::Attribute value) {
    if (auto number = mlir::dyn_cast<mlir::IntegerAttr>(value)) {
      value = mlir::DenseElementsAttr::get(type, number.getValue());
    } else if (mlir::isa<mlir::FloatAttr>(value)) {
      value = mlir::DenseElementsAttr::get(type, value);
    } else if (auto list = mlir::dyn_cast<mlir::DenseIntElementsAttr>(value); list && list.getElementType().isIndex()) {
      type = Sizes(list.getType().getShape());
      value = list.mapValues(b_.getI64Type(), std::identity());
    }
    return Create("constant", type, {}, {{"value", value}});
  }
  Value Number(int64_t value) { return Constant(Sizes({}), b_.getI64IntegerAttr(value)); }

  Value Compare(StringRef direction, Value lhs, Value rhs) {
    const std::string text = ("#stablehlo<comparison_direction " + direction + ">").str();
    return Create("compare", TypeOf(lhs).clone(b_.getI1Type()), {lhs, rhs},
                  {{"comparison_direction", mlir::parseAttribute(text, b_.getContext())}});
  }

  Value List(llvm::ArrayRef<Value> scalars) {
    if (scalars.empty()) return Constant(Sizes({0}), b_.getI64TensorAttr({}));
    const RankedTensorType type = TypeOf(scalars[0]);
    const Values parts =
        llvm::map_to_vector(scalars, [&](Value each) { return Create("reshape", type.clone({1}), each); });
    return Create("concatenate", type.clone({std::ssize(parts)}), parts, {{"dimension", b_.getI64IntegerAttr(0)}});
  }

  Value Element(Value array, mlir::ValueRange indices) {
    const RankedTensorType type = TypeOf(array);
    if (indices.empty()) return array;
    const llvm::SmallVector<int64_t> ones(indices.size(), 1);
    Values operands = {array};
    llvm::append_range(operands, indices);
    const Value slice =
        Create("dynamic_slice", type.clone(ones), operands, {{"slice_sizes", b_.getDenseI64ArrayAttr(ones)}});
    return Create("reshape", RankedTensorType::get({}, type.getElementType()), slice);
  }

  Values ElementsOf(Value list) {
    return llvm::map_to_vector(llvm::seq(TypeOf(list).getDimSize(0)),
                               [&](int64_t i) { return Element(list, Number(i)); });
  }

  Values SizesOf(Value array) {
    return llvm::map_to_vector(llvm::seq(TypeOf(array).getRank()), [&](int64_t dim) {
      if (!TypeOf(array).isDynamicDim(dim)) return Number(TypeOf(array).getDimSize(dim));
      const Value size = Create("get_dimension_size", RankedTensorType::get({}, b_.getI32Type()), array,
                                {{"dimension", b_.getI64IntegerAttr(dim)}});
      return Create("convert", Sizes({}), size);
    });
  }

  // NumPy's rule.
  Value Broadcast(llvm::ArrayRef<Value> lists) {
    Values sizes;
    for (const Value list : lists) {
      Values other = ElementsOf(list);
      if (other.size() > sizes.size()) std::swap(other, sizes);
      for (auto [size, its] : llvm::zip(llvm::reverse(sizes), llvm::reverse(other)))
        size = Create("select", size.getType(), {Compare("EQ", size, Number(1)), its, size});
    }
    return List(sizes);
  }

  Operation* op_;
  mlir::OpBuilder b_;
};

// The ops inside check their operands' shapes anyway.
void Inline(Operation* assuming) {
  mlir::Block& body = assuming->getRegion(0).front();
  assuming->replaceAllUsesWith(body.back().getOperands());
  body.back().erase();
  assuming->getBlock()->getOperations().splice(assuming->getIterator(), body.getOperations());
  assuming->erase();
}

}  // namespace

mlir::LogicalResult ReplaceShapeOps(mlir::ModuleOp module) {
  if (llvm::none_of(llvm::ArrayRef<StringRef>{"arith", "tensor", "shape"},
                    [&](StringRef dialect) { return module.getContext()->getLoadedDialect(dialect); }))
    return mlir::success();
  llvm::SmallVector<Operation*> ops;
  module.walk([&](Operation* op) {
    if (IsShapeOp(op)) ops.push_back(op);
  });
  if (!llvm::all_of(ops, [](Operation* op) { return succeeded(mlir::verify(op, /*verifyRecursively=*/false)); }))
    return mlir::failure();

  llvm::SmallVector<Operation*> witnesses;
  for (Operation* op : ops) {
    const StringRef name = op->getName().getStringRef();
    if (name == "shape.assuming_yield") continue;
    if (name == "shape.assuming") {
      Inline(op);
    } else if (name.starts_with("shape.cstr_") || name == "shape.assuming_all" || name == "shape.const_witness") {
      witnesses.push_back(op);
    } else if (const Value value = Replacer(op).Replace()) {
      op->getResult(0).replaceAllUsesWith(value);
      op->erase();
    } else {
      return op->emitError() << name << " is not a StableHLO op, nor one that Ferry reads as such";
    }
  }
  for (Operation* op : llvm::reverse(witnesses)) {
    if (!op->use_empty()) return op->emitError("only shape.assuming may use a witness");
    op->erase();
  }
  return mlir::success();
}

}  // namespace ferry
