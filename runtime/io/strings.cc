#include "runtime/io/strings.h"

#include <algorithm>

namespace ferry {

bool Strings::AreIn(const Shape& bytes, const Shape& lengths) {
  return bytes.type() == ElementType::kU8 && lengths.type() == ElementType::kI32 &&
         bytes.rank() == lengths.rank() + 1 && std::ranges::equal(bytes.dims().first(lengths.rank()), lengths.dims());
}

absl::StatusOr<Strings> Strings::From(const Tensor& bytes, const Tensor& lengths) {
  if (!AreIn(bytes.shape(), lengths.shape()))
    return InvalidArgument("strings are ui8[..., width] and i32[...], not ", bytes.shape().ToString(), " and ",
                           lengths.shape().ToString());
  const int64_t width = bytes.shape().dims().back();
  Strings strings{lengths.shape()};
  for (const int32_t length : lengths.elements<int32_t>()) {
    const int64_t number = std::ssize(strings.elements);
    if (length < 0 || length > width)
      return InvalidArgument("string ", number, " has the length ", length, ", but room for ", width, " bytes");
    strings.elements.emplace_back(bytes.buffer().data() + number * width, length);
  }
  return strings;
}

absl::StatusOr<Tensor> Strings::Padded(int64_t width) const {
  std::vector<int64_t> dims(shape.dims().begin(), shape.dims().end());
  dims.push_back(width);
  FERRY_ASSIGN_OR_RETURN(const Shape padded, Shape::Create(ElementType::kU8, dims));
  FERRY_ASSIGN_OR_RETURN(Tensor bytes, Tensor::Allocate(padded));
  std::ranges::fill(bytes.elements<char>(), 0);
  for (int64_t number = 0; const std::string& string : elements) {
    if (std::ssize(string) > width)
      return InvalidArgument("string ", number, " has ", string.size(), " bytes, but there is room for ", width);
    std::ranges::copy(string, bytes.buffer().data() + number++ * width);
  }
  return bytes;
}

absl::StatusOr<Tensor> Strings::Lengths() const {
  if (Longest() > INT32_MAX) return InvalidArgument("a string has ", Longest(), " bytes, which an i32 cannot count");
  FERRY_ASSIGN_OR_RETURN(Tensor lengths, Tensor::Allocate(shape));
  std::ranges::transform(elements, lengths.elements<int32_t>().begin(),
                         [](const std::string& string) { return static_cast<int32_t>(string.size()); });
  return lengths;
}

int64_t Strings::Longest() const {
  return elements.empty() ? 0 : std::ssize(*std::ranges::max_element(elements, {}, &std::string::size));
}

std::vector<Joined> JoinStrings(std::span<const Shape> shapes) {
  std::vector<Joined> joined;
  for (size_t i = 0; i < shapes.size(); ++i) {
    const bool is_pair =
        i + 1 < shapes.size() && Strings::AreIn(shapes[i], shapes[i + 1]) && shapes[i].dims().back() > 0;
    joined.push_back({i, is_pair ? shapes[i].AsText() : shapes[i]});
    i += is_pair;
  }
  return joined;
}

absl::StatusOr<std::vector<Tensor>> JoinStrings(std::span<const Tensor> tensors) {
  std::vector<Shape> shapes(tensors.size());
  std::ranges::transform(tensors, shapes.begin(), &Tensor::shape);
  std::vector<Tensor> joined;
  for (const auto& [first, shape] : JoinStrings(shapes)) {
    joined.push_back(tensors[first]);
    if (!shape.is_text()) continue;
    FERRY_ASSIGN_OR_RETURN(const Strings strings, Strings::From(tensors[first], tensors[first + 1]));
    if (std::ranges::any_of(strings.elements, [](const std::string& string) { return string.ends_with('\0'); }))
      return InvalidArgument("a string ends in a zero byte, which NumPy's strings drop; leave out --strings");
    FERRY_ASSIGN_OR_RETURN(const Tensor bytes, strings.Padded(shape.dims().back()));
    joined.back() = Tensor(shape, bytes.buffer());
  }
  return joined;
}

Strings StringsIn(const Tensor& text) {
  const std::span<const int64_t> dims = text.shape().dims();
  Strings strings{*Shape::Create(ElementType::kI32, dims.first(dims.size() - 1))};
  for (int64_t i = 0; i < strings.shape.element_count(); ++i) {
    const std::string_view room(text.buffer().data() + i * dims.back(), dims.back());
    strings.elements.emplace_back(room.substr(0, room.find_last_not_of('\0') + 1));
  }
  return strings;
}

}  // namespace ferry
