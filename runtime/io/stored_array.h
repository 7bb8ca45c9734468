// An array as a file holds it.

#ifndef FERRY_RUNTIME_IO_STORED_ARRAY_H_
#define FERRY_RUNTIME_IO_STORED_ARRAY_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "runtime/core/tensor.h"
#include "runtime/io/strings.h"

namespace ferry {

struct StoredArray {
  // Empty in a .npy file.
  std::string name;
  // On the host, row-major and in the host's byte order.
  Tensor tensor;
  // A NumPy void array, which is how the types that NumPy lacks are saved. `tensor` is unsigned, of the same width.
  bool untyped = false;
  // An error for an entry that no parameter can take, such as a pickle. It has no tensor, and matters only if it is
  // needed.
  absl::Status why_unusable;
  // Of an array of strings, which takes two parameters. The first of its Parts has them too, and fits any width.
  std::shared_ptr<const Strings> strings;

  absl::StatusOr<std::array<StoredArray, 2>> Parts() const;

  // Whether it holds elements of `type`, or could.
  bool HasType(ElementType type) const {
    if (!why_unusable.ok()) return false;
    const ElementType own = tensor.shape().type();
    return untyped ? *Info(type).npy_code == '\0' && Info(type).bytes() == Info(own).bytes() : type == own;
  }
  bool Fits(const Shape& shape) const {
    if (strings) return why_unusable.ok() && Strings::AreIn(shape, strings->shape);
    return HasType(shape.type()) && std::ranges::equal(tensor.shape().dims(), shape.dims());
  }
  // As a tensor of `shape`. The error reads "<origin> is f64[3], but <taker> f32[3]", and gives advice.
  absl::StatusOr<Tensor> As(const Shape& shape, const std::string& origin, const std::string& taker) const;
};

inline std::string_view BytesOf(const Tensor& host_tensor) {
  return {host_tensor.buffer().data(), static_cast<size_t>(host_tensor.buffer().size())};
}

// Files may hold any byte for true, and compiled code expects 1.
inline void NormalizeBooleans(const Tensor& host_tensor) {
  if (host_tensor.shape().type() != ElementType::kBool) return;
  for (char& element : host_tensor.elements<char>()) element = element != 0;
}

inline uint64_t ReadLittleEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (size_t i = 0; i < bytes.size(); ++i) value |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  return value;
}

inline std::string LittleEndian(uint64_t value, int width) {
  std::string bytes;
  for (int i = 0; i < width; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_STORED_ARRAY_H_
