#include "runtime/io/print.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <vector>

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>

#include "runtime/io/stored_array.h"
#include "runtime/io/strings.h"

namespace ferry {
namespace {

constexpr int64_t kElideAbove = 1000, kEdgeItems = 3;
// Many short axes cannot be elided one by one.
constexpr size_t kMaxItems = 5000;
constexpr size_t kLineWidth = 100;

std::string FormatFloat(ElementType type, std::string_view bytes) {
  const double value = DecodeFloat(type, ReadLittleEndian(bytes));
  if (std::isnan(value)) return "nan";
  char text[32];
  char* const last = std::end(text);
  if (type == ElementType::kF64) return {text, std::to_chars(text, last, value).ptr};
  if (type == ElementType::kF32) return {text, std::to_chars(text, last, static_cast<float>(value)).ptr};
  constexpr int kDigitsOfF16 = 5;
  return {text, std::to_chars(text, last, value, std::chars_format::general, kDigitsOfF16).ptr};
}

std::string FormatElement(const ElementInfo& info, std::string_view bytes) {
  const int unused_bits = 64 - info.bits;
  switch (info.kind) {
    case ElementKind::kBool:
      return bytes[0] != 0 ? "True" : "False";
    case ElementKind::kSigned:
      return absl::StrCat(static_cast<int64_t>(ReadLittleEndian(bytes) << unused_bits) >> unused_bits);
    case ElementKind::kUnsigned:
      return absl::StrCat(ReadLittleEndian(bytes) << unused_bits >> unused_bits);
    case ElementKind::kFloat:
      return FormatFloat(info.type, bytes);
    case ElementKind::kComplex:
      const ElementType part = PartOf(info.type);
      const std::string imaginary = FormatFloat(part, bytes.substr(info.part_bytes()));
      return absl::StrCat(FormatFloat(part, bytes.substr(0, info.part_bytes())), imaginary[0] == '-' ? "" : "+",
                          imaginary, "j");
  }
}

// Prints twice: the first time finds the width to which the second aligns every element.
class Printer {
 public:
  explicit Printer(const Tensor& tensor)
      : info_(Info(tensor.shape().type())),
        dims_(tensor.shape().dims()),
        bytes_(BytesOf(tensor)),
        elide_(tensor.shape().element_count() > kElideAbove) {}

  std::string Print() {
    text_.clear();
    line_start_ = items_ = 0;
    PrintAxis(0, bytes_);
    return text_;
  }

 private:
  void PrintAxis(size_t axis, std::string_view bytes) {
    if (axis == dims_.size()) {
      const std::string item = FormatElement(info_, bytes);
      width_ = std::max(width_, item.size());
      text_.append(width_ - item.size(), ' ') += item;
      ++items_;
      return;
    }
    const int64_t size = dims_[axis], stride = std::ssize(bytes) / size;
    text_ += '[';
    for (int64_t i = 0; i < size; ++i) {
      if (i > 0) Separate(axis);
      if (items_ >= kMaxItems) {
        text_ += "...";
        break;
      }
      if (elide_ && size > 2 * kEdgeItems && i == kEdgeItems) {
        text_ += "...";
        Separate(axis);
        i = size - kEdgeItems;
      }
      PrintAxis(axis + 1, bytes.substr(i * stride, stride));
    }
    text_ += ']';
  }

  void Separate(size_t axis) {
    const size_t inner_axes = dims_.size() - 1 - axis;
    if (inner_axes == 0 && text_.size() - line_start_ + 1 + width_ < kLineWidth) {
      text_ += ' ';
      return;
    }
    text_.append(inner_axes > 1 ? 2 : 1, '\n');
    line_start_ = text_.size();
    text_.append(axis + 1, ' ');
  }

  const ElementInfo& info_;
  const std::span<const int64_t> dims_;
  const std::string_view bytes_;
  const bool elide_;
  std::string text_;
  size_t width_ = 0, line_start_ = 0, items_ = 0;
};

}  // namespace

double NumberAt(const Tensor& tensor, int64_t position) {
  const ElementType type = tensor.shape().type();
  const ElementInfo& info = Info(Info(type).kind == ElementKind::kComplex ? PartOf(type) : type);
  const uint64_t bits = ReadLittleEndian(BytesOf(tensor).substr(position * info.bytes(), info.bytes()));
  if (info.kind == ElementKind::kFloat) return DecodeFloat(info.type, bits);
  const int unused_bits = 64 - info.bits;
  return info.kind == ElementKind::kSigned
             ? static_cast<double>(static_cast<int64_t>(bits << unused_bits) >> unused_bits)
             : static_cast<double>(bits << unused_bits >> unused_bits);
}

std::string FormatElements(const Tensor& tensor) {
  if (tensor.shape().byte_size() == 0) return "[]";
  if (tensor.shape().is_text()) {
    const std::string list =
        absl::StrJoin(StringsIn(tensor).elements, ", ", [](std::string* out, const std::string& string) {
          absl::StrAppend(out, "\"", absl::Utf8SafeCEscape(string), "\"");
        });
    return tensor.shape().rank() == 1 ? list : "[" + list + "]";
  }
  Printer printer(tensor);
  printer.Print();
  return printer.Print();
}

}  // namespace ferry
