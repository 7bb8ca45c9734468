// The verifiers of ops that apply a function, of control flow, and of calls and tuples.

#include <llvm/ADT/StringExtras.h>
#include <mlir/Dialect/Func/IR/FuncOps.h>

#include "mlir/dialects/stablehlo/checker.h"
#include "mlir/dialects/stablehlo/ops.h"

namespace ferry::stablehlo {
namespace {

using mlir::LogicalResult;
using mlir::Type;
using mlir::Value;

Type PredicateType(mlir::MLIRContext* context) { return ScalarOf(mlir::IntegerType::get(context, 1)); }

// reduce and reduce_window take N inputs and then N initial values.
void CheckReductionOperands(Checker& check, mlir::Operation* op, Checker::Constraint counts, Checker::Constraint shapes,
                            Checker::Constraint elements) {
  const size_t count = op->getNumResults();
  check.That(count > 0 && op->getNumOperands() == 2 * count, counts,
             "needs as many inputs and initial values as results, and at least one");
  if (check.failed()) return;
  check.SameShapes(shapes, op->getOperands().take_front(count));
  for (size_t i = 0; i < count; ++i) {
    const Value init = op->getOperand(count + i);
    check.SameBaselines(elements, {op->getOperand(i), init});
    if (i < op->getRegion(0).getNumArguments()) {
      auto accumulator = mlir::dyn_cast<mlir::RankedTensorType>(op->getRegion(0).getArgument(i).getType());
      if (accumulator) check.ShapeIs("", "an initial value", init, accumulator.getShape());
    }
  }
}

LogicalResult VerifyBranches(mlir::Operation* op, Checker::Constraint constraints) {
  Checker check(op);
  for (mlir::Region& branch : op->getRegions())
    check.Signature(constraints, "branch", branch, {}, op->getResultTypes());
  return check.result();
}

// `prefix.name`, as MLIR spells op names.
bool IsNamespacedName(llvm::StringRef name) {
  llvm::SmallVector<llvm::StringRef> parts;
  name.split(parts, '.');
  auto is_word = [](llvm::StringRef part) {
    return !part.empty() && llvm::all_of(part, [](char c) { return llvm::isAlnum(c) || c == '_' || c == '$'; });
  };
  return parts.size() > 1 && llvm::all_of(parts, is_word) && llvm::isAlpha(name.front());
}

void CheckLayouts(Checker& check, llvm::StringRef name, mlir::ArrayAttr layouts, mlir::TypeRange types) {
  check.That(layouts.size() == types.size(), "", "has {} {}s but {} layouts for them",
             {types.size(), name, layouts.size()});
  for (auto [layout, type] : llvm::zip(layouts.getAsRange<mlir::DenseIntElementsAttr>(), types)) {
    check.That(!mlir::isa<mlir::TupleType>(type), "", "cannot give a layout to {}", {type});
    auto shaped = mlir::dyn_cast<mlir::ShapedType>(type);
    if (shaped && !shaped.hasRank()) continue;
    const int64_t rank = shaped ? shaped.getRank() : 0;
    check.That(layout.getType().getShape() == DimList(rank), "", "needs a layout of length {} for {}", {rank, type});
    if (check.failed()) return;
    const Shape order(layout.getValues<int64_t>());
    check.Dimensions("", "a layout", order, rank);
    check.Unique("", "a layout", order);
  }
}

// The member of nested tuples that `path` leads to, or null.
Type MemberAt(Type type, DimList path) {
  for (const int64_t index : path) {
    auto tuple = mlir::dyn_cast<mlir::TupleType>(type);
    if (!tuple || index < 0 || index >= std::ssize(tuple.getTypes())) return nullptr;
    type = tuple.getType(index);
  }
  return type;
}

void CheckAlias(Checker& check, CustomCallOp op, OutputOperandAliasAttr alias) {
  auto as_tuple = [&](mlir::TypeRange types) { return mlir::TupleType::get(op.getContext(), types); };
  const Type operand =
      MemberAt(as_tuple(op.getOperandTypes()), Concat(alias.getOperandIndex(), alias.getOperandTupleIndices()));
  const Type output =
      MemberAt(op.getNumResults() == 1 ? op.getType(0) : as_tuple(op.getResultTypes()), alias.getOutputTupleIndices());
  check.That(operand && output, "", "aliases an operand or a result that it does not have");
  check.That(!operand || !output || Compatible(operand, output), "", "aliases an operand of {} with a result of {}",
             {operand, output});
}

}  // namespace

LogicalResult MapOp::verifyRegions() {
  Checker check(*this);
  check.That(!getInputs().empty(), "C2", "needs at least one input");
  llvm::SmallVector<Type> scalars;
  for (const Value input : getInputs()) {
    check.SameShapes("C1", {input, getResult()});
    scalars.push_back(ScalarOf(ElementOf(input)));
  }
  check.That(llvm::equal(getDimensions(), llvm::seq(getType().getRank())), "C3",
             "needs all dimensions in order, not {}", {getDimensions()});
  check.Signature("C4", "computation", getComputation(), scalars, ScalarOf(ElementOf(getResult())));
  return check.result();
}

LogicalResult ReduceOp::verifyRegions() {
  Checker check(*this);
  CheckReductionOperands(check, *this, "C3", "C1", "C2");
  if (check.failed()) return check.result();
  check.Dimensions("C4", "dimensions", getDimensions(), RankOf(getOperand(0)));
  check.Unique("C5", "dimensions", getDimensions());
  const Shape kept = Without(ShapeOf(getOperand(0)), getDimensions());
  check.Reducer("C6, C8", getBody(), getInputs(), getResults(), kept);
  check.ResultShape("C7", kept);
  return check.result();
}

LogicalResult ReduceWindowOp::verifyRegions() {
  Checker check(*this);
  CheckReductionOperands(check, *this, "C1", "C2", "C3");
  if (check.failed()) return check.result();
  const DimList input = ShapeOf(getOperand(0));
  check.Length("C4", "window_dimensions", getWindowDimensions(), std::ssize(input));
  check.Positive("C5", "window_dimensions", getWindowDimensions());
  const Window window = {Shape(getWindowDimensions()),
                         {"window_strides", getWindowStrides(), "C6", "C7"},
                         {"base_dilations", getBaseDilations(), "C8", "C9"},
                         {"window_dilations", getWindowDilations(), "C10", "C11"},
                         getPaddingAttr(),
                         "C12"};
  const Shape positions = check.WindowPositions(input, window);
  check.Reducer("C13, C16", getBody(), getInputs(), getResults(), window.sizes);
  check.ResultShape("C15", positions);
  return check.result();
}

LogicalResult SelectAndScatterOp::verifyRegions() {
  Checker check(*this);
  const DimList operand = ShapeOf(getOperand());
  check.SameBaselines("C1, C3", getOperands());
  check.ShapeIs("", "an initial value", getInitValue(), {});
  const Window window = {Shape(getWindowDimensions().value_or(DimList())),
                         {"window_strides", getWindowStrides(), "C6", "C7"},
                         {},
                         {},
                         getPaddingAttr(),
                         "C8"};
  check.Length("C4", "window_dimensions", window.sizes, std::ssize(operand));
  check.Positive("C5", "window_dimensions", window.sizes);
  check.ShapeIs("C2", "a source", getSource(), check.WindowPositions(operand, window));
  const Type scalar = ScalarOf(ElementOf(getOperand()));
  check.Signature("C9", "select function", getSelect(), {scalar, scalar}, PredicateType(getContext()));
  check.Reducer("C10, C12", getScatter(), getSource(), getResult());
  check.ResultShape("C11", operand);
  return check.result();
}

LogicalResult SortOp::verifyRegions() {
  Checker check(*this);
  check.That(!getInputs().empty(), "C1", "needs at least one input");
  check.TypesAre("C2", "its results", getResultTypes(), getOperandTypes());
  check.SameShapes("C3", getInputs());
  llvm::SmallVector<Type> pairs;
  for (const Value input : getInputs()) {
    const auto dim = static_cast<int64_t>(getDimension());
    check.That(-RankOf(input) <= dim && dim < RankOf(input), "C4", "cannot sort dimension {} of {}",
               {dim, input.getType()});
    pairs.append(2, ScalarOf(ElementOf(input)));
  }
  check.Signature("C5", "comparator", getComparator(), pairs, PredicateType(getContext()));
  return check.result();
}

LogicalResult CaseOp::verifyRegions() {
  Checker check(*this);
  check.That(getNumRegions() > 0, "C1", "needs at least one branch");
  check.That(ElementOf(getIndex()).isSignlessInteger(32), "I1", "needs an i32 index, not {}", {ElementOf(getIndex())});
  return check.failed() ? check.result() : VerifyBranches(*this, "C2 to C4");
}

LogicalResult IfOp::verifyRegions() { return VerifyBranches(*this, "C1 to C3"); }

LogicalResult WhileOp::verifyRegions() {
  Checker check(*this);
  check.Signature("C1", "condition", getCond(), getOperandTypes(), PredicateType(getContext()));
  check.Signature("C2", "body", getBody(), getOperandTypes(), getOperandTypes());
  check.TypesAre("C3", "its results", getResultTypes(), getOperandTypes());
  return check.result();
}

// Ops with regions check what those return. A function may end in this op too.
LogicalResult ReturnOp::verify() {
  Checker check(*this);
  if (auto function = mlir::dyn_cast_or_null<mlir::func::FuncOp>((*this)->getParentOp())) {
    check.That(llvm::equal(getOperandTypes(), function.getResultTypes()), "", "gives {}, but @{} returns {}",
               {mlir::TypeRange(getOperands()), function.getName(), mlir::TypeRange(function.getResultTypes())});
  }
  return check.result();
}

LogicalResult CompositeOp::verify() {
  Checker check(*this);
  check.That(IsNamespacedName(getName()), "C1", "needs a name like `my_library.my_op`, not `{}`", {getName()});
  return check.result();
}

LogicalResult CompositeOp::verifySymbolUses(mlir::SymbolTableCollection& symbols) {
  Checker check(*this);
  auto function = symbols.lookupNearestSymbolFrom<mlir::func::FuncOp>(*this, getDecompositionAttr());
  check.That(function != nullptr, "C2", "has the decomposition @{}, which is not a function", {getDecomposition()});
  if (check.failed()) return check.result();
  const auto type = mlir::FunctionType::get(getContext(), getOperandTypes(), getResultTypes());
  check.That(type == function.getFunctionType(), "C3, C4", "has the type {}, but its decomposition has {}",
             {type, function.getFunctionType()});
  return check.result();
}

LogicalResult CustomCallOp::verify() {
  Checker check(*this);
  const mlir::ArrayAttr operand_layouts = getOperandLayoutsAttr();
  const mlir::ArrayAttr result_layouts = getResultLayoutsAttr();
  check.That(!operand_layouts == !result_layouts, "", "needs layouts for both operands and results, or for neither");
  if (operand_layouts && result_layouts) {
    auto tuple = getNumResults() == 1 ? mlir::dyn_cast<mlir::TupleType>(getType(0)) : nullptr;
    CheckLayouts(check, "operand", operand_layouts, getOperandTypes());
    CheckLayouts(check, "result", result_layouts,
                 tuple ? mlir::TypeRange(tuple.getTypes()) : mlir::TypeRange(getResults()));
  }
  if (const mlir::ArrayAttr aliases = getOutputOperandAliasesAttr()) {
    for (const auto alias : aliases.getAsRange<OutputOperandAliasAttr>()) CheckAlias(check, *this, alias);
  }
  if (const mlir::Attribute config = getBackendConfigAttr()) {
    check.That(
        mlir::isa<mlir::DictionaryAttr>(config) == (getApiVersion() == CustomCallApiVersion::API_VERSION_TYPED_FFI), "",
        "needs a backend_config that is a dictionary with api_version 4, and a string otherwise");
  }
  return check.result();
}

LogicalResult OptimizationBarrierOp::verify() {
  Checker check(*this);
  check.That(llvm::equal(getOperandTypes(), getResultTypes()), "C1", "needs results of its operands' types");
  return check.result();
}

LogicalResult TupleOp::verify() {
  Checker check(*this);
  check.That(llvm::equal(getOperandTypes(), getType().getTypes()), "C1", "cannot make {} of {}",
             {getType(), mlir::TypeRange(getOperands())});
  return check.result();
}

LogicalResult GetTupleElementOp::verify() {
  Checker check(*this);
  const int64_t index = getIndexAttr().getInt();
  const Type member = MemberAt(getOperand().getType(), index);
  check.That(member != nullptr, "C1", "takes member {} of {}", {index, getOperand().getType()});
  if (member) check.TypesAre("C2", "its result", getType(), member);
  return check.result();
}

}  // namespace ferry::stablehlo
