#include "mlir/io/old_syntax.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Regex.h>
#include <mlir/IR/OperationSupport.h>

#include "mlir/io/limits.h"

namespace ferry {
namespace {

constexpr llvm::StringLiteral kLists[] = {"base_dilations",
                                          "broadcast_dimensions",
                                          "broadcast_sizes",
                                          "dimensions",
                                          "edge_padding_high",
                                          "edge_padding_low",
                                          "fft_length",
                                          "interior_padding",
                                          "known_expanding_dimensions",
                                          "known_nonexpanding_dimensions",
                                          "lhs_dilation",
                                          "limit_indices",
                                          "permutation",
                                          "rhs_dilation",
                                          "slice_sizes",
                                          "start_indices",
                                          "strides",
                                          "window_dilations",
                                          "window_dimensions",
                                          "window_reversal",
                                          "window_strides"};
constexpr size_t kLongestList = 2000;  // characters

bool IsInWord(char c) { return llvm::isAlnum(c) || llvm::StringRef("_.#!@%").contains(c); }

// If `rest` starts with ` = dense<[1, 2]> : tensor<2xi64>`, takes that and gives ` = array<i64: 1, 2>`.
std::optional<std::string> TakeList(llvm::StringRef& rest) {
  static const llvm::Regex kPattern(R"(^ *= *dense<\[?([-0-9a-z, ]*)]?> *: *tensor<([0-9]+)x(i64|i1)>)");
  llvm::SmallVector<llvm::StringRef> parts;
  size_t count = 0;
  if (!kPattern.match(rest.take_front(kLongestList), &parts) || parts[2].getAsInteger(10, count) || count > kMaxRank) {
    return std::nullopt;
  }
  rest = rest.drop_front(parts[0].size());
  const llvm::SmallVector<llvm::StringRef> items(parts[1].contains(',') ? 1 : count, parts[1]);
  return (" = array<" + parts[3] + (items.empty() ? "" : ": ") + llvm::join(items, ", ") + ">").str();
}

}  // namespace

std::optional<std::string> UpgradeSyntax(llvm::StringRef text, mlir::MLIRContext& context) {
  std::string upgraded;
  for (llvm::StringRef rest = text; !rest.empty();) {
    const llvm::StringRef gap = rest.take_until(IsInWord), word = rest.drop_front(gap.size()).take_while(IsInWord);
    rest = rest.drop_front(gap.size() + word.size());
    upgraded += gap;
    // Attributes such as mhlo.sharding, and targets of custom calls such as "mhlo.tan", keep their names.
    const bool is_op = word.starts_with("mhlo.") && (!gap.ends_with("\"") || rest.starts_with("\"(")) &&
                       mlir::RegisteredOperationName::lookup(("stable" + word.drop_front()).str(), &context);
    if (word == "mhlo.copy") {
      upgraded += "stablehlo.convert";
    } else if (is_op) {
      upgraded += ("stable" + word.drop_front()).str();
    } else if (word.starts_with("#mhlo") || word.starts_with("!mhlo")) {
      upgraded += (word.take_front() + "stable" + word.drop_front(2)).str();
    } else {
      upgraded += word;
      if (llvm::is_contained(kLists, word)) upgraded += TakeList(rest).value_or("");
    }
  }
  return upgraded == text ? std::nullopt : std::optional(std::move(upgraded));
}

}  // namespace ferry
