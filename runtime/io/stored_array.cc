#include "runtime/io/stored_array.h"

#include <absl/strings/str_join.h>

namespace ferry {

absl::StatusOr<Tensor> StoredArray::As(const Shape& shape, const std::string& origin, const std::string& taker) const {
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
