#include "mlir/dialects/stablehlo/checker.h"

#include <mlir/IR/Matchers.h>

#include "mlir/dialects/stablehlo/attributes.h"
#include "mlir/dialects/stablehlo/type_kinds.h"

namespace ferry::stablehlo {
namespace {

using mlir::RankedTensorType;
using mlir::Type;
using mlir::quant::QuantizedType;

void Print(llvm::raw_ostream& out, DimList list) {
  out << '[';
  llvm::interleaveComma(list, out, [&](int64_t size) { size == kDynamic ? out << '?' : out << size; });
  out << ']';
}

void Print(llvm::raw_ostream& out, mlir::TypeRange types) {
  out << '(';
  llvm::interleaveComma(types, out);
  out << ')';
}

void Print(llvm::raw_ostream& out, auto scalar) { out << scalar; }

bool FitsBounds(DimList shape, RankedTensorType type) {
  auto extensions = mlir::dyn_cast_or_null<TypeExtensionsAttr>(type.getEncoding());
  return !extensions || llvm::all_of(llvm::zip(shape, extensions.getBounds()), [](auto pair) {
    auto [size, bound] = pair;
    return bound == kDynamic || size <= bound;
  });
}

// The specification's is_promotable.
bool IsPromotable(Type from, Type to) {
  const unsigned kinds = KindOfElement(from) | KindOfElement(to);
  if (kinds == kQuantized &&
      mlir::cast<QuantizedType>(from).getExpressedType() != mlir::cast<QuantizedType>(to).getExpressedType()) {
    return false;
  }
  return (KindOfElement(from) == KindOfElement(to) || kinds == kInteger) && WidthOf(from) <= WidthOf(to);
}

bool IsSubsequence(DimList part, DimList whole) {
  for (const int64_t size : whole) {
    if (!part.empty() && MayEqual(part.front(), size)) part = part.drop_front();
  }
  return part.empty();
}

}  // namespace

bool MayEqual(DimList a, DimList b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return MayEqual(x, y); });
}

bool SameBaseline(Type a, Type b) {
  if (a == b) return true;
  auto x = mlir::dyn_cast<QuantizedType>(a);
  auto y = mlir::dyn_cast<QuantizedType>(b);
  return x && y && x.getStorageType() == y.getStorageType() && x.isSigned() == y.isSigned() &&
         x.getStorageTypeMin() == y.getStorageTypeMin() && x.getStorageTypeMax() == y.getStorageTypeMax() &&
         x.getExpressedType() == y.getExpressedType();
}

bool Compatible(Type a, Type b) {
  if (a == b) return true;
  if (mlir::isa<mlir::TupleType>(a) && mlir::isa<mlir::TupleType>(b)) {
    return std::ranges::equal(mlir::cast<mlir::TupleType>(a).getTypes(), mlir::cast<mlir::TupleType>(b).getTypes(),
                              Compatible);
  }
  auto x = mlir::dyn_cast<RankedTensorType>(a);
  auto y = mlir::dyn_cast<RankedTensorType>(b);
  return x && y && SameBaseline(x.getElementType(), y.getElementType()) && MayEqual(x.getShape(), y.getShape()) &&
         FitsBounds(x.getShape(), y) && FitsBounds(y.getShape(), x);
}

int64_t WidthOf(Type element) {
  if (auto quantized = mlir::dyn_cast<QuantizedType>(element)) return quantized.getStorageTypeIntegralWidth();
  if (auto complex = mlir::dyn_cast<mlir::ComplexType>(element)) return 2 * WidthOf(complex.getElementType());
  return element.getIntOrFloatBitWidth();
}

Shape Concat(DimList a, DimList b) {
  Shape both(a);
  llvm::append_range(both, b);
  return both;
}

Shape Pick(DimList sizes, DimList dims) {
  Shape picked;
  for (const int64_t dim : dims) picked.push_back(sizes[dim]);
  return picked;
}

Shape Without(DimList sizes, DimList dims) {
  Shape rest;
  for (int64_t dim = 0; dim < std::ssize(sizes); ++dim) {
    if (!llvm::is_contained(dims, dim)) rest.push_back(sizes[dim]);
  }
  return rest;
}

std::optional<Shape> SizesIn(mlir::Value operand) {
  constexpr int64_t kMaxLength = 1 << 16;
  auto type = mlir::cast<RankedTensorType>(operand.getType());
  if (!type.hasStaticShape() || type.getNumElements() > kMaxLength || type.getNumElements() < 0) return std::nullopt;
  Shape sizes(type.getNumElements(), kDynamic);
  mlir::DenseIntElementsAttr constant;
  if (mlir::matchPattern(operand, mlir::m_Constant(&constant))) {
    for (auto [size, value] : llvm::zip(sizes, constant)) {
      size = type.getElementType().isUnsignedInteger() ? value.getZExtValue() : value.getSExtValue();
    }
  }
  return sizes;
}

void Checker::Fail(Constraint constraint, llvm::StringRef complaint, std::initializer_list<Argument> args) {
  std::string message;
  llvm::raw_string_ostream out(message);
  out << op_->getName() << ' ';
  for (const Argument& argument : args) {
    auto [before, after] = complaint.split("{}");
    std::visit([&](auto value) { Print(out << before, value); }, argument);
    complaint = after;
  }
  out << complaint;
  if (*constraint) out << " (" << constraint << ')';
  op_->emitError(message);
  failed_ = true;
}

void Checker::Length(Constraint constraint, llvm::StringRef name, DimList list, int64_t length) {
  That(std::ssize(list) == length, constraint, "needs {} of length {}, not {}", {name, length, list});
}

void Checker::Positive(Constraint constraint, llvm::StringRef name, DimList list) {
  That(llvm::all_of(list, [](int64_t value) { return value > 0; }), constraint, "needs {} above 0, not {}",
       {name, list});
}

void Checker::Dimensions(Constraint constraint, llvm::StringRef name, DimList dims, int64_t rank) {
  for (const int64_t dim : dims) {
    That(dim >= 0 && dim < rank, constraint, "has {} in {}, but the tensor's rank is {}", {dim, name, rank});
  }
}

void Checker::Unique(Constraint constraint, llvm::StringRef name, DimList dims) {
  Shape sorted(dims);
  llvm::sort(sorted);
  const int64_t* repeated = std::ranges::adjacent_find(sorted);
  if (repeated != sorted.end()) That(false, constraint, "has {} twice in {}", {*repeated, name});
}

void Checker::Sorted(Constraint constraint, llvm::StringRef name, DimList dims) {
  That(llvm::is_sorted(dims), constraint, "needs {} in ascending order, not {}", {name, dims});
}

void Checker::FitsIn(Constraint constraint, llvm::StringRef name, DimList part, DimList whole) {
  const auto fits = [](int64_t size, int64_t limit) {
    return size == kDynamic || (size >= 0 && (limit == kDynamic || size <= limit));
  };
  That(std::ranges::equal(part, whole, fits), constraint, "has {} of shape {}, which does not fit in {}",
       {name, part, whole});
}

void Checker::ShapeIs(Constraint constraint, llvm::StringRef name, mlir::Value value, DimList shape) {
  That(MayEqual(ShapeOf(value), shape) && FitsBounds(shape, mlir::cast<RankedTensorType>(value.getType())), constraint,
       "needs {} of shape {}, not {}", {name, shape, value.getType()});
}

void Checker::ResultShape(Constraint constraint, DimList shape) {
  for (const mlir::Value result : op_->getResults()) ShapeIs(constraint, "a result", result, shape);
}

void Checker::SameShapes(Constraint constraint, mlir::ValueRange values) {
  if (values.empty()) return;
  Shape known(ShapeOf(values.front()));
  for (const mlir::Value value : values.drop_front()) {
    That(MayEqual(known, ShapeOf(value)), constraint, "needs equal shapes, but has {} and {}",
         {DimList(known), ShapeOf(value)});
    for (auto [size, other] : llvm::zip(known, ShapeOf(value))) size = std::max(size, other);
  }
  for (const mlir::Value value : values) ShapeIs(constraint, "tensors", value, known);
}

void Checker::SameElements(Constraint constraint, mlir::ValueRange values) {
  for (const mlir::Value value : values) {
    That(ElementOf(value) == ElementOf(values[0]), constraint, "needs one element type, but has {} and {}",
         {ElementOf(values[0]), ElementOf(value)});
  }
}

void Checker::SameBaselines(Constraint constraint, mlir::ValueRange values) {
  for (const mlir::Value value : values) {
    if (!SameBaseline(ElementOf(value), ElementOf(values[0]))) SameElements(constraint, {values[0], value});
  }
}

void Checker::TypesAre(Constraint constraint, llvm::StringRef name, mlir::TypeRange actual, mlir::TypeRange expected) {
  That(std::equal(actual.begin(), actual.end(), expected.begin(), expected.end(), Compatible), constraint,
       "needs {} to be {}, not {}", {name, expected, actual});
}

void Checker::StaticResult(mlir::Value result) {
  auto type = mlir::cast<RankedTensorType>(result.getType());
  That(type.hasStaticShape() || mlir::isa_and_present<TypeExtensionsAttr>(type.getEncoding()), "",
       "needs a result of static shape, not {}", {Type(type)});
}

void Checker::ShapeOperand(Constraint constraint, mlir::Value operand) {
  const std::optional<Shape> sizes = SizesIn(operand);
  That(sizes.has_value(), constraint, "needs a shape operand of static length, not {}", {operand.getType()});
  if (!sizes) return;
  That(llvm::all_of(*sizes, [](int64_t size) { return size >= 0 || size == kDynamic; }), constraint,
       "is given the negative shape {}", {DimList(*sizes)});
  ResultShape(constraint, *sizes);
}

mlir::TypeRange Checker::Returned(llvm::StringRef name, mlir::Region& region) {
  mlir::Block& block = region.front();
  That(!block.empty() && block.back().getName().getStringRef() == "stablehlo.return", "",
       "needs its {} to end in stablehlo.return", {name});
  return failed_ ? mlir::TypeRange() : mlir::TypeRange(block.back().getOperands());
}

void Checker::Signature(Constraint constraint, llvm::StringRef name, mlir::Region& region, mlir::TypeRange arguments,
                        mlir::TypeRange results) {
  const mlir::TypeRange returned = Returned(name, region);
  llvm::SmallString<48> subject({"the arguments of its ", name});
  TypesAre(constraint, subject, region.getArgumentTypes(), arguments);
  subject.assign({"the results of its ", name});
  TypesAre(constraint, subject, returned, results);
}

void Checker::Reducer(Constraint constraint, mlir::Region& region, mlir::ValueRange inputs, mlir::ValueRange results,
                      DimList shape) {
  const mlir::TypeRange combined = Returned("body", region);
  That(combined.size() == inputs.size(), constraint, "needs its body to return {} values, not {}",
       {inputs.size(), combined.size()});
  llvm::SmallVector<Type> arguments(combined);
  llvm::append_range(arguments, combined);
  TypesAre(constraint, "the arguments of its body", region.getArgumentTypes(), arguments);
  if (failed_) return;
  for (auto [i, type] : llvm::enumerate(combined)) {
    auto tensor = mlir::dyn_cast<RankedTensorType>(type);
    That(tensor && IsSubsequence(tensor.getShape(), shape), constraint, "needs a body on scalars, not on {}", {type});
    if (failed_) return;
    That(IsPromotable(ElementOf(inputs[i]), tensor.getElementType()), constraint,
         "cannot promote its input's {} to its body's {}", {ElementOf(inputs[i]), tensor.getElementType()});
    // One body serves all operands of a collective.
    for (const mlir::Value result : combined.size() == 1 ? results : results.slice(i, 1)) {
      That(SameBaseline(ElementOf(result), tensor.getElementType()), constraint,
           "has a body that gives {}, but a result of {}", {tensor.getElementType(), ElementOf(result)});
    }
  }
}

int64_t Checker::PaddedSize(int64_t size, int64_t low, int64_t high, int64_t interior) {
  // Far above any real size, and far enough below overflow for index arithmetic.
  constexpr int64_t kMax = int64_t{1} << 60;
  const uint64_t gaps = llvm::SaturatingMultiply<uint64_t>(std::max<int64_t>(size - 1, 0), interior);
  That(gaps <= kMax && std::max({size, low, high, interior}) <= kMax && std::min(low, high) >= -kMax, "",
       "pads or dilates by more than 2^60");
  return failed_ ? 0 : size + low + high + static_cast<int64_t>(gaps);
}

Shape Checker::WindowPositions(DimList input, const Window& window) {
  const int64_t rank = std::ssize(input);
  for (const WindowField* field : {&window.strides, &window.base_dilations, &window.window_dilations}) {
    if (!field->values || field->values->empty()) continue;
    Length(field->length_constraint, field->name, *field->values, rank);
    Positive(field->positive_constraint, field->name, *field->values);
  }
  if (window.padding) {
    That(window.padding.getType().getShape() == DimList{rank, 2}, window.padding_constraint,
         "needs padding of shape [{}, 2], not {}", {rank, window.padding.getType().getShape()});
  }
  Shape positions(rank, kDynamic);
  for (int64_t d = 0; d < rank && !failed_; ++d) {
    if (input[d] == kDynamic || window.sizes[d] == kDynamic) continue;
    auto at = [&](const WindowField& field) { return field.values && !field.values->empty() ? (*field.values)[d] : 1; };
    const int64_t low = window.padding ? window.padding.getValues<int64_t>()[2 * d] : 0;
    const int64_t high = window.padding ? window.padding.getValues<int64_t>()[2 * d + 1] : 0;
    const int64_t padded = PaddedSize(input[d], low, high, at(window.base_dilations) - 1);
    const int64_t extent = PaddedSize(window.sizes[d], 0, 0, at(window.window_dilations) - 1);
    positions[d] = padded <= 0 || extent > padded ? 0 : (padded - extent) / at(window.strides) + 1;
  }
  return positions;
}

mlir::LogicalResult VerifyUniformOp(mlir::Operation* op) {
  const Type type = op->getResult(0).getType();
  if (llvm::count(op->getOperandTypes(), type) == op->getNumOperands()) return mlir::success();
  llvm::SmallVector<mlir::Value> values(op->getOperands());
  values.push_back(op->getResult(0));
  Checker check(op);
  check.SameBaselines("C1", values);
  check.SameShapes("C1", values);
  return check.result();
}

}  // namespace ferry::stablehlo
