#include "runtime/io/npy.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <limits>
#include <locale>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>

namespace ferry {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr size_t kDataAlignment = 64;

struct Header {
  std::optional<std::string> descr;
  std::optional<bool> fortran_order;
  std::optional<std::vector<int64_t>> dims;
};

// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : text_(text) {}

  absl::StatusOr<Header> Parse() {
    Header header;
    bool good = Take("{");
    while (good && !Take("}")) {
      const std::optional<std::string> key = String();
      good = key && Take(":");
      if (good && key == "descr") {
        if (Take("["))
          return absl::UnimplementedError("it is a structured array; save each field as an array of its own");
        good = (header.descr = String()).has_value();
      } else if (good && key == "fortran_order") {
        header.fortran_order = Take("True");
        good = *header.fortran_order || Take("False");
      } else {
        good = good && key == "shape" && (header.dims = Tuple());
      }
      Take(",");
    }
    if (good && header.descr && header.fortran_order && header.dims) return header;
    return InvalidArgument("its .npy header is damaged");
  }

 private:
  bool Take(std::string_view token) {
    while (!text_.empty() && absl::ascii_isspace(text_.front())) text_.remove_prefix(1);
    if (!text_.starts_with(token)) return false;
    text_.remove_prefix(token.size());
    return true;
  }

  std::optional<std::string> String() {
    const char quote = Take("'") ? '\'' : Take("\"") ? '"' : '\0';
    const size_t end = text_.find(quote);
    if (quote == '\0' || end == std::string_view::npos) return std::nullopt;
    std::string value(text_.substr(0, end));
    text_.remove_prefix(end + 1);
    return value;
  }

  std::optional<std::vector<int64_t>> Tuple() {
    if (!Take("(")) return std::nullopt;
    std::vector<int64_t> values;
    while (!Take(")")) {
      const auto [end, error] = std::from_chars(text_.data(), text_.data() + text_.size(), values.emplace_back());
      if (error != std::errc()) return std::nullopt;
      text_.remove_prefix(end - text_.data());
      Take("L");  // Python 2 wrote its long integers so.
      Take(",");
    }
    return values;
  }

  std::string_view text_;
};

struct Dtype {
  ElementType type;
  bool untyped, big_endian;
  int64_t characters = 0;  // Of a string, each of `type`
};

absl::StatusOr<Dtype> ParseDtype(const std::string& descr) {
  const std::string code = descr.substr(descr.find_first_of("<>|=") == 0);
  const bool big_endian = descr.starts_with('>');
  if (const auto type = FindElementType(&ElementInfo::npy_code, code)) return Dtype{*type, false, big_endian};
  // ml_dtypes describes float8_e5m2 as "f1", complex32 as "c4", and its other types as void.
  if (code == "c4") return Dtype{ElementType::kC32, false, big_endian};
  if (code == "f1") return Dtype{ElementType::kF8E5M2, false, big_endian};
  if (code == "V1") return Dtype{ElementType::kU8, true, big_endian};
  if (code == "V2") return Dtype{ElementType::kU16, true, big_endian};
  if (code == "V4") return Dtype{ElementType::kU32, true, big_endian};
  if (int64_t size = 0; code.find_first_of("SU") == 0 && absl::SimpleAtoi(code.substr(1), &size) && size > 0)
    return Dtype{code[0] == 'S' ? ElementType::kU8 : ElementType::kU32, false, big_endian, size};
  if (code.starts_with('O')) {
    return absl::UnimplementedError(
        "it is an array of pickled Python objects, which Ferry does not load; save arrays of numbers or of str");
  }
  return absl::UnimplementedError(
      absl::StrCat("its dtype '", absl::CHexEscape(descr), "' is not one that a program can take"));
}

// `from` is column-major in `dims`, and has `bytes` for each element.
void CopyTransposed(std::string_view from, std::span<const int64_t> dims, int64_t bytes, const Tensor& to) {
  std::vector<int64_t> strides(dims.size(), bytes), index(dims.size());
  for (size_t i = 1; i < dims.size(); ++i) strides[i] = strides[i - 1] * dims[i - 1];
  int64_t source = 0;
  for (int64_t target = 0; target < to.buffer().size(); target += bytes) {
    std::memcpy(to.buffer().data() + target, &from[source], bytes);
    for (int64_t axis = std::ssize(dims) - 1; axis >= 0; --axis) {
      source += strides[axis];
      if (++index[axis] < dims[axis]) break;
      source -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
}

void SwapBytes(const Tensor& tensor) {
  const int width = Info(tensor.shape().type()).part_bytes();
  const std::span<char> bytes = tensor.elements<char>();
  for (auto part = bytes.begin(); part != bytes.end(); part += width) std::reverse(part, part + width);
}

// Of bytes or of code points, which become UTF-8. Zeros at the end are padding.
absl::StatusOr<StoredArray> AsStrings(const Tensor& characters) {
  const int64_t width = characters.shape().dims().back();
  const bool is_unicode = characters.shape().type() == ElementType::kU32;
  std::vector<int64_t> dims(characters.shape().dims().begin(), characters.shape().dims().end());
  dims.back() *= Info(characters.shape().type()).bytes();
  FERRY_ASSIGN_OR_RETURN(const Tensor text,
                         is_unicode ? Tensor::Allocate(*Shape::Create(ElementType::kU8, dims)) : characters);
  const auto& utf8 = std::use_facet<std::codecvt<char32_t, char8_t, std::mbstate_t>>(std::locale::classic());
  for (int64_t first = 0; is_unicode && first < characters.shape().element_count(); first += width) {
    const char32_t *from = &characters.elements<char32_t>()[first], *read = nullptr;
    char8_t *to = &text.elements<char8_t>()[4 * first], *written = nullptr;
    if (std::mbstate_t state = {};
        utf8.out(state, from, from + width, read, to, to + 4 * width, written) != std::codecvt_base::ok)
      return absl::UnimplementedError(absl::StrCat("its string ", first / width, " is not Unicode"));
    std::fill(written, to + 4 * width, 0);
  }
  return StoredArray{.why_unusable = absl::UnimplementedError(
                         "it holds strings, which a program takes as ui8[..., width] and then i32[...]"),
                     .strings = std::make_shared<Strings>(StringsIn(text))};
}

// Spaces make up for a first size that has fewer than `first_digits`.
std::string HeaderOf(const Shape& like, std::span<const int64_t> dims, size_t first_digits = 0) {
  const ElementInfo& info = Info(like.type());
  dims = dims.first(dims.size() - like.is_text());
  const std::string descr = like.is_text()           ? absl::StrCat("|S", like.dims().back())
                            : *info.npy_code == '\0' ? absl::StrCat("|V", info.bytes())
                                                     : absl::StrCat(info.bytes() == 1 ? "|" : "<", info.npy_code);
  std::string text = absl::StrCat("{'descr': '", descr, "', 'fortran_order': False, 'shape': (",
                                  absl::StrJoin(dims, ", "), dims.size() == 1 ? "," : "", "), }");
  if (first_digits > 0) text.append(first_digits - absl::StrCat(dims[0]).size(), ' ');
  const int version = text.size() + kDataAlignment <= UINT16_MAX ? 1 : 2, length_width = 2 * version;
  text.append(kDataAlignment - 1 - (kNpyMagic.size() + 2 + length_width + text.size()) % kDataAlignment, ' ') += '\n';
  return std::string(kNpyMagic) + LittleEndian(version, 2) + LittleEndian(text.size(), length_width) + text;
}

// The rows are written before the header that counts them. That lies within a page, so no signal cuts its write short.
class StackLayout final : public Layout {
 public:
  explicit StackLayout(const Shape& row) : row_(row), dims_{0} {
    dims_.insert(dims_.end(), row.dims().begin(), row.dims().end());
    size_ = std::ssize(Header());
  }

  absl::StatusOr<std::string> Add(const Tensor&) override {
    ++dims_[0];
    return std::string();
  }

  FileChange Commit(std::span<const std::string_view> data, bool is_last) override {
    FileChange change{.is_last = is_last};
    change.size = size_ = change.Put(size_, data);
    change.Put(0, Header());
    return change;
  }

 private:
  std::string Header() const { return HeaderOf(row_, dims_, std::numeric_limits<int64_t>::digits10 + 1); }

  const Shape row_;
  std::vector<int64_t> dims_;
  int64_t size_;
};

}  // namespace

absl::StatusOr<StoredArray> ParseNpy(std::string_view bytes) {
  if (!bytes.starts_with(kNpyMagic)) return InvalidArgument("it is not in the .npy format");
  bytes.remove_prefix(kNpyMagic.size());
  if (bytes.size() < 6) return InvalidArgument("it ends within its .npy header");
  const int version = static_cast<uint8_t>(bytes[0]);
  if (version < 1 || version > 3) return InvalidArgument("it has .npy format version ", version, ", not 1, 2 or 3");
  const size_t length_width = version == 1 ? 2 : 4;
  const uint64_t header_size = ReadLittleEndian(bytes.substr(2, length_width));
  bytes.remove_prefix(2 + length_width);
  if (header_size > bytes.size()) return InvalidArgument("it ends within its .npy header");

  FERRY_ASSIGN_OR_RETURN(const Header header, HeaderParser(bytes.substr(0, header_size)).Parse());
  FERRY_ASSIGN_OR_RETURN(const Dtype dtype, ParseDtype(*header.descr));
  std::vector<int64_t> dims = *header.dims;
  if (dtype.characters > 0) dims.push_back(dtype.characters);
  FERRY_ASSIGN_OR_RETURN(const Shape shape, Shape::Create(dtype.type, dims));
  bytes.remove_prefix(header_size);
  const bool is_short = std::ssize(bytes) < shape.byte_size();
  if (is_short || bytes.substr(shape.byte_size()).starts_with(kNpyMagic)) {
    return InvalidArgument(is_short ? "it is cut short: " : "it holds more than one array: ", shape.ToString(),
                           " takes ", shape.byte_size(), " bytes, but there are ", bytes.size());
  }
  // A stack that is growing may have rows that its header does not count yet.
  bytes = bytes.substr(0, shape.byte_size());

  FERRY_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Allocate(shape));
  if (*header.fortran_order) {
    CopyTransposed(bytes, *header.dims, Info(dtype.type).bytes() * std::max<int64_t>(dtype.characters, 1), tensor);
  } else {
    std::ranges::copy(bytes, tensor.buffer().data());
  }
  if (dtype.big_endian) SwapBytes(tensor);
  if (dtype.characters > 0) return AsStrings(tensor);
  NormalizeBooleans(tensor);
  return StoredArray{.tensor = std::move(tensor), .untyped = dtype.untyped};
}

std::string NpyHeader(const Shape& shape) { return HeaderOf(shape, shape.dims()); }

std::unique_ptr<Layout> NpyStackLayout(const Shape& row) { return std::make_unique<StackLayout>(row); }

}  // namespace ferry
