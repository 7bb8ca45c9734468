#include "runtime/io/stored_array.h"

#include <absl/strings/str_join.h>

namespace ferry {

absl::StatusOr<std::array<StoredArray, 2>> StoredArray::Parts() const {
  FERRY_ASSIGN_OR_RETURN(const Tensor bytes, strings->Padded(std::max<int64_t>(strings->Longest(), 1)));
  FERRY_ASSIGN_OR_RETURN(const Tensor lengths, strings->Lengths());
  return std::array{StoredArray{.name = name, .tensor = bytes, .strings = strings},
                    StoredArray{.name = name, .tensor = lengths}};
}

absl::StatusOr<Tensor> StoredArray::As(const Shape& shape, const std::string& origin, const std::string& taker) const {
  if (Fits(shape) && strings) {
    absl::StatusOr<Tensor> padded = strings->Padded(shape.dims().back());
    return padded.ok() ? padded : InvalidArgument(origin, " does not fit: ", padded.status().message());
  }
  if (Fits(shape)) return Tensor(shape, tensor.buffer());
  if (!why_unusable.ok()) {
    return InvalidArgument(origin, " is needed, since ", taker, " ", shape.ToString(), ", but ",
                           why_unusable.message());
  }
  const Shape& own = tensor.shape();
  const std::string described =
      untyped ? absl::StrCat("void", Info(own.type()).bits, "[", absl::StrJoin(own.dims(), ","), "]") : own.ToString();
  return InvalidArgument(origin, " is ", described, ", but ", taker, " ", shape.ToString(),
                         HasType(shape.type()) ? "" : absl::StrCat("; save it as ", Info(shape.type()).numpy_name));
}

}  // namespace ferry
