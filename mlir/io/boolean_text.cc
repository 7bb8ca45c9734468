#include "mlir/io/boolean_text.h"

#include <algorithm>
#include <vector>

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MathExtras.h>

namespace ferry {
namespace {

using llvm::StringRef;

struct Literal {
  StringRef digits;  // between `"0x` and `"`
  llvm::SmallVector<uint64_t> shape;
  uint64_t count = 1;
};

constexpr StringRef kOpening = "\"0x";

bool Take(StringRef& rest, StringRef token) { return (rest = rest.ltrim()).consume_front(token); }

// A quote inside a string has a backslash before it, so no string is taken for one of these.
std::vector<Literal> FindLiterals(StringRef text) {
  std::vector<Literal> literals;
  for (size_t at = text.find(kOpening); at != StringRef::npos; at = text.find(kOpening, at + 1)) {
    if (!text.take_front(at).rtrim().ends_with("dense<")) continue;
    auto [digits, rest] = text.drop_front(at + kOpening.size()).split('"');
    at += kOpening.size() + digits.size();
    if (!Take(rest, ">") || !Take(rest, ":") || !Take(rest, "tensor<")) continue;
    Literal literal{digits};
    for (uint64_t size = 0; !(rest = rest.ltrim()).consumeInteger(10, size) && Take(rest, "x");) {
      literal.shape.push_back(size);
      literal.count = llvm::SaturatingMultiply(literal.count, size);
    }
    if (Take(rest, "i1") && Take(rest, ">") && digits.size() % 2 == 0 && llvm::all_of(digits, llvm::isHexDigit))
      literals.push_back(std::move(literal));
  }
  return literals;
}

void AppendList(llvm::ArrayRef<uint64_t> shape, StringRef bits, uint64_t& next, std::string& out) {
  if (shape.empty()) {
    out += bits[next / 8] >> (next % 8) & 1 ? "true" : "false";
    ++next;
    return;
  }
  out += '[';
  for (uint64_t i = 0; i < shape[0]; ++i) {
    if (i > 0) out += ", ";
    AppendList(shape.drop_front(), bits, next, out);
  }
  out += ']';
}

}  // namespace

void PackBooleans(llvm::MutableArrayRef<char> text) {
  for (const Literal& literal : FindLiterals({text.data(), text.size()})) {
    // One byte stands for all elements, unless it has room for a bit of each.
    const bool is_splat = literal.digits == "01" && literal.count > 8;
    if (!is_splat && (literal.count < 2 || literal.digits.size() / 2 != literal.count)) continue;
    std::vector<uint8_t> bits(llvm::divideCeil(literal.digits.size() / 2, 8), is_splat ? 0xFF : 0);
    for (auto [index, byte] : llvm::enumerate(llvm::fromHex(literal.digits)))
      bits[index / 8] |= (byte != 0) << index % 8;
    char* const start = text.data() + (literal.digits.data() - text.data());
    std::fill(llvm::copy(llvm::toHex(bits) + '"', start), start + literal.digits.size() + 1, ' ');
  }
}

std::string SpellOutBooleans(std::string text) {
  const std::vector<Literal> literals = FindLiterals(text);
  if (literals.empty()) return text;
  std::string spelled;
  const char* copied = text.data();
  for (const Literal& literal : literals) {
    if (literal.digits.size() / 2 != llvm::divideCeil(literal.count, 8)) continue;
    spelled.append(copied, literal.digits.begin() - kOpening.size());
    uint64_t next = 0;
    AppendList(literal.shape, llvm::fromHex(literal.digits), next, spelled);
    copied = literal.digits.end() + 1;
  }
  return spelled.append(copied, StringRef(text).end());
}

}  // namespace ferry
