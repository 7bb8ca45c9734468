// Arrays of byte strings on the host, and the two tensors as which a program sees them.

#ifndef FERRY_RUNTIME_IO_STRINGS_H_
#define FERRY_RUNTIME_IO_STRINGS_H_

#include <string>
#include <vector>

#include "runtime/core/tensor.h"

namespace ferry {

struct Strings {
  // Whether they are u8[..., width] and i32[...].
  static bool AreIn(const Shape& bytes, const Shape& lengths);
  // Of host tensors.
  static absl::StatusOr<Strings> From(const Tensor& bytes, const Tensor& lengths);

  // Fails if one is longer than `width`.
  absl::StatusOr<Tensor> Padded(int64_t width) const;
  absl::StatusOr<Tensor> Lengths() const;
  int64_t Longest() const;

  Shape shape;  // That of the lengths
  std::vector<std::string> elements;
};

// One of a list of arrays, after the bytes and lengths that stand side by side in it have become text.
struct Joined {
  size_t first;  // Its place in that list
  Shape shape;
};
std::vector<Joined> JoinStrings(std::span<const Shape> shapes);
// Of host tensors. Fails for a string that ends in a zero, which text would lose.
absl::StatusOr<std::vector<Tensor>> JoinStrings(std::span<const Tensor> tensors);
// The strings of a tensor whose shape is text.
Strings StringsIn(const Tensor& text);

}  // namespace ferry

#endif  // FERRY_RUNTIME_IO_STRINGS_H_
