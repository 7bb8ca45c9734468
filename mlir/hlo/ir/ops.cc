#include "mlir/hlo/ir/ops.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/IR/Builders.h>

#include "mlir/hlo/ir/dialect.cc.inc"
#include "mlir/hlo/ir/enums.cc.inc"
#define GET_OP_CLASSES
#include "mlir/hlo/ir/ops.cc.inc"

namespace ferry::hlo {

void HloDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "mlir/hlo/ir/ops.cc.inc"  // NOLINT(readability-duplicate-include)
      >();
}

int64_t ForEachOp::getRows() { return ShapeOf(getResult(0))[0]; }

mlir::Operation* ForEachOp::getFunction() { return mlir::SymbolTable::lookupNearestSymbolFrom(*this, getCalleeAttr()); }

int64_t ElementBytes(mlir::Type element) {
  if (auto complex = mlir::dyn_cast<mlir::ComplexType>(element)) return 2 * ElementBytes(complex.getElementType());
  return llvm::PowerOf2Ceil(llvm::divideCeil(element.getIntOrFloatBitWidth(), 8));
}

KindInfo InfoOf(Kind kind) {
  using enum Kind;
  switch (kind) {
    case abs:
    case neg:
    case bit_not:
    case popcount:
    case clz:
    case ceil:
    case floor:
    case round_even:
    case convert:
      return {1, 1, false};
    case bitcast:
    case opaque:
    case real:
    case imag:
      return {1, 0, false};
    case sign:
    case round_away:
      return {1, 3, false};
    case sqrt:
    case rsqrt:
      return {1, 8, false};
    case cbrt:
    case exp:
    case exp2:
    case expm1:
    case log:
    case log2:
    case log1p:
    case logistic:
    case tanh:
    case sin:
    case cos:
    case tan:
    case erf:
    case acos:
    case acosh:
    case asin:
    case asinh:
    case atan:
    case atanh:
    case cosh:
    case sinh:
    case digamma:
    case erfc:
    case erf_inv:
    case lgamma:
      return {1, 20, false};
    case add:
    case mul:
    case max:
    case min:
    case bit_and:
    case bit_or:
    case bit_xor:
    case eq:
    case ne:
      return {2, 1, true};
    case sub:
    case shl:
    case shr_logical:
    case shr_arithmetic:
    case lt:
    case le:
    case complex:
    case dot_quads:
      return {2, 1, false};
    case only_where:
    case stand_in:
      return {2, 0, false};
    case div:
      return {2, 6, false};
    case rem:
    case pow:
    case atan2:
    case polygamma:
    case zeta:
      return {2, 40, false};
    case select:
    case mul_add:
    case fma:
      return {3, 1, false};
  }
  llvm_unreachable("unknown kind");
}

llvm::SmallVector<int64_t> DotOp::getContractedShape() {
  const int64_t rank = getType().getRank();
  llvm::SmallVector<int64_t> shape(llvm::count_if(getLhsDims(), [&](int64_t label) { return label >= rank; }));
  for (auto [label, size] : llvm::zip(getLhsDims(), ShapeOf(getLhs()))) {
    if (label >= rank) shape[label - rank] = size;
  }
  return shape;
}

}  // namespace ferry::hlo
