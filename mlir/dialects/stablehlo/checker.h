// What the verifiers are written with. A Checker reports the first constraint of the specification that an op breaks:
//
//   stablehlo.slice needs strides above 0, not [1, 0] (C4)
//
// Later checks do nothing, so a verifier is a list of constraints, with a stop wherever it is about to index by
// something that it has just checked. A dynamic size may turn out to be anything, and so passes every check.

#ifndef FERRY_MLIR_DIALECTS_STABLEHLO_CHECKER_H_
#define FERRY_MLIR_DIALECTS_STABLEHLO_CHECKER_H_

#include <initializer_list>
#include <optional>
#include <variant>

#include <mlir/Dialect/Quant/IR/QuantTypes.h>
#include <mlir/IR/BuiltinTypes.h>
#include <mlir/IR/Operation.h>
#include <mlir/IR/TypeUtilities.h>

namespace ferry::stablehlo {

using DimList = llvm::ArrayRef<int64_t>;
using Shape = llvm::SmallVector<int64_t, 6>;
using PerAxisType = mlir::quant::UniformQuantizedPerAxisType;
inline constexpr int64_t kDynamic = mlir::ShapedType::kDynamic;

inline DimList ShapeOf(mlir::Value value) { return mlir::cast<mlir::RankedTensorType>(value.getType()).getShape(); }
inline int64_t RankOf(mlir::Value value) { return std::ssize(ShapeOf(value)); }
inline mlir::Type ElementOf(mlir::Value value) {
  return mlir::cast<mlir::RankedTensorType>(value.getType()).getElementType();
}
inline mlir::Type ScalarOf(mlir::Type element) { return mlir::RankedTensorType::get({}, element); }

inline bool MayEqual(int64_t a, int64_t b) { return a == b || a == kDynamic || b == kDynamic; }
bool MayEqual(DimList a, DimList b);
// The specification's baseline_element_type: scales and zero points do not count.
bool SameBaseline(mlir::Type a, mlir::Type b);
// Equal but for dynamic sizes, scales and zero points.
bool Compatible(mlir::Type a, mlir::Type b);

// In bits; for quantized types, that of the storage type.
int64_t WidthOf(mlir::Type element);

Shape Concat(DimList a, DimList b);
// `sizes` at, and without, the positions in `dims`.
Shape Pick(DimList sizes, DimList dims);
Shape Without(DimList sizes, DimList dims);
// The elements of a shape operand: all kDynamic unless it is a constant. Nothing if even its length is unknown.
std::optional<Shape> SizesIn(mlir::Value operand);

// A list that an op may leave out, and the constraints on its length and on its elements.
struct WindowField {
  const char* name = "";
  std::optional<DimList> values;
  const char* length_constraint = "";
  const char* positive_constraint = "";
};

struct Window {
  Shape sizes;
  WindowField strides, base_dilations, window_dilations;
  mlir::DenseIntElementsAttr padding;
  const char* padding_constraint;
};

class Checker {
 public:
  using Constraint = const char*;  // "C3", or empty where the specification has none
  // Formatted only on failure.
  using Argument = std::variant<int64_t, size_t, llvm::StringRef, DimList, mlir::Type, mlir::TypeRange>;

  explicit Checker(mlir::Operation* op) : op_(op) {}

  bool failed() const { return failed_; }
  mlir::LogicalResult result() const { return mlir::failure(failed_); }

  // `complaint` continues the op's name; each {} in it takes one argument.
  void That(bool holds, Constraint constraint, llvm::StringRef complaint, std::initializer_list<Argument> args = {}) {
    if (!holds && !failed_) Fail(constraint, complaint, args);
  }

  // Attributes that list dimensions or sizes.
  void Length(Constraint constraint, llvm::StringRef name, DimList list, int64_t length);
  void Positive(Constraint constraint, llvm::StringRef name, DimList list);
  void Dimensions(Constraint constraint, llvm::StringRef name, DimList dims, int64_t rank);
  void Unique(Constraint constraint, llvm::StringRef name, DimList dims);
  void Sorted(Constraint constraint, llvm::StringRef name, DimList dims);
  void FitsIn(Constraint constraint, llvm::StringRef name, DimList part, DimList whole);

  // Operands and results.
  void ShapeIs(Constraint constraint, llvm::StringRef name, mlir::Value value, DimList shape);
  void ResultShape(Constraint constraint, DimList shape);
  void SameShapes(Constraint constraint, mlir::ValueRange values);
  void SameElements(Constraint constraint, mlir::ValueRange values);
  void SameBaselines(Constraint constraint, mlir::ValueRange values);
  void TypesAre(Constraint constraint, llvm::StringRef name, mlir::TypeRange actual, mlir::TypeRange expected);
  void StaticResult(mlir::Value result);
  // The operand holds the shape of the result.
  void ShapeOperand(Constraint constraint, mlir::Value operand);

  // Regions.
  void Signature(Constraint constraint, llvm::StringRef name, mlir::Region& region, mlir::TypeRange arguments,
                 mlir::TypeRange results);
  // The region combines values that `inputs` can be promoted to, and `results` have those element types. They are
  // scalars, or in old programs may keep some of `shape`.
  void Reducer(Constraint constraint, mlir::Region& region, mlir::ValueRange inputs, mlir::ValueRange results,
               DimList shape = {});

  // A static size after padding, which must not overflow.
  int64_t PaddedSize(int64_t size, int64_t low, int64_t high, int64_t interior);
  // Checks the window's attributes and returns how many positions it takes along each dimension of `input`.
  Shape WindowPositions(DimList input, const Window& window);

 private:
  void Fail(Constraint constraint, llvm::StringRef complaint, std::initializer_list<Argument> args);
  // What the region returns, or nothing after a failure.
  mlir::TypeRange Returned(llvm::StringRef name, mlir::Region& region);

  mlir::Operation* op_;
  bool failed_ = false;
};

// The verifier of ops whose operands and result have one baseline type.
mlir::LogicalResult VerifyUniformOp(mlir::Operation* op);

}  // namespace ferry::stablehlo

#endif  // FERRY_MLIR_DIALECTS_STABLEHLO_CHECKER_H_
