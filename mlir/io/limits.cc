#include "mlir/io/limits.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/Support/MathExtras.h>
#include <mlir/IR/BuiltinTypes.h>

namespace ferry {
namespace {

// The position of the quote that ends the string which opens at `start`. Strings hold large constants, so this
// searches rather than steps.
size_t EndOfString(llvm::StringRef text, size_t start) {
  for (size_t end = text.find('"', start + 1); end != llvm::StringRef::npos; end = text.find('"', end + 1)) {
    const size_t backslashes = end - 1 - text.find_last_not_of('\\', end);
    if (backslashes % 2 == 0) return end;
  }
  return text.size();
}

class LimitChecker {
 public:
  mlir::LogicalResult Check(mlir::Operation& op, int depth) {
    if (failed(Check(op.getResultTypes(), op))) return mlir::failure();
    for (mlir::Region& region : op.getRegions()) {
      if (depth > kMaxRegionDepth) return op.emitError() << "regions nest more than " << kMaxRegionDepth << " deep";
      for (mlir::Block& block : region) {
        if (failed(Check(block.getArgumentTypes(), op))) return mlir::failure();
        for (mlir::Operation& inner : block) {
          if (failed(Check(inner, depth + 1))) return mlir::failure();
        }
      }
    }
    return mlir::success();
  }

 private:
  mlir::LogicalResult Check(mlir::TypeRange types, mlir::Operation& op) {
    for (const mlir::Type type : types) {
      int members = 0;
      if (checked_.insert(type).second && failed(Check(type, op, 0, members))) return mlir::failure();
    }
    return mlir::success();
  }

  // Aliases let a short text name a tuple of any depth and size.
  static mlir::LogicalResult Check(mlir::Type type, mlir::Operation& op, int depth, int& members) {
    if (auto tuple = mlir::dyn_cast<mlir::TupleType>(type)) {
      for (const mlir::Type member : tuple) {
        if (depth == kMaxBracketDepth || ++members > kMaxTupleMembers) {
          return op.emitError() << "a tuple nests more than " << kMaxBracketDepth << " deep or has more than "
                                << kMaxTupleMembers << " members";
        }
        if (failed(Check(member, op, depth + 1, members))) return mlir::failure();
      }
    }
    auto tensor = mlir::dyn_cast<mlir::RankedTensorType>(type);
    if (!tensor) return mlir::success();
    if (tensor.getRank() > kMaxRank) {
      return op.emitError() << "a tensor has rank " << tensor.getRank() << "; the limit is " << kMaxRank;
    }
    // An empty dimension counts as 1, since the strides of the others must fit too.
    uint64_t elements = 1;
    for (const int64_t size : tensor.getShape()) {
      elements = llvm::SaturatingMultiply<uint64_t>(elements, std::max<int64_t>(size, 1));
    }
    if (elements > kMaxElements) return op.emitError() << type << " is too large; the limit is 2^56 elements";
    return mlir::success();
  }

  llvm::DenseSet<mlir::Type> checked_;
};

}  // namespace

const char* FindTooDeepBracket(llvm::StringRef text) {
  int depth = 0;
  for (size_t i = 0; i < text.size(); ++i) {
    switch (text[i]) {
      case '(':
      case '[':
      case '{':
      case '<':
        if (++depth > kMaxBracketDepth) return &text.data()[i];
        break;
      case '>':
        if (i > 0 && text[i - 1] == '-') break;
        [[fallthrough]];
      case ')':
      case ']':
      case '}':
        depth = std::max(depth - 1, 0);
        break;
      case '"':
        i = EndOfString(text, i);
        break;
      case '/':
        if (text.substr(i).starts_with("//")) i = std::min(text.find_first_of("\r\n", i), text.size());
        break;
      default:
        break;
    }
  }
  return nullptr;
}

mlir::LogicalResult CheckLimits(mlir::ModuleOp module) { return LimitChecker().Check(*module, -1); }

}  // namespace ferry
