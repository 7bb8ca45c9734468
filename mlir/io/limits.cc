#include "mlir/io/limits.h"

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringMap.h>
#include <llvm/Support/FormatVariadic.h>
#include <llvm/Support/MathExtras.h>
#include <mlir/IR/BuiltinTypes.h>

#include "mlir/dialects/vhlo/extent.h"
#include "mlir/dialects/vhlo/read.h"

namespace ferry {
namespace {

using vhlo::Extent;

constexpr size_t kMaxWordLength = 4096;
constexpr uint64_t kMaxResultNumber = 100'000;

// The position of the quote that ends the string which opens at `start`. Strings hold large constants, so this
// searches rather than steps.
size_t EndOfString(llvm::StringRef text, size_t start) {
  for (size_t end = text.find('"', start + 1); end != llvm::StringRef::npos; end = text.find('"', end + 1)) {
    const size_t backslashes = end - 1 - text.find_last_not_of('\\', end);
    if (backslashes % 2 == 0) return end;
  }
  return text.size();
}

bool IsInWord(char c) { return llvm::isAlnum(c) || c == '_' || c == '.' || c == '$' || c == '-'; }

class TextChecker {
 public:
  explicit TextChecker(llvm::StringRef text) : text_(text) {}

  std::optional<TextProblem> Check() {
    for (size_t i = 0; i < text_.size();) {
      const size_t start = i;
      i = EndOfToken(start);
      std::string problem = Take(text_.slice(start, i));
      if (!problem.empty()) return TextProblem{text_.data() + start, std::move(problem)};
    }
    return std::nullopt;
  }

 private:
  size_t EndOfToken(size_t start) const {
    const char first = text_[start];
    if (first == '"') return EndOfString(text_, start) + 1;
    if (text_.substr(start).starts_with("//")) return text_.find_first_of("\r\n", start);
    if (text_.substr(start).starts_with("->")) return start + 2;
    if (!llvm::isAlnum(first) && first != '#' && first != '!') return start + 1;
    size_t end = start + 1;
    while (end < text_.size() && IsInWord(text_[end]) && !text_.substr(end).starts_with("->")) ++end;
    return end;
  }

  // Returns what is wrong with it, if anything.
  std::string Take(llvm::StringRef token) {
    const char first = token.front();
    const llvm::StringRef previous = llvm::isSpace(first) || first == '/' ? previous_ : std::exchange(previous_, token);
    switch (first) {
      case '(':
      case '[':
      case '{':
      case '<':
        if (previous == "affine_map" || previous == "affine_set") return (previous + " is not part of StableHLO").str();
        return ++depth_ > Extent::kMaxDepth ? llvm::formatv("brackets nest more than {0} deep", Extent::kMaxDepth).str()
                                            : "";
      case ')':
      case ']':
      case '}':
      case '>':
        depth_ = std::max(depth_ - 1, 0);
        return "";
      case '=':
        if (depth_ == 0)
          defined_ = previous.starts_with("#") || previous.starts_with("!") ? &aliases_[previous] : nullptr;
        return "";
      case '"':
        if (depth_ == 0 && previous != "=") defined_ = nullptr;  // an op in the generic syntax
        return "";
      case '/':
        return "";
      default:
        return TakeWord(token, previous);
    }
  }

  std::string TakeWord(llvm::StringRef word, llvm::StringRef previous) {
    if (word.size() > kMaxWordLength) return llvm::formatv("a word has over {0} characters", kMaxWordLength);
    if (word.ends_with("f8E5M3FNU")) return vhlo::kNoUnsignedF8.str();
    if (depth_ == 0 && defined_ && word == "loc" && previous == "=") defined_->is_location = true;
    if (depth_ == 0 && (word == "module" || word == "func.func")) defined_ = nullptr;
    if (word.front() != '#' && word.front() != '!') return "";
    if (uint64_t number = 0; !word.drop_front().consumeInteger(10, number) && number > kMaxResultNumber) {
      return llvm::formatv("an op may have at most {0} results", kMaxResultNumber);
    }
    const auto used = aliases_.find(word);
    return defined_ && used != aliases_.end() ? defined_->Include(used->second, depth_) : "";
  }

  llvm::StringRef text_;
  llvm::StringRef previous_;  // token, other than space and comments
  int depth_ = 0;
  llvm::StringMap<Extent> aliases_;
  Extent* defined_ = nullptr;  // the alias whose definition this is in
};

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
        if (depth == Extent::kMaxDepth || ++members > kMaxTupleMembers) {
          return op.emitError() << "a tuple nests more than " << Extent::kMaxDepth << " deep or has more than "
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

std::optional<TextProblem> FindProblemInText(llvm::StringRef text) { return TextChecker(text).Check(); }

mlir::LogicalResult CheckLimits(mlir::ModuleOp module) { return LimitChecker().Check(*module, -1); }

}  // namespace ferry
