#include "runtime/core/shape.h"

#include <algorithm>

#include <absl/strings/str_join.h>

#include "runtime/os/status.h"

namespace ferry {
namespace {

std::string Spell(ElementType type, std::span<const int64_t> dims) {
  return absl::StrCat(Info(type).name, "[", absl::StrJoin(dims, ","), "]");
}

}  // namespace

absl::StatusOr<Shape> Shape::Create(ElementType type, std::span<const int64_t> dims) {
  // Zeros are left out, so that the strides of an empty array do not overflow either.
  int64_t bytes = Info(type).bytes();
  for (int64_t dim : dims) {
    if (dim < 0) return InvalidArgument(Spell(type, dims), " has a negative size");
    if (__builtin_mul_overflow(bytes, std::max<int64_t>(dim, 1), &bytes)) {
      return InvalidArgument(Spell(type, dims), " is too large to address");
    }
  }
  return Shape(type, dims);
}

Shape::Shape(ElementType type, std::span<const int64_t> dims)
    : type_(type), byte_size_(Info(type).bytes()), dims_(dims.begin(), dims.end()) {
  for (int64_t dim : dims) byte_size_ *= dim;
}

std::string Shape::ToString() const {
  return is_text_ ? absl::StrCat("string[", absl::StrJoin(dims().first(rank() - 1), ","), "]") : Spell(type_, dims_);
}

}  // namespace ferry
